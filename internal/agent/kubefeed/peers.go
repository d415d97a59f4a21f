//go:build linux

package kubefeed

import (
	"os"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

func (f *Feed) setNode(now time.Time, name string, node *corev1.Node) {
	f.table.SetNode(name, node)
	f.local.Election.SetNode(now, name, f.table.NodeState(name))
}

// findOwnNode finds this machine's Node, and reports whether that has changed. An agent that was given
// another machine's name goes without a Node, or it would write that node's Lease and use its router ID.
func (f *Feed) findOwnNode(now time.Time) bool {
	node := f.Cluster.Nodes().Get(f.Node)
	var wrongName error
	if node == nil || !f.nodeSeen {
		hostname, _ := os.Hostname() // Without it, the addresses alone decide.
		if problem := placement.CheckNodeName(f.Node, hostname, f.Cluster.Nodes().List(), f.local.Links()); problem != nil {
			node, wrongName = nil, problem
		}
	}
	f.Health.SetObstacle(wrongName)
	switch {
	case wrongName != nil && !f.wrongName:
		f.Log.Error("the node name is wrong, so this agent takes no address", zap.String("name", f.Node), zap.Error(wrongName))
	case wrongName == nil && f.wrongName:
		f.Log.Info("this agent's Node now exists", zap.String("name", f.Node))
	case node == f.self:
		return false
	}
	f.self, f.nodeSeen, f.wrongName = node, f.nodeSeen || node != nil, wrongName != nil
	f.setNode(now, f.Node, node)
	f.nodeReporter.unpublished = true
	return true
}

// setLease takes in a version of a node's Lease, which is nil if that is gone.
func (f *Feed) setLease(now time.Time, node string, obj *coordinationv1.Lease) {
	if obj == nil {
		delete(f.leases, node)
		f.table.RemoveLease(node)
		f.local.Election.RemoveLease(now, node)
		if node == f.Node {
			f.lease.rewrite()
		}
		return
	}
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
		if notes.Cordon != "" || f.hasLease(node) || marks.FoundHeartbeat(now, obj).Alive(now) {
			f.table.SetCordon(node, notes.Cordon, notes.Advertised)
		}
	case f.cfg == nil: // This node's last agent wrote the Lease.
		f.cordon, f.nodeReporter.sessions.notResuming, f.proxy.judge.State = notes.Cordon, notes.PeersDown, notes.Proxy
	default: // The Lease may lag behind what this agent knows.
		notes.Proxy = f.proxy.judge.State
	}
	f.leases[node] = peerLease{f.leases[node].heartbeat.Observe(now, obj), notes.Proxy}
	f.table.SetLease(lease)
	f.table.SetShadowed(node, notes.Shadowed)
	f.local.Election.SetLease(now, lease)
	f.proxy.setState(now, node, notes.Proxy)
}
