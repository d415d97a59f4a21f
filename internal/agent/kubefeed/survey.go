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
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

const (
	// surveyInterval is also the least time for which an address must be without a
	// possible holder before that is reported: pods take a moment to start.
	surveyInterval = 2 * time.Second
	// fullSurveyInterval is how long a survey may pass over the healthy addresses while nothing changes.
	fullSurveyInterval = time.Minute
)

// survey looks over the addresses and the node for lasting trouble.
func (f *Feed) survey(now time.Time) {
	r, live := &f.reports, f.peers.live(now)
	addresses := r.troubled
	if !now.Before(r.fullSurveyAt) {
		addresses, r.fullSurveyAt = f.addresses, now.Add(fullSurveyInterval)
	}
	r.troubled, r.linkUnknown, r.conflicts = map[netip.Addr]*address{}, "", nil
	withoutHolder := 0
	for addr, a := range addresses {
		status := f.local.Election.Status(addr)
		if a.ControlPlane && status.Reason != election.Holding {
			continue // Only the control nodes know of it, and their own feed reports on it.
		}
		inConflict := status.Conflict != election.MAC{} && !f.heldByNodeWithoutLease(addr)
		if inConflict {
			r.conflicts = append(r.conflicts, marks.Conflict{Addr: addr, MAC: status.Conflict, Served: status.Holder != ""})
		}
		if status.Holder != "" {
			a.failed = false
			f.resolve(addr, reasonNoHolder)
		}
		if status.Reason == election.Holding {
			f.reportUnserved(addr, a)
			f.reportLinkUnknown(addr, a)
		}
		if a.owner != "" {
			f.reportOwned(addr, a, live)
		} else if a.role != "" {
			f.warn(addr, reasonConflict, fmt.Sprintf("%s is %s, so no node announces it. The controller gives the Service another; leave this one out of the pool", addr, a.role))
		} else if f.inTouch && a.decided {
			f.reportNoHolder(addr, a, status, live)
		}
		if status.Holder == "" && (a.noHolder != "" || a.owner != "" || a.role != "" || a.failed || inConflict) {
			withoutHolder++
		}
		if status.Holder == "" || inConflict || len(a.Unserved) > 0 || a.LinkGuessed {
			r.troubled[addr] = a
		}
	}
	f.metrics.withoutHolder.Set(float64(withoutHolder))
	f.metrics.inConflict.Set(float64(len(r.conflicts)))
	f.metrics.members.Set(float64(len(live)))
	if f.table != nil {
		f.metrics.subnets.Set(float64(f.table.CountSubnets(live)))
		if !f.local.Starting() {
			f.judgeProxy(now)
			f.checkInterfaces(live)
		}
		f.surveyNetwork()
		f.updateNotes()
	}
}

// reportNoHolder explains an address that no node can hold. Of the nodes that can
// tell, the first by name writes the Event.
func (f *Feed) reportNoHolder(addr netip.Addr, a *address, status election.Status, live []string) {
	before := a.noHolder
	a.noHolder = ""
	if status.Holder != "" || len(live) == 0 {
		return
	}
	inReach := slices.DeleteFunc(slices.Clone(live), func(node string) bool { return !a.OffSubnet && a.Link == 0 && !f.table.InSubnetOf(node, addr) })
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
	if a.noHolder == before && inReach[0] == f.Node && f.warn(addr, reasonNoHolder, fmt.Sprintf("No node announces %s: %s", addr, a.noHolder)) {
		f.Log.Warn("no node can announce an address", zap.Stringer("address", addr), zap.Strings("services", a.Services), zap.String("cause", a.noHolder))
	}
}

// reportOwned explains why a node's own address is left alone. The owner's agent writes the
// Event if it runs, and otherwise the first agent by name.
func (f *Feed) reportOwned(addr netip.Addr, a *address, live []string) {
	if a.owner != f.Node && (slices.Contains(live, a.owner) || len(live) == 0 || live[0] != f.Node) {
		return
	}
	if f.warn(addr, reasonConflict, fmt.Sprintf("%s is the own address of node %s, so no node announces it. "+
		"Give the Service another with %s, or the node another", addr, a.owner, marks.AnnotationAddresses)) {
		f.metrics.conflicts.Inc()
		f.Log.Warn("a Service has a node's own address", zap.Stringer("address", addr), zap.String("owner", a.owner), zap.Strings("services", a.Services))
	}
}

func (f *Feed) reportUnserved(addr netip.Addr, a *address) {
	if len(a.Unserved) == 0 {
		f.resolve(addr, reasonUnserved)
	} else {
		f.warn(addr, reasonUnserved, fmt.Sprintf("Node %s holds the shared address %s but has no endpoint of %s, whose policy is Local. "+
			"Run pods of every sharer on one node, or use the Cluster policy", f.Node, addr, strings.Join(a.Unserved, ", ")))
	}
}

// reportLinkUnknown warns of a held address whose clients may well be on another link.
func (f *Feed) reportLinkUnknown(addr netip.Addr, a *address) {
	idle := f.reports.notes.Idle
	if !a.LinkGuessed || len(idle) == 0 {
		f.resolve(addr, reasonLinkUnknown)
		return
	}
	problem := placement.LinkUnknown(addr, f.Node, f.local.HeldOn(addr), idle)
	text := problem.Message + ": " + problem.Fix
	f.warn(addr, reasonLinkUnknown, text)
	f.reports.linkUnknown = max(f.reports.linkUnknown, text) // One will do for the Lease, and always the same.
}
