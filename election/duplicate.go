package election

import "time"

// Of two holders, an unfit one gives way; then one that was cut off or paused; then the one that took
// the VIP later, since the other's conntrack has the connections. Two agents that exchange hellos both
// know which that is. ARP carries no reasons, so otherwise a holder waits by what it knows of itself,
// asks again, and lets go only if the other still answers.

const (
	// lately is how long having been cut off counts against us.
	lately = 5 * time.Second
	// probation is how long a claim yields to whoever turns out to have been there first.
	probation = time.Second
	// sameAge is the difference in tenure below which two claims have crossed, and the hash decides.
	sameAge = 100 * time.Millisecond
	// freshHello is how recent a hello must be for us to give up a VIP on its word.
	freshHello = 250 * time.Millisecond

	// The two holders may notice each other a round apart, so the classes are
	// further apart than that. The longest wait plus a round stays under a second.
	patienceCutOff = 20 * time.Millisecond
	patienceTaker  = 280 * time.Millisecond
	patienceSound  = 540 * time.Millisecond
	betterRankEdge = 110 * time.Millisecond
)

// settleByHello deals with a peer whose running agent lists a VIP of ours. It returns false if there is none.
func (m *Machine) settleByHello(v *vip) bool {
	t, p := v.tenure, m.listedBy(v, v.tenure.rival)
	if p == nil {
		for _, other := range []*peer{t.rival, t.displaced} {
			if other != nil && other.holdings.complete && m.within(other.holdings.helloAt, freshHello) && !v.check.running() && v.checkAt == 0 {
				m.endDuplicate(v, other)
			}
		}
		return false
	}
	if p == t.displaced && m.unfit(v, p) != "" {
		return false // That peer lets go when it has our hello.
	}
	m.noteRival(v, p)
	fresh := m.within(p.holdings.helloAt, freshHello)
	// If the two disagree on who should stay, the keeper by our account gives way in the end.
	why, patience := m.patience(v, p, patienceSound)
	switch {
	case fresh && (m.yieldsTo(v, p) || !m.within(t.rivalSince, patience)):
		m.yield(v, p, why)
		return true
	case fresh:
		v.check, v.checkAt = check{}, 0
		m.reviewBy(v, m.now.Add(2*helloWait))
	case !v.check.running():
		m.checkBy(v, t.rivalSince.Add(helloWait)) // The rival's agent may be gone.
	}
	if !m.within(p.holdings.sentAt, helloWait) {
		p.greet(flagAsk)
	}
	return fresh
}

// yieldsTo reports whether we, and not a peer, should give up a VIP that both agents list.
func (m *Machine) yieldsTo(v *vip, p *peer) bool {
	me, other := m.ownStanding(v), m.peerStanding(v, p)
	lead := p.holdings.since[v.Addr].Sub(v.tenure.since)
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
	t := v.tenure
	if t.rival == nil {
		t.rivalSince = m.now
	}
	t.rival = p
}

// endDuplicate notes that a peer no longer has a VIP of ours, and has the last word on the wire.
func (m *Machine) endDuplicate(v *vip, p *peer) {
	t := v.tenure
	switch {
	case p == t.displaced && !t.contested && t.rival == nil && m.within(t.claimedAt, probation):
		t.displaced, v.checkAt = nil, 0 // A planned hand-over, whose announcements are still going out.
	case p == t.displaced || p == t.rival || t.rival == nil:
		t.rival, t.displaced = nil, nil
		m.defend(v, movedVIP)
	}
	if t.rival == nil && v.check.suspect == p.mac {
		v.check = check{}
	}
}

// contest handles another host's announcement of a VIP that we hold. p is nil if that host is no peer.
// We announce only once it has let go, or two holders would answer each other without end.
func (m *Machine) contest(v *vip, p *peer, from MAC) {
	t := v.tenure
	t.contested = true
	switch {
	case p != nil && m.hellosArrive(p):
		m.checkBy(v, m.now.Add(helloWait)) // The peer's hello is on the way.
	case t.rival == nil && v.foreign != from:
		m.suspect(v, from)
	}
}

