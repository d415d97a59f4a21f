package election

import "time"

// The best candidate takes a VIP that has no holder. The others wait their
// turns, in case the best has no agent.

const (
	// The second candidate waits a round, up to maxSkew, since the best one's rounds are out of step
	// with ours. Each candidate ahead of us adds turnStep, the time for its claim.
	maxSkew  = 250 * time.Millisecond
	turnStep = 50 * time.Millisecond
	// newVIPWait replaces that round for a new VIP, which no client is using yet, and which
	// reaches each node when its watch does.
	newVIPWait = time.Second
	// newVIPStep then replaces turnStep without hellos, since each node's check may cost the holder a reply.
	newVIPStep = 500 * time.Millisecond
	// waitAfterClaim follows each claim that we hear a peer make, up to maxWaitAfterClaims in
	// all. That peer has an agent, which may need a while for hundreds of VIPs.
	waitAfterClaim     = 150 * time.Millisecond
	maxWaitAfterClaims = 2 * time.Second
	// putBackGrace lets a holder's agent restore a VIP that it has lost, which
	// breaks no connection, before a move does.
	putBackGrace = 700 * time.Millisecond
	// retryAfter follows a Hold that failed.
	retryAfter = 2 * time.Second
	// secondCheckDelay is when a claim that may have missed a host is checked again.
	secondCheckDelay = 400 * time.Millisecond
)

// standby is what we know about a VIP that we do not hold.
type standby struct {
	holder *peer
	// answersUnlisted says that the holder has answered for the VIP although its agent does not list it.
	answersUnlisted bool
	// from is the last holder, or the one that the Leases presume. With cause and
	// lostAt it describes the move, should we claim.
	from   string
	cause  Reason
	lostAt instant
	// letGo says that the last holder gave the VIP up while it was alive and not leaving.
	letGo bool
	// deferring says that the node in from is presumed, by its Lease, to hold the VIP.
	deferring bool
	// claimableSince is when the VIP became ours to claim, given our turn.
	claimableSince instant
	isNew          bool // Nobody has had time to hold the VIP.
	wasOurs        bool // We lost the VIP to a link flap, a restart or a rival that is gone, and go first.
	// heldSince is when our last agent took the VIP.
	heldSince instant
	retryAt   instant
	// yieldedAt is when we left the VIP to the holder to end a duplicate. The holder may have done the same.
	yieldedAt instant
	// apiUpdateNeeded is how recent our last word from the API server must be for us to
	// call the holder unfit.
	apiUpdateNeeded instant

	demand demand
	// auditedAt is when the holder was last asked for the VIP. unanswered says that the holder did not answer.
	auditedAt  instant
	unanswered bool
}

func (m *Machine) claim(v *vip) {
	m.updateHolder(v)
	c, turn := &v.check, m.claimTime(v)
	suspected := c.running() && c.suspect != MAC{} && c.purpose != forAudit
	switch {
	case !m.reached(turn):
		m.reviewBy(v, turn)
		if c.purpose == forClaim {
			*c = check{}
		}
	case suspected:
	case !m.needsCheck(v):
		m.hold(v, false)
		return
	case c.tries == 0 && c.queued != 0 && m.mayCheckLater(v):
		m.holdUnverified(v)
		return
	case c.purpose != forClaim:
		m.startCheck(v, m.claimCheck(v))
	}
	switch {
	case c.running():
		if m.runCheck(v) {
			m.concludeCheck(v)
		}
	case !m.reached(v.checkAt):
		m.reviewBy(v, v.checkAt)
	case v.standby.holder != nil:
		m.startAudit(v)
	case v.foreign != MAC{}:
		m.startCheck(v, foreignCheck(v.foreign))
	default:
		v.checkAt = 0
	}
}

// updateHolder brings the holder in line with what the peers' agents say.
func (m *Machine) updateHolder(v *vip) {
	s := &v.standby
	if p := m.listedBy(v, s.holder); p != nil {
		if p != s.holder {
			m.setHolder(v, p)
		}
		return
	}
	if s.holder == nil && s.cause == "" && s.from != "" {
		// The holder from before our restart, or before we lost the link, has probably kept the VIP.
		if p := v.subnet.peerNamed(s.from); p != nil && (p.state == alive || p.state == missing) {
			m.setHolder(v, p)
		}
	}
	if h := s.holder; h != nil && h.state == alive && h.holdings.complete && !h.holdings.rejoining && !s.answersUnlisted {
		m.clearHolder(v, HolderLetGo, m.now)
	}
}

// needsCheck reports whether anyone might answer for a VIP whose turn has come.
func (m *Machine) needsCheck(v *vip) bool {
	s := &v.standby
	switch {
	case s.isNew:
		return !v.SkipCheck
	case s.wasOurs && s.cause == "":
		return !allListed(v)
	case s.letGo:
		return true // The holder may have left it to a node that sends no hellos.
	case s.holder == nil:
		from := v.subnet.peerNamed(s.from)
		if from == nil || !from.death.byARP && !from.holdings.leaving {
			return true
		}
		// A holder from before our start may have died long ago, and a peer that has just returned may have a duplicate.
		if from.heardAt == 0 || m.within(v.link.newPeerAt, newClaimPeriod) {
			return !allListed(v)
		}
	}
	// The holder is dead or unfit, so only another candidate can have been quicker.
	return !claimsAreKnown(v) && (m.candidatesAhead(v) > 0 || !m.within(s.claimableSince, newVIPWait))
}

