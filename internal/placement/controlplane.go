package placement

import (
	"net/netip"
	"slices"

	"purelb/election"
	"purelb/internal/base"
)

// onControlPlane describes the API server's floating address for the Services that share it. They have no say in who holds it.
func (t *Table) onControlPlane(addr netip.Addr, sharers []sharer) *Local {
	l := &Local{VIP: election.VIP{Addr: addr, ControlPlane: true, Nodes: map[string]election.Preference{}, Others: election.Preference{Barred: true}}}
	l.Services = t.sharers[addr]
	for node, notes := range t.notes {
		if notes.ControlPlane != nil && notes.ControlPlane.APIServer != "" && slices.Contains(notes.ControlPlane.Addresses, addr) {
			l.Nodes[node] = election.Preference{}
		}
	}
	l.noteEndpoints(sharers, t.self)
	return l
}

// ReservedSubnets returns the subnets that the node has only on [Link.Reserved] links.
func (ls Links) ReservedSubnets() (subnets []netip.Prefix) {
	for _, l := range ls.Usable {
		for _, own := range l.Own {
			if l.Reserved && !slices.ContainsFunc(ls.Usable, func(other Link) bool { return !other.Reserved && other.Contains(own.Addr()) }) {
				subnets = append(subnets, own.Masked())
			}
		}
	}
	return subnets
}

// reserves reports whether a node keeps the subnet of addr for the API server's address, which addr is not.
func (t *Table) reserves(name string, addr netip.Addr) bool {
	var subnets []netip.Prefix
	if name == t.self {
		subnets = t.links.ReservedSubnets()
	} else if notes := t.notes[name].ControlPlane; notes != nil {
		subnets = notes.Reserved
	}
	return slices.ContainsFunc(subnets, func(p netip.Prefix) bool { return p.Contains(addr) }) && !t.infrastructure[addr].Floating()
}

func (t *Table) anyReserves(addr netip.Addr) bool {
	for name := range t.notes {
		if t.reserves(name, addr) {
			return true
		}
	}
	return t.reserves(t.self, addr)
}

// ControlPlaneMisfit says why this node cannot hold addr as the API server's address, or returns nil.
func (ls Links) ControlPlaneMisfit(addr netip.Addr) *base.Problem {
	what := ""
	for _, l := range ls.Usable {
		for _, own := range l.Own {
			switch subnet := own.Masked(); {
			case !subnet.Contains(addr):
			case slices.Contains(ls.Own, addr):
				what = "this node's own address"
			case slices.Contains(l.Gateways, addr):
				what = "this node's gateway"
			case slices.Contains(base.Edges(subnet), addr):
				what = "the network or broadcast address of " + subnet.String()
			}
		}
	}
	if !ls.Reach(addr) {
		what = "in no subnet of this node, whose addresses are [" + base.JoinAddrs(ls.Own, ", ") + "]"
	}
	if what == "" {
		return nil
	}
	return new(base.Problemf("choose a free address in the control nodes' subnet", "--control-plane-address %s is %s", addr, what))
}
