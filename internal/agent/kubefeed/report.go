//go:build linux

package kubefeed

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/agent/local"
	"purelb/internal/agent/nft"
	"purelb/internal/base/timers"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// reports is the state of what the feed tells the API server.
type reports struct {
	// notes are for the Lease, and unpublished is set when the Lease may need writing.
	notes       marks.NodeNotes
	unpublished bool
	// linkUnknown warns of a held address that may be on the wrong link.
	linkUnknown string
	// hostWarnings are the settings of this host that get in the way, and interfaceWarnings the names that no node has.
	hostWarnings, interfaceWarnings []string
	// impaired names the links that those settings concern.
	impaired []string
	// unknownInterfaces are those that the last survey found.
	unknownInterfaces []placement.UnknownInterface
	// network are the faults that the election has found.
	network []election.Trouble
	// rules is the nftables rules' last report.
	rules nft.Report
	// conflicts are those that the last survey found.
	conflicts []marks.Conflict
	// deferredEvents holds the Events of addresses that were claimed before their Services were known.
	deferredEvents map[netip.Addr]event

	surveyAt time.Time
	// troubled holds the addresses that the last survey did not find healthy. Until fullSurveyAt,
	// surveys look at no other address.
	troubled     map[netip.Addr]*address
	fullSurveyAt time.Time
}

// surveyAll makes the next survey look at every address.
func (r *reports) surveyAll() { r.fullSurveyAt = time.Time{} }

// Observe turns what the local loop does into annotations, Events and notes on the Lease.
func (f *Feed) Observe(e local.Event) {
	addr := e.Action.Addr
	f.dhcp.due = f.dhcp.due || e.Kind == local.Claimed || e.Kind == local.Released
	switch e.Kind {
	case local.Claimed:
		f.claimed(e)
	case local.Reannounced:
		f.annotations.set(addr, e.Interface, f.servicesOf(addr))
	case local.Released:
		f.annotations.clear(addr)
		delete(f.reports.deferredEvents, addr)
	case local.HoldFailed:
		f.holdFailed(e)
	case local.UpkeepFailed:
		f.warn(addr, reasonFailed, fmt.Sprintf("Node %s cannot %s", f.Node, e.Err))
	case local.Conflict:
		if f.heldByNodeWithoutLease(addr) {
			f.Log.Info("a node whose agent has not started answers for an address", zap.Stringer("address", addr))
			return
		}
		f.Log.Warn("a host that is no node answers for an address", zap.Stringer("address", addr), zap.Stringer("mac", e.Action.MAC),
			zap.String("interface", e.Interface), zap.Strings("services", f.servicesOf(addr)))
		f.metrics.conflicts.Inc()
		f.resolve(addr, reasonConflict) // The election repeats no conflict, so each deserves an Event.
		f.warn(addr, reasonConflict, fmt.Sprintf("%s is in use by %s, which is no node (seen from %s on %s). "+
			"Free the address there, or take it out of the pool and give the Service another", addr, e.Action.MAC, f.Node, e.Interface))
		f.reports.surveyAt = timers.Earliest(f.reports.surveyAt, time.Now().Add(100*time.Millisecond))
	case local.LinksRead:
		if f.cfg != nil {
			f.table.SetLinks(f.local.Links())
			f.checkHost()
		}
	case local.ElectionChanged:
		f.reports.unpublished = true
		f.reports.surveyAll()
		if f.table != nil {
			f.table.SetExpired(f.local.Election.Expired())
		}
	case local.Leaving:
		f.remote.Leave()
	}
}

// Report surveys the addresses when that is due, and has the Lease written if it has changed.
func (f *Feed) Report(now time.Time) time.Time {
	r, machine := &f.reports, f.local.Election
	f.followNotes()
	if !now.Before(r.surveyAt) {
		r.surveyAt = now.Add(surveyInterval)
		f.survey(now)
	}
	// A mistyped node name must leave no Lease behind. A node that holds
	// addresses needs one even without a Node, so that its peers know its MAC.
	if r.unpublished && !f.local.Starting() && (f.peers.nodeSeen || machine.Held() > 0 && f.Cluster.Nodes().Get(f.Node) == nil) {
		// A cordoned node that cannot hear this one learns only from the Lease that the advertised routes are gone.
		f.lease.publish(machine.Lease(), machine.MayStretch() && len(r.notes.Advertised) == 0, r.notes)
	}
	r.unpublished = false
	dhcpAt := f.dhcp.turn(now)
	if f.table != nil && !f.table.Settled() {
		return now
	}
	return timers.Earliest(r.surveyAt, dhcpAt)
}

func (f *Feed) claimed(e local.Event) {
	action, a := e.Action, f.addresses[e.Action.Addr]
	told := f.announcing(action.Addr, e.Interface)
	if action.From != "" {
		told = event{reasonMoved, fmt.Sprintf("%s moved from %s to %s (interface %s) in %s: %s",
			action.Addr, action.From, f.Node, e.Interface, action.Took.Round(time.Millisecond), action.Reason)}
	}
	if a == nil {
		f.reports.deferredEvents[action.Addr] = told
		return
	}
	for _, key := range a.Services {
		if action.From != "" {
			f.metrics.winnerChanges.WithLabelValues(key).Inc()
		}
	}
	a.failed = false
	f.resolve(action.Addr, reasonFailed)
	f.resolve(action.Addr, reasonConflict)
	f.annotations.update(action.Addr, e.Interface, a.Services)
	f.tell(a.Services, told)
}

func (f *Feed) announcing(addr netip.Addr, link string) event {
	return event{reasonAnnouncing, fmt.Sprintf("Node %s announcing %s on interface %s", f.Node, addr, link)}
}

// sharersChanged brings the annotations and Events of a held address up to date with its Services.
func (f *Feed) sharersChanged(addr netip.Addr, before []string) {
	link, services := f.local.HeldOn(addr), f.servicesOf(addr)
	if link == "" {
		return
	}
	f.annotations.update(addr, link, services)
	if told, waiting := f.reports.deferredEvents[addr]; waiting {
		delete(f.reports.deferredEvents, addr)
		f.tell(services, told)
	} else if len(before) > 0 {
		newcomers := slices.DeleteFunc(slices.Clone(services), func(key string) bool { return slices.Contains(before, key) })
		f.tell(newcomers, f.announcing(addr, link))
	}
}

func (f *Feed) holdFailed(e local.Event) {
	if a := f.addresses[e.Action.Addr]; a != nil {
		a.failed = true
	}
	message := fmt.Sprintf("Node %s, interface %s: cannot %s", f.Node, e.Interface, e.Err)
	if !errors.Is(e.Err, announcer.ErrForeign) {
		f.warn(e.Action.Addr, reasonFailed, message)
	} else if f.warn(e.Action.Addr, reasonConflict, message+fixForeign) {
		f.metrics.conflicts.Inc()
	}
}