func (m *Machine) claimCheck(v *vip) check {
	s := &v.standby
	if s.isNew || allListed(v) && s.from == "" {
		// Only a foreign host can have the VIP. The two tries take 12 ms.
		c := check{purpose: forClaim, limit: 2, gap: m.tryGap() * 3 / 5, first: freeVIP}
		if m.candidatesAhead(v) > 0 {
			c.first = routine // A better candidate may have the VIP, and answer.
		}
		return c
	}
	c := check{purpose: forClaim, limit: 3, gap: 3 * m.tryGap(), first: routine}
	if s.cause != "" || s.wasOurs {
		c.first = wantedVIP
	}
	if s.wasOurs {
		v.link.reclaimAt = m.now
	}
	if s.wasOurs && s.cause == HolderLetGo {
		c.first, c.limit = liveness, 2 // The rival gave way when we did, so nobody answers.
	}
	return c
}

// concludeCheck acts on a check that no fit holder and no foreign host answered.
func (m *Machine) concludeCheck(v *vip) {
	c := v.check
	v.check = check{}
	switch {
	case c.purpose == forAudit:
		m.concludeAudit(v, c)
	case c.purpose == forClaim:
		m.hold(v, true)
	case v.foreign != MAC{} && m.within(v.foreignAt, foreignMemory):
		m.recheck(v)
	case v.foreign != MAC{}:
		v.foreign = MAC{}
		m.revision++
	}
	m.reviewNow(v)
}

// holderAnswers handles a peer's answer for a VIP that we do not hold.
func (m *Machine) holderAnswers(v *vip, p *peer) {
	s, c := &v.standby, v.check
	unfit := m.whyUnfit(v, p) != ""
	if p != s.holder {
		if unfit && s.holder != nil && !c.running() {
			return // A late answer from the holder's predecessor.
		}
		m.setHolder(v, p)
	}
	v.check, v.checkAt, v.foreign = check{}, 0, MAC{}
	if unfit && c.purpose == forClaim {
		v.check = c
	}
	s.answersUnlisted, s.unanswered, s.yieldedAt, s.auditedAt = !p.holdings.lists(v), false, 0, m.now
	m.reviewNow(v)
}

// setHolder records a new holder. A change of holder that we cannot explain may
// have a cause that we have not been told of yet.
func (m *Machine) setHolder(v *vip, p *peer) {
	old := v.standby
	m.reset(v)
	v.standby = standby{holder: p, from: p.name(), apiUpdateNeeded: old.apiUpdateNeeded}
	if old.from != "" && old.from != p.name() {
		v.standby.apiUpdateNeeded = max(old.apiUpdateNeeded, m.now.Add(-apiUpdateSlack))
	}
	p.holds.add(v)
	m.reviewNow(v)
}

// clearHolder notes that the holder no longer has a VIP.
func (m *Machine) clearHolder(v *vip, cause Reason, since instant) {
	s := &v.standby
	h := s.holder
	switch {
	case m.within(s.yieldedAt, newClaimPeriod):
		// If the rival gave way too, the lower hash goes first.
		s.wasOurs = true
		if cause == HolderLetGo && m.peerCandidate(v, h).compareHash(m.ownCandidate(v)) < 0 {
			s.retryAt = max(s.retryAt, m.now.Add(2*turnStep))
		}
	case cause == HolderLetGo && s.cause == "" && h.member.mayHaveAgent(v) && !h.holdings.leaving:
		s.retryAt = max(s.retryAt, m.now.Add(putBackGrace))
	}
	s.letGo = cause == HolderLetGo && !h.holdings.leaving
	h.holds.remove(v)
	h.holdings.remove(v.Addr)
	s.holder, s.answersUnlisted, s.unanswered, s.yieldedAt = nil, false, false, 0
	if s.cause == "" { // Otherwise the holder was unfit, and has merely let go before our claim.
		s.cause, s.lostAt = cause, since
	}
	if v.check.purpose == forAudit {
		v.check = check{}
	}
	if cause == HolderLetGo && m.within(v.foreignAt, foreignMemory) {
		v.foreign, v.checkAt = v.lastForeign, m.now // The holder has probably backed out because of the same foreign host.
	}
	m.revision++
	m.reviewNow(v)
}

