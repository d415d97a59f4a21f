//go:build linux

package kubefeed

import (
	"maps"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// peers is what the feed knows of the nodes, this one included, beside what is in the table.
type peers struct {
	leases map[string]peerLease
	// self is this machine's Node. It is nil while wrongName is set. nodeSeen is set once the Node has been found.
	self                *corev1.Node
	nodeSeen, wrongName bool
}

// peerLease is what is kept of a node's Lease.
type peerLease struct {
	heartbeat marks.Heartbeat
	proxy     marks.ProxyState
}

func (p *peers) hasLease(node string) bool {
	_, ok := p.leases[node]
	return ok
}

// live names, in order, the nodes whose Leases have not run out. It serves reports
// only: the election has its own, more careful, idea of who is alive.
func (p *peers) live(now time.Time) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.leases)), func(node string) bool { return !p.leases[node].heartbeat.Alive(now) })
}

func (f *Feed) setNode(now time.Time, name string, node *corev1.Node) {
	f.table.SetNode(name, node)
	f.local.Election.SetNode(now, name, f.table.NodeState(name))
}

// identify finds this machine's Node, and reports whether that has changed. An agent that was given
// another machine's name goes without a Node, or it would write that node's Lease and use its router ID.
func (f *Feed) identify(now time.Time) bool {
	p, node := &f.peers, f.Cluster.Nodes().Get(f.Node)
	var wrongName error
	if node == nil || !p.nodeSeen {
		hostname, _ := os.Hostname() // Without it, the addresses alone decide.
		if problem := placement.CheckNodeName(f.Node, hostname, f.Cluster.Nodes().List(), f.local.Links()); problem != nil {
			node, wrongName = nil, problem
		}
	}
	f.Health.SetObstacle(wrongName)
	switch {
	case wrongName != nil && !p.wrongName:
		f.Log.Error("the node name is wrong, so this agent takes no address", zap.String("name", f.Node), zap.Error(wrongName))
	case wrongName == nil && p.wrongName:
		f.Log.Info("this agent's Node now exists", zap.String("name", f.Node))
	case node == p.self:
		return false
	}
	p.self, p.nodeSeen, p.wrongName = node, p.nodeSeen || node != nil, wrongName != nil
	f.setNode(now, f.Node, node)
	f.nodeReporter.unpublished = true
	return true
}

func (f *Feed) leaseDeleted(now time.Time, node string) {
	delete(f.peers.leases, node)
	f.table.RemoveLease(node)
	f.local.Election.RemoveLease(now, node)
	if node == f.Node {
		f.lease.rewrite()
	}
}

func (f *Feed) leaseChanged(now time.Time, node string, obj *coordinationv1.Lease) {
	lease, err := marks.DecodeLease(obj)
	if err != nil {
		f.Log.Warn("cannot read a node's Lease; its last good version stays in force", zap.Error(err))
		return
	}
	notes := marks.ReadNodeNotes(obj)
	if lease.Plain { // Its writer knows nothing of these, so they are left over from another agent.
		notes.Cordon, notes.Advertised, notes.PeersDown, notes.Proxy = "", nil, nil, ""
	}
	switch {
	case node != f.Node:
		f.table.SetNotes(node, notes)
		f.table.SetPeersDown(node, notes.PeersDown)
		// An outdated agent that is long dead must not keep cordons from being heeded: the agents that saw it die heed them.
		if notes.Cordon != "" || f.peers.hasLease(node) || marks.FoundHeartbeat(now, obj).Alive(now) {
			f.table.SetCordon(node, notes.Cordon, notes.Advertised)
		}
	case f.cfg == nil: // This node's last agent wrote the Lease.
		f.maintenance.cordon, f.maintenance.notResuming, f.proxy.judge.State = notes.Cordon, notes.PeersDown, notes.Proxy
	default: // The Lease may lag behind what this agent knows.
		notes.Proxy = f.proxy.judge.State
	}
	f.peers.leases[node] = peerLease{f.peers.leases[node].heartbeat.Observe(now, obj), notes.Proxy}
	f.table.SetLease(lease)
	f.table.SetShadowed(node, notes.Shadowed)
	f.local.Election.SetLease(now, lease)
	f.setProxyState(now, node, notes.Proxy)
}

func (f *Feed) setProxyState(now time.Time, node string, s marks.ProxyState) {
	f.table.SetNoProxy(node, s.Unfit())
	f.local.Election.SetNode(now, node, f.table.NodeState(node))
}
