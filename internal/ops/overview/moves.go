package overview

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// Holding is a local address and its holder.
type Holding struct {
	Addr     netip.Addr
	Services []*corev1.Service
	Holder   string
	// Fittest are the nodes among which the address may move freely, best first.
	Fittest []string
}

// Holdings lists, in order, the local addresses that have a holder.
func (s *Snapshot) Holdings() (all []Holding) {
	for _, addr := range s.table.Addresses() {
		if holder := s.holderOf(addr); holder != "" {
			all = append(all, Holding{addr, s.table.Sharers(addr), holder, s.table.Fittest(addr)})
		}
	}
	return all
}

// WhyStuck gives the reason for each address of a drained node that no other node can take.
func (s *Snapshot) WhyStuck(node string) map[netip.Addr]string {
	reasons := map[netip.Addr]string{}
	for _, addr := range s.table.Addresses() {
		if s.holderOf(addr) != node {
			continue
		}
		if why := s.table.WhyStays(addr, node); why != "" {
			reasons[addr] = why
		}
	}
	return reasons
}

// Stranded lists, in order, the routed addresses that no node advertises, because a node is drained.
func (s *Snapshot) Stranded(node string) []netip.Addr {
	return base.Filter(s.table.Addresses(), func(addr netip.Addr) bool { return s.table.Stranded(addr, node) })
}

// Outdated names the nodes whose agents keep all others from acting on cordons, preferred nodes and a rebalance.
func (s *Snapshot) Outdated() []string { return s.table.Outdated() }

// cordons names the cordoned nodes with a running agent, by whether the agents heed the cordon.
func (s *Snapshot) cordons() (heeded, ignored []string) {
	for _, m := range s.Members {
		switch {
		case !m.Live() || !slices.ContainsFunc(s.Nodes, func(n *corev1.Node) bool { return n.Name == m.Node && n.Spec.Unschedulable }):
		case s.table.Cordoned(m.Node):
			heeded = append(heeded, m.Node)
		case m.cordon() == marks.CordonIgnored || len(s.Outdated()) > 0:
			ignored = append(ignored, m.Node)
		}
	}
	return heeded, ignored
}

// cordon allows for PureLB's agent, which leaves our notes on a Lease that it takes over.
func (m Member) cordon() marks.Cordon {
	if m.Plain {
		return ""
	}
	return m.Notes.Cordon
}
