//go:build linux

package agent

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"purelb/election"
	"purelb/internal/model/marks"
)

const (
	// surveyInterval is also the least time for which an address must be without a
	// possible holder before that is reported: pods take a moment to start.
	surveyInterval = 2 * time.Second
	// fullSurveyInterval is how long a survey may pass over the healthy addresses while nothing changes.
	fullSurveyInterval = time.Minute
)

// survey looks over the addresses for lasting trouble.
func (a *agent) survey(now time.Time) {
	r, live := &a.reports, a.peers.live(now)
	vips := r.troubled
	if !now.Before(r.fullSurveyAt) {
		vips, r.fullSurveyAt = a.services.vips, now.Add(fullSurveyInterval)
	}
	r.troubled = map[netip.Addr]*vip{}
	var conflicts []marks.Conflict
	dark := 0
	for addr, v := range vips {
		status := a.machine.Status(addr)
		if status.Conflict != (election.MAC{}) {
			conflicts = append(conflicts, marks.Conflict{Addr: addr, MAC: status.Conflict})
		}
		if status.Holder != "" {
			v.failed = false
			a.resolve(v, reasonNoHolder)
		}
		if status.Reason == election.Holding {
			a.reportUnserved(addr, v)
		}
		if v.owner != "" {
			a.reportOwned(addr, v, live)
		} else if a.inTouch && v.Addr.IsValid() {
			a.reportDark(addr, v, status, live)
		}
		if status.Holder == "" && (v.dark != "" || v.owner != "" || v.failed || status.Conflict != election.MAC{}) {
			dark++
		}
		if status.Holder == "" || status.Conflict != (election.MAC{}) || len(v.unserved) > 0 {
			r.troubled[addr] = v
		}
	}
	a.metrics.withoutHolder.Set(float64(dark))
	a.metrics.inConflict.Set(float64(len(conflicts)))
	a.countMembers(live)
	a.setNotes(marks.NodeNotes{Conflicts: conflicts, Warnings: a.reports.notes.Warnings})
	a.warnOfHost()
}

func (a *agent) countMembers(live []peerLease) {
	subnets := map[netip.Prefix]bool{}
	for _, l := range live {
		for _, p := range l.Subnets {
			subnets[p.Prefix] = true
		}
	}
	a.metrics.members.Set(float64(len(live)))
	a.metrics.subnets.Set(float64(len(subnets)))
}

// reportDark explains an address that no node can hold. Of the nodes that can
// tell, the first by name writes the Event.
func (a *agent) reportDark(addr netip.Addr, v *vip, status election.Status, live []peerLease) {
	before := v.dark
	if v.dark = ""; status.Holder != "" || len(live) == 0 {
		return
	}
	var reporter string
	eligible := false
	for _, l := range live {
		if v.offSubnet || v.Link != 0 || inSubnet(l.Lease, addr) {
			reporter = cmp.Or(reporter, l.Node)
			eligible = eligible || !v.preference(l.Node).Barred
		}
	}
	switch {
	case eligible:
		return
	case reporter == "":
		reporter = live[0].Node
		v.dark = "no node's agent has an interface in its subnet. Put the pool in a subnet of the nodes, or name the interface in the LBNodeAgent's spec.local.interfaces"
	case v.noEndpoints:
		v.dark = "no node has a ready endpoint, which the Local policy and MetalLB's pools need. Start a pod, or use the Cluster policy and a ServiceGroup"
	default:
		v.dark = "no node in its subnet has both a ready endpoint, where the Local policy needs one, and the labels and interfaces that its advertisement asks for"
	}
	if v.dark == before && reporter == a.Node && a.warn(addr, reasonNoHolder, fmt.Sprintf("No node announces %s: %s", addr, v.dark)) {
		a.Log.Warn("no node can announce an address", zap.Stringer("address", addr), zap.Strings("services", v.sharers), zap.String("cause", v.dark))
	}
}

// reportOwned explains why we leave an address alone. The owner's agent writes the Event if
// it runs, and otherwise the first by name.
func (a *agent) reportOwned(addr netip.Addr, v *vip, live []peerLease) {
	ownerRuns := slices.ContainsFunc(live, func(l peerLease) bool { return l.Node == v.owner })
	if v.owner != a.Node && (ownerRuns || len(live) == 0 || live[0].Node != a.Node) {
		return
	}
	if a.warn(addr, reasonConflict, fmt.Sprintf("%s is the own address of node %s, so no node announces it. "+
		"Give the Service another with %s, or the node another", addr, v.owner, marks.AnnotationAddresses)) {
		a.metrics.conflicts.Inc()
		a.Log.Warn("a Service has a node's own address", zap.Stringer("address", addr), zap.String("owner", v.owner), zap.Strings("services", v.sharers))
	}
}

func (a *agent) reportUnserved(addr netip.Addr, v *vip) {
	if len(v.unserved) == 0 {
		a.resolve(v, reasonUnserved)
	} else {
		a.warn(addr, reasonUnserved, fmt.Sprintf("Node %s holds the shared address %s but has no endpoint of %s, whose policy is Local. "+
			"Run pods of every sharer on one node, or use the Cluster policy", a.Node, addr, strings.Join(v.unserved, ", ")))
	}
}

func (a *agent) reportConflict(action election.Action) {
	a.metrics.conflicts.Inc()
	link := a.kernel.name(action.Link)
	a.Log.Warn("a host that is no node answers for an address", zap.Stringer("address", action.Addr), zap.Stringer("mac", action.MAC),
		zap.String("interface", link), zap.Strings("services", a.services.sharers(action.Addr)))
	if v := a.services.vips[action.Addr]; v != nil {
		a.resolve(v, reasonConflict) // The machine reports only what is news.
	}
	a.warn(action.Addr, reasonConflict, fmt.Sprintf("%s is in use by %s, which is no node (seen from %s on %s). "+
		"Free the address there, or take it out of the pool and give the Service another", action.Addr, action.MAC, a.Node, link))
	a.reports.surveyAt = earliest(a.reports.surveyAt, time.Now().Add(100*time.Millisecond))
}
