package election

import (
	"slices"
	"time"
)

// Echo and hellos cannot show that a VIP answers ARP, or that nobody else has it. So each node asks,
// slowly and in rotation: its peers for their VIPs, and everyone for its own. This is all the ARP
// that an idle node sends.

const (
	// tickGap spaces the routine broadcasts, which every host on the LAN must read.
	tickGap = 1100 * time.Millisecond
	// auditGap spaces our audits. One node audits each holder, so the holder answers as seldom.
	auditGap = 2100 * time.Millisecond
	// A holder without hellos would not say that an address has lapsed, so every node audits it.
	// lapseAuditGap, times the number of peers, then spaces our audits.
	lapseAuditGap = 700 * time.Millisecond
	// maxEarlyAudits is how many more of a holder's VIPs are audited early, once one is found unanswered.
	maxEarlyAudits = 32

	// maxMisses caps the count of unanswered requests. From missesToReport on, ARP counts as dropped,
	// until as many have been answered.
	maxMisses, missesToReport = 4, 3
	// lostBurst is how many of a peer's announcements must go missing in a second to count as dropped.
	// Paced ones never do, so a switch that swallows all gratuitous ARP raises no alarm by itself.
	lostBurst = portLimit + 2
	// burstMemory is how long a lost burst is reported.
	burstMemory = time.Minute
)

// auditSchedule says when a link's routine probes are due.
type auditSchedule struct {
	tickAt, auditAt instant
	ticks           int
	// audited and searched rotate through the peers.
	audited, searched int
	// recheckAt is the last check planned for a lasting problem.
	recheckAt instant
	// arpWatchAt is when a peer that drops echo was last probed.
	arpWatchAt instant
}

// arpRecord is what we know of ARP between us and one peer.
type arpRecord struct {
	answeredAt instant
	// misses counts the requests for the peer's own address that went unanswered while it was alive, less those answered.
	misses  int
	dropped bool
	// letGoAt is when the peer was last found to have lost a VIP without saying so.
	letGoAt       instant
	askedForAllAt instant

	// announcements is the count in the peer's last hello. Of those since the last tick, we have yet to
	// hear unheardAnnouncements. overdue says that many were missing at the last tick too.
	announcements        uint32
	unheardAnnouncements int
	overdue              bool
	burstLostAt          instant
}

// auditRound sends the routine probes of a link that are due.
func (m *Machine) auditRound(l *link) {
	s := &l.schedule
	if m.now >= s.tickAt {
		s.tickAt = m.now.Add(tickGap)
		m.sendRoutineBroadcast(l)
		s.ticks++
	}
	if m.now < s.auditAt {
		return
	}
	holds := func(p *peer) bool { return p.state == alive && len(p.holds.vips) > 0 }
	p := rotate(l.peers, &s.audited, func(p *peer) bool { return holds(p) && (!m.hellosArrive(p) || m.isAuditorOf(p)) })
	s.auditAt = m.now.Add(auditGap)
	if slices.ContainsFunc(l.peers, func(p *peer) bool { return holds(p) && !m.hellosArrive(p) }) {
		s.auditAt = m.now.Add(time.Duration(len(l.peers)) * lapseAuditGap)
	}
	if p == nil {
		return
	}
	if v := p.holds.next(); !v.check.running() && !v.standby.unanswered {
		m.checkBy(v, m.now)
	}
}

// isAuditorOf reports whether we are a holder's auditor: the next running agent after it, in a ring by name.
func (m *Machine) isAuditorOf(holder *peer) bool {
	from := holder.name()
	return !slices.ContainsFunc(holder.link.peers, func(p *peer) bool {
		after, before := p.name() > from, p.name() < m.self
		return p != holder && p.state == alive && m.hellosArrive(p) && (after && before || m.self < from && (after || before))
	})
}

// rotate returns the next peer after *cursor that matches, or nil.
func rotate(peers []*peer, cursor *int, matches func(*peer) bool) *peer {
	for range peers {
		*cursor = (*cursor + 1) % len(peers)
		if matches(peers[*cursor]) {
			return peers[*cursor]
		}
	}
	return nil
}

// sendRoutineBroadcast takes turns to look for a witness, for a lost peer, and for another host on a VIP of ours.
func (m *Machine) sendRoutineBroadcast(l *link) {
	s := &l.schedule
	for _, p := range l.peers {
		m.judgeAnnouncements(p)
	}
	switch {
	case m.deaf(l) && s.ticks%4 != 1, l.wantsWitness() && s.ticks%4 == 0:
		m.seekWitness(l)
	case s.ticks%4 == 1:
		m.searchForLostPeer(l)
	case s.ticks%4 != 3:
		if v := l.held.next(); v != nil && !v.byLeases() && !v.check.running() && v.checkAt == 0 {
			m.checkBy(v, m.now)
		}
	}
}

