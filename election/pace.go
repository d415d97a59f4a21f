package election

import (
	"slices"
	"time"
)

// How quickly a peer is taken for dead depends on what a mistake would cost. Where connections are kept
// through a move a mistake costs nothing, so the watch is quick. Elsewhere it is patient. Either way a peer gets
// more time if its answers have recently been slow, as on Wi-Fi.

const (
	// quickInterval is the time between two rounds of the quick watch.
	quickInterval = 60 * time.Millisecond
	// quickGap spaces the quick watch's tries, so that a burst outlasts the 50 ms for which a virtual machine may pause.
	quickGap = 6500 * time.Microsecond
	// controlPlaneGap spaces the tries to the holder of the API server's address, whose connections are never kept.
	// A burst then takes as long as the patient watch does on average.
	controlPlaneGap = 14 * time.Millisecond
	// slowestGap keeps a failover within half a second, however slow the answers have been.
	slowestGap = 25 * time.Millisecond
	// triesPerRoundTrip is how many tries fit in the slowest recent answer. A burst is three times as long.
	triesPerRoundTrip = 3
	// roundTripMemory is the least time for which a slow answer is remembered. The most is twice that.
	roundTripMemory = 30 * time.Second
)

// roundTrips has the longest times that a peer's answers took, in this period and in the last.
type roundTrips struct {
	current, last time.Duration
	since         instant
}

func (m *Machine) noteRoundTrip(p *peer, took time.Duration) {
	r := &p.echo.roundTrips
	if !m.within(r.since, roundTripMemory) {
		*r = roundTrips{last: r.current, since: m.now}
	}
	r.current = max(r.current, took)
}

// KeepsConnections names the links, by index, on which a move breaks no connection. The machine keeps the slice.
func (m *Machine) KeepsConnections(links []int) { m.keptOn = links }

func (m *Machine) watchesQuickly(l *link) bool {
	return m.settings.MayHurry && slices.Contains(m.keptOn, l.Index)
}

// roundInterval is the least time between two rounds.
func (m *Machine) roundInterval() time.Duration {
	if slices.ContainsFunc(m.links, m.watchesQuickly) {
		return quickInterval
	}
	return m.probeInterval()
}

// skipsRound reports whether a peer is left out of this round. One schedule serves all peers, so that an idle
// node wakes once a round. While it runs at the quick pace, a peer that the quick watch does not cover is
// probed only in the rounds that come about a probe interval after its last probe.
func (m *Machine) skipsRound(p *peer) bool {
	watchedQuickly := m.watchesQuickly(p.link) && p.state == alive && !p.echo.lost
	roundsAreQuick := m.rounds.period < m.probeInterval()
	return roundsAreQuick && !watchedQuickly && m.within(p.probedAt, m.probeInterval()-quickInterval/2)
}

// echoGap is the time between the tries of a burst.
func (m *Machine) echoGap(p *peer) time.Duration {
	gap := m.tryGap()
	switch {
	case !m.watchesQuickly(p.link):
	case slices.ContainsFunc(m.controlVIPs, func(v *vip) bool { return v.standby.holder == p }):
		gap = controlPlaneGap
	default:
		gap = quickGap
	}
	slowest := max(p.echo.roundTrips.current, p.echo.roundTrips.last)
	return max(gap, min(slowest/triesPerRoundTrip, slowestGap))
}
