package metallb

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go4.org/netipx"

	"purelb/bgp"
	"purelb/crds/bgpv1"
	"purelb/crds/metallbv1beta2"
	"purelb/internal/base"
	"purelb/internal/kinds"
	"purelb/internal/model"
	"purelb/internal/ops/convert"
)

// shortestAggregation is the shortest prefix length that a ServiceGroup takes.
const shortestAggregation = 8

// routedPool is a pool that becomes a remote group, which has one route for each address.
type routedPool struct {
	*model.Pool
	group        string
	bits4, bits6 int
}

func (p routedPool) bits(r model.Range) int { return lengthFor(r, p.bits4, p.bits6) }

// keepNarrowestRoutes records a remote group. Of the pool's routes, the narrowest are the ones that steer its traffic.
func (c *converter) keepNarrowestRoutes(pool *model.Pool, group string) routedPool {
	p := routedPool{pool, group, shortestAggregation, shortestAggregation}
	for _, rule := range pool.Routes {
		p.bits4, p.bits6 = max(p.bits4, rule.Bits4), max(p.bits6, rule.Bits6)
	}
	for _, rule := range pool.Routes {
		for _, r := range pool.Ranges {
			if bits := lengthFor(r, rule.Bits4, rule.Bits6); bits != p.bits(r) {
				c.noteLoss(pool.Object, r.Field, "a remote pool has one aggregationLength, so its /%d routes are kept, and its /%d routes are not", p.bits(r), bits)
			}
		}
		for _, community := range rule.Communities {
			if bgp.IsLargeCommunity(community) {
				c.noteLoss(pool.Object, "metadata.name", "a policy cannot add large communities, so the routes lose large:%s", community)
			}
		}
	}
	c.noteLoss(pool.Object, "metadata.name", "a remote pool's routes are also sent for a Service without endpoints, unless its externalTrafficPolicy is Local")
	c.routed = append(c.routed, p)
	return p
}

func (c *converter) bgp() {
	var spec bgpv1.BGPConfigurationSpec
	for _, o := range c.cfg.Objects.MetalLB.BGPPeers {
		i := slices.IndexFunc(c.cfg.BGP.Peers, func(p model.BGPPeer) bool { return p.Object == kinds.BGPPeers.Ref(o) })
		if i >= 0 {
			c.addPeer(&spec, &c.cfg.BGP.Peers[i], &o.Spec)
		}
	}
	if len(spec.Neighbors) > 0 {
		c.Objects = append(c.Objects, convert.NewBGPConfiguration(c.namespace, spec))
	}
}

func (c *converter) addPeer(spec *bgpv1.BGPConfigurationSpec, p *model.BGPPeer, source *metallbv1beta2.BGPPeerSpec) {
	spec.Global.ASN = cmp.Or(spec.Global.ASN, int64(p.LocalASN))
	n := c.neighbor(p)
	if int64(p.LocalASN) != spec.Global.ASN {
		n.Config.LocalAsn = int64(p.LocalASN)
	}
	if p.Port != 0 {
		c.noteLoss(p.Object, "spec.peerPort", "a neighbor has no port, so the session goes to 179 and not to %d", p.Port)
	}
	if p.ExternalOnly {
		c.noteLoss(p.Object, "spec.dynamicASN", "a neighbor without peerAsn accepts any AS, including our own, %d", p.LocalASN)
	}
	// A router ID is kept only if all peers agree on it, since global.routerID goes to every node.
	differs := func(o *metallbv1beta2.BGPPeer) bool { return o.Spec.RouterID != source.RouterID }
	if p.RouterID.IsValid() && slices.ContainsFunc(c.cfg.Objects.MetalLB.BGPPeers, differs) {
		c.noteLoss(p.Object, "spec.routerID", "there is no router ID for one peer, so each node uses its own IPv4 address in place of %s", p.RouterID)
	} else if p.RouterID.IsValid() {
		spec.Global.RouterID = p.RouterID.String()
	}
	if policy := c.exportPolicy(spec, p.Name); policy != "" {
		n.ApplyPolicy = &bgpv1.ApplyPolicy{ExportPolicy: &bgpv1.PolicyAssignment{Policies: []string{policy}}}
	}
	if len(source.NodeSelectors) == 0 {
		spec.Neighbors = append(spec.Neighbors, n)
	}
	// A neighbor has one selector, so each alternative gets a neighbor.
	for i := range source.NodeSelectors {
		n.NodeSelector = &source.NodeSelectors[i]
		spec.Neighbors = append(spec.Neighbors, n)
	}
}

