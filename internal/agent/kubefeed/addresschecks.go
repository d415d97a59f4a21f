//go:build linux

package kubefeed

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"purelb/election"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

const (
	// checkInterval is also the least time for which an address must be without a
	// possible holder before that is reported: pods take a moment to start.
	checkInterval = 2 * time.Second
	// fullCheckInterval is how long a periodic check may pass over the healthy addresses while nothing changes.
	fullCheckInterval = time.Minute
)

// findings are what a periodic check of the addresses adds to the node's Lease.
type findings struct {
	conflicts []marks.Conflict
	network   []election.Trouble
	// linkUnknown warns of a held address that may be on the wrong link.
	linkUnknown string
}

// check looks over the addresses for lasting trouble.
func (r *addressReporter) check(now time.Time) {
	addresses, live := r.troubled, r.view.liveNodes(now)
	if !now.Before(r.fullCheckAt) {
		addresses, r.fullCheckAt = r.view.addresses, now.Add(fullCheckInterval)
	}
	r.troubled, r.found.linkUnknown, r.found.conflicts = map[netip.Addr]*address{}, "", nil
	withoutHolder := 0
	for addr, a := range addresses {
		status := r.local.Election.Status(addr)
		if a.ControlPlane && status.Reason != election.Holding {
			continue // Only the control nodes know of it, and their own feed reports on it.
		}
		inConflict := status.Conflict != election.MAC{} && !r.view.heldByNodeWithoutLease(addr)
		if inConflict {
			r.found.conflicts = append(r.found.conflicts, marks.Conflict{Addr: addr, MAC: status.Conflict, Served: status.Holder != ""})
		}
		if status.Holder != "" {
			a.failed = false
			r.resolve(addr, reasonNoHolder)
		}
		if status.Reason == election.Holding {
			r.reportUnserved(addr, a)
			r.reportLinkUnknown(addr, a)
		}
		if a.owner != "" {
			r.reportOwned(addr, a, live)
		} else if a.role != "" {
			r.warn(addr, reasonConflict, fmt.Sprintf("%s is %s, so no node announces it. The controller gives the Service another; leave this one out of the pool", addr, a.role))
		} else if r.view.apiReachable && a.decided {
			r.reportNoHolder(addr, a, status, live)
		}
		if status.Holder == "" && (a.noHolder != "" || a.owner != "" || a.role != "" || a.failed || inConflict) {
			withoutHolder++
		}
		if status.Holder == "" || inConflict || len(a.Unserved) > 0 || a.LinkGuessed {
			r.troubled[addr] = a
		}
	}
	r.metrics.withoutHolder.Set(float64(withoutHolder))
	r.metrics.inConflict.Set(float64(len(r.found.conflicts)))
	r.metrics.members.Set(float64(len(live)))
	if r.view.table != nil {
		r.metrics.subnets.Set(float64(r.view.table.CountSubnets(live)))
		r.checkNetwork()
		r.afterCheck(now, r.found, live)
	}
}

// reportNoHolder explains an address that no node can hold. Of the nodes that can
// tell, the first by name writes the Event.
func (r *addressReporter) reportNoHolder(addr netip.Addr, a *address, status election.Status, live []string) {
	before := a.noHolder
	a.noHolder = ""
	if status.Holder != "" || len(live) == 0 {
		return
	}
	inReach := slices.DeleteFunc(slices.Clone(live), func(node string) bool { return !a.OffSubnet && a.Link == 0 && !r.view.table.InSubnetOf(node, addr) })
	switch {
	case slices.ContainsFunc(inReach, func(node string) bool { return !a.Preference(node).Barred }):
		return
	case len(inReach) == 0:
		inReach = live
		a.noHolder = "no node's agent has an interface in its subnet. Put the pool in a subnet of the nodes, or name the interface in the range, or in the LBNodeAgent's spec.local.interfaces"
	case a.NoEndpoints:
		a.noHolder = "no node has a ready endpoint, which the Local policy and MetalLB's pools need. Start a pod, or use the Cluster policy and a ServiceGroup"
	default:
		a.noHolder = "no node in its subnet has both a ready endpoint, where the Local policy needs one, and the labels and interfaces that its advertisement asks for"
	}
	if a.noHolder == before && inReach[0] == r.Node && r.warn(addr, reasonNoHolder, fmt.Sprintf("No node announces %s: %s", addr, a.noHolder)) {
		r.Log.Warn("no node can announce an address", zap.Stringer("address", addr), zap.Strings("services", a.Services), zap.String("cause", a.noHolder))
	}
}

