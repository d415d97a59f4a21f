//go:build linux

package kubefeed

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/announcer"
	"purelb/internal/agent/local"
	"purelb/internal/base/timers"
	"purelb/internal/model/marks"
)

// addressReporter turns what happens to the local addresses into annotations, Events and metrics.
type addressReporter struct {
	common
	view        *clusterView
	local       *local.Loop
	annotations *annotator
	// notes are the latest for the node's Lease, and only read here.
	notes *marks.NodeNotes
	// afterCheck is given the findings of each periodic check, and the nodes that are alive.
	afterCheck func(now time.Time, found findings, live []string)

	// deferredEvents holds the Events of addresses that were claimed before their Services were known.
	deferredEvents map[netip.Addr]event

	checkAt time.Time
	found   findings
	// troubled holds the addresses that the last periodic check did not find healthy. Until fullCheckAt,
	// periodic checks look at no other address.
	troubled    map[netip.Addr]*address
	fullCheckAt time.Time
}

// checkAllNext makes the next periodic check look at every address.
func (r *addressReporter) checkAllNext() { r.fullCheckAt = time.Time{} }

func (r *addressReporter) Observe(e local.Event) {
	addr := e.Action.Addr
	switch e.Kind {
	case local.Claimed:
		r.claimed(e)
	case local.Reannounced:
		r.annotations.set(addr, e.Interface, r.view.servicesOf(addr), true)
	case local.Released:
		r.annotations.clear(addr)
		delete(r.deferredEvents, addr)
	case local.HoldFailed:
		r.holdFailed(e)
	case local.UpkeepFailed:
		r.warn(addr, reasonFailed, fmt.Sprintf("Node %s cannot %s", r.Node, e.Err))
	case local.Conflict:
		if r.view.heldByNodeWithoutLease(addr) {
			r.Log.Info("a node whose agent has not started answers for an address", zap.Stringer("address", addr))
			return
		}
		r.Log.Warn("a host that is no node answers for an address", zap.Stringer("address", addr), zap.Stringer("mac", e.Action.MAC),
			zap.String("interface", e.Interface), zap.Strings("services", r.view.servicesOf(addr)))
		r.metrics.conflicts.Inc()
		r.resolve(addr, reasonConflict) // The election repeats no conflict, so each deserves an Event.
		r.warn(addr, reasonConflict, fmt.Sprintf("%s is in use by %s, which is no node (seen from %s on %s). "+
			"Free the address there, or take it out of the pool and give the Service another", addr, e.Action.MAC, r.Node, e.Interface))
		r.checkAt = timers.Earliest(r.checkAt, time.Now().Add(100*time.Millisecond))
	case local.ElectionChanged:
		r.checkAllNext()
	}
}

func (r *addressReporter) Report(now time.Time) time.Time {
	if !now.Before(r.checkAt) {
		r.checkAt = now.Add(checkInterval)
		r.check(now)
	}
	return r.checkAt
}

func (r *addressReporter) claimed(e local.Event) {
	action, a := e.Action, r.view.addresses[e.Action.Addr]
	claim := r.announcing(action.Addr, e.Interface)
	if action.From != "" {
		claim = event{reasonMoved, fmt.Sprintf("%s moved from %s to %s (interface %s) in %s: %s",
			action.Addr, action.From, r.Node, e.Interface, action.Took.Round(time.Millisecond), action.Reason)}
	}
	if a == nil {
		r.deferredEvents[action.Addr] = claim
		return
	}
	if action.From != "" {
		for _, key := range a.Services {
			r.metrics.winnerChanges.WithLabelValues(key).Inc()
		}
	}
	a.failed = false
	r.resolve(action.Addr, reasonFailed)
	r.resolve(action.Addr, reasonConflict)
	r.annotations.set(action.Addr, e.Interface, a.Services, false)
	r.recordEvent(a.Services, claim)
}

func (r *addressReporter) announcing(addr netip.Addr, link string) event {
	return event{reasonAnnouncing, fmt.Sprintf("Node %s announcing %s on interface %s", r.Node, addr, link)}
}

// sharersChanged brings the annotations and Events of a held address up to date with its Services.
func (r *addressReporter) sharersChanged(addr netip.Addr, before []string) {
	link, services := r.local.HeldOn(addr), r.view.servicesOf(addr)
	if link == "" {
		return
	}
	r.annotations.set(addr, link, services, false)
	if claim, waiting := r.deferredEvents[addr]; waiting {
		delete(r.deferredEvents, addr)
		r.recordEvent(services, claim)
	} else if len(before) > 0 {
		newcomers := slices.DeleteFunc(slices.Clone(services), func(key string) bool { return slices.Contains(before, key) })
		r.recordEvent(newcomers, r.announcing(addr, link))
	}
}

func (r *addressReporter) holdFailed(e local.Event) {
	if a := r.view.addresses[e.Action.Addr]; a != nil {
		a.failed = true
	}
	message := fmt.Sprintf("Node %s, interface %s: cannot %s", r.Node, e.Interface, e.Err)
	if !errors.Is(e.Err, announcer.ErrForeign) {
		r.warn(e.Action.Addr, reasonFailed, message)
	} else if r.warn(e.Action.Addr, reasonConflict, message+fixForeign) {
		r.metrics.conflicts.Inc()
	}
}

// warn is warnServices for the Services of a local address.
func (r *addressReporter) warn(addr netip.Addr, reason, message string) bool {
	if a := r.view.addresses[addr]; a != nil {
		a.warned = true
	}
	return r.warnServices(r.view.servicesOf(addr), addr, reason, message)
}

// resolve forgets a warning about a local address, so that the warning is recorded again if the problem returns.
func (r *addressReporter) resolve(addr netip.Addr, reason string) {
	if a := r.view.addresses[addr]; a != nil && a.warned {
		r.eachService(a.Services, func(ref corev1.ObjectReference) { r.Cluster.Events.ResolvedAbout(addr.String(), ref, reason) })
	}
}
