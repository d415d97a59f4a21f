//go:build linux

package kubefeed

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/agent/proxy"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// joinLimit is the longest that a node puts off serving in order to join the rings first.
const joinLimit = 5 * time.Second

// joinedRings reports whether this node may begin to draw routed traffic. A router spreads the connections that exist
// over a new next hop too, and the node must be able to pass those on.
func (f *Feed) joinedRings() bool {
	return f.Rules.Report().Joined || time.Since(f.syncedAt) > joinLimit
}

// joiningLate reports whether the node should stay unfit for a moment although kube-proxy has now written its rules.
// After a boot that is often later than the agent's start, and only then can the node join the rings.
func (f *Feed) joiningLate(now time.Time, seen proxy.Observation) bool {
	w := &f.proxy
	hadNoRules := w.judge.Fault == marks.ProxyNotStarted || w.judge.Fault == marks.ProxyRulesGone
	if !hadNoRules || !seen.IPv4 && !seen.IPv6 && !seen.Hidden {
		w.rulesSeenAt = time.Time{}
		return false
	}
	if w.rulesSeenAt.IsZero() {
		w.rulesSeenAt = now
		f.Rules.ProxyStarted()
	}
	report := f.Rules.Report()
	return (report.AwaitsProxy || !report.Joined) && now.Sub(w.rulesSeenAt) < joinLimit
}

// linkWithoutRing says why a link on which service traffic arrives can have no ring, or is empty.
func (f *Feed) linkWithoutRing() string {
	if len(f.local.Election.Leases()) == 0 {
		return ""
	}
	links := f.local.Links()
	for _, link := range links.All {
		hasRouter := func(own announcer.Address) bool {
			return !own.Prefix.Addr().IsLinkLocalUnicast() && slices.ContainsFunc(f.routers, own.Prefix.Contains)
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
	for addr := range f.addresses {
		sameFamily := func(own netip.Prefix) bool { return own.Addr().Is4() == addr.Is4() }
		name := f.local.HeldOn(addr)
		if slices.ContainsFunc(links.Usable, func(l placement.Link) bool {
			return l.Name == name && !slices.ContainsFunc(l.Own, sameFamily) && !l.Contains(addr)
		}) {
			bare = append(bare, name)
		}
	}
	if len(bare) > 0 {
		return fmt.Sprintf("the node holds an address on %s, and has none of its own there in that family", slices.Min(bare))
	}
	return ""
}

// peerOutOfReach says which node has been silent on the link for longer than a dead node's Lease would last, or is empty.
func (f *Feed) peerOutOfReach(now time.Time) string {
	silent := slices.DeleteFunc(f.local.Election.Neighbours(), func(n election.Neighbour) bool { return n.Alive })
	if len(silent) == 0 || !f.inTouch {
		return ""
	}
	live := f.peers.live(now)
	for _, lease := range f.local.Election.Leases() {
		longSilent := func(n election.Neighbour) bool {
			return n.Node == lease.Node && now.Sub(n.SilentSince) > lease.Duration+surveyInterval
		}
		if slices.Contains(live, lease.Node) && slices.ContainsFunc(silent, longSilent) {
			return lease.Node + " lives, but cannot be reached on the link"
		}
	}
	return ""
}
