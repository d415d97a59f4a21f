package placement

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/model/marks"
)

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