// lookForDuplicates runs a holder's checks.
func (m *Machine) lookForDuplicates(v *vip) {
	t := v.tenure
	if v.check.running() {
		if !m.runCheck(v) {
			return
		}
		m.concludeAlone(v)
	}
	switch {
	case !m.reached(v.checkAt):
		m.reviewBy(v, v.checkAt)
	case t.rival != nil && t.deciding:
		t.deciding = false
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

// concludeAlone acts on a holder's check that nobody answered.
func (m *Machine) concludeAlone(v *vip) {
	t := v.tenure
	hadRival := t.rival != nil || t.displaced != nil && !m.within(t.claimedAt, probation)
	for _, p := range []*peer{t.rival, t.displaced} {
		if p != nil {
			p.holdings.remove(v.Addr)
		}
	}
	switch {
	case t.unverified:
		m.announce(v, newVIP, m.settings.InitialDelay)
	case hadRival:
		m.defend(v, movedVIP)
	case t.contested || v.foreign != MAC{}:
		m.defend(v, newVIP)
	}
	if v.foreign != (MAC{}) {
		m.revision++
	}
	v.check, v.foreign, t.rival, t.displaced, t.unverified = check{}, MAC{}, nil, nil, false
}

// reunite follows a time in which a peer may have taken our VIPs, or we its.
func (m *Machine) reunite(p *peer) {
	if p.reuniteAt == 0 {
		p.reuniteAt = m.now.Add(helloWait)
	}
}

// lookForDuplicatesWith announces our VIPs again, since the peer may have announced them and let go
// before we could notice. If it has not said what it holds, it is asked: for one VIP at once.
func (m *Machine) lookForDuplicatesWith(p *peer) {
	p.reuniteAt = 0
	first, listed := liveness, p.holdings.complete && m.within(p.holdings.helloAt, freshHello)
	for _, v := range p.link.held.vips {
		if v.byLeases() || p.state != alive {
			continue
		}
		m.refresh(v)
		switch {
		case listed || v.check.tries > 0 || v.tenure.rival != nil:
		case m.mayBeDoubled(v, p):
			m.startCheck(v, m.directCheck(p.mac, first))
			first = routine
		case p.member.mayHaveAgent(v) && !m.hellosArrive(p):
			m.checkBy(v, m.now)
		}
	}
}

// mayBeDoubled reports whether a peer probably has a VIP that we should leave to it.
func (m *Machine) mayBeDoubled(v *vip, p *peer) bool {
	return v.tenure.takenFrom == p.name() || m.wasCutOff(v.link) || v.tenure.unfitSince != 0
}

// rivalAnswers handles a peer's answer for a VIP that we hold.
func (m *Machine) rivalAnswers(v *vip, p *peer) {
	t, c := v.tenure, v.check
	if p == t.displaced && m.unfit(v, p) != "" {
		// The peer has no agent to let go, so clients must hear from us until its address lapses.
		if c.running() {
			m.refresh(v)
			m.recheck(v)
		}
		return
	}
	m.noteRival(v, p)
	if m.hellosArrive(p) && p.holdings.complete && !p.holdings.lists(v) {
		m.recheck(v) // Another program has put the address there. Giving way would leave it in nobody's care.
		return
	}
	own := patienceSound
	switch {
	case m.wasCutOff(v.link) || t.first && m.within(t.claimedAt, probation):
		own = patienceCutOff
	case t.takenFrom == p.name():
		own = patienceTaker
	}
	why, patience := m.patience(v, p, own)
	if c.first != movedVIP && m.within(t.rivalSince, patience) {
		v.check, v.checkAt, t.deciding = check{}, t.rivalSince.Add(patience), true
		m.reviewNow(v)
		return
	}
	if c.first != movedVIP && m.mayBeDoubled(v, p) {
		m.checkAllWith(p, v)
	}
	m.yield(v, p, why)
}

// checkAllWith asks a peer at once for the other VIPs that are probably doubled like v. We give up
// each that it answers for, without a wait.
func (m *Machine) checkAllWith(p *peer, v *vip) {
	if m.within(p.arp.askedForAllAt, lately) {
		return
	}
	p.arp.askedForAllAt = m.now
	for _, other := range p.link.held.vips {
		if other != v && !other.byLeases() && other.subnet.peerNamed(p.name()) == p && m.mayBeDoubled(other, p) {
			m.startCheck(other, m.directCheck(p.mac, movedVIP))
		}
	}
}

// patience says how long we let a duplicate last, and why we then give way. own is the wait of our class.
func (m *Machine) patience(v *vip, p *peer, own time.Duration) (Reason, time.Duration) {
	me, other := m.ownStanding(v), m.peerStanding(v, p)
	if why := other.displaces(me); why != "" {
		return why, 0
	}
	if me.compareHash(other) < 0 {
		own += betterRankEdge
	}
	return duplicate, own
}

func (m *Machine) yield(v *vip, p *peer, why Reason) {
	m.release(v, why)
	m.follow(v, p)
	s, h := &v.standby, &p.holdings
	if why == duplicate {
		// If we think the other unfit, it evidently does not. Our view may be stale.
		s.newsNeeded, s.yieldedAt = m.now, m.now
	}
	if m.within(h.helloAt, freshHello) {
		return
	}
	s.proven = !h.lists(v)
	v.link.outbox.changes = append(v.link.outbox.changes, entry{kind: passed, addr: v.Addr})
	if len(h.returned) < maxListed {
		h.returned = append(h.returned, entry{kind: returned, addr: v.Addr})
	}
	if why == duplicate && p.member.mayHaveAgent(v) {
		m.checkBy(v, m.now.Add(helloWait)) // The other may have let go in the same instant.
	}
}
