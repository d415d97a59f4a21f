package election

import "time"

// Of two holders, an unfit one gives way; then one that was cut off or paused; then the one that took
// the VIP later, since the other's conntrack has the connections. Two agents that exchange hellos both
// know which that is. ARP carries no reasons, so otherwise a holder waits by what it knows of itself,
// asks again, and lets go only if the other still answers.

const (
	// recentPeriod is how long an event, such as having been cut off, counts as recent.
	recentPeriod = 5 * time.Second
	// newClaimPeriod is how long a claim yields to whoever turns out to have been there first.
	newClaimPeriod = time.Second
	// sameAge is the difference in time held below which two claims have crossed, and the hash decides.
	sameAge = 100 * time.Millisecond
	// freshHello is how recent a hello must be for us to give up a VIP on its word.
	freshHello = 250 * time.Millisecond

	// A holder waits by its class: cut off, having taken the VIP from the rival, or healthy. The two may notice each other
	// a round apart, so the classes are further apart than that. The longest wait plus a round stays under a second.
	yieldDelayCutOff   = 20 * time.Millisecond
	yieldDelayTakeover = 280 * time.Millisecond
	yieldDelayHealthy  = 540 * time.Millisecond
	lowerHashBonus     = 110 * time.Millisecond
)

// settleByHello deals with a peer whose running agent lists a VIP of ours. It returns false if there is none.
func (m *Machine) settleByHello(v *vip) bool {
	t, p := v.active, m.listedBy(v, v.active.rival)
	if p == nil {
		for _, other := range []*peer{t.rival, t.displaced} {
			if other != nil && other.holdings.complete && m.within(other.holdings.helloAt, freshHello) && !v.check.running() && v.checkAt == 0 {
				m.endDuplicate(v, other)
			}
		}
		return false
	}
	if p == t.displaced && m.whyUnfit(v, p) != "" {
		return false // That peer lets go when it has our hello.
	}
	m.noteRival(v, p)
	fresh := m.within(p.holdings.helloAt, freshHello)
	// If the two disagree on who should stay, we give way in the end, even if we think that we should stay.
	why, delay := m.yieldDelay(v, p, yieldDelayHealthy)
	switch {
	case fresh && (m.yieldsTo(v, p) || !m.within(t.rivalSince, delay)):
		m.yield(v, p, why)
		return true
	case fresh:
		v.check, v.checkAt = check{}, 0
		m.reviewBy(v, m.now.Add(2*helloWait))
	case !v.check.running():
		m.checkBy(v, t.rivalSince.Add(helloWait)) // The rival's agent may be gone.
	}
	if !m.within(p.holdings.sentAt, helloWait) {
		p.queueHello(flagAsk)
	}
	return fresh
}

// yieldsTo reports whether we, and not a peer, should give up a VIP that both agents list.
func (m *Machine) yieldsTo(v *vip, p *peer) bool {
	me, other := m.ownCandidate(v), m.peerCandidate(v, p)
	lead := p.holdings.since[v.Addr].Sub(v.active.since)
	switch {
	case other.displaces(me) != "" || me.displaces(other) != "":
		return other.displaces(me) != ""
	case m.wasCutOff(v.link) != p.holdings.cutOff:
		return !p.holdings.cutOff
	case lead.Abs() > sameAge:
		return lead < 0
	default:
		return me.compareHash(other) > 0
	}
}

func (m *Machine) noteRival(v *vip, p *peer) {
	t := v.active
	if t.rival == nil {
		t.rivalSince = m.now
	}
	t.rival = p
}

// endDuplicate notes that a peer no longer has a VIP of ours, and makes sure that the clients hear from us last.
func (m *Machine) endDuplicate(v *vip, p *peer) {
	t := v.active
	switch {
	case p == t.displaced && !t.contested && t.rival == nil && m.within(t.claimedAt, newClaimPeriod):
		t.displaced, v.checkAt = nil, 0 // A planned hand-over, whose announcements are still going out.
	case p == t.displaced || p == t.rival || t.rival == nil:
		t.rival, t.displaced = nil, nil
		m.defend(v, movedVIP)
	}
	if t.rival == nil && v.check.suspect == p.mac {
		v.check = check{}
	}
}

// handleRivalAnnouncement handles another host's announcement of a VIP that we hold. p is nil if that host is no peer.
// We announce only once that host has let go, or two holders would answer each other without end.
func (m *Machine) handleRivalAnnouncement(v *vip, p *peer, from MAC) {
	t := v.active
	t.contested = true
	switch {
	case p != nil && m.hellosArrive(p):
		m.checkBy(v, m.now.Add(helloWait)) // The peer's hello is on the way.
	case t.rival == nil && v.foreign != from:
		m.checkSuspect(v, from)
	}
}

// lookForDuplicates runs a holder's checks.
func (m *Machine) lookForDuplicates(v *vip) {
	t := v.active
	if v.check.running() {
		if !m.runCheck(v) {
			return
		}
		m.concludeHolderCheck(v)
	}
	switch {
	case !m.reached(v.checkAt):
		m.reviewBy(v, v.checkAt)
	case t.rival != nil && t.finalCheck:
		t.finalCheck = false
		m.startCheck(v, m.directCheck(t.rival.mac, liveness))
	case t.rival != nil:
		m.startCheck(v, m.directCheck(t.rival.mac, followUp))
	case t.displaced != nil:
		m.startCheck(v, m.directCheck(t.displaced.mac, routine))
	case v.foreign != MAC{}:
		m.startCheck(v, foreignCheck(v.foreign))
	case t.adopted && allListed(v):
		t.adopted, v.checkAt = false, 0
	default:
		t.adopted = false
		m.startCheck(v, check{purpose: forOthers, limit: 1, gap: slowAnswer, first: routine})
	}
}

