//go:build linux

package kubefeed

import (
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// fitness is what decides whether addresses may move to this node at a user's wish.
type fitness struct {
	election.Node
	cordon marks.Cordon
}

// updateCordon decides whether this node acts on its cordon.
func (f *Feed) updateCordon(first bool) {
	cordoned := f.self != nil && f.self.Spec.Unschedulable
	if first && cordoned && !f.hasLease(f.Node) && !f.namedAsHolder() {
		f.cordon = marks.CordonNone // A new node has nothing that could move. A missing Lease alone does not prove it new: PureLB deletes its own.
	}
	before := f.cordon
	f.cordon = before.Next(cordoned, len(f.table.Outdated()) == 0)
	f.table.SetCordon(f.Node, f.cordon, nil)
	switch f.cordon {
	case before:
	case marks.CordonHeeded:
		f.Log.Info("this node is cordoned, and leaves to other nodes what they can serve")
	case marks.CordonIgnored:
		f.Log.Warn("this node's cordon moves nothing, since it was made before every agent could heed it",
			zap.String("fix", "run `purelb drain`, or uncordon and cordon again once every agent is upgraded"))
	}
}

func (f *Feed) namedAsHolder() bool {
	return slices.ContainsFunc(f.Cluster.Services().List(), func(svc *corev1.Service) bool {
		return slices.ContainsFunc(marks.Holders(svc), func(h marks.Holder) bool { return h.Node == f.Node })
	})
}

// followMaintenance runs on each turn, before the table's changes are handed on.
func (f *Feed) followMaintenance(now time.Time) {
	machine := f.local.Election
	if current := (fitness{f.table.NodeState(f.Node), f.cordon}); current != f.fitness {
		f.fitness = current
		f.moveTimer.Disturb(now)
	}
	f.moveTimer.Disturb(machine.CutOffAt())
	for addr, ok := f.moveTimer.Next(now); ok; addr, ok = f.moveTimer.Next(now) {
		f.table.Recheck(addr)
	}
	if f.cordon == marks.CordonHeeded {
		f.table.SetStopped(machine.Stopped())
	}
}

// checkPreferredNodes warns of preferred nodes that have no effect. The first agent by name does that.
func (f *Feed) checkPreferredNodes(vip placement.VIP) {
	for _, key := range vip.Services {
		svc := f.table.Service(key)
		if svc.Annotations[marks.AnnotationPreferredNodes] == "" {
			continue
		}
		if problem := f.table.PreferredNodesProblem(key); problem == nil {
			f.Cluster.Events.Resolved(kube.Services.Ref(svc), reasonPreference)
		} else if live := f.liveNodes(time.Now()); len(live) == 0 || live[0] == f.Node {
			f.Cluster.Events.Warn(kube.FromAgent, kube.Services.Ref(svc), reasonPreference, problem.String())
		}
	}
}
