package allocator

import (
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// Network is what allocation needs to know of the nodes.
type Network struct {
	// owners names the node that has each address.
	owners map[netip.Addr]string
	// subnets has the nodes' subnets, and says of each whether a live agent is in it.
	subnets map[netip.Prefix]bool
	// addressed has those of the subnets in which a node has an address. Any other may be only the span of a MetalLB pool.
	addressed map[netip.Prefix]bool
	// infrastructure has the addresses that a Service loses even if it has them already.
	infrastructure model.Infrastructure
	// conflicts has the service addresses for which a host that is no node answers.
	conflicts    map[netip.Addr]marks.Conflict
	predecessors Predecessors
	providers    providers
	nodes        []node
	// ports names the user of each port that the nodes are known to need, beyond the well-known ones.
	ports map[marks.HostPort]string
}

// Cluster is what a Network is made from.
type Cluster struct {
	Nodes  []*corev1.Node
	Leases []*coordinationv1.Lease
	// Alive tells the Leases of running agents from the rest. If nil, each Lease's timestamps decide.
	Alive func(*coordinationv1.Lease) bool
	// APIURLs are the addresses at which this process reaches the API server, and APIServers the servers' own.
	APIURLs, APIServers []netip.AddrPort
	Predecessors        Predecessors
	// Endpoints is needed only by Explain: see Ledger.Endpoints.
	Endpoints func(service string) ([]base.Endpoint, bool)
}

// NewNetwork reads c as it is at now.
func NewNetwork(now time.Time, cfg *model.Config, c Cluster) Network {
	n := Network{owners: map[netip.Addr]string{}, subnets: map[netip.Prefix]bool{}, addressed: map[netip.Prefix]bool{}, conflicts: map[netip.Addr]marks.Conflict{}}
	if c.Alive == nil {
		c.Alive = func(lease *coordinationv1.Lease) bool { return marks.FoundHeartbeat(now, lease).Alive(now) }
	}
	n.predecessors, n.providers = c.Predecessors, providersOf(c.Nodes)
	for _, node := range c.Nodes {
		for _, addr := range model.NodeAddresses(node) {
			n.owners[addr] = node.Name
		}
	}
	inStatus := maps.Clone(n.owners)
	notes, surelyNodes := map[string]marks.NodeNotes{}, model.Infrastructure{}
	for _, obj := range c.Leases {
		lease, err := marks.DecodeLease(obj)
		if err != nil {
			continue // Not a node's Lease, or a bad one, which the agents report.
		}
		alive, noted := c.Alive(obj), marks.ReadNodeNotes(obj)
		if !alive {
			noted.Proxy, noted.Conflicts = "", nil // These change by the minute, so only a running agent's count.
		}
		notes[lease.Node] = noted
		for _, p := range lease.Subnets {
			for _, open := range openToServices(p.Prefix, noted.ControlPlane) {
				n.subnets[open] = n.subnets[open] || alive
			}
			if !p.Bare() {
				n.addressed[p.Prefix] = true
			}
			// kubelet may mistake a service address for the node's own. So a Service loses an address only if the agent agrees with kubelet.
			if inStatus[p.Addr] == lease.Node && !p.Prefix.IsSingleIP() {
				surelyNodes[p.Addr] = model.Role{Name: "the own address of node " + lease.Node}
			}
			if p.Addr.IsValid() {
				n.owners[p.Addr] = lease.Node
			}
		}
		for _, conflict := range noted.Conflicts {
			if !n.conflicts[conflict.Addr].Served {
				n.conflicts[conflict.Addr] = conflict
			}
		}
	}
	n.infrastructure = cfg.Infrastructure(notes, c.APIURLs, c.APIServers)
	n.nodes, n.ports = readNodes(c.Nodes, notes), n.portsInUse(cfg, c, notes)
	maps.Copy(n.infrastructure, surelyNodes)
	return n
}

// openToServices returns a node's subnet. If the node keeps that subnet for the API server's floating addresses,
// it returns only those addresses, which Services may share.
func openToServices(subnet netip.Prefix, floating *marks.ControlPlane) []netip.Prefix {
	if floating == nil || !slices.Contains(floating.Reserved, subnet) {
		return []netip.Prefix{subnet}
	}
	return base.Map(floating.Addresses, func(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) })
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
	if role, ok := n.infrastructure[addr]; ok {
		return role.Name
	}
	if last := addr.As16()[15]; pool.SkipEdgeOctets && addr.Is4() && (last == 0 || last == 255) {
		return "left out by avoidBuggyIPs"
	}
	for subnet := range n.localSubnets(pool, r) {
		if slices.Contains(base.Edges(subnet), addr) {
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
		maps.Keys(n.addressed)(yield)
	}
}