// concludeHolderCheck acts on a holder's check that nobody answered.
func (m *Machine) concludeHolderCheck(v *vip) {
	t := v.active
	hadRival := t.rival != nil || t.displaced != nil && !m.within(t.claimedAt, newClaimPeriod)
	for _, p := range []*peer{t.rival, t.displaced} {
		if p != nil {
			p.holdings.remove(v.Addr)
		}
	}
	switch {
	case hadRival:
		m.defend(v, movedVIP)
	case t.contested || v.foreign != MAC{}:
		m.defend(v, newVIP)
	case t.unverified:
		m.announce(v, repeat, m.settings.InitialDelay) // The VIP answers already, so the other checks go first.
	}
	if v.foreign != (MAC{}) {
		m.revision++
	}
	v.check, v.foreign, t.rival, t.displaced, t.unverified = check{}, MAC{}, nil, nil, false
}

// planDuplicateSearch is called after a time in which a peer may have taken our VIPs, or we the peer's.
func (m *Machine) planDuplicateSearch(p *peer) {
	if p.findDuplicatesAt == 0 {
		p.findDuplicatesAt = m.now.Add(helloWait)
	}
}

// lookForDuplicatesWith announces our VIPs again, since the peer may have announced them and let go
// before we could notice. A peer that has not listed its VIPs is asked by ARP, urgently for the first VIP only.
func (m *Machine) lookForDuplicatesWith(p *peer) {
	p.findDuplicatesAt = 0
	first, listed := liveness, p.holdings.complete && m.within(p.holdings.helloAt, freshHello)
	for _, v := range p.link.held.vips {
		if v.byLeases() || p.state != alive {
			continue
		}
		m.announceOnce(v)
		switch {
		case listed || v.check.tries > 0 || v.active.rival != nil:
		case m.mayBeDuplicate(v, p):
			m.startCheck(v, m.directCheck(p.mac, first))
			first = routine
		case p.member.mayHaveAgent(v) && !m.hellosArrive(p):
			m.checkBy(v, m.now)
		}
	}
}

// mayBeDuplicate reports whether a peer probably has a VIP that we should leave to it.
func (m *Machine) mayBeDuplicate(v *vip, p *peer) bool {
	return v.active.takenFrom == p.name() || m.wasCutOff(v.link) || v.active.unfitSince != 0
}

// rivalAnswers handles a peer's answer for a VIP that we hold.
func (m *Machine) rivalAnswers(v *vip, p *peer) {
	t, c := v.active, v.check
	if p == t.displaced && m.whyUnfit(v, p) != "" {
		// The peer has no agent to let go, so clients must hear from us until its address lapses.
		if c.running() {
			m.announceOnce(v)
			m.recheck(v)
		}
		return
	}
	m.noteRival(v, p)
	if m.hellosArrive(p) && p.holdings.complete && !p.holdings.lists(v) {
		m.recheck(v) // Another program has put the address there. Giving way would leave it in nobody's care.
		return
	}
	own := yieldDelayHealthy
	switch {
	case m.wasCutOff(v.link) || t.first && m.within(t.claimedAt, newClaimPeriod):
		own = yieldDelayCutOff
	case t.takenFrom == p.name():
		own = yieldDelayTakeover
	}
	why, delay := m.yieldDelay(v, p, own)
	if c.first != movedVIP && m.within(t.rivalSince, delay) {
		v.check, v.checkAt, t.finalCheck = check{}, t.rivalSince.Add(delay), true
		m.reviewNow(v)
		return
	}
	if c.first != movedVIP && m.mayBeDuplicate(v, p) {
		m.checkAllWith(p, v)
	}
	m.yield(v, p, why)
}

// checkAllWith asks a peer at once for the other VIPs that are probably duplicated like v. We give up
// each that it answers for, without a wait.
func (m *Machine) checkAllWith(p *peer, v *vip) {
	if m.within(p.arp.askedForAllAt, recentPeriod) {
		return
	}
	p.arp.askedForAllAt = m.now
	for _, other := range p.link.held.vips {
		if other != v && !other.byLeases() && other.subnet.peerNamed(p.name()) == p && m.mayBeDuplicate(other, p) {
			m.startCheck(other, m.directCheck(p.mac, movedVIP))
		}
	}
}

// yieldDelay says how long we let a duplicate last, and why we then give way. own is the wait of our class.
func (m *Machine) yieldDelay(v *vip, p *peer, own time.Duration) (Reason, time.Duration) {
	me, other := m.ownCandidate(v), m.peerCandidate(v, p)
	if why := other.displaces(me); why != "" {
		return why, 0
	}
	if me.compareHash(other) < 0 {
		own += lowerHashBonus
	}
	return duplicate, own
}

func (m *Machine) yield(v *vip, p *peer, why Reason) {
	m.release(v, why)
	m.setHolder(v, p)
	s, h := &v.standby, &p.holdings
	if why == duplicate {
		// If we think the other unfit, it evidently does not. Our view may be stale.
		s.apiUpdateNeeded, s.yieldedAt = m.now, m.now
	}
	if m.within(h.helloAt, freshHello) {
		return
	}
	s.answersUnlisted = !h.lists(v)
	v.link.outbox.changes = append(v.link.outbox.changes, entry{kind: passed, addr: v.Addr})
	if len(h.returned) < maxListed {
		h.returned = append(h.returned, entry{kind: returned, addr: v.Addr})
	}
	if why == duplicate && p.member.mayHaveAgent(v) {
		m.checkBy(v, m.now.Add(helloWait)) // The other may have let go in the same instant.
	}
}
