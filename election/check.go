package election

import "time"

// A check asks by ARP whether anyone answers for a VIP. Each try is one frame, and waits for the budget.

const (
	// foreignMemory is how long a foreign host may be away before its address is ours to claim.
	foreignMemory = time.Minute
	// recheckGap spaces the checks on all lasting problems of a link, so that trouble adds little traffic.
	recheckGap = 2 * time.Second
	// slowAnswer is how long a host on Wi-Fi may take to answer.
	slowAnswer = 100 * time.Millisecond
)

// purpose says what follows when a check goes unanswered.
type purpose uint8

const (
	// forClaim precedes a claim. It goes on past an unfit holder's answer, to find any successor.
	forClaim purpose = iota + 1
	// forAudit asks the holder.
	forAudit
	// forOthers looks for anyone else who has the VIP.
	forOthers
)

type check struct {
	attempt
	purpose purpose
	limit   int
	gap     time.Duration
	// first is the priority of the first try, and queued that of a try that waits for the budget.
	first, queued priority
	// suspect is a MAC to ask directly. Without one, everyone is asked.
	suspect MAC
	// extended says that tries have been added for a suspect that turned up meanwhile.
	extended bool
	// repeated says that the last try was sent again, because a late Step had made it stale.
	repeated bool
}

func (m *Machine) startCheck(v *vip, c check) {
	c.attempt = attempt{due: m.now, drops: v.link.drops}
	v.check, v.checkAt = c, 0
	m.reviewNow(v)
}

// directCheck asks one MAC often enough that packet loss does not pass for silence.
func (m *Machine) directCheck(mac MAC, first priority) check {
	return check{purpose: forOthers, suspect: mac, limit: 3, gap: 3 * m.tryGap(), first: first}
}

// foreignCheck asks whether a foreign host is still there.
func foreignCheck(mac MAC) check {
	return check{purpose: forOthers, suspect: mac, limit: 3, gap: slowAnswer, first: routine}
}

// runCheck queues the next try if it is due, and reports whether the check has
// ended without an answer. The caller then clears it.
func (m *Machine) runCheck(v *vip) (ended bool) {
	c := &v.check
	if !m.reached(c.due) {
		m.reviewBy(v, c.due)
		return false
	}
	if c.queued == 0 && c.missed(v.link) >= c.limit {
		// Only once, or a caller that is always late would never claim.
		if c.repeated || m.lateAt < c.due {
			return true
		}
		c.repeated = true
	}
	p := c.first
	switch {
	case c.tries > 0 && p != liveness:
		p = followUp
	case p > wantedVIP && m.within(v.standby.demand.askedAt, maxAskGap) && (p == freeVIP || m.demanded(v)):
		p = wantedVIP
	}
	if c.queued == 0 || p < c.queued {
		c.queued = p
		v.link.enqueue(v, p)
	}
	return false
}

// sendTry sends a try that the budget has allowed.
func (m *Machine) sendTry(v *vip) {
	c := &v.check
	if c.tries == 0 {
		c.began = m.now
		if c.first == freeVIP && c.suspect == (MAC{}) && m.budgetIsTight(v.link) {
			c.limit, c.gap = 1, 2*c.gap // A second try follows the claim.
		}
	}
	if c.purpose != forAudit || !m.auditOwnAddress(v) {
		m.ask(&v.question, v.link, v.Addr, c.suspect)
	}
	c.tries++
	c.queued, c.due = 0, m.now.Add(c.gap)
	m.reviewBy(v, c.due)
}

// checkSuspect follows up an unconfirmed reply or an announcement, so that no check
// ends before the sender has had its chance. A dead peer's MAC is no reason to
// delay: a switch is answering for it.
func (m *Machine) checkSuspect(v *vip, mac MAC) {
	c, p := &v.check, v.subnet.peerWith(mac)
	direct := m.directCheck(mac, followUp)
	if p == nil {
		direct.gap = slowAnswer
	}
	switch {
	case p != nil && (p.death.byARP || p == v.standby.holder):
	case !c.running() || c.purpose == forAudit:
		m.startCheck(v, direct)
	case !c.extended:
		c.extended, c.suspect, c.limit, c.gap = true, mac, c.tries+direct.limit, direct.gap
		c.first, c.due = min(c.first, followUp), m.now
		m.reviewNow(v)
	}
}

// handleConflict handles an answer from a host that is not one of the subnet's peers.
// An established holder stays, since its clients have connections. One that has
// only just claimed the VIP was too quick, and backs out.
func (m *Machine) handleConflict(v *vip, mac MAC) {
	// A second foreign host matters only once the first has stopped answering.
	changed := v.foreign == MAC{} || v.foreign != mac && v.check.suspect == mac
	if !changed && (v.foreign != mac || !v.check.running()) {
		return
	}
	if v.active != nil && (v.active.unverified || m.within(v.active.claimedAt, newClaimPeriod)) {
		m.release(v, addressInUse)
	}
	reporter := v.active != nil || v.standby.from == "" && m.candidatesAhead(v) == 0
	if changed && reporter && !m.ownedByAnother(mac, nil) {
		m.emit(Action{Kind: Conflict, Addr: v.Addr, Link: v.link.Index, MAC: mac})
	}
	if changed {
		m.revision++
	}
	v.foreign, v.lastForeign, v.foreignAt, v.standby.isNew = mac, mac, m.now, false
	m.recheck(v)
}

// recheck ends a check that found a lasting problem, and plans the next. The
// more problems there are, the less often each is checked.
func (m *Machine) recheck(v *vip) {
	s := &v.link.schedule
	s.recheckAt = max(s.recheckAt, m.now).Add(recheckGap)
	v.check, v.checkAt = check{}, s.recheckAt
	m.reviewNow(v)
}
