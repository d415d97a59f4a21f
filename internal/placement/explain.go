package placement

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"purelb/election"
)

func (t *Table) nodeNames() []string { return slices.Sorted(maps.Keys(t.nodes)) }

// Candidates returns the nodes that may hold a local address, in the order in which the agents would rank them.
func (t *Table) Candidates(addr netip.Addr) []string { return t.rankWith(election.Rank, addr) }

// Fittest returns the nodes among which a local address may move freely: the equally best candidates, unless
// even those are unwell or out of service.
func (t *Table) Fittest(addr netip.Addr) []string {
	return slices.DeleteFunc(t.rankWith(election.Equals, addr), func(name string) bool { return !t.canTakeOver(name) || t.leases[name].Drained })
}

func (t *Table) rankWith(rank func(election.VIP, []election.Lease, map[string]election.Node) []string, addr netip.Addr) []string {
	v := t.VIP(addr)
	if v.Local == nil {
		return nil
	}
	if v.Local.OffSubnet {
		v.Local.Link = 1 // Any link: it only tells rank not to go by subnet.
	}
	states := map[string]election.Node{}
	for name := range t.leases {
		states[name] = t.NodeState(name)
	}
	return rank(v.Local.VIP, slices.Collect(maps.Values(t.leases)), states)
}

// WhyStays says why no node can take a local address from a holder that is drained. It is empty if one can.
func (t *Table) WhyStays(addr netip.Addr, holder string) string {
	l := t.VIP(addr).Local
	if l == nil {
		return ""
	}
	sharers, _ := t.readSharers(addr)
	var obstacles []string
	nodes := map[string][]string{}
	for _, name := range slices.DeleteFunc(t.nodeNames(), func(name string) bool { return name == holder }) {
		obstacle := t.obstacle(l, sharers, name, holder)
		if obstacle == "" {
			return ""
		}
		if nodes[obstacle] == nil {
			obstacles = append(obstacles, obstacle)
		}
		nodes[obstacle] = append(nodes[obstacle], name)
	}
	if len(obstacles) == 0 {
		return "there is no other node"
	}
	for i, obstacle := range obstacles {
		obstacles[i] = strings.Join(nodes[obstacle], ", ") + ": " + obstacle
	}
	return strings.Join(obstacles, "; ")
}

// obstacle says why a node cannot take an address from a drained holder, and what would help; or nothing.
func (t *Table) obstacle(l *Local, sharers []sharer, name, holder string) string {
	switch {
	case !t.HasAgent(name):
		return "no agent is running (start it)"
	case !l.OffSubnet && !t.InSubnetOf(name, l.Addr):
		return "no working interface in the address's subnet"
	case l.ControlPlane && l.Preference(name).Barred:
		return "not a control node with an API server"
	case !l.ControlPlane && endpointPreference(l.Addr, sharers, name).Barred:
		return "no endpoint, which externalTrafficPolicy: Local needs (run a pod there)"
	case l.Preference(name).Barred:
		return "not selected by the address's L2Advertisement"
	case t.noProxy[name] && !t.noProxy[holder]:
		return "kube-proxy is not working (restart it)"
	case t.noProxy[name] == t.noProxy[holder] && (t.nodes[name].state.Drained || t.leases[name].Drained):
		return "drained or shutting down (see `purelb undrain`)"
	}
	return ""
}
