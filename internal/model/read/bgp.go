package read

import (
	"cmp"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"purelb/bgp"
	"purelb/crds/bgpv1"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/kinds"
	"purelb/internal/model"
)

func defaultBGP() *model.BGP {
	return &model.BGP{
		Global:   bgp.Global{ImportRemote: true, Heartbeat: time.Minute},
		RouterID: model.RouterIDRule{Pool: netip.MustParsePrefix("10.255.0.0/16")},
	}
}

// readBGP sets c.BGP from the oldest object in the install namespace.
func (c *builder) readBGP(objects []*bgpv1.BGPConfiguration) {
	c.BGP = defaultBGP()
	var winner *corev1.ObjectReference
	objects = base.Filter(objects, func(obj *bgpv1.BGPConfiguration) bool { return obj.DeletionTimestamp == nil })
	slices.SortStableFunc(objects, func(a, b *bgpv1.BGPConfiguration) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	for _, obj := range objects {
		k := newChecker(kinds.BGPConfigurations, obj)
		switch {
		case !k.inNamespace(c.Options.Namespace, "a BGPConfiguration"):
		case winner == nil:
			winner, c.BGP = &k.object, k.bgpInForce(obj)
		default:
			k.report(model.ReasonConflict, "metadata.name", base.Errorf("move the peers there, and delete this one",
				"only one BGPConfiguration counts, and %s is older", model.Describe(*winner)))
			k.bgp(&obj.Spec) // Only to report its other problems too.
		}
		c.collect(k)
	}
}

// bgpInForce returns obj's spec, else its last good one, else the defaults. For each password that the last good
// spec hides, it notes the one in what could be read of the current spec.
func (k *checker) bgpInForce(obj *bgpv1.BGPConfiguration) *model.BGP {
	current := k.bgp(&obj.Spec)
	if k.ok() {
		return current
	}
	b := readValid(k.quiet(), obj.Status.LastGoodSpec, (*checker).bgp)
	if b == nil {
		return defaultBGP()
	}
	b.Stale = true
	for i := range b.Peers {
		p := &b.Peers[i]
		for _, now := range current.Peers {
			if p.Password == model.HiddenPassword && now.Peer() == p.Peer() && now.Selector == p.Selector && len(now.Password) <= model.MaxPassword {
				p.EditedPassword = now.Password
			}
		}
	}
	return b
}

// bgpReader reads one spec.
type bgpReader struct {
	*checker
	spec *bgpv1.BGPConfigurationSpec
	// families holds those that global.families allows; empty allows all.
	families []string
	sets     map[setName]definedSet
	policies map[string][]bgp.Statement
	// asPathSteps holds the size of each good AS path pattern, and definedSteps their sum.
	asPathSteps  map[string]int
	definedSteps int
}

// bgp returns as much as it could read, even of a spec with errors.
func (k *checker) bgp(spec *bgpv1.BGPConfigurationSpec) *model.BGP {
	r := &bgpReader{checker: k, spec: spec, asPathSteps: map[string]int{}}
	b := defaultBGP()
	b.Object = k.object
	r.readSets()
	r.readPolicies()
	r.global(b, &spec.Global)
	r.netlinkImport(b, spec.NetlinkImport)
	b.Export = r.netlinkExport(spec.NetlinkExport)
	b.Peers = r.peers()
	r.checkASPathUse(b)
	for field, vrf := range boundedEntries(k, "spec.vrfs", spec.VRFs) {
		k.warn(field, "remove it", "VRFs are not supported, so %s has no effect", safetext.Quote(vrf.Name))
	}
	return b
}

func (r *bgpReader) global(b *model.BGP, g *bgpv1.Global) {
	id := &b.Identity
	id.ASN = r.asn("spec.global.asn", g.ASN, 1)
	r.routerIDRule(&b.RouterID, g)
	if g.ListenPort >= 0 {
		id.ListenPort = cmp.Or(uint16(r.inRange("spec.global.listenPort", int64(g.ListenPort), 0, math.MaxUint16)), 179)
	}
	for field, text := range boundedEntries(r.checker, "spec.global.listenAddresses", g.ListenAddresses) {
		id.ListenAddresses = append(id.ListenAddresses, r.ipAddress(field, text))
	}
	id.ListenAddresses = plainListeners(id.ListenAddresses)
	id.ListenDevice = r.device("spec.global.bindToDevice", g.BindToDevice)
	for field, name := range boundedEntries(r.checker, "spec.global.families", g.Families) {
		r.families = append(r.families, r.family(field, name))
	}
	b.Multipath = g.UseMultiplePaths
	b.Policy = r.applyPolicy("spec.global.applyPolicy", g.ApplyPolicy)
	if o := g.RouteSelectionOptions; o != nil {
		id.AlwaysCompareMED = o.AlwaysCompareMed
		if o.AdvertiseInactiveRoutes {
			r.warn("spec.global.routeSelectionOptions.advertiseInactiveRoutes", "remove it", "it has no effect: best routes are always advertised")
		}
	}
	if d := g.DefaultRouteDistance; d != nil && *d != (bgpv1.DefaultRouteDistance{}) {
		r.warn("spec.global.defaultRouteDistance", "set the metric of a netlinkExport rule instead", "it has no effect")
	}
	if c := g.Confederation; c != nil && c.Enabled {
		id.Confederation = r.asn("spec.global.confederation.identifier", c.Identifier, 1)
		for field, member := range boundedEntries(r.checker, "spec.global.confederation.memberAsList", c.MemberAsList) {
			id.ConfederationMembers = append(id.ConfederationMembers, r.asn(field, member, 1))
		}
		slices.Sort(id.ConfederationMembers) // A new order is no reason to reset every session.
	}
	b.NoOutbidding = !ptr.Deref(g.Outbidding, true)
	r.checkRestart("spec.global.gracefulRestart", g.GracefulRestart)
	if s := g.NodeStatus; s != nil {
		if s.HeartbeatSeconds != 0 {
			b.Heartbeat = time.Duration(r.inRange("spec.global.nodeStatus.heartbeatSeconds", int64(s.HeartbeatSeconds), 10, math.MaxInt32)) * time.Second
		}
		if !ptr.Deref(s.Enabled, true) {
			b.Heartbeat = 0
		}
	}
}

// plainListeners gives lists that mean the same one spelling, since a change resets
// every session. It drops what a wildcard covers, which could not be bound beside it.
func plainListeners(addrs []netip.Addr) []netip.Addr {
	any4, any6 := slices.Contains(addrs, netip.IPv4Unspecified()), slices.Contains(addrs, netip.IPv6Unspecified())
	if any4 && any6 {
		return nil
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return slices.DeleteFunc(slices.Compact(addrs), func(a netip.Addr) bool {
		return !a.IsUnspecified() && (a.Is4() && any4 || a.Is6() && any6)
	})
}

func (r *bgpReader) family(field, text string) string {
	return r.oneOf(field, text, bgp.IPv4Unicast, bgp.IPv6Unicast, bgp.L2VPNEVPN)
}

var annotationTemplate = regexp.MustCompile(`^\$\{node\.annotations\['([^']+)'\]\}$`)

func (r *bgpReader) routerIDRule(rule *model.RouterIDRule, g *bgpv1.Global) {
	text := strings.TrimSpace(g.RouterID)
	rule.Explicit = model.ParseRouterID(text)
	switch key := annotationTemplate.FindStringSubmatch(text); {
	case text == "", rule.Explicit.IsValid():
	case text == "${NODE_IP}", text == "${NODE_IPV4}":
		rule.AddressType = corev1.NodeInternalIP
	case text == "${NODE_EXTERNAL_IP}":
		rule.AddressType = corev1.NodeExternalIP
	case key != nil && len(key[1]) <= 253:
		rule.Annotation = key[1]
	default:
		r.fail("spec.global.routerID", "write an IPv4 address, ${NODE_IP}, ${NODE_EXTERNAL_IP} or ${node.annotations['KEY']}, or leave it out",
			"%s is not a router ID", safetext.Quote(g.RouterID))
	}
	if g.RouterIDPool == "" {
		return
	}
	pool, err := parseSubnet(g.RouterIDPool)
	if r.check("spec.global.routerIDPool", err) && (!pool.Addr().Is4() || pool.Bits() > 24) {
		r.fail("spec.global.routerIDPool", "write an IPv4 range of /24 or larger", "%s is too small, or not IPv4", pool)
	}
	rule.Pool = pool
}
