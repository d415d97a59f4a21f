//go:build linux

package kubefeed

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"purelb/crds/bgpv1"
	"purelb/election"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// maintenance is the feed's state for moves that users ask for: by a cordon, preferred nodes or a rebalance.
type maintenance struct {
	cordon marks.Cordon
	// fitness is what patience last heard of this node.
	fitness  fitness
	patience placement.Patience
	// sent holds the routes that the speaker sends on established sessions. advertised is what the Lease should say of them.
	sent       atomic.Pointer[[]netip.Prefix]
	advertised []netip.Prefix
}

type fitness struct {
	election.Node
	cordon marks.Cordon
}

// speakerChanged may be called from any goroutine.
func (m *maintenance) speakerChanged(status *bgpv1.NodeStatus) {
	var sent []netip.Prefix
	if status != nil && status.RIB != nil {
		for _, route := range status.RIB.LocalRoutes {
			if prefix, err := netip.ParsePrefix(route.Prefix); err == nil && len(route.AdvertisedTo) > 0 && len(sent) < marks.MaxAdvertised {
				sent = append(sent, prefix)
			}
		}
	}
	m.sent.Store(&sent)
}

// readCordon takes from a Lease what it says about cordons. Call it before the Lease's heartbeat is observed.
func (f *Feed) readCordon(now time.Time, lease election.Lease, obj *coordinationv1.Lease) {
	var notes marks.NodeNotes
	if !lease.Plain {
		notes = marks.ReadNodeNotes(obj)
	}
	switch {
	case lease.Node == f.Node:
		if f.cfg == nil { // Our last agent wrote it.
			f.maintenance.cordon = notes.Cordon
		}
	case notes.Cordon == "" && !f.peers.hasLease(lease.Node) && !marks.FoundHeartbeat(now, obj).Alive(now):
		// An outdated agent that is long dead holds nothing up. The other agents know that, and this one must agree.
	default:
		f.table.SetCordon(lease.Node, notes.Cordon, notes.Advertised)
	}
}

// judgeCordon decides whether this node heeds its cordon.
func (f *Feed) judgeCordon(first bool) {
	m := &f.maintenance
	cordoned := f.peers.self != nil && f.peers.self.Spec.Unschedulable
	if first && cordoned && !f.peers.hasLease(f.Node) && !f.namedAsHolder() {
		m.cordon = marks.CordonNone // A new node has nothing that could move. PureLB, though, deletes its Lease when it stops.
	}
	before := m.cordon
	m.cordon = before.Next(cordoned, len(f.table.Outdated()) == 0)
	f.table.SetCordon(f.Node, m.cordon, nil)
	switch m.cordon {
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
	m, machine := &f.maintenance, f.local.Election
	if current := (fitness{f.table.NodeState(f.Node), m.cordon}); current != m.fitness {
		m.fitness = current
		m.patience.Disturb(now)
	}
	m.patience.Disturb(machine.CutOffAt())
	for addr, ok := m.patience.Next(now); ok; addr, ok = m.patience.Next(now) {
		f.table.Recheck(addr)
	}
	m.advertised = nil
	if m.cordon == marks.CordonHeeded {
		f.table.SetStopped(machine.Stopped())
	} else if sent := m.sent.Load(); sent != nil && f.table.AnyCordoned() {
		m.advertised = *sent
	}
	if notes := &f.reports.notes; notes.Cordon != m.cordon || !slices.Equal(notes.Advertised, m.advertised) {
		notes.Cordon, notes.Advertised, f.reports.unpublished = m.cordon, m.advertised, true
	}
}

// checkWish warns of preferred nodes that have no effect. The first agent by name does that.
func (f *Feed) checkWish(vip placement.VIP) {
	for _, key := range vip.Services {
		svc := f.table.Service(key)
		if svc.Annotations[marks.AnnotationPreferredNodes] == "" {
			continue
		}
		if problem := f.table.WishProblem(key); problem == nil {
			f.Cluster.Events.Resolved(kube.Services.Ref(svc), reasonPreference)
		} else if live := f.peers.live(time.Now()); len(live) == 0 || live[0] == f.Node {
			f.Cluster.Events.Warn(kube.FromAgent, kube.Services.Ref(svc), reasonPreference, problem.String())
		}
	}
}
