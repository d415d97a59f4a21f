//go:build linux

package agent

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// peerView is what the loop knows of the nodes, this one included.
type peerView struct {
	leases map[string]peerLease
	labels map[string]map[string]string
	// internal holds each Node's InternalIP addresses.
	internal map[string][]netip.Addr
	// relabelled is set when any node's labels, or our addresses, have changed.
	relabelled   bool
	ownAddresses []netip.Addr
	// nodeSeen and nodeMissing say whether our Node has ever been there, and is gone now.
	nodeSeen, nodeMissing bool
}

type peerLease struct {
	election.Lease
	// renewed is by our own clock.
	renewed time.Time
}

func (a *agent) ownLabels() map[string]string { return a.peers.labels[a.Node] }

func (a *agent) nodeChanged(now time.Time, name string) {
	p, node := &a.peers, a.Cluster.Nodes().Get(name)
	a.machine.SetNode(now, name, marks.NodeState(node))
	if name == a.Node {
		a.ownNodeChanged(node)
	}
	if addrs := internalAddresses(node); !slices.Equal(addrs, p.internal[name]) {
		if p.internal[name] = addrs; addrs == nil {
			delete(p.internal, name)
		}
		a.placeAll()
	}
	before, known := p.labels[name]
	switch {
	case node == nil:
		delete(p.labels, name)
	case !known || !maps.Equal(before, node.Labels):
		if p.labels == nil {
			p.labels = map[string]map[string]string{}
		}
		p.labels[name], p.relabelled = node.Labels, true
	}
}

func (a *agent) ownNodeChanged(node *corev1.Node) {
	p := &a.peers
	if node == nil {
		if !p.nodeMissing {
			a.Log.Error("no Node has this agent's node name, so it takes no address", zap.String("name", a.Node),
				zap.String("fix", "set --node-name or PURELB_NODE_NAME to this machine's name in `kubectl get nodes`"),
				zap.String("nodes", a.someNodeNames()))
		}
		p.nodeMissing = true
		return
	}
	if p.nodeMissing {
		a.Log.Info("this agent's Node now exists", zap.String("name", a.Node))
	}
	p.nodeSeen, p.nodeMissing = true, false
	addrs := model.NodeAddresses(node)
	p.relabelled = p.relabelled || !slices.Equal(addrs, p.ownAddresses)
	p.ownAddresses = addrs
	a.reports.unpublished = true
}

func (a *agent) someNodeNames() string {
	var names []string
	for _, node := range a.Cluster.Nodes().List() {
		if len(names) == 10 {
			return strings.Join(names, ", ") + ", ..."
		}
		names = append(names, node.Name)
	}
	return strings.Join(names, ", ")
}

func (a *agent) leaseChanged(now time.Time, change leaseChange) {
	before, known := a.peers.leases[change.node]
	if change.object == nil {
		delete(a.peers.leases, change.node)
		a.machine.RemoveLease(now, change.node)
		if change.node == a.Node {
			a.lease.rewrite()
		}
		a.placeAll()
		return
	}
	lease, err := marks.DecodeLease(change.object)
	if err != nil {
		a.Log.Warn("cannot read a node's Lease; its last good version stays in force", zap.Error(err))
		return
	}
	renewed := now
	if known && lease.Renewed.Equal(before.Renewed) {
		renewed = before.renewed
	}
	a.peers.leases[change.node] = peerLease{lease, renewed}
	a.machine.SetLease(now, lease)
	if !known {
		a.machine.SetNode(now, change.node, marks.NodeState(a.Cluster.Nodes().Get(change.node)))
	}
	samePlace := func(x, y election.Presence) bool { return x.Prefix == y.Prefix && x.Link == y.Link && x.Addr == y.Addr }
	if !slices.EqualFunc(before.Subnets, lease.Subnets, samePlace) || !slices.EqualFunc(before.Unplugged, lease.Unplugged, samePlace) {
		a.placeAll()
	}
}

// presences includes the links without carrier, which may return while the API server is down.
func presences(l election.Lease) []election.Presence {
	if len(l.Unplugged) == 0 {
		return l.Subnets
	}
	return slices.Concat(l.Subnets, l.Unplugged)
}

// live returns the Leases that have not run out, by name. It serves reports
// only: the machine has its own, more careful, idea of who is alive.
func (p *peerView) live(now time.Time) []peerLease {
	var live []peerLease
	for _, name := range slices.Sorted(maps.Keys(p.leases)) {
		if l := p.leases[name]; now.Sub(l.renewed) < l.Duration {
			live = append(live, l)
		}
	}
	return live
}
