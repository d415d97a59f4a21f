package read

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"purelb/bgp"
	"purelb/bgp/bfd"
	"purelb/crds/bgpv1"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model"
)

// peers reads the neighbors and dynamic ranges. Each starts as a copy of its
// group, and overrides what it sets itself.
func (r *bgpReader) peers() (peers []model.BGPPeer) {
	groups := map[string]model.BGPPeer{"": {Object: r.object}}
	for field, g := range boundedEntries(r.checker, "spec.peerGroups", r.spec.PeerGroups) {
		name := g.Config.PeerGroupName
		if _, taken := groups[name]; taken {
			r.fail(field+".config.peerGroupName", "give each group a name of its own", "the name %s is empty or used twice", safetext.Quote(name))
			continue
		}
		p := groups[""]
		r.peerConfig(&p, field+".config", g.Config.PeerAsn, &g.Config.PeerConfig)
		r.peerSettings(&p, field, &g.PeerSettings)
		p.GroupName = name
		if len(p.Nodes) > 0 {
			p.Group, p.Nodes = p.Nodes[0], nil
		}
		groups[name] = p
	}
	member := func(field, name string) (model.BGPPeer, bool) {
		p, ok := groups[name]
		if !ok {
			r.problems = append(r.problems, model.Warningf(r.object, model.ReasonPeerGroupMissing, field,
				"add it to spec.peerGroups, or correct the name", "there is no peer group %s, so the peer is left out", safetext.Quote(name)))
		}
		return p, ok
	}
	for field, n := range boundedEntries(r.checker, "spec.neighbors", r.spec.Neighbors) {
		p, found := member(field+".config.peerGroup", n.Config.PeerGroup)
		r.neighbor(&p, field, &n)
		if n.Config.Vrf != "" {
			r.warn(field+".config.vrf", "remove it to peer in the default VRF", "VRFs are not supported, so the peer in %s is left out", safetext.Quote(n.Config.Vrf))
		} else if found && r.finishPeer(&p, field) {
			peers = append(peers, p)
		}
	}
	for field, d := range boundedEntries(r.checker, "spec.dynamicNeighbors", r.spec.DynamicNeighbors) {
		p, found := member(field+".peerGroup", d.PeerGroup)
		r.check(field+".peerGroup", base.CheckFilledIn(d.PeerGroup))
		prefix, err := parseSubnet(d.Prefix)
		p.Range = prefix
		r.setRestart(&p.Session, nil)
		if p.Range.Addr().Is6() && p.Range.Addr().IsLinkLocalUnicast() {
			r.warn(field+".prefix", "add a neighbor with neighborInterface for each link", "link-local range %s has no effect", p.Range)
		} else if r.check(field+".prefix", err) && found && r.finishPeer(&p, field) {
			peers = append(peers, p)
		}
	}
	return peers
}

func (r *bgpReader) neighbor(p *model.BGPPeer, field string, n *bgpv1.Neighbor) {
	r.peerConfig(p, field+".config", n.Config.PeerAsn, &n.Config.PeerConfig)
	r.peerSettings(p, field, &n.PeerSettings)
	r.peerAddress(p, field+".config", &n.Config)
	p.AdminDown = n.Config.AdminDown
	r.checkRestart(field+".gracefulRestart", n.GracefulRestart)
	r.setRestart(&p.Session, n.GracefulRestart)
	if m := n.EbgpMultihop; m != nil && m.Enabled {
		p.MultihopTTL = cmp.Or(uint8(r.inRange(field+".ebgpMultihop.multihopTtl", m.MultihopTTL, 0, math.MaxUint8)), math.MaxUint8)
	}
	if rr := n.RouteReflector; rr != nil && rr.RouteReflectorClient {
		p.ReflectorClient, p.ClusterID = true, r.clusterID(field+".routeReflector.routeReflectorClusterId", rr.RouteReflectorClusterID)
		if p.PeerASN != 0 && p.PeerASN != cmp.Or(p.LocalASN, uint32(r.spec.Global.ASN)) {
			r.warn(field+".routeReflector", "remove it", "it has no effect on an external peer")
			p.ReflectorClient, p.ClusterID = false, netip.Addr{}
		}
	}
}

