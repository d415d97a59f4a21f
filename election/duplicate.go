package election

import "time"

// Rule 5, resolve duplicates. ARP carries no reasons, so a holder that finds a
// duplicate waits by what it knows of itself, asks again, and lets go only if
// the other still answers.

const (
	// A series of glances has gaps of 40, 120 and 360 ms.
	firstGlanceGap = 40 * time.Millisecond
	lastGlanceGap  = 9 * firstGlanceGap
	// rivalPoll is how soon the keeper notices that its rival has let go.
	rivalPoll = 100 * time.Millisecond
	// lately is how long having been cut off counts against us.
	lately    = 5 * time.Second
	probation = time.Second

	// The two holders may notice each other a round apart, so the classes are
	// further apart than that. The longest wait plus a round stays under a second.
	patienceCutOff = 20 * time.Millisecond
	patienceNoAPI  = 280 * time.Millisecond
	patienceSound  = 540 * time.Millisecond
	betterRankEdge = 110 * time.Millisecond
)

// lookForDuplicates runs a holder's checks and glances.
func (m *Machine) lookForDuplicates(v *vip) {
	t := v.tenure
	if v.check.running() {
		if !m.runCheck(v) {
			return
		}
		t.announce = t.announce || t.rival != nil || v.stranger != MAC{}
		v.check, v.stranger, t.rival, t.displaced = check{}, MAC{}, nil, nil
		if t.announce {
			m.announce(v)
		}
		if t.glanceGap != 0 {
			v.lookAt = earlier(v.lookAt, m.now.Add(t.glanceGap))
		}
	}
	switch {
	case !m.reached(v.lookAt):
	case t.rival != nil:
		m.startCheck(v, check{careful: true, suspect: t.rival.mac})
	case t.displaced != nil:
		m.startCheck(v, check{careful: true, suspect: t.displaced.mac})
	case v.stranger != MAC{}:
		m.startCheck(v, check{careful: true, suspect: v.stranger})
	default:
		m.nextGlance(v)
	}
	m.timers.by(v, v.lookAt)
}

// startGlances begins a series of glances, the first of them now.
func (m *Machine) startGlances(v *vip) {
	v.tenure.glanceGap = firstGlanceGap
	m.lookBy(v, m.now)
}

func (m *Machine) nextGlance(v *vip) {
	t := v.tenure
	m.glance(v)
	if t.glanceGap != 0 && t.glanceGap <= lastGlanceGap {
		v.lookAt = m.now.Add(t.glanceGap)
		t.glanceGap *= 3
		return
	}
	v.lookAt, t.glanceGap = time.Time{}, 0
	if t.announce {
		m.announce(v)
	}
}

// reprobe looks for duplicates of all that we hold on a link. A peer that was
// out of reach may have announced them and let go before we could notice, so
// its return is also a reason to announce.
func (m *Machine) reprobe(l *link, announce bool) {
	for _, v := range m.held.vips {
		if v.link == l {
			v.tenure.announce = v.tenure.announce || announce
			m.startGlances(v)
		}
	}
}

// glanceAtNext is the slow re-probe, which finds what all else has missed.
func (m *Machine) glanceAtNext() {
	if v := m.held.next(); v != nil && v.subnet.fallback == "" && !v.check.running() {
		m.glance(v)
	}
}

// duplicate handles a peer's answer for a VIP that we hold.
func (m *Machine) duplicate(v *vip, p *peer) {
	t := v.tenure
	if p == t.displaced && m.unfit(v, p) != "" {
		m.insist(v)
		return
	}
	if t.rival == nil {
		t.rivalSince = m.now
	}
	t.rival = p
	why, patience := m.patience(v, p)
	if at := t.rivalSince.Add(patience); !m.reached(at) {
		v.check, v.lookAt = check{}, time.Time{}
		m.lookBy(v, earlier(at, m.now.Add(rivalPoll)))
		return
	}
	m.release(v, why)
	m.follow(v, p, false)
	if why == duplicate {
		// If we think the other unfit, it evidently does not. Our view may be stale.
		v.standby.newsNeeded, v.standby.yielded = m.now, true
	}
	// The other may have let go in the same instant.
	m.lookBy(v, m.now.Add(firstGlanceGap))
}

// patience says how long we let a duplicate last, and why we then give way.
func (m *Machine) patience(v *vip, p *peer) (Reason, time.Duration) {
	me, other := m.ownStanding(v), m.peerStanding(v, p)
	if why := other.displaces(me); why != "" {
		return why, 0
	}
	wait := patienceSound
	switch {
	case m.within(v.link.cutOffAt, lately) || m.onProbation(v):
		wait = patienceCutOff
	case !m.api.inTouch || m.within(m.api.since, lately):
		wait = patienceNoAPI
	}
	if me.compareHash(other) < 0 {
		wait += betterRankEdge
	}
	return duplicate, wait
}

// onProbation reports whether we claimed a VIP so recently, and on so little
// evidence, that whoever else answers was probably there first.
func (m *Machine) onProbation(v *vip) bool {
	return v.tenure.first && m.within(v.tenure.claimedAt, probation)
}
