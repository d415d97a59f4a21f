package read

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"purelb/bgp"
	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/metallbv1beta2"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/kinds"
	"purelb/internal/model"
)

// advertisement is one version of an L2Advertisement, with local set, or of a BGPAdvertisement.
type advertisement struct {
	object    corev1.ObjectReference
	pools     []string
	selectors model.Selectors
	local     model.LocalRule
	route     model.RouteRule
}

func (a *advertisement) covers(pool string, labels map[string]string) bool {
	if len(a.pools) > 0 && len(a.selectors) == 0 {
		return slices.Contains(a.pools, pool)
	}
	return slices.Contains(a.pools, pool) || a.selectors.Match(labels)
}

func (c *builder) coverage(k *checker, s mlb.Coverage) (a *advertisement, nodes, services model.Selectors) {
	for field, name := range entries("spec.ipAddressPools", s.IPAddressPools) {
		if !slices.ContainsFunc(c.Objects.MetalLB.IPAddressPools, func(p *mlb.IPAddressPool) bool { return p.Name == name }) {
			k.warn(field, "create it, or correct the name", "there is no IPAddressPool named %s", safetext.Quote(name))
		}
	}
	a = &advertisement{object: k.object, pools: s.IPAddressPools, selectors: k.selectors("spec.ipAddressPoolSelectors", s.IPAddressPoolSelectors)}
	return a, k.selectors("spec.nodeSelectors", s.NodeSelectors), k.selectors("spec.serviceSelectors", s.ServiceSelectors)
}

func (c *builder) l2Advertisement(k *checker, s *mlb.L2AdvertisementSpec) *advertisement {
	a, nodes, services := c.coverage(k, s.Coverage)
	a.local = model.LocalRule{Nodes: nodes, Services: services, Interfaces: s.Interfaces, AnySubnet: true}
	for field, name := range entries("spec.interfaces", s.Interfaces) {
		k.check(field, checkLinkName(name))
	}
	for path, p := range entries("spec.preferredNodeSelectors", s.PreferredNodeSelectors) {
		a.local.Preferred = append(a.local.Preferred, model.Preference{
			Nodes: k.selector(path+".preference", &p.Preference), Weight: int(k.inRange(path+".weight", p.Weight, 1, 100)),
		})
	}
	return a
}

func (c *builder) bgpAdvertisement(k *checker, s *mlb.BGPAdvertisementSpec) *advertisement {
	a, nodes, services := c.coverage(k, s.Coverage)
	a.route = k.routeRule("spec", &s.RouteAttributes, c.aliases)
	a.route.Nodes, a.route.Services, a.route.Peers = nodes, services, s.Peers
	if len(services) > 0 && (a.route.Bits4 != 32 || a.route.Bits6 != 128) {
		k.fail("spec.serviceSelectors", "remove it, or the aggregation lengths", "an aggregate would also carry the Services that are not selected")
	}
	for field, name := range entries("spec.peers", s.Peers) {
		if !slices.ContainsFunc(c.Objects.MetalLB.BGPPeers, func(p *metallbv1beta2.BGPPeer) bool { return p.Name == name }) {
			k.warn(field, "create it, or correct the name", "there is no BGPPeer named %s", safetext.Quote(name))
		}
	}
	return a
}

// routeRule replaces the aliases in s by their values, so that the remembered spec outlives them.
func (k *checker) routeRule(path string, s *mlb.RouteAttributes, aliases map[string]string) model.RouteRule {
	rule := model.RouteRule{
		LocalPref: uint32(k.inRange(path+".localPref", s.LocalPref, 0, math.MaxUint32)),
		Bits4:     int(k.inRange(path+".aggregationLength", ptr.Deref(s.AggregationLength, 32), 1, 32)),
		Bits6:     int(k.inRange(path+".aggregationLengthV6", ptr.Deref(s.AggregationLengthV6, 128), 1, 128)),
	}
	s.Communities = slices.Clone(s.Communities)
	for i, text := range s.Communities {
		if value, ok := aliases[text]; ok {
			s.Communities[i] = value
		}
		if plain, ok := metalLBCommunity(s.Communities[i]); ok {
			rule.Communities = append(rule.Communities, plain)
		} else {
			k.fail(fmt.Sprintf("%s.communities[%d]", path, i), communityForms+", or define it in a Community",
				"%s is neither a community nor an alias", safetext.Quote(text))
		}
	}
	return rule
}