func (r *bgpReader) peerAddress(p *model.BGPPeer, field string, c *bgpv1.NeighborConfig) {
	p.Interface = r.device(field+".neighborInterface", c.NeighborInterface)
	if p.Interface != "" {
		if c.NeighborAddress == "" {
			return
		}
		// With both, a link-local address says who is at the other end.
		if addr, _ := netip.ParseAddr(c.NeighborAddress); addr.Is6() && addr.IsLinkLocalUnicast() {
			p.Address, p.Interface = addr.WithZone(p.Interface), ""
		} else {
			r.warn(field+".neighborAddress", "remove one of them", "%s has no effect beside neighborInterface", safetext.Quote(c.NeighborAddress))
		}
		return
	}
	field += ".neighborAddress"
	if c.NeighborAddress == "" {
		r.fail(field, "set neighborAddress or neighborInterface", "the peer has no address")
		return
	}
	if strings.TrimSpace(c.NeighborAddress) == bgp.GatewayPeer {
		p.Gateway = true
		return
	}
	text, zone, _ := strings.Cut(c.NeighborAddress, "%")
	p.Address = r.ipAddress(field, text)
	linkLocal := p.Address.Is6() && p.Address.IsLinkLocalUnicast()
	switch {
	case p.Address.IsUnspecified(), p.Address.IsMulticast(), zone != "" && !linkLocal:
		r.fail(field, "write the router's own address", "%s cannot be a peer", safetext.Quote(c.NeighborAddress))
	case linkLocal && cmp.Or(zone, p.BindDevice) == "":
		r.fail(field, "add the interface, as in "+text+"%eth0", "%s is link-local", safetext.Quote(text))
	case linkLocal:
		p.Address = p.Address.WithZone(cmp.Or(r.device(field, zone), p.BindDevice))
	}
}

func (r *bgpReader) peerConfig(p *model.BGPPeer, field string, peerASN int64, c *bgpv1.PeerConfig) {
	p.PeerASN = cmp.Or(r.asn(field+".peerAsn", peerASN, 0), p.PeerASN)
	p.LocalASN = cmp.Or(r.asn(field+".localAsn", c.LocalAsn, 0), p.LocalASN)
	p.Description = cmp.Or(c.Description, p.Description)
	ref := c.AuthPasswordSecretRef
	switch {
	case ref != nil && ref.Name != "":
		p.Password, p.Secret = "", model.SecretKey{Namespace: r.object.Namespace, Name: ref.Name, Key: ref.Key}
		field += ".authPasswordSecretRef"
		r.check(field+".key", base.CheckFilledIn(ref.Key))
		r.check(field+".name", checkSecretName(ref.Name, "this namespace"))
		if ptr.Deref(ref.Optional, false) {
			r.warn(field+".optional", "remove it", "it has no effect: a session never starts unsigned for want of its Secret")
		}
	case c.AuthPassword != "":
		p.Password, p.Secret = c.AuthPassword, (model.SecretKey{})
		r.check(field+".authPassword", checkPassword(p.Password))
	case ref != nil && ref.Key != "":
		r.fail(field+".authPasswordSecretRef.name", "name the Secret, or remove authPasswordSecretRef", "the value is empty")
	}
}

func (r *bgpReader) peerSettings(p *model.BGPPeer, field string, s *bgpv1.PeerSettings) {
	if s.NodeSelector != nil {
		selector := r.selector(field+".nodeSelector", s.NodeSelector)
		p.Nodes, p.Selector = model.Selectors{selector}, strings.Trim(p.Selector+","+selector.String(), ",")
	}
	if len(s.AfiSafis) > 0 {
		p.Families = r.afiSafis(field+".afiSafis", s.AfiSafis)
	}
	if s.ApplyPolicy != nil {
		own := r.applyPolicy(field+".applyPolicy", s.ApplyPolicy)
		if s.ApplyPolicy.ImportPolicy != nil {
			p.Policy.In = own.In
		}
		if s.ApplyPolicy.ExportPolicy != nil {
			p.Policy.Out = own.Out
		}
	}
	if s.Timers != nil {
		r.timers(&p.Params, field+".timers.config", &s.Timers.Config)
	}
	if s.BFD != nil {
		p.BFD = r.bfd(field+".bfd", s.BFD)
	}
	if t := s.Transport; t != nil {
		if t.LocalAddress != "" {
			p.Source = r.sourceAddress(field+".transport.localAddress", t.LocalAddress)
		}
		p.Passive = p.Passive || t.PassiveMode
		p.BindDevice = cmp.Or(r.device(field+".transport.bindInterface", t.BindInterface), p.BindDevice)
	}
}

// The limits and defaults of BFD, in both dialects.
const (
	leastBFDInterval, defaultBFDInterval, mostBFDInterval = 10 * time.Millisecond, 300 * time.Millisecond, time.Minute
	defaultBFDMultiplier                                  = 3
)

func (r *bgpReader) bfd(field string, b *bgpv1.BFD) *bfd.Settings {
	if !b.Enabled {
		return nil
	}
	interval := func(name string, n int64) time.Duration {
		if n != 0 && (n < leastBFDInterval.Microseconds() || n > mostBFDInterval.Microseconds()) {
			r.fail(field+"."+name, "write microseconds, from 10000 to 60000000: 300 ms is 300000", "%d is out of range", n)
		}
		return cmp.Or(time.Duration(n)*time.Microsecond, defaultBFDInterval)
	}
	return &bfd.Settings{
		Transmit:   interval("desiredMinimumTxInterval", b.DesiredMinimumTxInterval),
		Receive:    interval("requiredMinimumReceive", b.RequiredMinimumReceive),
		Multiplier: uint8(r.inRange(field+".detectionMultiplier", cmp.Or(b.DetectionMultiplier, defaultBFDMultiplier), 2, math.MaxUint8)),
		Passive:    b.PassiveMode,
		MinimumTTL: uint8(r.inRange(field+".minimumTtl", b.MinimumTTL, 0, math.MaxUint8)),
	}
}

