package placement

import (
	"net/netip"
	"slices"
	"time"

	"purelb/election"
	"purelb/internal/base/timers"
)

const (
	// SteadyTime is how long a node must have been fit before a preferred address returns to it.
	SteadyTime = 30 * time.Second
	// watchSkew allows for a choice reaching us just before a change that was made earlier, such as an uncordon.
	watchSkew = 2 * time.Second
)

// MoveTimer decides when this node may take an address from a fit holder. A preferred node may do so once its
// fitness has been steady for [SteadyTime], or at once if users have just changed their preference. The node that a
// rebalance has chosen may do so only right after that rebalance.
// Only this node's own view matters, so nodes have nothing to agree on. The zero value is ready for use.
type MoveTimer struct {
	// disturbedAt is when the node's fitness last changed.
	disturbedAt time.Time
	choices     map[netip.Addr]*choiceHistory
	reviews     timers.Heap[netip.Addr]
}

type choiceHistory struct {
	userChoice
	// preferredAt and homeAt are when users last changed the preference and the home.
	preferredAt, homeAt time.Time
	// fitness says how well this node serves the address. It last changed at fitSince.
	fitness  election.Preference
	fitSince time.Time
	due      election.Due
}

// Disturb notes that the node's fitness changed at some time, for better or worse.
func (m *MoveTimer) Disturb(at time.Time) {
	if !at.After(m.disturbedAt) {
		return
	}
	m.disturbedAt = at
	for addr, h := range m.choices {
		if h.due != election.NotDue {
			m.reviews.Set(addr, at)
		}
	}
}

// Apply sets this node's [election.Preference].Due in a freshly worked out address. isNews is unset while the
// agent reads what was there before it started.
func (m *MoveTimer) Apply(now time.Time, self string, l *Local, isNews bool) {
	if l.userChoice == nil {
		m.Forget(l.Addr)
		return
	}
	pref, h := l.Preference(self), m.choices[l.Addr]
	// Preempts comes on when the last agent is upgraded. The wait lets that agent join the ring, which keeps the connections.
	fitness := election.Preference{Barred: pref.Barred, Tier: pref.Tier, Preempts: pref.Preempts}
	if h == nil {
		if m.choices == nil {
			m.choices = map[netip.Addr]*choiceHistory{}
		}
		h = &choiceHistory{fitness: fitness, fitSince: now}
		m.choices[l.Addr] = h
	}
	if fitness != h.fitness {
		h.fitness, h.fitSince = fitness, now
	}
	if isNews && (!slices.Equal(l.userChoice.preferred, h.preferred) || l.userChoice.weight != h.weight) {
		h.preferredAt = now
	}
	if isNews && l.userChoice.home != h.home {
		h.homeAt = now
	}
	h.userChoice = *l.userChoice
	m.updateDue(now, l.Addr, h)
	if pref.Preempts {
		pref.Due = h.due
		l.Nodes[self] = pref
	}
}

// updateDue sets h.due, and schedules a review for when time alone will change it.
func (m *MoveTimer) updateDue(now time.Time, addr netip.Addr, h *choiceHistory) {
	since := h.fitSince
	if m.disturbedAt.After(since) {
		since = m.disturbedAt
	}
	// A user's change counts only if the node's fitness has not changed after it.
	counts := func(at time.Time) bool { return !at.IsZero() && since.Sub(at) < watchSkew }
	switch {
	case counts(h.homeAt) && now.Sub(h.homeAt) < SteadyTime:
		h.due = election.DueAtHome
		m.reviews.Set(addr, h.homeAt.Add(SteadyTime))
	case counts(h.preferredAt) || now.Sub(since) >= SteadyTime:
		h.due = election.DueByWeight
		m.reviews.Cancel(addr)
	default:
		h.due = election.NotDue
		m.reviews.Set(addr, since.Add(SteadyTime))
	}
}

// Forget drops what is known of an address that is gone.
func (m *MoveTimer) Forget(addr netip.Addr) {
	delete(m.choices, addr)
	m.reviews.Cancel(addr)
}

// Next returns an address that must be worked out and applied again, or false if there is none yet.
func (m *MoveTimer) Next(now time.Time) (netip.Addr, bool) { return m.reviews.Take(now) }