func (c *converter) neighbor(p *model.BGPPeer) bgpv1.Neighbor {
	n := bgpv1.Neighbor{Config: bgpv1.NeighborConfig{NeighborInterface: p.Interface, PeerAsn: int64(p.PeerASN)}}
	n.Config.Description, n.Config.AuthPassword = p.Name, p.Password
	if p.Address.IsValid() {
		n.Config.NeighborAddress = p.Address.String()
	}
	if p.Secret.Name != "" {
		n.Config.AuthPasswordSecretRef = &bgpv1.SecretKeySelector{Name: p.Secret.Name, Key: p.Secret.Key}
		if p.Secret.Namespace != c.namespace && !slices.Contains(c.Secrets, p.Secret) {
			c.Secrets = append(c.Secrets, p.Secret)
		}
	}
	if !slices.Equal(p.Families, p.DefaultFamilies()) {
		for _, f := range p.Families {
			n.AfiSafis = append(n.AfiSafis, bgpv1.AfiSafi{Family: f.Name, Enabled: true})
		}
	}
	// A neighbor's keepalive must be below its hold time, where MetalLB's may equal it.
	timers := bgpv1.TimersConfig{
		HoldTime: int64(p.HoldTime / time.Second), ConnectRetry: int64(p.ConnectRetry / time.Second),
		KeepaliveInterval: int64(max(0, min(p.Keepalive, p.HoldTime-time.Second)) / time.Second),
	}
	if timers != (bgpv1.TimersConfig{}) {
		n.Timers = &bgpv1.Timers{Config: timers}
	}
	if p.Source.IsValid() || p.BindDevice != "" {
		n.Transport = &bgpv1.Transport{BindInterface: p.BindDevice}
		if p.Source.IsValid() {
			n.Transport.LocalAddress = p.Source.String()
		}
	}
	if !p.DefaultRestart {
		n.GracefulRestart = &bgpv1.GracefulRestart{Enabled: new(p.GracefulRestart)}
	}
	if b := p.BFD; b != nil {
		n.BFD = &bgpv1.BFD{
			Enabled: true, DesiredMinimumTxInterval: b.Transmit.Microseconds(), RequiredMinimumReceive: b.Receive.Microseconds(),
			DetectionMultiplier: int64(b.Multiplier), PassiveMode: b.Passive, MinimumTTL: int64(b.MinimumTTL),
		}
	}
	if p.MultihopTTL > 0 {
		n.EbgpMultihop = &bgpv1.EbgpMultihop{Enabled: true}
	}
	return n
}

// exportPolicy adds the policy that gives one peer what the advertisements gave it, and returns its
// name, or "" if the peer gets every route as it is.
func (c *converter) exportPolicy(spec *bgpv1.BGPConfigurationSpec, peer string) string {
	policy := bgpv1.PolicyDefinition{Name: "to-" + peer}
	for _, pool := range c.routed {
		for _, family := range pool.families() {
			actions := pool.actions(peer, family)
			if actions == (bgpv1.Actions{RouteAction: "accept"}) {
				continue
			}
			set := pool.prefixSet(family)
			if !slices.ContainsFunc(spec.DefinedSets, func(s bgpv1.DefinedSet) bool { return s.Name == set.Name }) {
				spec.DefinedSets = append(spec.DefinedSets, set)
			}
			policy.Statements = append(policy.Statements, bgpv1.Statement{
				Name: set.Name, Conditions: bgpv1.Conditions{PrefixSet: &bgpv1.MatchSet{Name: set.Name}}, Actions: actions,
			})
		}
	}
	if len(policy.Statements) == 0 {
		return ""
	}
	spec.PolicyDefinitions = append(spec.PolicyDefinitions, policy)
	return policy.Name
}

// families returns the pool's ranges, grouped by family.
func (p routedPool) families() (families [][]model.Range) {
	for _, is4 := range []bool{true, false} {
		if ranges := base.Filter(p.Ranges, func(r model.Range) bool { return r.First.Is4() == is4 }); len(ranges) > 0 {
			families = append(families, ranges)
		}
	}
	return families
}

// actions sums up the rules for one peer. Those for wider routes count only if the peer got
// nothing else, so that it still reaches the pool.
func (p routedPool) actions(peer string, family []model.Range) bgpv1.Actions {
	rules := base.Filter(p.Routes, func(r model.RouteRule) bool { return len(r.Peers) == 0 || slices.Contains(r.Peers, peer) })
	if len(rules) == 0 {
		return bgpv1.Actions{RouteAction: "reject"}
	}
	narrowest := func(r model.RouteRule) bool { return lengthFor(family[0], r.Bits4, r.Bits6) == p.bits(family[0]) }
	if kept := base.Filter(rules, narrowest); len(kept) > 0 {
		rules = kept
	}
	actions := bgpv1.Actions{RouteAction: "accept"}
	var communities []string
	for _, rule := range rules {
		actions.LocalPref = max(actions.LocalPref, int64(rule.LocalPref))
		for _, text := range rule.Communities {
			if !bgp.IsLargeCommunity(text) && !slices.Contains(communities, text) {
				communities = append(communities, text)
			}
		}
	}
	if len(communities) > 0 {
		actions.Community = &bgpv1.CommunityAction{Type: "add", Communities: communities}
	}
	return actions
}

func (p routedPool) prefixSet(family []model.Range) bgpv1.DefinedSet {
	set := bgpv1.DefinedSet{Name: p.group + "-" + strings.ToLower(string(model.FamilyOf(family[0].First))), Type: "prefix"}
	bits := p.bits(family[0])
	for _, r := range family {
		for _, prefix := range coveringPrefixes(r, bits) {
			if entry := (bgpv1.Prefix{IPPrefix: prefix.String(), MaskLengthMin: int64(bits), MaskLengthMax: int64(bits)}); !slices.Contains(set.Prefixes, entry) {
				set.Prefixes = append(set.Prefixes, entry)
			}
		}
	}
	return set
}

// lengthFor picks the prefix length of r's family.
func lengthFor(r model.Range, bits4, bits6 int) int {
	if r.First.Is4() {
		return bits4
	}
	return bits6
}

// coveringPrefixes returns the fewest prefixes that hold exactly the routes of that length to r's addresses.
func coveringPrefixes(r model.Range, bits int) []netip.Prefix {
	first, last := netip.PrefixFrom(r.First, bits).Masked().Addr(), netipx.PrefixLastIP(netip.PrefixFrom(r.Last, bits))
	return netipx.IPRangeFrom(first, last).Prefixes()
}
