//go:build linux

package kubefeed

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/kube"
)

// check follows each periodic check of the addresses.
func (r *nodeReporter) check(now time.Time, found findings, live []string) {
	if !r.local.Starting() {
		r.proxy.check(now)
		r.checkInterfaces(live)
	}
	r.found = found
	r.updateNotes()
}

// checkHost looks for settings that would defeat us on the links in use.
func (r *nodeReporter) checkHost() {
	var warnings, impaired []string
	links := r.local.Links()
	for _, problem := range append(r.view.table.NodeProblems(), links.All.Check(links.InUse(), r.view.routers)...) {
		warnings = append(warnings, problem.Message+": "+problem.Fix)
		if problem.Field != "" {
			impaired = append(impaired, problem.Field)
		}
	}
	slices.Sort(warnings)
	warnings = slices.Compact(warnings)
	for _, warning := range warnings {
		if !slices.Contains(r.hostWarnings, warning) {
			r.Log.Warn("a setting of this host gets in the way", zap.String("problem", warning))
		}
	}
	r.hostWarnings, r.impaired = warnings, impaired
	r.updateNotes()
}

// checkInterfaces reports the interfaces that objects name and no node has. The first agent by name does that, once
// two periodic checks agree: after an edit, the nodes take a moment to list their links.
func (r *nodeReporter) checkInterfaces(live []string) {
	before := r.unknownInterfaces
	r.unknownInterfaces, r.interfaceWarnings = nil, nil
	if len(live) > 0 && live[0] == r.Node {
		r.unknownInterfaces = r.view.table.UnknownInterfaces()
	}
	for _, unknown := range r.unknownInterfaces {
		if slices.Contains(before, unknown) {
			text := unknown.Message + ": " + unknown.Fix
			r.interfaceWarnings = append(r.interfaceWarnings, text)
			if r.Cluster.Events.WarnAbout(unknown.Message, kube.FromAgent, unknown.Object, reasonInterface, text) {
				r.Log.Warn("no node has an interface that the configuration names", zap.String("problem", text))
			}
		}
	}
}

// linkWithoutRing says why a link on which service traffic arrives can have no ring, or is empty.
func (r *nodeReporter) linkWithoutRing() string {
	if len(r.local.Election.Leases()) == 0 {
		return ""
	}
	links := r.local.Links()
	for _, link := range links.All {
		hasRouter := func(own announcer.Address) bool {
			return !own.Prefix.Addr().IsLinkLocalUnicast() && slices.ContainsFunc(r.view.routers, own.Prefix.Contains)
		}
		if _, usable := links.Find(link.Index); !usable && link.Neighbours && slices.ContainsFunc(link.Addresses, hasRouter) {
			return fmt.Sprintf("a BGP peer is on %s, which is not among the LBNodeAgent's spec.local.interfaces", link.Name)
		}
	}
	for _, link := range links.Usable {
		if len(link.Bare) > 0 && link.Carrier && !link.LinkLocal().IsValid() {
			return fmt.Sprintf("%s has no address by which to watch the other nodes: turn IPv6 on there, which gives it a link-local one", link.Name)
		}
	}
	var bare []string
	for addr := range r.view.addresses {
		sameFamily := func(own netip.Prefix) bool { return own.Addr().Is4() == addr.Is4() }
		for _, l := range links.Usable {
			if !slices.ContainsFunc(l.Own, sameFamily) && !l.Contains(addr) && r.local.HeldOn(addr) == l.Name {
				bare = append(bare, l.Name)
			}
		}
	}
	if len(bare) > 0 {
		return fmt.Sprintf("the node holds an address on %s, and has none of its own there in that family", slices.Min(bare))
	}
	return ""
}

// peerOutOfReach says which node has been silent on the link for longer than a dead node's Lease would last, or is empty.
func (r *nodeReporter) peerOutOfReach(now time.Time) string {
	silent := slices.DeleteFunc(r.local.Election.Neighbours(), func(n election.Neighbour) bool { return n.Alive })
	if len(silent) == 0 || !r.view.apiReachable {
		return ""
	}
	live := r.view.liveNodes(now)
	for _, lease := range r.local.Election.Leases() {
		longSilent := func(n election.Neighbour) bool {
			return n.Node == lease.Node && now.Sub(n.SilentSince) > lease.Duration+checkInterval
		}
		if slices.Contains(live, lease.Node) && slices.ContainsFunc(silent, longSilent) {
			return lease.Node + " lives, but cannot be reached on the link"
		}
	}
	return ""
}
