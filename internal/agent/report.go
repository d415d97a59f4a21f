//go:build linux

package agent

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/config"
	"purelb/internal/kube"
)

// surveyInterval is also the least time for which an address must be without a
// possible holder before that is reported: pods take a moment to start.
const surveyInterval = 2 * time.Second

// reports is the state of what the loop tells the world.
type reports struct {
	revision             uint64
	unpublished, unsaved bool
	saveAt, surveyAt     time.Time
	notes                config.NodeNotes
	modes                map[netip.Prefix]election.Mode
}

func (r *reports) next() time.Time {
	if r.unsaved {
		return earliest(r.saveAt, r.surveyAt)
	}
	return r.surveyAt
}

func (a *agent) report(now time.Time) {
	r := &a.reports
	if !now.Before(r.surveyAt) {
		r.surveyAt = now.Add(surveyInterval)
		a.survey(now)
	}
	if revision := a.machine.Revision(); revision != r.revision {
		r.revision, r.unpublished, r.unsaved = revision, true, true
	}
	if r.unpublished {
		r.unpublished = false
		a.publish()
	}
	if r.unsaved && !now.Before(r.saveAt) {
		a.save(now)
	}
}

func (a *agent) publish() {
	// A mistyped node name must leave no Lease behind. A node that holds
	// addresses needs one even without a Node, so that its peers know its MAC.
	if a.synced && (a.peers.nodeSeen || a.machine.Held() > 0) {
		a.lease.publish(a.machine.Lease(), a.machine.MayStretch(), a.reports.notes)
	}
	modes := map[netip.Prefix]election.Mode{}
	for _, s := range a.machine.Subnets() {
		modes[s.Prefix] = s.Mode
		switch before, known := a.reports.modes[s.Prefix]; {
		case s.Mode != before && s.Mode != election.Wire:
			a.Log.Warn("Leases alone decide in this subnet, so a failover takes as long as a Lease lasts",
				zap.Stringer("subnet", s.Prefix), zap.String("cause", string(s.Mode)), zap.Strings("peers", s.Culprits))
		case s.Mode != before && known:
			a.Log.Info("probes decide in this subnet again", zap.Stringer("subnet", s.Prefix))
		}
	}
	a.reports.modes = modes
	a.metrics.setModes(modes)
}

// survey looks over every address for lasting trouble.
func (a *agent) survey(now time.Time) {
	live := a.peers.live(now)
	var conflicts []config.Conflict
	dark := 0
	for addr, v := range a.services.vips {
		status := a.machine.Status(addr)
		if status.Conflict != (election.MAC{}) {
			conflicts = append(conflicts, config.Conflict{Addr: addr, MAC: status.Conflict})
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
	}
	a.metrics.withoutHolder.Set(float64(dark))
	a.metrics.inConflict.Set(float64(len(conflicts)))
	a.countMembers(live)
	a.setNotes(config.NodeNotes{Conflicts: conflicts, Warnings: a.reports.notes.Warnings})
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

func (a *agent) setNotes(notes config.NodeNotes) {
	if notes = notes.Bounded(); !notes.Equal(a.reports.notes) {
		a.reports.notes, a.reports.unpublished = notes, true
	}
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
		if v.offSubnet || v.Link != 0 || l.reaches(addr) {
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
		"Give the Service another with %s, or the node another", addr, v.owner, config.AnnotationAddresses)) {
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

// checkHost looks for settings that would defeat us on the links in use.
func (a *agent) checkHost(inUse announcer.Links) {
	if a.cfg == nil {
		return
	}
	found := map[string]bool{}
	for _, f := range a.kernel.links.Check(inUse) {
		found[f.Problem+": "+f.Fix] = true
	}
	needsLink := slices.ContainsFunc(a.cfg.Pools, func(p *config.Pool) bool { return p.Type == config.TypeLocal })
	if needsLink && len(inUse) == 0 {
		found["no Ethernet interface is selected for local addresses: name one in the LBNodeAgent's spec.local.localInterface or spec.local.interfaces"] = true
	}
	for _, l := range a.kernel.usable {
		if !l.chosen && l.Carrier && len(l.own) == 0 {
			found[fmt.Sprintf("an advertisement names %s, which has no address of its own and so holds no service address: give it one on each node", l.Name)] = true
		}
	}
	warnings := slices.Sorted(maps.Keys(found))
	before := a.reports.notes.Warnings
	a.setNotes(config.NodeNotes{Conflicts: a.reports.notes.Conflicts, Warnings: warnings})
	for _, w := range a.reports.notes.Warnings {
		if !slices.Contains(before, w) {
			a.Log.Warn("a setting of this host gets in the way", zap.String("problem", w))
		}
	}
}

func (a *agent) warnOfHost() {
	if warnings := a.reports.notes.Warnings; len(warnings) > 0 {
		if node := a.Cluster.Nodes().Get(a.Node); node != nil {
			a.Cluster.Events.Warn(kube.FromAgent, kube.Nodes.Ref(node), reasonHost, strings.Join(warnings, ". "))
		}
	}
}
