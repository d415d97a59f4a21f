package election

import "time"

// Rule 3, claim: the best candidate takes a VIP that nobody answers for. The
// others wait their turns, in case the best has no agent.

const (
	// The first wait covers the peers' rounds being out of step with ours, up to
	// maxSkew, and the best candidate's check and claim.
	maxSkew  = 250 * time.Millisecond
	turnStep = 50 * time.Millisecond
	// freshWait replaces it for a new VIP, which no client is using yet, and which
	// reaches each node when its watch does.
	freshWait = time.Second
	// firstLook is when to ask who took a new VIP, if no announcement has said.
	firstLook = 100 * time.Millisecond
	// courtesy follows each claim that we hear a peer make, up to maxCourtesy in
	// all. It has an agent, and hundreds of VIPs may take it a while.
	courtesy    = 150 * time.Millisecond
	maxCourtesy = 2 * time.Second
	// warmUp is how long a link that has carrier again may stay deaf before we
	// take its silence seriously.
	warmUp = 2 * time.Second
	// putBackGrace lets a holder's agent restore a VIP that another program removed,
	// which breaks no connection, before a move does.
	putBackGrace = 700 * time.Millisecond
	// retryAfter follows a Hold that failed.
	retryAfter = 2 * time.Second
)

// standby is what we know about a VIP that we do not hold.
type standby struct {
	holder *peer // The peer that answers for it.
	// from is the last holder, or the one that the Leases presume. With cause and
	// lostAt it describes the move, should we claim.
	from   string
	cause  Reason
	lostAt time.Time
	// deferring says that from holds the VIP by its Lease.
	deferring bool
	// openSince is when the VIP became ours to claim, given our turn.
	openSince time.Time
	fresh     bool // Nobody has had time to hold it.
	wasOurs   bool // We lost it to a link flap, a restart or a rival that is gone, and go first.
	retryAt   time.Time
	// yielded says that we left it to the holder to end a duplicate, and have yet to see that it stayed.
	yielded bool
	// newsNeeded is how recent our last word from the API server must be for us to
	// call the holder unfit.
	newsNeeded time.Time
}

func (m *Machine) claim(v *vip) {
	s := &v.standby
	if v.check.running() {
		if m.runCheck(v) {
			m.conclude(v)
		}
		return
	}
	turn := m.turn(v)
	switch {
	case m.reached(turn) && s.fresh && v.SkipCheck:
		m.hold(v)
		return
	case m.reached(turn):
		m.startCheck(v, check{claiming: true, careful: !s.fresh && s.cause == ""})
		return
	case !m.reached(v.lookAt):
	case s.holder != nil:
		m.startCheck(v, check{careful: true, suspect: s.holder.mac})
		return
	case v.stranger != MAC{}:
		m.startCheck(v, check{careful: true, suspect: v.stranger})
		return
	default:
		v.lookAt = time.Time{}
		m.glance(v)
	}
	m.timers.by(v, earlier(turn, v.lookAt))
}

// conclude acts on a check that no fit holder and no stranger answered.
func (m *Machine) conclude(v *vip) {
	c, s := v.check, &v.standby
	v.check, v.stranger = check{}, MAC{}
	if h := s.holder; h != nil && !c.claiming {
		cause := HolderSilent
		if h.heardAt.After(c.began) {
			cause = HolderLetGo
		}
		m.vacate(v, cause, c.began)
	}
	if m.reached(m.turn(v)) {
		m.hold(v)
	}
	m.poke(v)
}

// found handles a peer's answer for a VIP that we do not hold.
func (m *Machine) found(v *vip, p *peer) {
	s := &v.standby
	unfit := m.unfit(v, p) != ""
	if p != s.holder {
		if unfit && s.holder != nil && !v.check.running() {
			return // A late answer from the holder's predecessor.
		}
		m.follow(v, p, unfit)
	} else if !v.check.running() {
		return
	}
	if !unfit || !v.check.claiming {
		v.check, v.lookAt, v.stranger = check{}, time.Time{}, MAC{}
	}
	s.yielded = false
	m.poke(v)
}

// follow records a new holder. A change of holder that we cannot explain may
// have a cause that we have not been told of yet.
func (m *Machine) follow(v *vip, p *peer, keepCheck bool) {
	old, c := v.standby, v.check
	m.reset(v)
	v.standby = standby{holder: p, from: p.name(), newsNeeded: old.newsNeeded}
	if old.from != "" && old.from != p.name() {
		v.standby.newsNeeded = later(old.newsNeeded, m.now.Add(-newsSlack))
	}
	if keepCheck {
		v.check, v.standby.openSince = c, old.openSince
	}
	p.holds.add(v)
}