// searchForLostPeer asks by ARP for a peer that answers nothing else: it may be back with another MAC, or drop echo.
// Such a peer answers everyone who asks. So only its auditor asks, or without hellos a few nodes at a time.
func (m *Machine) searchForLostPeer(l *link) {
	groups := len(l.peers)/meetingsPerSlot + 1
	p := rotate(l.peers, &l.schedule.searched, func(p *peer) bool {
		lost := p.state == unheard || p.state == dead || p.state == missing && p.echo.lost
		return lost && p.mac != MAC{} && m.isAuditorOf(p) && (l.schedule.ticks/4+p.pair)%groups == 0
	})
	if p != nil {
		m.askPeer(p, MAC{}, followUp)
	}
}

func (m *Machine) startAudit(v *vip) {
	s := &v.standby
	h := s.holder
	c := check{purpose: forAudit, suspect: h.mac, limit: 7, gap: 3 * slowAnswer, first: routine}
	switch {
	case h.state != alive || h.holdings.rejoining:
		v.checkAt = 0
		return
	case s.unanswered && m.hellosArrive(h):
		c.limit = 1
	case m.hellosArrive(h):
	case m.within(h.arp.letGoAt, recentPeriod):
		c.limit, c.gap = 1, 3*m.tryGap() // The claim's own check catches a lost packet.
	default:
		c.limit, c.gap = 4, 3*m.tryGap()
	}
	if m.within(s.yieldedAt, newClaimPeriod) {
		c.first, c.limit = liveness, min(c.limit, 3)
	}
	s.auditedAt = m.now
	m.startCheck(v, c)
}

// auditOwnAddress asks for the holder's own address in place of every second try, and reports whether
// it did. That tells a VIP that is not answered from ARP that does not get through.
func (m *Machine) auditOwnAddress(v *vip) bool {
	c, h := &v.check, v.standby.holder
	if c.tries == 0 || h.arp.answeredAt > c.began {
		return false
	}
	if c.tries%2 == 0 {
		h.arp.misses = min(h.arp.misses+1, maxMisses)
		h.arp.dropped = h.arp.dropped || h.arp.misses >= missesToReport
		return false
	}
	m.ask(&h.question, h.link, h.listed.Addr, h.mac)
	return true
}

func (m *Machine) markAliveByARP(p *peer) {
	a := &p.arp
	a.answeredAt, a.misses = m.now, max(a.misses-1, 0)
	a.dropped = a.dropped && a.misses > 0
	m.countAnswer(p.link)
	if p.state != alive {
		m.loseEcho(p) // The peer counts as dropping echo until it answers one.
	}
	m.markAlive(p)
}

// concludeAudit acts on an audit that the holder did not answer.
func (m *Machine) concludeAudit(v *vip, c check) {
	s := &v.standby
	h := s.holder
	switch {
	case h.state != alive || h.holdings.rejoining:
	case s.unanswered && m.hellosArrive(h):
		m.recheck(v)
	case c.limit > 1 && h.arp.answeredAt <= c.began:
		// ARP does not get through, so nothing is known about the VIP.
	case m.hellosArrive(h) && h.holdings.lists(v):
		// A move would not help if the cause is on every node, or in the switch.
		s.unanswered = true
		m.recheck(v)
		m.auditOtherVIPs(h, maxEarlyAudits, m.recheck)
	default:
		lapsing := m.within(h.arp.letGoAt, recentPeriod)
		h.arp.letGoAt = m.now
		m.clearHolder(v, HolderLetGo, c.began)
		if !lapsing && !m.hellosArrive(h) { // Addresses tend to lapse together.
			m.auditOtherVIPs(h, len(h.holds.vips), func(v *vip) { m.checkBy(v, m.now) })
		}
	}
}

// auditOtherVIPs plans audits for up to limit of a holder's VIPs that have none planned.
func (m *Machine) auditOtherVIPs(h *peer, limit int, plan func(*vip)) {
	for _, v := range h.holds.vips[:min(limit, len(h.holds.vips))] {
		if v.checkAt == 0 && !v.check.running() && (m.hellosArrive(h) || m.candidatesAhead(v) == 0) {
			plan(v)
		}
	}
}

// countAnnouncementsSent notes how many announcements a peer says that it has sent in all.
func (m *Machine) countAnnouncementsSent(p *peer, total uint32) {
	a := &p.arp
	if m.hellosArrive(p) && total >= a.announcements { // Otherwise one of the two agents has just started.
		a.unheardAnnouncements += int(min(total-a.announcements, maxListed))
	}
	a.announcements = total
}

// judgeAnnouncements notices that a switch has dropped a peer's burst of announcements.
func (m *Machine) judgeAnnouncements(p *peer) {
	a := &p.arp
	missing := a.unheardAnnouncements >= lostBurst
	if missing && a.overdue {
		a.burstLostAt = m.now
	}
	a.overdue = missing && !a.overdue
	if !a.overdue && (a.unheardAnnouncements > 0 || !m.hellosArrive(p)) {
		a.unheardAnnouncements = 0
	}
}
