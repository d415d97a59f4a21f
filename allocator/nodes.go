package allocator

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// node is what a pool of the nodes' own addresses needs to know of one.
type node struct {
	name   string
	labels labels.Set
	addrs  []netip.Addr
	flaws  flaws
	// ipvs is set if its agent has seen kube-proxy's IPVS mode.
	ipvs bool
}

// flaws are the reasons to leave a node out of a Service's status. A greater value is worse.
type flaws uint8

const (
	excluded flaws = 1 << iota
	cordoned
	drained
	onlyTerminating
	noProxy
	notReady
)

func (f flaws) when(set bool) flaws {
	if set {
		return f
	}
	return 0
}

// readNodes returns the nodes in the order of their names. A node needs no agent to serve its own address,
// so a stopped agent is no flaw.
func readNodes(objects []*corev1.Node, notes map[string]marks.NodeNotes) []node {
	nodes := base.Map(objects, func(obj *corev1.Node) node {
		state := marks.NodeState(obj)
		return node{
			name: obj.Name, labels: obj.Labels, ipvs: notes[obj.Name].IPVS,
			// The InternalIP is needed beside an ExternalIP, since behind NAT that is where the packets arrive.
			addrs: base.Filter(model.NodeAddresses(obj), netip.Addr.IsGlobalUnicast),
			flaws: excluded.when(state.Excluded) | cordoned.when(obj.Spec.Unschedulable) | drained.when(state.Drained) |
				noProxy.when(notes[obj.Name].Proxy.Unfit()) | notReady.when(state.NotReady),
		}
	})
	base.Sort(nodes, func(a, b node) int { return strings.Compare(a.name, b.name) })
	return nodes
}

// nodesOf returns the nodes that a pool selects. kubelet may take a service address, or the API server's floating
// one, for its node's own, so those are left out.
func (l *Ledger) nodesOf(pool *model.Pool) (nodes []node) {
	for _, n := range l.net.nodes {
		if pool.OnNodes.Nodes.Matches(n.labels) {
			n.addrs = base.Filter(n.addrs, func(addr netip.Addr) bool {
				return !l.net.infrastructure[addr].Floating() && !slices.ContainsFunc(l.holders[addr], func(a *Account) bool { return slices.Contains(a.ours, addr) })
			})
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// NodeAddresses returns the addresses of every node that a pool selects, fit or not.
func (l *Ledger) NodeAddresses(pool *model.Pool) []netip.Addr {
	return union(base.Map(l.nodesOf(pool), func(n node) []netip.Addr { return n.addrs })...)
}

// fittest returns the addresses of one family at which svc is best served, and what is wrong even with their nodes.
func fittest(svc *corev1.Service, family corev1.IPFamily, nodes []node, endpoints []base.Endpoint) (addrs []netip.Addr, least flaws) {
	for _, n := range nodes {
		own := base.Filter(n.addrs, func(addr netip.Addr) bool { return model.FamilyOf(addr) == family })
		if marks.LocalPolicy(svc) {
			here := base.Endpoint{Node: n.name, IPv6: family == corev1.IPv6Protocol}
			terminating := slices.Contains(endpoints, here)
			here.Ready = true
			ready := slices.Contains(endpoints, here)
			if !ready && !terminating {
				continue
			}
			n.flaws |= onlyTerminating.when(!ready)
		}
		switch {
		case len(own) == 0:
		case len(addrs) == 0 || n.flaws < least:
			addrs, least = own, n.flaws
		case n.flaws == least:
			addrs = union(addrs, own)
		}
	}
	return addrs, least
}

// nodesTrouble says why no Service can use a pool of the nodes' addresses, or returns nil.
func (l *Ledger) nodesTrouble(pool *model.Pool) *base.Problem {
	// Any node counts, selected or not: each would take the listed addresses for its own.
	if i := slices.IndexFunc(l.net.nodes, func(n node) bool { return n.ipvs }); i >= 0 {
		return new(base.Problemf("run kube-proxy in nftables or iptables mode and delete the interface kube-ipvs0, or use a local pool",
			"kube-proxy on %s is in IPVS mode, which would put the other nodes' addresses on that node and cut it off from them", l.net.nodes[i].name).At("spec.nodeAddresses"))
	}
	if len(l.NodeAddresses(pool)) == 0 {
		return new(base.Problemf("correct the selector, or label the nodes", "it selects no node that has an address").At("spec.nodeAddresses.nodeSelector"))
	}
	return nil
}

// nodeAddressesInUse counts the addresses of one family that the Services of a pool list.
func (l *Ledger) nodeAddressesInUse(pool *model.Pool, family corev1.IPFamily) int64 {
	used := map[netip.Addr]bool{}
	for _, holders := range l.portHolders {
		if a := holders[0]; a.grant != nil && a.grant.Pool == pool.Name {
			for _, addr := range a.listed {
				if model.FamilyOf(addr) == family {
					used[addr] = true
				}
			}
		}
	}
	return int64(len(used))
}
