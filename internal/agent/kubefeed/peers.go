//go:build linux

package kubefeed

import (
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"purelb/internal/model/marks"
)

// peers is what the feed knows of the nodes, this one included, beside what is in the table.
type peers struct {
	heartbeats map[string]marks.Heartbeat
	// nodeSeen and nodeMissing say whether this node's Node has ever been there, and is gone now.
	nodeSeen, nodeMissing bool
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

func (f *Feed) nodeChanged(now time.Time, name string) {
	node := f.Cluster.Nodes().Get(name)
	f.table.SetNode(name, node)
	f.local.Election.SetNode(now, name, f.table.NodeState(name))
	if name != f.Node {
		return
	}
	switch {
	case node == nil && !f.peers.nodeMissing:
		f.Log.Error("no Node has this agent's node name, so it takes no address", zap.String("name", f.Node),
			zap.String("fix", "set --node-name or PURELB_NODE_NAME to this machine's name in `kubectl get nodes`"),
			zap.String("nodes", f.someNodeNames()))
	case node != nil && f.peers.nodeMissing:
		f.Log.Info("this agent's Node now exists", zap.String("name", f.Node))
	}
	f.peers.nodeSeen, f.peers.nodeMissing = f.peers.nodeSeen || node != nil, node == nil
	f.reports.unpublished = true
}

func (f *Feed) someNodeNames() string {
	var names []string
	for _, node := range f.Cluster.Nodes().List() {
		if len(names) == 10 {
			return strings.Join(names, ", ") + ", ..."
		}
		names = append(names, node.Name)
	}
	return strings.Join(names, ", ")
}

func (f *Feed) leaseChanged(now time.Time, change leaseChange) {
	if change.object == nil {
		delete(f.peers.heartbeats, change.node)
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
	f.peers.heartbeats[change.node] = f.peers.heartbeats[change.node].Observe(now, change.object)
	f.table.SetLease(lease)
	f.local.Election.SetLease(now, lease)
	f.local.Election.SetNode(now, change.node, f.table.NodeState(change.node))
}
