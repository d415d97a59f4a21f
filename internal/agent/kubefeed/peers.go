//go:build linux

package kubefeed

import (
	"maps"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// peers is what the feed knows of the nodes, this one included, beside what is in the table.
type peers struct {
	heartbeats map[string]marks.Heartbeat
	// self is this machine's Node. It is nil while wrongName is set, and nodeSeen says whether it ever was not.
	self                *corev1.Node
	nodeSeen, wrongName bool
}

func (p *peers) hasLease(node string) bool {
	_, ok := p.heartbeats[node]
	return ok
}

// live names, in order, the nodes whose Leases have not run out. It serves reports
// only: the election has its own, more careful, idea of who is alive.
func (p *peers) live(now time.Time) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.heartbeats)), func(node string) bool { return !p.heartbeats[node].Alive(now) })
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
	f.reports.unpublished = true
	return true
}

func (f *Feed) leaseChanged(now time.Time, change leaseChange) {
	if change.object == nil {
		delete(f.peers.heartbeats, change.node)
		delete(f.proxy.states, change.node)
		f.table.RemoveLease(change.node)
		f.local.Election.RemoveLease(now, change.node)
		if change.node == f.Node {
			f.lease.rewrite()
		}
		return
	}
	lease, err := marks.DecodeLease(change.object)
	if err != nil {
		f.Log.Warn("cannot read a node's Lease; its last good version stays in force", zap.Error(err))
		return
	}
	f.readCordon(now, lease, change.object)
	f.peers.heartbeats[change.node] = f.peers.heartbeats[change.node].Observe(now, change.object)
	f.table.SetLease(lease)
	f.table.SetShadowed(change.node, marks.ReadNodeNotes(change.object).Shadowed)
	if change.node != f.Node { // This node's own notes may be newer than its Lease.
		f.table.SetNotes(change.node, marks.ReadNodeNotes(change.object))
	}
	f.local.Election.SetLease(now, lease)
	var state marks.ProxyState
	if change.node == f.Node && f.cfg != nil {
		state = f.proxy.judge.State // The Lease may lag.
	} else if !lease.Plain {
		state = marks.ReadNodeNotes(change.object).Proxy
	}
	f.setProxyState(now, change.node, state)
}