// claimTime returns when we may claim a VIP, or zero if something else must happen first.
func (m *Machine) claimTime(v *vip) instant {
	s, l := &v.standby, v.link
	if !m.claimable(v) {
		s.claimableSince = 0
		return 0
	}
	if s.holder != nil && !s.holder.holdings.leaving && !v.ControlPlane && m.api.updatedAt <= s.apiUpdateNeeded {
		s.claimableSince = 0
		return m.now.Add(time.Second) // Our view of the holder may be stale. Any renewal of a Lease updates it.
	}
	if s.claimableSince == 0 {
		s.claimableSince = m.now
	}
	at := max(s.claimableSince, s.retryAt)
	if s.from == "" && !s.isNew && !allListed(v) {
		at = max(at, l.newPeerAt.Add(rejoinWait)) // A hello would spare us the check.
	}
	if v.ControlPlane && s.from == "" && !s.wasOurs {
		at = max(at, max(v.onLinkAt, l.firstHeardAt).Add(listenWait))
	}
	if m.rejoining(l) {
		at = max(at, l.rejoinUntil)
	}
	if n := m.candidatesAhead(v); n > 0 && !s.wasOurs {
		first, step := min(max(m.rounds.period, m.probeInterval()), maxSkew), turnStep
		if s.from == "" {
			first = newVIPWait
			if !claimsAreKnown(v) {
				step = newVIPStep
			}
		}
		at = at.Add(first + time.Duration(n)*step)
		at = max(at, earliest(l.peerClaimedAt.Add(waitAfterClaim), at.Add(maxWaitAfterClaims)))
		if s.from == "" {
			at = max(at, l.backlogAt.Add(2*heartbeat))
		}
	}
	return at
}

// claimable reports whether a VIP is ours to claim, given our turn.
func (m *Machine) claimable(v *vip) bool {
	s := &v.standby
	if s.holder != nil {
		switch why := m.whyUnfit(v, s.holder); {
		case why == "":
			s.cause = ""
			return false
		case s.cause == "":
			s.cause, s.lostAt = why, m.now
		}
	}
	if m.deaf(v.link) && !m.demanded(v) {
		return false
	}
	return m.mayClaim(v) && v.foreign == MAC{} && !m.deferToUnheard(v)
}

func (m *Machine) mayClaim(v *vip) bool {
	if v.ControlPlane {
		return !m.leaving() && !v.ownAddressOfMember()
	}
	return m.api.reached && !m.leaving() && !m.ownCandidate(v).Barred
}

// candidatesAhead counts the answering candidates whose turn comes before ours.
func (m *Machine) candidatesAhead(v *vip) int {
	me, s, n := m.ownCandidate(v), &v.standby, 0
	for _, sp := range v.subnet.peers {
		if sp.state != alive || sp.peer == s.holder || s.cause != "" && sp.name() == s.from {
			continue
		}
		if other := m.subnetCandidate(v, sp); !other.Barred && (me.Barred || other.compare(me) < 0) {
			n++
		}
	}
	return n
}

// hold takes a VIP and announces it. With lookAgain, or beside peers that would not tell us of a claim
// of theirs, it looks once more for another holder.
func (m *Machine) hold(v *vip, lookAgain bool) {
	first := newVIP
	if v.standby.from != "" {
		first = movedVIP
	}
	m.take(v)
	m.announce(v, first, m.settings.InitialDelay)
	if lookAgain || !claimsAreKnown(v) {
		m.checkBy(v, m.now.Add(secondCheckDelay))
	}
}

// mayCheckLater reports whether a client's repeated questions may stand in for a check that would wait long
// for the budget. Questions are weaker evidence, since a monitor asks again even if somebody has answered.
func (m *Machine) mayCheckLater(v *vip) bool {
	return m.demanded(v) && m.within(v.link.budget.overloadedAt, maxAskGap) && allListed(v) && v.standby.from == "" && !v.MustCheck
}

// holdUnverified takes a VIP, but announces it only after the check that should have come first.
// The client that has asked gets the answer now that the kernel would give to its next question.
func (m *Machine) holdUnverified(v *vip) {
	d := v.standby.demand
	m.take(v)
	if m.settings.MaxARPRate == 0 {
		m.emit(Action{Kind: Answer, Addr: v.Addr, Link: v.link.Index, MAC: d.asker, Source: d.from})
	}
	v.active.unverified = true
	m.startCheck(v, check{purpose: forOthers, limit: 1, gap: 2 * slowAnswer, first: unverifiedVIP})
}

func (m *Machine) take(v *vip) {
	s := v.standby
	a := Action{Kind: Hold, Addr: v.Addr, Link: v.link.Index, Reason: unclaimed}
	if s.from != "" {
		if s.cause == "" {
			s.cause, s.lostAt = m.whyVacant(v)
		}
		a.From, a.Reason, a.Took = s.from, s.cause, m.now.Sub(s.lostAt)
	}
	m.emit(a)
	m.becomeActive(v, m.now)
	t := v.active
	t.claimedAt, t.first, t.displaced = m.now, s.from == "", s.holder
	if a.Reason == HolderSilent {
		t.takenFrom = s.from
	}
	if t.displaced != nil {
		t.rivalSince = m.now
		m.checkBy(v, m.now.Add(secondCheckDelay))
	}
}
