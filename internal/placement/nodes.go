package placement

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// node is a Node, with what is read from it for every address.
type node struct {
	*corev1.Node
	labels    map[string]string
	state     election.Node
	internal  []netip.Addr
	noNetwork bool
	peers     []model.BGPPeer
}

// SetNode adds or changes a Node, or with nil removes it.
func (t *Table) SetNode(name string, obj *corev1.Node) {
	before, known := t.nodes[name]
	if obj == nil {
		delete(t.nodes, name)
		t.allAffected = t.allAffected || known
		return
	}
	n := node{
		Node: obj, labels: obj.Labels, state: marks.NodeState(obj), internal: internalAddresses(obj),
		peers: t.cfg.BGP.ForNode(obj).Peers, noNetwork: marks.NetworkUnavailable(obj),
	}
	t.nodes[name] = n
	same := known && n.state == before.state && n.noNetwork == before.noNetwork &&
		maps.Equal(n.labels, before.labels) && slices.Equal(n.internal, before.internal)
	t.allAffected = t.allAffected || !same
}

// internalAddresses leaves out ExternalIP, which may be a service address on purpose.
func internalAddresses(node *corev1.Node) []netip.Addr {
	return model.NodeAddresses(node, corev1.NodeInternalIP)
}

// SetNoProxy says whether a node is unfit because its service proxy is not working.
func (t *Table) SetNoProxy(name string, unfit bool) {
	if unfit != t.noProxy[name] {
		t.noProxy[name], t.allAffected = unfit, true
	}
}

// NodeState says how fit a node is to draw traffic.
func (t *Table) NodeState(name string) election.Node {
	n, known := t.nodes[name]
	n.state.Deleted, n.state.NoProxy = !known, t.noProxy[name]
	return n.state
}

// SetLease adds or changes a node's Lease.
func (t *Table) SetLease(lease election.Lease) {
	before, known := t.leases[lease.Node]
	t.leases[lease.Node] = lease
	same := func(x, y election.Presence) bool { return x.Prefix == y.Prefix && x.Link == y.Link && x.Addr == y.Addr }
	if !known || !slices.EqualFunc(before.Subnets, lease.Subnets, same) || !slices.EqualFunc(before.Unplugged, lease.Unplugged, same) {
		t.allAffected = true
	}
}

// RemoveLease forgets a node's Lease.
func (t *Table) RemoveLease(name string) {
	delete(t.leases, name)
	delete(t.agents, name)
	delete(t.shadowed, name)
	delete(t.peersDown, name)
	t.allAffected = true
	if name != t.self {
		t.SetNotes(name, marks.NodeNotes{})
	}
}

// SetNotes says which gateways and API servers a node depends on.
func (t *Table) SetNotes(name string, all marks.NodeNotes) {
	notes := marks.NodeNotes{Gateways: all.Gateways, APIServers: all.APIServers, ControlPlane: all.ControlPlane}
	if notes.Equal(t.notes[name]) {
		return
	}
	t.notes[name] = notes
	if notes.Equal(marks.NodeNotes{}) {
		delete(t.notes, name)
	}
	t.infrastructure, t.allAffected = t.cfg.Infrastructure(t.notes, nil, nil), true
}

// Gateways returns this node's default gateways. While a family has none, as when DHCP is renewing, its last ones count.
func (t *Table) Gateways() (gateways []netip.Addr) {
	for _, l := range t.links.All {
		gateways = append(gateways, l.Gateways...)
	}
	current := gateways
	for _, last := range t.notes[t.self].Gateways {
		if !slices.ContainsFunc(current, func(g netip.Addr) bool { return g.Is4() == last.Is4() }) {
			gateways = append(gateways, last)
		}
	}
	slices.SortFunc(gateways, netip.Addr.Compare)
	return slices.DeleteFunc(slices.Compact(gateways), func(g netip.Addr) bool { return g.Is6() && g.IsLinkLocalUnicast() })
}

// SetExpired names the nodes whose Leases have run out.
func (t *Table) SetExpired(names []string) {
	t.allAffected = t.allAffected || !slices.Equal(names, t.expired)
	t.expired = names
}

// HasAgent reports whether a node has a Lease that has not run out.
func (t *Table) HasAgent(name string) bool {
	_, hasLease := t.leases[name]
	return hasLease && !slices.Contains(t.expired, name)
}

// SetLinks says what links this node has.
func (t *Table) SetLinks(links Links) {
	t.allAffected = t.allAffected || !links.SameUsable(t.links) || !slices.Equal(links.Own, t.links.Own)
	t.links = links
}

// presences lists a node's subnets. It includes the links without carrier, which may return while
// the API server is down. This node's own come from its links, since its Lease may lag.
func (t *Table) presences(name string) (all []election.Presence) {
	if name != t.self {
		lease := t.leases[name]
		return append(slices.Clip(lease.Subnets), lease.Unplugged...)
	}
	for _, l := range t.links.Usable {
		for _, own := range l.Own {
			all = append(all, election.Presence{Prefix: own, Addr: own.Addr(), Link: l.Name})
		}
		for _, subnet := range l.Bare {
			all = append(all, election.Presence{Prefix: subnet, Link: l.Name})
		}
	}
	return all
}

// InSubnetOf reports whether a node has a subnet that contains addr, and in which it may hold addr.
func (t *Table) InSubnetOf(name string, addr netip.Addr) bool {
	if t.reserves(name, addr) {
		return false
	}
	if name == t.self {
		return t.links.Reach(addr)
	}
	return slices.ContainsFunc(t.leases[name].Subnets, func(p election.Presence) bool { return p.Prefix.Contains(addr) })
}

// InSomeSubnet reports whether any node has a subnet that contains addr.
func (t *Table) InSomeSubnet(addr netip.Addr) bool {
	for name := range t.leases {
		if t.InSubnetOf(name, addr) {
			return true
		}
	}
	return t.InSubnetOf(t.self, addr)
}

// OwnerOf names the node whose own address addr is, if any.
//
// A Service can come to have such an address: another load balancer handed it out, or DHCP did. It must
// stay the node's. If adopted, it would lose its subnet and lapse; if claimed while the node is off or
// drained, it would cut the node off.
func (t *Table) OwnerOf(addr netip.Addr) string {
	if slices.Contains(t.links.Own, addr) {
		return t.self
	}
	for name := range t.leases {
		if name != t.self && slices.ContainsFunc(t.presences(name), func(p election.Presence) bool { return p.Addr == addr }) {
			return name
		}
	}
	// kubelet may take a service address for its own, so a Node's status counts only in subnets that its Lease gives no address for.
	leaseTells := func(p election.Presence) bool { return p.Addr.IsValid() && p.Prefix.Contains(addr) }
	for name, n := range t.nodes {
		if name != t.self && slices.Contains(n.internal, addr) && !slices.ContainsFunc(t.presences(name), leaseTells) && t.InSomeSubnet(addr) {
			return name
		}
	}
	return ""
}

// CountSubnets counts the different subnets in some nodes' Leases.
func (t *Table) CountSubnets(names []string) int {
	subnets := map[netip.Prefix]bool{}
	for _, name := range names {
		for _, p := range t.leases[name].Subnets {
			subnets[p.Prefix] = true
		}
	}
	return len(subnets)
}
