//go:build linux

package kubefeed

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/crds/bgpv1"
	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// maintenance is the feed's state for moves that users ask for: by a cordon, preferred nodes or a rebalance.
type maintenance struct {
	cordon marks.Cordon
	// fitness is this node's state at the last turn. A change restarts the wait before preferred addresses return.
	fitness   fitness
	moveTimer placement.MoveTimer
	// sent holds the routes that the speaker sends on established sessions.
	sent atomic.Pointer[[]netip.Prefix]
	// established names the peers of those sessions.
	established atomic.Pointer[[]string]
	// Until resumeUntil every session counts as up, except with the peers in notResuming: the last agent had no
	// session with those, or this one has had one already.
	resumeUntil time.Time
	notResuming []string
}

// sessionsResume is how long a restarted agent's sessions may take to come back before other nodes
// step in. Routers keep the routes meanwhile, and a restart must move nothing.
const sessionsResume = 15 * time.Second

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
	var established []string
	if status != nil {
		for _, n := range status.Neighbors {
			if n.State == bgpv1.StateEstablished {
				established = append(established, n.Name)
			}
		}
	}
	m.established.Store(&established)
}

// peersDown returns those of the node's BGP peers with which it has no session.
func (m *maintenance) peersDown(now time.Time, peers []string) []string {
	established := m.established.Load()
	return base.Filter(peers, func(name string) bool {
		up := established != nil && slices.Contains(*established, name)
		resuming := now.Before(m.resumeUntil) && !slices.Contains(m.notResuming, name)
		if up && resuming {
			m.notResuming = append(m.notResuming, name)
		}
		return !up && !resuming
	})
}

// updateCordon decides whether this node acts on its cordon.
func (f *Feed) updateCordon(first bool) {
	m := &f.maintenance
	cordoned := f.peers.self != nil && f.peers.self.Spec.Unschedulable
	if first && cordoned && !f.peers.hasLease(f.Node) && !f.namedAsHolder() {
		m.cordon = marks.CordonNone // A new node has nothing that could move. A missing Lease alone does not prove it new: PureLB deletes its own.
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
		m.moveTimer.Disturb(now)
	}
	m.moveTimer.Disturb(machine.CutOffAt())
	for addr, ok := m.moveTimer.Next(now); ok; addr, ok = m.moveTimer.Next(now) {
		f.table.Recheck(addr)
	}
	if m.cordon == marks.CordonHeeded {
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
		} else if live := f.peers.live(time.Now()); len(live) == 0 || live[0] == f.Node {
			f.Cluster.Events.Warn(kube.FromAgent, kube.Services.Ref(svc), reasonPreference, problem.String())
		}
	}
}