// reportOwned explains why a node's own address is left alone. The owner's agent writes the
// Event if it runs, and otherwise the first agent by name.
func (r *addressReporter) reportOwned(addr netip.Addr, a *address, live []string) {
	if a.owner != r.Node && (slices.Contains(live, a.owner) || len(live) == 0 || live[0] != r.Node) {
		return
	}
	if r.warn(addr, reasonConflict, fmt.Sprintf("%s is the own address of node %s, so no node announces it. "+
		"Give the Service another with %s, or the node another", addr, a.owner, marks.AnnotationAddresses)) {
		r.metrics.conflicts.Inc()
		r.Log.Warn("a Service has a node's own address", zap.Stringer("address", addr), zap.String("owner", a.owner), zap.Strings("services", a.Services))
	}
}

func (r *addressReporter) reportUnserved(addr netip.Addr, a *address) {
	if len(a.Unserved) == 0 {
		r.resolve(addr, reasonUnserved)
	} else {
		r.warn(addr, reasonUnserved, fmt.Sprintf("Node %s holds the shared address %s but has no endpoint of %s, whose policy is Local. "+
			"Run pods of every sharer on one node, or use the Cluster policy", r.Node, addr, strings.Join(a.Unserved, ", ")))
	}
}

// reportLinkUnknown warns of a held address whose clients may well be on another link.
func (r *addressReporter) reportLinkUnknown(addr netip.Addr, a *address) {
	if !a.LinkGuessed || len(r.notes.Idle) == 0 {
		r.resolve(addr, reasonLinkUnknown)
		return
	}
	problem := placement.LinkUnknown(addr, r.Node, r.local.HeldOn(addr), r.notes.Idle)
	text := problem.Message + ": " + problem.Fix
	r.warn(addr, reasonLinkUnknown, text)
	r.found.linkUnknown = max(r.found.linkUnknown, text) // One will do for the Lease, and always the same.
}

// checkNetwork reports the faults of the network that the election has found: in Events, the log and metrics.
func (r *addressReporter) checkNetwork() {
	before, node := r.found.network, r.Cluster.Nodes().Get(r.Node)
	r.found.network = r.local.Election.Troubles()
	counts := map[string]float64{}
	for _, t := range r.found.network {
		reason, problem := marks.ExplainTrouble(r.Node, t)
		counts[reason]++
		if t.Addr.IsValid() {
			r.warn(t.Addr, reason, problem.String())
		} else if node != nil {
			r.Cluster.Events.WarnAbout(t.Peer, kube.FromAgent, kube.Nodes.Ref(node), reason, problem.String())
		}
		if !slices.Contains(before, t) {
			r.Log.Warn("the network gets in the way", zap.String("problem", problem.Message), zap.String("fix", problem.Fix))
		}
	}
	for _, t := range before {
		switch reason, _ := marks.ExplainTrouble(r.Node, t); {
		case slices.Contains(r.found.network, t):
		case t.Addr.IsValid():
			r.resolve(t.Addr, reason)
		case node != nil:
			r.Cluster.Events.ResolvedAbout(t.Peer, kube.Nodes.Ref(node), reason)
		}
	}
	r.metrics.duplicated.Set(counts[marks.ReasonDuplicated])
	r.metrics.unanswered.Set(counts[marks.ReasonUnanswered])
	r.metrics.arpDropped.Set(min(counts[marks.ReasonARPDropped], 1))
}