// advertise gives p the rules of the advertisements that cover it, and returns their problems with
// this pool. An advertisement that does not suit one pool still serves the others.
func (c *builder) advertise(p *model.Pool, labels map[string]string) (problems []model.Problem) {
	var applied []*advertisement
	for _, v := range c.routed {
		// If the current version does not suit the pool, the last good one stands in.
		for _, a := range slices.DeleteFunc([]*advertisement{v.Current, v.LastGood}, func(a *advertisement) bool { return a == nil }) {
			if !a.covers(p.Name, labels) {
				break
			}
			k := &checker{object: a.object}
			k.checkAggregate("spec", a.route, p)
			if k.ok() {
				k.checkLocalPref(a, applied)
			}
			if a == v.Current {
				problems = append(problems, k.problems...)
			}
			if k.ok() {
				applied, p.Routes = append(applied, a), append(p.Routes, a.route)
				break
			}
		}
	}
	for _, v := range c.local {
		if a := v.Best(); a != nil && a.covers(p.Name, labels) {
			p.Local = append(p.Local, a.local)
		}
	}
	switch {
	case len(p.Local) > 0:
		p.Type = model.TypeLocal
	case len(p.Routes) > 0:
		p.Type = model.TypeRemote
	default:
		p.Type = model.TypeNone
	}
	return problems
}

// checkAggregate refuses a route that is wider than the pool needs, since it would draw traffic that
// is meant for others. Several ranges may fill one aggregate together.
func (k *checker) checkAggregate(path string, rule model.RouteRule, p *model.Pool) {
	for _, r := range p.Ranges {
		field, bits := path+".aggregationLength", rule.Bits4
		if r.First.Is6() {
			field, bits = field+"V6", rule.Bits6
		}
		if block := netip.PrefixFrom(r.First, bits).Masked(); !needsBlock(p, r, block) {
			k.fail(field, "write a longer length, or leave it out for host routes", "%d gives %s, which is wider than %s of pool %q", bits, block, r, p.Name)
			return
		}
	}
}

// needsBlock reports whether r, or the pool's addresses in block, would not fit in half of block.
func needsBlock(p *model.Pool, r model.Range, block netip.Prefix) bool {
	if block.IsSingleIP() {
		return true
	}
	lower := rangeOf(netip.PrefixFrom(block.Addr(), block.Bits()+1))
	upper := model.Range{First: lower.Last.Next(), Last: netipx.PrefixLastIP(block)}
	if r.Size().Cmp(lower.Size()) > 0 {
		return true
	}
	return slices.ContainsFunc(p.Ranges, lower.Overlaps) && slices.ContainsFunc(p.Ranges, upper.Overlaps)
}

// checkLocalPref warns of two preferences for one route, where the selectors cannot tell them apart.
func (k *checker) checkLocalPref(a *advertisement, earlier []*advertisement) {
	overlap := func(x, y model.Selectors) bool { return len(x) == 0 || len(y) == 0 || x.String() == y.String() }
	for _, other := range earlier {
		x, y := a.route, other.route
		samePeer := len(x.Peers) == 0 || len(y.Peers) == 0 || slices.ContainsFunc(x.Peers, func(p string) bool { return slices.Contains(y.Peers, p) })
		if x.LocalPref != y.LocalPref && x.Bits4 == y.Bits4 && x.Bits6 == y.Bits6 && samePeer && overlap(x.Nodes, y.Nodes) && overlap(x.Services, y.Services) {
			k.warn("spec.localPref", "give them one value, or different peers or nodes",
				"%d differs from %d in %s for the same routes, and the higher one is sent", x.LocalPref, y.LocalPref, model.Describe(other.object))
			return
		}
	}
}

const communityForms = "write A:B with numbers up to 65535, or large:A:B:C"

// readCommunities collects the aliases. The older object keeps a name that two define.
func (c *builder) readCommunities(objects []*mlb.Community) {
	byAge := func(a, b *mlb.Community) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }
	for _, o := range slices.SortedStableFunc(slices.Values(objects), byAge) {
		if spec := readMetalLBObject(c, kinds.Communities, o, o.Spec, c.community).Best(); spec != nil {
			for _, alias := range spec.Communities {
				c.aliases[alias.Name] = alias.Value
			}
		}
	}
}

func (c *builder) community(k *checker, s *mlb.CommunitySpec) *mlb.CommunitySpec {
	seen := map[string]bool{}
	for path, alias := range entries("spec.communities", s.Communities) {
		if _, taken := c.aliases[alias.Name]; taken || seen[alias.Name] {
			k.report(model.ReasonConflict, path+".name", base.Errorf("define each alias once", "%s is already defined", safetext.Quote(alias.Name)))
		}
		seen[alias.Name] = true
		if _, ok := metalLBCommunity(alias.Value); !ok {
			k.fail(path+".value", communityForms, "%s is not a community", safetext.Quote(alias.Value))
		}
	}
	return s
}

// metalLBCommunity reads "A:B" or "large:A:B:C".
func metalLBCommunity(text string) (plain string, ok bool) {
	return bgp.ParseCommunity(strings.CutPrefix(strings.TrimSpace(text), "large:"))
}
