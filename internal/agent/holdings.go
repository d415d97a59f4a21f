//go:build linux

package agent

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
)

// holdings are the local addresses that are on this node's links.
type holdings struct {
	byAddr           map[netip.Addr]*holding
	renewals, rounds schedule
}

type holding struct {
	addr netip.Addr
	link int
	// mac is the one that the neighbours were told.
	mac [6]byte
	// expires is when the kernel will drop the address; zero for never.
	expires time.Time
	// roundsLeft counts the announcements still to send.
	roundsLeft int
	// services are those that had the address when it was last recorded.
	services []string
	// untold is an Event that waits until we know the address's Services.
	untold *event
}

func (hs *holdings) next() time.Time { return earliest(hs.renewals.next(), hs.rounds.next()) }

// hold carries out a claim.
func (a *agent) hold(action election.Action) {
	h := &holding{addr: action.Addr, link: action.Link, mac: a.kernel.port(action.Link).MAC, services: a.services.sharers(action.Addr)}
	if err := a.put(h, a.addressOptions(h.addr)); err != nil {
		a.holdFailed(h, err)
		return
	}
	a.holdings.byAddr[h.addr] = h
	a.startRounds(h, a.settings.GARP.InitialDelay)
	a.metrics.additions.Inc()
	a.metrics.wins.Inc()
	if v := a.services.vips[h.addr]; v != nil {
		v.failed = false
		a.resolve(v, reasonFailed, reasonConflict)
	}

	fields := append(a.describe(h), zap.String("cause", string(action.Reason)))
	if action.From == "" {
		a.Log.Info("announcing an address", fields...)
		h.untold = a.announcingEvent(h)
	} else {
		took := action.Took.Round(time.Millisecond)
		a.Log.Info("address moved", append(fields, zap.String("from", action.From), zap.String("to", a.Node), zap.Duration("took", took))...)
		h.untold = &event{reasonMoved, fmt.Sprintf("%s moved from %s to %s (interface %s) in %s: %s",
			h.addr, action.From, a.Node, a.kernel.name(h.link), took, action.Reason)}
		a.metrics.moved(action, h.services)
	}
	a.recordHolding(h)
}

func (a *agent) announcingEvent(h *holding) *event {
	return &event{reasonAnnouncing, fmt.Sprintf("Node %s announcing %s on interface %s", a.Node, h.addr, a.kernel.name(h.link))}
}

func (a *agent) describe(h *holding) []zap.Field {
	return []zap.Field{zap.Stringer("address", h.addr), zap.String("interface", a.kernel.name(h.link)), zap.Strings("services", h.services)}
}

// recordHolding brings the annotations, Events and state file up to date with h.
func (a *agent) recordHolding(h *holding) {
	h.services = a.services.sharers(h.addr)
	a.annotations.update(h.addr, a.kernel.name(h.link), h.services)
	if h.untold != nil && len(h.services) > 0 {
		a.tell(h.services, h.untold)
		h.untold = nil
	}
	a.reports.unsaved = true
}

// adopt takes on an address that is ours and already on a link. Its neighbours
// know where it is, so nothing is announced.
func (a *agent) adopt(now time.Time, addr netip.Addr, l *announcer.Link) {
	v := a.services.vips[addr]
	if v == nil {
		v = &vip{}
		a.services.vips[addr] = v
	}
	if !v.Addr.IsValid() {
		v.Addr = addr
		if u := a.kernel.usable[l.Index]; u != nil && !u.contains(addr) && a.cfg == nil {
			v.Link = l.Index
		}
		a.machine.SetVIP(now, v.VIP)
	}
	found, _ := a.host.Lookup(l.Index, addr)
	h := &holding{addr: addr, link: l.Index, mac: l.MAC, expires: found.Expires}
	a.holdings.byAddr[addr] = h
	a.holdings.renewals.set(addr, now)
	a.machine.Adopt(now, addr, l.Index)
	a.Log.Debug("adopted an address", a.describe(h)...)
}

func (a *agent) release(addr netip.Addr, reason election.Reason) {
	h := a.holdings.byAddr[addr]
	if h == nil {
		return
	}
	fields := append(a.describe(h), zap.String("cause", string(reason)))
	if err := a.host.Remove(h.link, addr); err != nil && !errors.Is(err, announcer.ErrForeign) {
		a.Log.Error("cannot remove an address; it stays until its lifetime ends", append(fields, zap.Error(err))...)
		a.warn(addr, reasonFailed, fmt.Sprintf("Node %s cannot %s", a.Node, err))
	} else {
		a.Log.Info("released an address", fields...)
		a.metrics.withdrawals.Inc()
	}
	if reason != election.Removed {
		a.metrics.losses.Inc()
	}
	a.forget(addr)
}

