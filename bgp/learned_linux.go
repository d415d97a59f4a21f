package bgp

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	packet "github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

// learnedRoute is a prefix whose best path came from a peer.
type learnedRoute struct {
	prefix netip.Prefix
	// paths holds the best path, then the others of equal cost.
	paths []learnedPath
}

type learnedPath struct {
	peer netip.Addr
	// nextHop is link-local only if the peer gave no other.
	nextHop     netip.Addr
	communities []string
	cost        cost
}

// cost holds what the choice of the best path looks at before its tie-breaks.
type cost struct {
	localPref, med uint32
	length         int
	origin         uint8
	internal       bool
}

// learned lists the routes that passed the import policy, in order.
func (e *engine) learned() (routes []learnedRoute) {
	for _, family := range unicastFamilies {
		request := apiutil.ListPathRequest{TableType: api.TableType_TABLE_TYPE_GLOBAL, Family: apiutil.ToFamily(families[family])}
		_ = e.ListPath(request, func(nlri packet.NLRI, paths []*apiutil.Path) { // Both tables exist while GoBGP runs.
			route := learnedRoute{prefix: prefixOf(nlri)}
			for _, raw := range paths {
				if !raw.PeerAddress.IsValid() {
					break // One of ours, which is always the best.
				}
				p := readPath(raw)
				p.peer, p.cost.internal = raw.PeerAddress, raw.PeerASN == e.asn
				if len(route.paths) == 0 || p.cost == route.paths[0].cost {
					route.paths = append(route.paths, p)
				}
			}
			if len(route.paths) > 0 {
				routes = append(routes, route)
			}
		})
	}
	slices.SortFunc(routes, func(a, b learnedRoute) int { return a.prefix.Compare(b.prefix) })
	return routes
}

func prefixOf(nlri packet.NLRI) netip.Prefix {
	prefix, _ := netip.ParsePrefix(nlri.String()) // Only unicast tables are listed.
	return prefix
}

func readPath(raw *apiutil.Path) learnedPath {
	p := learnedPath{cost: cost{localPref: defaultLocalPref}}
	for _, attr := range raw.Attrs {
		switch a := attr.(type) {
		case *packet.PathAttributeNextHop:
			p.nextHop = a.Value
		case *packet.PathAttributeMpReachNLRI:
			p.nextHop = a.Nexthop.Unmap()
			if p.nextHop.IsUnspecified() {
				p.nextHop = a.LinkLocalNexthop
			}
		case *packet.PathAttributeCommunities:
			for _, c := range a.Value {
				p.communities = append(p.communities, fmt.Sprintf("%d:%d", c>>16, c&0xffff))
			}
		case *packet.PathAttributeLargeCommunities:
			for _, c := range a.Values {
				p.communities = append(p.communities, c.String())
			}
		case *packet.PathAttributeLocalPref:
			p.cost.localPref = a.Value
		case *packet.PathAttributeMultiExitDisc:
			p.cost.med = a.Value
		case *packet.PathAttributeOrigin:
			p.cost.origin = a.Value
		case *packet.PathAttributeAsPath:
			for _, segment := range a.Value {
				p.cost.length += segment.ASLen()
			}
		}
	}
	return p
}

// sentTo lists the prefixes that the policy lets out to a peer.
func (e *engine) sentTo(key string, p *api.Peer) (prefixes []netip.Prefix) {
	for _, family := range unicastFamilies {
		if !slices.ContainsFunc(p.AfiSafis, func(a *api.AfiSafi) bool { return a.GetConfig().GetFamily().GetAfi() == families[family].Afi }) {
			continue
		}
		request := apiutil.ListPathRequest{TableType: api.TableType_TABLE_TYPE_ADJ_OUT, Name: key, Family: apiutil.ToFamily(families[family])}
		_ = e.ListPath(request, func(nlri packet.NLRI, _ []*apiutil.Path) { // It fails only for a peer that has just left.
			prefixes = append(prefixes, prefixOf(nlri))
		})
	}
	return prefixes
}