// afiSafis never returns nil, which would mean the default families.
func (r *bgpReader) afiSafis(field string, list []bgpv1.AfiSafi) []bgp.Family {
	families := []bgp.Family{}
	var seen []string
	for field, a := range boundedEntries(r.checker, field, list) {
		f := bgp.Family{Name: r.family(field+".family", a.Family)}
		if slices.Contains(seen, f.Name) {
			r.fail(field+".family", "list each family once", "%s is listed twice", safetext.Quote(a.Family))
		}
		seen = append(seen, f.Name)
		if l := a.PrefixLimit; l != nil {
			f.MaxPrefixes = uint32(r.inRange(field+".prefixLimit.maxPrefixes", l.MaxPrefixes, 0, math.MaxUint32))
			f.WarnPercent = uint32(r.inRange(field+".prefixLimit.shutdownThresholdPct", l.ShutdownThresholdPct, 0, 100))
		}
		if p := a.AddPaths; p != nil {
			f.ReceivePaths, f.SendPaths = p.Receive, uint8(r.inRange(field+".addPaths.sendMax", p.SendMax, 0, math.MaxUint8))
		}
		if a.Enabled {
			families = append(families, f)
		}
	}
	// A new order is no reason to reset a session.
	base.Sort(families, func(a, b bgp.Family) int { return strings.Compare(a.Name, b.Name) })
	return families
}

func (r *bgpReader) timers(params *bgp.Params, field string, t *bgpv1.TimersConfig) {
	set := func(to *time.Duration, name string, n, least int64) {
		if n != 0 {
			*to = time.Duration(r.inRange(field+"."+name, n, least, math.MaxUint16)) * time.Second
		}
	}
	set(&params.ConnectRetry, "connectRetry", t.ConnectRetry, 1)
	set(&params.HoldTime, "holdTime", t.HoldTime, 3)
	set(&params.Keepalive, "keepaliveInterval", t.KeepaliveInterval, 1)
	if t.MinimumAdvertisementInterval != 0 {
		r.warn(field+".minimumAdvertisementInterval", "remove it", "it has no effect: changes are advertised at once")
	}
}

func (r *bgpReader) checkRestart(field string, g *bgpv1.GracefulRestart) {
	if g != nil && ptr.Deref(g.Enabled, true) {
		r.inRange(field+".restartTime", g.RestartTime, 0, 4095)
	}
}

// setRestart gives a session its own settings for graceful restart, or the global ones if own is nil.
func (r *bgpReader) setRestart(s *bgp.Session, own *bgpv1.GracefulRestart) {
	if g := cmp.Or(own, r.spec.Global.GracefulRestart, &bgpv1.GracefulRestart{}); ptr.Deref(g.Enabled, true) {
		s.GracefulRestart, s.DefaultRestart = g.Enabled != nil, g.Enabled == nil
		s.HelperOnly, s.RestartTime = g.HelperOnly, time.Duration(g.RestartTime)*time.Second
	}
}

func (r *bgpReader) clusterID(field, text string) netip.Addr {
	if n, err := strconv.ParseUint(text, 10, 32); err == nil {
		return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(n))))
	}
	addr, _ := base.ParseAddr(text)
	if text != "" && !addr.Is4() {
		r.fail(field, `write an IPv4 address, a number, or "" for the router ID`, "%s is not a cluster ID", safetext.Quote(text))
	}
	return addr
}

// finishPeer fills in the defaults, checks what spans fields, and reports
// whether there is anything for the session to carry.
func (r *bgpReader) finishPeer(p *model.BGPPeer, field string) bool {
	p.Field, p.Name = field, p.Peer()
	remote := cmp.Or(p.Address, p.Range.Addr())
	if p.Source.IsValid() && !p.Gateway && p.Source.Is4() != remote.Is4() {
		r.fail(field+".transport.localAddress", "use an address of the peer's family", "%s cannot reach %s", p.Source, p.Peer())
	}
	if hold := cmp.Or(p.HoldTime, 90*time.Second); p.Keepalive >= hold {
		r.fail(field+".timers.config.keepaliveInterval", "make it about a third of holdTime", "%s is not below the hold time, %s", p.Keepalive, hold)
	}
	if p.Families == nil {
		p.Families = p.DefaultFamilies()
	}
	p.Families = slices.DeleteFunc(slices.Clone(p.Families), func(f bgp.Family) bool {
		return len(r.families) > 0 && !slices.Contains(r.families, f.Name)
	})
	if len(p.Families) == 0 {
		r.warn(field+".afiSafis", "enable a family that global.families allows", "peer %s has no address family, so it is left out", safetext.Quote(p.Peer()))
	}
	return len(p.Families) > 0
}
