package convert

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// Network is what is known of the nodes' subnets. The zero value knows nothing.
type Network struct {
	// Subnets are exact, and complete for each family that has one.
	Subnets []netip.Prefix

	// A v1 cluster records no subnet, so these stand in: the nodes' addresses, which have no masks,
	// and for each Service address whether an agent announced it on its local interface.
	nodes     []netip.Addr
	announced map[netip.Addr]bool
}

// ReadNetwork reads what a cluster records of its nodes' subnets.
func ReadNetwork(ctx context.Context, client *kube.Client) (*Network, error) {
	nodes, err := kube.Nodes.In(client, "").List(ctx)
	if err != nil {
		return nil, err
	}
	services, err := kube.Services.In(client, "").List(ctx)
	if err != nil {
		return nil, err
	}
	leases, err := kube.Leases.In(client, "").Labeled("app.kubernetes.io/name=purelb").List(ctx)
	if err != nil {
		return nil, err
	}
	n := observe(nodes, services)
	for _, object := range leases {
		if lease, err := marks.DecodeLease(object); err == nil {
			for _, p := range lease.Subnets {
				n.Subnets = append(n.Subnets, p.Prefix)
			}
		}
	}
	return n, nil
}

func observe(nodes []*corev1.Node, services []*corev1.Service) *Network {
	n := &Network{announced: map[netip.Addr]bool{}}
	for _, node := range nodes {
		n.nodes = append(n.nodes, model.NodeAddresses(node)...)
	}
	for _, svc := range services {
		for _, addr := range marks.StatusAddresses(svc) {
			if marks.Marked(svc) {
				holder := svc.Annotations[marks.AnnotationAnnouncing+string(model.FamilyOf(addr))]
				n.announced[addr] = n.announced[addr] || (holder != "" && !strings.Contains(holder, model.DefaultAgent().DummyInterface))
			}
		}
	}
	// kubelet may mistake a Service's address for its node's own.
	n.nodes = slices.DeleteFunc(n.nodes, func(addr netip.Addr) bool { _, isService := n.announced[addr]; return isService })
	return n
}

// split sorts ranges by how they are announced.
type split struct{ local, remote []model.Range }

func (s *split) empty() bool { return len(s.local)+len(s.remote) == 0 }

func (s *split) add(r model.Range, remote bool) {
	if remote {
		s.remote = append(s.remote, r)
	} else {
		s.local = append(s.local, r)
	}
}

// classify adds e to s, cut at the edges of subnets. It reports false if it cannot tell.
func (n *Network) classify(e entry, s *split) bool {
	sameFamily := func(addr netip.Addr) bool { return addr.Is4() == e.First.Is4() }
	if slices.ContainsFunc(n.Subnets, func(p netip.Prefix) bool { return sameFamily(p.Addr()) }) {
		n.cut(e.Range, s)
		return true
	}
	var inUse, onLink, annotated bool
	for addr, local := range n.announced {
		annotated = annotated || local
		if e.Contains(addr) {
			inUse, onLink = true, onLink || local
		}
	}
	hasNode := slices.ContainsFunc(n.nodes, e.Subnet.Contains)
	switch {
	case onLink:
		s.add(e.Range, false)
	case hasNode:
		// If no agent took the range's addresses in use for local, the group's subnet must be wider than the nodes' own.
		s.add(e.Range, inUse && annotated && e.aggregation != 0)
	case slices.ContainsFunc(n.nodes, sameFamily):
		s.add(e.Range, true)
	default:
		return false
	}
	return true
}

// cut adds the parts of r inside the subnets to s as local, and the rest as remote.
func (n *Network) cut(r model.Range, s *split) {
	var local, remote netipx.IPSetBuilder
	remote.AddRange(netipx.IPRangeFrom(r.First, r.Last))
	for _, subnet := range n.Subnets {
		remote.RemovePrefix(subnet)
	}
	local.AddRange(netipx.IPRangeFrom(r.First, r.Last))
	for _, outside := range RangesOf(&remote) {
		s.add(outside, true)
		local.RemoveRange(netipx.IPRangeFrom(outside.First, outside.Last))
	}
	s.local = append(s.local, RangesOf(&local)...)
}
