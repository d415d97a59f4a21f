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

const (
	defaultHeartbeat = 60 * time.Second
	// maxBGPList bounds every list in a BGPConfiguration, since some checks compare all pairs.
	maxBGPList = 1000
)

func defaultBGP() *model.BGP {
	return &model.BGP{
		Global:   bgp.Global{ImportRemote: true, Heartbeat: defaultHeartbeat},
		RouterID: model.RouterIDRule{Pool: netip.MustParsePrefix("10.255.0.0/16")},
	}
}

// readBGP sets c.BGP from the oldest object in the install namespace.
func (c *builder) readBGP(objects []*bgpv1.BGPConfiguration) {
	c.BGP = defaultBGP()
	var winner *corev1.ObjectReference
	for _, obj := range slices.SortedStableFunc(slices.Values(objects), func(a, b *bgpv1.BGPConfiguration) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	}) {
		if obj.DeletionTimestamp != nil {
			continue
		}
		k := newChecker(kinds.BGPConfigurations, obj)
		if !k.inNamespace(c.Options.Namespace, "a BGPConfiguration") {
			c.Problems = append(c.Problems, k.problems...)
			continue
		}
		if winner != nil {
			k.report(model.ReasonConflict, "metadata.name", base.Errorf("move the peers there, and delete this one",
				"only one BGPConfiguration counts, and %s is older", model.Describe(*winner)))
		}
		b := k.bgp(&obj.Spec)
		c.Problems = append(c.Problems, k.problems...)
		if winner != nil {
			continue
		}
		winner = &k.object
		if k.ok() {
			c.BGP = b
		} else if good := lastGoodBGP(k.object, obj.Status.LastGoodSpec, b); good != nil {
			c.BGP = good
		}
	}
}

// lastGoodBGP reads a stored spec. For each hidden password it notes the one in
// what could be read of the current spec.
func lastGoodBGP(object corev1.ObjectReference, spec *bgpv1.BGPConfigurationSpec, current *model.BGP) *model.BGP {
	if spec == nil {
		return nil
	}
	k := &checker{object: object}
	b := k.bgp(spec)
	if !k.ok() {
		return nil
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
	for field, vrf := range items(k, "spec.vrfs", spec.VRFs) {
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
	for field, text := range items(r.checker, "spec.global.listenAddresses", g.ListenAddresses) {
		id.ListenAddresses = append(id.ListenAddresses, r.ipAddress(field, text))
	}
	id.ListenAddresses = plainListeners(id.ListenAddresses)
	id.ListenDevice = r.device("spec.global.bindToDevice", g.BindToDevice)
	for field, name := range items(r.checker, "spec.global.families", g.Families) {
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
		for field, member := range items(r.checker, "spec.global.confederation.memberAsList", c.MemberAsList) {
			id.ConfederationMembers = append(id.ConfederationMembers, r.asn(field, member, 1))
		}
		slices.Sort(id.ConfederationMembers) // A new order is no reason to reset every session.
	}
	b.NoOutbidding = !ptr.Deref(g.Outbidding, true)
	r.gracefulRestart(&bgp.Session{}, "spec.global.gracefulRestart", g.GracefulRestart)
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

func (r *bgpReader) asn(field string, n, least int64) uint32 {
	return uint32(r.inRange(field, n, least, math.MaxUint32))
}

func (r *bgpReader) ipAddress(field, text string) netip.Addr {
	addr, ok := base.ParseAddr(text)
	if r.check(field, base.CheckFilledIn(text)) && !ok {
		r.fail(field, "write an address without a mask, as in 192.0.2.1 or 2001:db8::1", "%s is not an IP address", safetext.Quote(text))
	}
	return addr.Unmap()
}

// device checks the name of an interface, which may be empty.
func (r *bgpReader) device(field, name string) string {
	if name != "" {
		r.check(field, checkLinkName(name))
	}
	return name
}

func (r *bgpReader) family(field, text string) string {
	return r.oneOf(field, text, bgp.IPv4Unicast, bgp.IPv6Unicast, bgp.L2VPNEVPN)
}

// oneOf returns the choice that text spells, in any case.
func (r *bgpReader) oneOf(field, text string, choices ...string) string {
	word := strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains(choices, word) {
		r.fail(field, "write one of "+strings.Join(choices, ", "), "%s is not known", safetext.Quote(text))
	}
	return word
}

var annotationTemplate = regexp.MustCompile(`^\$\{node\.annotations\['([^']+)'\]\}$`)

func (r *bgpReader) routerIDRule(rule *model.RouterIDRule, g *bgpv1.Global) {
	text := strings.TrimSpace(g.RouterID)
	addr, _ := base.ParseAddr(text)
	switch key := annotationTemplate.FindStringSubmatch(text); {
	case text == "":
	case text == "${NODE_IP}", text == "${NODE_IPV4}":
		rule.AddressType = corev1.NodeInternalIP
	case text == "${NODE_EXTERNAL_IP}":
		rule.AddressType = corev1.NodeExternalIP
	case key != nil && len(key[1]) <= 253:
		rule.Annotation = key[1]
	case addr.Is4() && !addr.IsUnspecified():
		rule.Explicit = addr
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