// vacate notes that the holder no longer answers for a VIP.
func (m *Machine) vacate(v *vip, cause Reason, since time.Time) {
	s := &v.standby
	switch {
	case s.yielded:
		// The other nodes may take us for the holder still. If the rival gave way too, the lower hash goes first.
		s.yielded, s.wasOurs = false, true
		if cause == HolderLetGo && m.peerStanding(v, s.holder).compareHash(m.ownStanding(v)) < 0 {
			s.retryAt = later(s.retryAt, m.now.Add(turnStep))
		}
	case cause == HolderLetGo && s.cause == "":
		s.holder.letGoAt = m.now
		// Without the API, letting go is also how a host that shuts down hands over.
		if m.api.inTouch && !s.holder.member.expired {
			s.retryAt = later(s.retryAt, m.now.Add(putBackGrace))
		}
	}
	s.holder.holds.remove(v)
	s.holder = nil
	if s.cause == "" { // Otherwise it was unfit, and is merely ahead of us.
		s.cause, s.lostAt = cause, since
	}
	if cause == HolderLetGo && m.within(v.strangerAt, lately) {
		v.stranger, v.lookAt = v.lastStranger, m.now // It has probably met the same host.
	}
	m.revision++
	m.poke(v)
}

// turn returns when we may claim a VIP, or zero if something else must happen first.
func (m *Machine) turn(v *vip) time.Time {
	s := &v.standby
	if !m.open(v) {
		s.openSince = time.Time{}
		return time.Time{}
	}
	if s.holder != nil && !m.api.news.After(s.newsNeeded) {
		s.openSince = time.Time{}
		return m.now.Add(slowPeriod) // Look again; any renewal is news.
	}
	if s.openSince.IsZero() {
		s.openSince = m.now
	}
	at := s.openSince
	if n := m.ahead(v); n > 0 && !s.wasOurs {
		first := min(max(m.rounds.period, m.interval), maxSkew)
		if s.fresh {
			first = freshWait
		}
		at = at.Add(first + time.Duration(n)*turnStep)
		at = later(at, earlier(v.link.takeoverAt.Add(courtesy), at.Add(maxCourtesy)))
	}
	if m.warming(v.link) {
		at = later(at, v.link.upAt.Add(warmUp))
	}
	return later(at, s.retryAt)
}

// open reports whether a VIP is ours to claim, given our turn.
func (m *Machine) open(v *vip) bool {
	s := &v.standby
	if s.holder != nil {
		switch why := m.unfit(v, s.holder); {
		case why == "":
			s.cause = ""
			return false
		case s.cause == "":
			s.cause, s.lostAt = why, m.now
		}
	}
	return m.mayClaim(v) && v.stranger == MAC{} && !m.deferToUnheard(v)
}

func (m *Machine) mayClaim(v *vip) bool {
	return m.api.reached && !m.leaving() && !m.ownStanding(v).Barred
}

// ahead counts the answering candidates whose turn comes before ours.
func (m *Machine) ahead(v *vip) int {
	me, s, n := m.ownStanding(v), &v.standby, 0
	for _, st := range v.subnet.seats {
		if st.state != alive || s.cause != "" && st.name() == s.from {
			continue
		}
		if other := m.seatStanding(v, st); !other.Barred && (me.Barred || other.compare(me) < 0) {
			n++
		}
	}
	return n
}

// warming reports whether a link has just got carrier and has yet to hear anything.
func (m *Machine) warming(l *link) bool {
	return len(l.peers) > 0 && m.within(l.upAt, warmUp) && l.heardAt.Before(l.upAt)
}

// hold takes a VIP, and goes on checking for a while: a slow host may answer yet,
// or another candidate may have claimed at the same moment.
func (m *Machine) hold(v *vip) {
	s := v.standby
	a := Action{Kind: Hold, Addr: v.Addr, Link: v.link.Index, Reason: unclaimed}
	if s.from != "" {
		if s.cause == "" {
			s.cause, s.lostAt = m.whyVacant(v)
		}
		a.From, a.Reason, a.Took = s.from, s.cause, m.now.Sub(s.lostAt)
	}
	m.emit(a)
	m.beginTenure(v)
	v.tenure.claimedAt, v.tenure.first, v.tenure.displaced = m.now, s.from == "", s.holder
	m.startGlances(v)
	v.lookAt = m.now.Add(firstGlanceGap)
}
