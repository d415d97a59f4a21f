package agent

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/config"
	"purelb/internal/kube"
)

// Cluster is what the agents go by, as a command has read it from the API.
type Cluster struct {
	Config *config.Config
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
		states[l.Node], subnets[l.Node] = config.NodeState(nil), l.Subnets
	}
	for _, n := range c.Nodes {
		t.labels[n.Name], states[n.Name] = n.Labels, config.NodeState(n)
	}
	t.subnetsOf = func(node string) []election.Presence { return subnets[node] }
	t.inSomeSubnet = c.InSomeSubnet(addr)

	var sharers []sharer
	for _, svc := range services {
		key := kube.Key(svc)
		sharers = append(sharers, sharer{key, c.Config.Placement(svc, addr), kube.LocalPolicy(svc), wantsAffinity(svc), c.Endpoints[key]})
	}
	p := place(addr, sharers, t)
	if p.offSubnet {
		p.Link = 1 // Any link: it only tells Rank not to go by subnet.
	}
	return election.Rank(p.VIP, c.Leases, states)
}

// InSomeSubnet reports whether any node has a subnet that contains addr.
func (c Cluster) InSomeSubnet(addr netip.Addr) bool {
	return slices.ContainsFunc(c.Leases, func(l election.Lease) bool {
		return slices.ContainsFunc(l.Subnets, func(p election.Presence) bool { return p.Prefix.Contains(addr) })
	})
}
