package election

import "time"

// Rule 4, keep: a healthy holder keeps its VIP. An unfit one keeps it until a
// successor answers, so that a planned move has no gap.

const (
	// handOverLimit is how long a holder that must let go waits for a successor.
	handOverLimit = time.Second
	// newsSlack is how long before a change of holder its cause may have reached us.
	newsSlack = time.Second
	// insistGap is the first wait between announcements over an unfit holder.
	insistGap = 100 * time.Millisecond
)

// tenure is the state of a VIP that we hold.
type tenure struct {
	unfitSince time.Time
	// displaced is the unfit holder that we claimed from, while it still answers.
	displaced *peer
	insisted  int
	claimedAt time.Time // Zero if adopted.
	first     bool      // We knew of no holder before us.
	// rival is a peer that answers for the VIP too.
	rival      *peer
	rivalSince time.Time
	// glanceGap is the next gap in a series of glances, or zero.
	glanceGap time.Duration
	// announce says that clients may have been pointed at another node.
	announce bool
}

func (m *Machine) keep(v *vip) {
	if m.outrankedByUnheard(v) {
		m.release(v, Outranked)
		return
	}
	why, deadline := m.handOver(v)
	if m.reached(deadline) {
		m.release(v, why)
		return
	}
	m.timers.by(v, deadline)
	m.lookForDuplicates(v)
}

// handOver watches for a successor once we are unfit. It returns when we must
// let go even without one, if ever.
func (m *Machine) handOver(v *vip) (Reason, time.Time) {
	t, me := v.tenure, m.ownStanding(v)
	successor := false
	for _, st := range v.subnet.seats {
		if st.state == alive || st.state == untried && st.live() {
			successor = successor || m.seatStanding(v, st).displaces(me) != ""
		}
	}
	mustGo := me.Barred || m.leaving()
	if !successor && !mustGo {
		t.unfitSince = time.Time{}
		return "", time.Time{}
	}
	if t.unfitSince.IsZero() {
		t.unfitSince = m.now
		m.startGlances(v)
	}
	why := Drained
	if me.Barred {
		why = Ineligible
	}
	switch {
	case !mustGo:
		return "", time.Time{}
	case successor:
		return why, later(t.unfitSince, m.leftAt).Add(handOverLimit)
	default:
		return why, m.now
	}
}

// unfit says why we may take a VIP from a peer that answers for it, or "". Only
// the API server can tell us, so without it every holder is fit.
func (m *Machine) unfit(v *vip, holder *peer) Reason {
	if !m.api.inTouch {
		return ""
	}
	return m.ownStanding(v).displaces(m.peerStanding(v, holder))
}

// insist announces again while the holder that we displaced still answers. One
// with an agent lets go within milliseconds; one without, when its address lapses.
func (m *Machine) insist(v *vip) {
	t := v.tenure
	if !v.check.running() {
		return
	}
	v.check = check{}
	m.announce(v)
	t.announce = true // Once more, after it has stopped.
	if t.insisted++; t.insisted <= briefTries {
		m.lookBy(v, m.now.Add(insistGap<<t.insisted))
	} else {
		m.lookBy(v, m.nextNag())
	}
}

func (m *Machine) announce(v *vip) {
	v.tenure.announce = false
	m.emit(Action{Kind: Announce, Addr: v.Addr, Link: v.link.Index})
}
