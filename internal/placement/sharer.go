package placement

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// sharer is one Service of an address.
type sharer struct {
	key string
	model.Placement
	// localPolicy sends traffic only to endpoints on the node where it arrives. affinity merely prefers such nodes.
	localPolicy, affinity bool
	endpoints             []base.Endpoint
	preferred             []string
	home                  marks.Home
}

// readSharers returns the Services of an address. known is false while the endpoints that one of them needs are unknown.
func (t *Table) readSharers(addr netip.Addr) (sharers []sharer, known bool) {
	known = true
	for _, key := range t.sharers[addr] {
		svc := t.Service(key)
		s := sharer{key: key, Placement: t.cfg.Placement(svc, addr), localPolicy: marks.LocalPolicy(svc), affinity: wantsAffinity(svc)}
		s.preferred, _ = marks.PreferredNodes(svc.Annotations) // marks.CheckService reports the syntax.
		s.home = marks.HomeOf(svc, addr)
		if s.SkipDAD && slices.ContainsFunc(marks.Holders(svc), func(h marks.Holder) bool { return h.Addr == addr }) {
			s.SkipDAD = false // The address is new only to this node, which must ask before claiming it.
		}
		if s.localPolicy || s.affinity || s.NeedsEndpoint {
			endpoints, ok := t.Endpoints(key)
			s.endpoints, known = endpoints, known && ok
		}
		sharers = append(sharers, s)
	}
	return sharers, known
}

func wantsAffinity(svc *corev1.Service) bool {
	if svc.Annotations[marks.AnnotationNodeAffinity] == "" {
		return false
	}
	request, _ := marks.ReadRequest(svc) // An error concerns only the requested addresses.
	return request.PreferEndpoints
}

// NeedsEndpoints reports whether a change of a Service's endpoints can move one of its addresses.
func NeedsEndpoints(cfg *model.Config, svc *corev1.Service) bool {
	return marks.LocalPolicy(svc) || wantsAffinity(svc) ||
		slices.ContainsFunc(marks.StatusAddresses(svc), func(addr netip.Addr) bool { return cfg.Placement(svc, addr).NeedsEndpoint })
}

func keysOf(sharers []sharer) []string {
	return base.Map(sharers, func(s sharer) string { return s.key })
}

// localSharers returns the sharers that want one node to hold their address.
func localSharers(all []sharer, inSomeSubnet bool) []sharer {
	return base.Filter(all, func(s sharer) bool { return len(s.Local) > 0 && (!s.BySubnet || inSomeSubnet) })
}

// withoutAffinity changes the sharers as if none had the annotation node-affinity, and returns them.
func withoutAffinity(sharers []sharer) []sharer {
	for i := range sharers {
		sharers[i].affinity = false
	}
	return sharers
}

// wantsNoTraffic reports whether the Service should be announced nowhere, for lack of an
// endpoint. Any endpoint will do: of either family, and on a node or not.
func (s sharer) wantsNoTraffic() bool { return s.NeedsEndpoint && len(s.endpoints) == 0 }

// How well a node serves one Service. The values add up to a tier.
const (
	readyEndpoint       = 0
	terminatingEndpoint = 1
	// noEndpoint outweighs any number of sharers with terminating endpoints.
	noEndpoint = 1 << 16
)

func (s sharer) endpointState(addr netip.Addr, node string) int {
	state := noEndpoint
	for _, e := range s.endpoints {
		if e.Node == node && node != "" && e.IPv6 == addr.Is6() {
			if e.Ready {
				return readyEndpoint
			}
			state = terminatingEndpoint
		}
	}
	return state
}

// endpointPreference favours the nodes that serve the most sharers, and bars those
// that serve none. One sharer without pods thus takes the address from no other.
func endpointPreference(addr netip.Addr, sharers []sharer, node string) election.Preference {
	pref := election.Preference{Barred: true}
	for _, s := range sharers {
		state := readyEndpoint
		if s.localPolicy || s.affinity {
			state = s.endpointState(addr, node)
		}
		pref.Tier += state
		pref.Barred = pref.Barred && (s.wantsNoTraffic() || s.localPolicy && state == noEndpoint)
	}
	return pref
}

// shadowedTier outweighs any lack of endpoints: an answer from the wrong pod is worse than a longer way, or none.
const shadowedTier = 1 << 28

// SetShadowed names the ports on which a node's hostPorts would take a Service's connections.
func (t *Table) SetShadowed(node string, ports []marks.HostPort) {
	t.allAffected = t.allAffected || !slices.Equal(ports, t.shadowed[node])
	t.shadowed[node] = ports
	if len(ports) == 0 {
		delete(t.shadowed, node)
	}
}

// servicePreference says how well a node serves an address's Services: by its endpoints, and last of all if one of
// its hostPorts would answer in their place.
func (t *Table) servicePreference(addr netip.Addr, sharers []sharer, node string) election.Preference {
	pref := endpointPreference(addr, sharers, node)
	isShadowed := func(p corev1.ServicePort) bool {
		return slices.Contains(t.shadowed[node], marks.HostPort{Protocol: p.Protocol, Number: uint16(p.Port)})
	}
	if len(t.shadowed[node]) > 0 && slices.ContainsFunc(sharers, func(s sharer) bool { return slices.ContainsFunc(t.Service(s.key).Spec.Ports, isShadowed) }) {
		pref.Tier += shadowedTier
	}
	return pref
}
