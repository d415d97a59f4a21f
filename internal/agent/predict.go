package agent

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// Cluster is what the agents go by, as a command has read it from the API.
type Cluster struct {
	Config *model.Config
	Nodes  []*corev1.Node
	// Leases are the live ones.
	Leases []election.Lease
	// Endpoints are by the Key of their Service.
	Endpoints map[string][]kube.Endpoint
}

// Candidates returns the nodes that may hold a local address of some Services, in the order in which
// the agents would rank them.
func (c Cluster) Candidates(addr netip.Addr, services []*corev1.Service) []string {
	t := topology{labels: map[string]map[string]string{}}
	states, subnets := map[string]election.Node{}, map[string][]election.Presence{}
	for _, l := range c.Leases {
		states[l.Node], subnets[l.Node] = marks.NodeState(nil), l.Subnets
	}
	for _, n := range c.Nodes {
		t.labels[n.Name], states[n.Name] = n.Labels, marks.NodeState(n)
	}
	t.subnetsOf = func(node string) []election.Presence { return subnets[node] }
	t.inSomeSubnet = c.InSomeSubnet(addr)

	var sharers []sharer
	for _, svc := range services {
		s := c.sharer(svc, addr)
		s.affinity = wantsAffinity(svc)
		sharers = append(sharers, s)
	}
	p := place(addr, sharers, t)
	if p.offSubnet {
		p.Link = 1 // Any link: it only tells Rank not to go by subnet.
	}
	return election.Rank(p.VIP, c.Leases, states)
}

// Routers returns the nodes whose live agent would draw the traffic for a remote address of some Services.
func (c Cluster) Routers(addr netip.Addr, services []*corev1.Service) (routers []string) {
	live := map[string]*election.Lease{}
	for i, l := range c.Leases {
		live[l.Node] = &c.Leases[i]
	}
	hasAgent := func(node string) bool { return live[node] != nil }
	var all []sharer
	for _, svc := range services {
		all = append(all, c.sharer(svc, addr))
	}
	usual := routingNodes(c.Config, nil, c.Nodes, hasAgent)
	for _, node := range c.Nodes {
		if live[node.Name] == nil {
			continue
		}
		nodes, onLink := usual, inSubnet(*live[node.Name], addr)
		if usual[node.Name].excluded {
			nodes = routingNodes(c.Config, node, c.Nodes, hasAgent)
		}
		sharers := slices.DeleteFunc(slices.Clone(all), func(s sharer) bool { return !wantsRoute(s.Placement, onLink) })
		if drawsTraffic(addr, sharers, node.Name, nodes) {
			routers = append(routers, node.Name)
		}
	}
	return routers
}

func (c Cluster) sharer(svc *corev1.Service, addr netip.Addr) sharer {
	key := kube.Key(svc)
	return sharer{key: key, Placement: c.Config.Placement(svc, addr), localPolicy: kube.LocalPolicy(svc), endpoints: c.Endpoints[key]}
}

// InSomeSubnet reports whether any node has a subnet that contains addr.
func (c Cluster) InSomeSubnet(addr netip.Addr) bool {
	return slices.ContainsFunc(c.Leases, func(l election.Lease) bool { return inSubnet(l, addr) })
}

func inSubnet(l election.Lease, addr netip.Addr) bool {
	return slices.ContainsFunc(l.Subnets, func(p election.Presence) bool { return p.Prefix.Contains(addr) })
}