func (a *agent) forget(addr netip.Addr) {
	delete(a.holdings.byAddr, addr)
	a.holdings.renewals.cancel(addr)
	a.holdings.rounds.cancel(addr)
	a.annotations.clear(addr)
	a.reports.unsaved = true
}

// holdFailed gives an address back to the election, which tries again later.
func (a *agent) holdFailed(h *holding, err error) {
	a.forget(h.addr)
	a.machine.HoldFailed(time.Now(), h.addr)
	reason, fix := reasonFailed, ""
	if errors.Is(err, announcer.ErrForeign) {
		reason, fix = reasonConflict, "; remove it there, or give the Service another address"
	}
	message := fmt.Sprintf("Node %s, interface %s: cannot %s%s", a.Node, a.kernel.name(h.link), err, fix)
	if v := a.services.vips[h.addr]; v != nil {
		v.failed = true
	}
	if a.warn(h.addr, reason, message) {
		a.Log.Error("cannot announce an address", append(a.describe(h), zap.Error(err))...)
		if reason == reasonConflict {
			a.metrics.conflicts.Inc()
		}
	}
}

func (a *agent) addressOptions(addr netip.Addr) announcer.Options {
	o := a.settings.Local
	return announcer.Options{
		Valid: o.Valid, Preferred: o.Preferred, NoPrefixRoute: o.NoPrefixRoute,
		Deprecated: addr.Is6() || o.Valid > 0 && o.Preferred == 0,
	}
}

// put adds or renews an address, always as a host address: one with the
// subnet's mask could become the link's primary address.
func (a *agent) put(h *holding, o announcer.Options) error {
	if err := a.host.Put(h.link, netip.PrefixFrom(h.addr, h.addr.BitLen()), o); err != nil {
		return err
	}
	h.expires = time.Time{}
	a.holdings.renewals.cancel(h.addr)
	if o.Valid > 0 {
		now := time.Now()
		h.expires = now.Add(o.Valid)
		a.holdings.renewals.set(h.addr, renewalAfter(now, o.Valid))
	}
	return nil
}

// lapsed deals with an address whose lifetime ended while we stood still.
// Another node may have it by now, so it must be won again, not put back.
func (a *agent) lapsed(h *holding) bool {
	if h.expires.IsZero() || time.Until(h.expires) > time.Second {
		return false
	}
	a.Log.Warn("an address's lifetime ended before it could be renewed", a.describe(h)...)
	a.release(h.addr, election.HolderLetGo)
	a.machine.HoldFailed(time.Now(), h.addr)
	return true
}

func (a *agent) renew(h *holding, o announcer.Options) {
	if a.lapsed(h) {
		return
	}
	switch err := a.put(h, o); {
	case err == nil:
		a.metrics.renewals.Inc()
	case errors.Is(err, announcer.ErrForeign):
		a.holdFailed(h, err)
	default:
		a.metrics.renewalErrors.Inc()
		a.Log.Error("cannot renew an address; trying again", append(a.describe(h), zap.Error(err))...)
		a.warn(h.addr, reasonFailed, fmt.Sprintf("Node %s cannot %s", a.Node, err))
		a.holdings.renewals.set(h.addr, time.Now().Add(5*time.Second))
	}
}

// startRounds begins a series of announcements, in place of any under way.
func (a *agent) startRounds(h *holding, delay time.Duration) {
	if h.roundsLeft = a.settings.GARP.Count; delay == 0 {
		a.sendRound(h)
	} else {
		a.holdings.rounds.set(h.addr, time.Now().Add(delay))
	}
}

func (a *agent) sendRound(h *holding) {
	a.holdings.rounds.cancel(h.addr)
	if !a.settings.GARP.Enabled {
		return
	}
	err := a.wire.Announce(a.kernel.port(h.link), h.addr)
	a.metrics.announced(h.addr, err)
	if err != nil {
		a.Log.Debug("could not send an announcement", zap.Error(err))
	}
	if h.roundsLeft--; h.roundsLeft > 0 {
		a.holdings.rounds.set(h.addr, time.Now().Add(a.settings.GARP.Interval))
	}
}

// tend sends the announcements and makes the renewals that are due, for a while.
func (a *agent) tend() {
	hs := &a.holdings
	for start := time.Now(); time.Since(start) < turnBudget; {
		if addr, ok := hs.rounds.take(start); ok {
			a.sendRound(hs.byAddr[addr])
		} else if addr, ok := hs.renewals.take(start); ok {
			a.renew(hs.byAddr[addr], a.addressOptions(addr))
		} else {
			return
		}
	}
}
