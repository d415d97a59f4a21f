// Package overview explains a cluster's load balancing from the API alone. A Reader takes a snapshot, and
// the reports are pure functions of it. Their JSON is what the commands print, so fields may be
// added but never changed.
package overview

import (
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"purelb/allocator"
	"purelb/crds/bgpv1"
	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// Finding is one thing that is wrong.
type Finding struct {
	// Code is stable, for scripts.
	Code string `json:"code"`
	base.Problem
}

func finding(code, fix, format string, args ...any) Finding {
	return Finding{code, base.Problemf(fix, format, args...)}
}

// Snapshot is the cluster at one moment.
type Snapshot struct {
	*Install
	Config *model.Config
	Nodes  []*corev1.Node
	// Table is what the agents make of the configuration, the Nodes, the live Leases and the Services.
	Table *placement.Table
	// Endpoints are by the Key of their Service.
	Endpoints map[string][]base.Endpoint
	// OnlyNamespace limits the Services shown, unless it is empty.
	OnlyNamespace string
	BGP           []*bgpv1.BGPNodeStatus

	services []*corev1.Service
	groups   []*purelbv2.ServiceGroup
	// live are the Members whose Leases have not expired.
	live []*Member
	// allocationProblems has the problems that the controller would find with each Service, by its Key.
	allocationProblems map[string][]model.Problem
}

// index works out all that follows from the objects that were read.
func (s *Snapshot) index(endpoints []*discoveryv1.EndpointSlice) {
	s.Endpoints, s.Table = map[string][]base.Endpoint{}, placement.New("", s.Config)
	s.Table.Endpoints = func(service string) ([]base.Endpoint, bool) { return s.Endpoints[service], true }
	for _, slice := range endpoints {
		key := kube.ServiceOf(slice)
		s.Endpoints[key] = append(s.Endpoints[key], kube.UsableEndpoints(slice)...)
	}
	s.live = base.Filter(s.Members, func(m *Member) bool { return m.Live })
	for _, m := range s.live {
		s.Table.SetLease(m.Lease)
		s.Table.SetCordon(m.Node, m.cordon(), m.Notes.Advertised)
		s.Table.SetPeersDown(m.Node, m.Notes.PeersDown)
		s.Table.SetShadowed(m.Node, m.Notes.Shadowed)
		s.Table.SetNotes(m.Node, marks.NodeNotes{ControlPlane: m.Notes.ControlPlane})
		s.Table.SetNoProxy(m.Node, m.Notes.Proxy.Unfit())
	}
	for _, node := range s.Nodes {
		s.Table.SetNode(node.Name, node)
	}
	for _, svc := range s.services {
		s.Table.SetService(kube.Key(svc), svc)
	}
	s.allocationProblems = allocator.Explain(s.Now, s.Config, s.services, allocator.Cluster{Nodes: s.Nodes, Endpoints: s.Table.Endpoints, Leases: s.leases})
}

func (s *Snapshot) node(name string) *corev1.Node {
	return base.Find(s.Nodes, func(n *corev1.Node) bool { return n.Name == name })
}

// HolderOf names the node that the Services on a local address give as its holder, if any.
func (s *Snapshot) HolderOf(addr netip.Addr) string {
	return holderIn(addr, s.Table.Sharers(addr)...).Node
}

// holderIn takes the last entry for the address, since PureLB also lists former holders.
func holderIn(addr netip.Addr, services ...*corev1.Service) (holder marks.Holder) {
	for _, svc := range services {
		for _, h := range marks.Holders(svc) {
			if h.Addr == addr {
				holder = h
			}
		}
	}
	return holder
}

// CheckNode returns an error for a name that is neither empty nor a node's.
func (s *Snapshot) CheckNode(name string) error {
	if name == "" || s.Member(name) != nil || s.node(name) != nil {
		return nil
	}
	return fmt.Errorf("there is no node %q: `kubectl get nodes` lists them", name)
}
