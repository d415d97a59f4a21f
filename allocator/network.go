package allocator

import (
	"iter"
	"maps"
	"net/netip"
	"slices"

	"go4.org/netipx"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// Network is what allocation needs to know of the nodes.
type Network struct {
	// owners names the node that has each address.
	owners map[netip.Addr]string
	// subnets has the nodes' subnets, and says of each whether a live agent is in it.
	subnets map[netip.Prefix]bool
}

// NewNetwork reads the Nodes and their Leases. alive tells the Leases of running agents from the rest.
func NewNetwork(nodes []*corev1.Node, leases []*coordinationv1.Lease, alive func(*coordinationv1.Lease) bool) Network {
	n := Network{map[netip.Addr]string{}, map[netip.Prefix]bool{}}
	for _, node := range nodes {
		for _, addr := range model.NodeAddresses(node) {
			n.owners[addr] = node.Name
		}
	}
	for _, obj := range leases {
		lease, err := marks.DecodeLease(obj)
		if err != nil {
			continue // Not a node's Lease, or a bad one, which the agents report.
		}
		for _, p := range lease.Subnets {
			n.subnets[p.Prefix] = n.subnets[p.Prefix] || alive(obj)
			if p.Addr.IsValid() {
				n.owners[p.Addr] = lease.Node
			}
		}
	}
	return n
}

// covers reports whether some node's subnet contains addr, and whether a live node's does.
func (n Network) covers(addr netip.Addr) (covered, live bool) {
	for subnet, alive := range n.subnets {
		if subnet.Contains(addr) {
			covered, live = true, live || alive
		}
	}
	return covered, live
}

// noNodeInSubnet reports whether no node can announce an address of pool. Before the first agent has
// started, that is unknown.
func (n Network) noNodeInSubnet(pool *model.Pool, addr netip.Addr) bool {
	anySubnet := slices.ContainsFunc(pool.Local, func(r model.LocalRule) bool { return r.AnySubnet })
	covered, _ := n.covers(addr)
	return len(n.subnets) > 0 && len(pool.Local) > 0 && len(pool.Routes) == 0 && !anySubnet && !covered
}

// reserved says why addr is never handed out, or returns "". r is nil for an address from a Source.
func (n Network) reserved(pool *model.Pool, r *model.Range, addr netip.Addr) string {
	if node, ok := n.owners[addr]; ok {
		return "the own address of node " + node
	}
	if last := addr.As16()[15]; pool.SkipEdgeOctets && addr.Is4() && (last == 0 || last == 255) {
		return "left out by avoidBuggyIPs"
	}
	for subnet := range n.localSubnets(pool, r) {
		if slices.Contains(edgesOf(subnet), addr) {
			return "the network or broadcast address of " + subnet.String()
		}
	}
	return ""
}

// localSubnets yields the nodes' subnets, and a local range's own.
func (n Network) localSubnets(pool *model.Pool, r *model.Range) iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) {
		if r != nil && r.Subnet.IsValid() && pool.Type == model.TypeLocal && !yield(r.Subnet) {
			return
		}
		maps.Keys(n.subnets)(yield)
	}
}

// edgesOf returns a subnet's network and broadcast addresses. IPv6 has only the first, as its routers'
// anycast address, and a point-to-point subnet has neither.
func edgesOf(subnet netip.Prefix) []netip.Addr {
	switch first := subnet.Addr(); {
	case subnet.Bits() >= first.BitLen()-1:
		return nil
	case first.Is4():
		return []netip.Addr{first, netipx.PrefixLastIP(subnet)}
	default:
		return []netip.Addr{first}
	}
}
