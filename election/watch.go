package election

import (
	"cmp"
	"slices"
	"time"

	"purelb/internal/base"
	"purelb/internal/base/ether"
)

// Each peer gets one echo request a round, and a miss starts a burst of further tries. The peer's
// kernel answers, whatever its agent is doing. A peer that drops echo is watched by ARP, slowly.

const (
	// echoBudget is the most echo requests a second that rounds may send.
	echoBudget = 90
	// maxDiscountedTries bounds the tries that our own drops can add to a burst or check.
	maxDiscountedTries = 50
	// confirmPeriod is shorter than the 5 s after which a kernel verifies a neighbour by ARP.
	confirmPeriod = 3 * time.Second

	// arpWatchGap, times the number of peers, is the time between two ARP probes of a peer that drops echo.
	arpWatchGap = 350 * time.Millisecond
	// arpTryGap spaces the tries of a burst to such a peer.
	arpTryGap = 120 * time.Millisecond
	// lastingEchoLoss is how long echo must have been lost before that is reported.
	lastingEchoLoss = 2 * time.Second
	// steadyEchoes is how many in a row must be answered before a peer that loses them on and off is trusted again.
	steadyEchoes = 30
)

// burstPlan says what a burst does at which try.
type burstPlan struct {
	// tries makes a false death negligible: with 5% of packets lost each way, one try in ten is missed.
	tries int
	// askWitnesses is the first try at which we ask whether anyone else can be heard.
	askWitnesses int
	// giveUp is the try at which we conclude that nobody can.
	giveUp int
}

var (
	echoBurst = burstPlan{tries: 8, askWitnesses: 4, giveUp: 20}
	arpBurst  = burstPlan{tries: 6, askWitnesses: 2, giveUp: 12}
)

// triesAfterWitness must go unanswered once a witness has been heard. A switch that has just resumed
// would otherwise deliver the witness's answer, and none of the earlier tries.
const triesAfterWitness = 3

// burst follows one probe of a peer until it is answered or given up.
type burst struct {
	attempt
	// witnessesAsked is when witnesses were first asked, and sinceWitness counts the tries since one answered.
	witnessesAsked instant
	sinceWitness   int
	// arpTries counts the tries that went by ARP.
	arpTries int
}

// attempt counts the tries of a burst or a check. We count tries, not time, and
// each takes a Step of its own, so a stall of ours is not the other host's silence.
type attempt struct {
	began, due        instant // Zero when idle.
	tries, discounted int
	drops             uint
}

func (a *attempt) running() bool { return a.due != 0 }

// missed counts the tries so far, but for those during which we dropped a packet ourselves.
func (a *attempt) missed(l *link) int {
	if a.drops != l.drops && a.discounted < min(a.tries, maxDiscountedTries) {
		a.discounted++
	}
	a.drops = l.drops
	return a.tries - a.discounted
}

// echoState says whether a peer answers echo requests.
type echoState struct {
	sentAt, answeredAt instant
	// lost says that the peer answers other packets, but not these. It changed at changedAt.
	lost      bool
	changedAt instant
	// lastingLoss says that the loss has lasted long enough to report.
	lastingLoss bool
	// needed counts the answers in a row that end the loss, and streak those so far.
	needed, streak int
	roundTrips     roundTrips
}

// rounds schedules the routine probes. All go out together, so that an idle node
// wakes once a round.
type rounds struct {
	// next is brought forward whenever there may be someone new to probe.
	next   instant
	count  uint
	period time.Duration
}

// tryGap is the usual time between the tries of a burst or a check. It scales with the probe
// interval, so that one setting also suits links with long round trips.
func (m *Machine) tryGap() time.Duration { return max(m.probeInterval()/10, 5*time.Millisecond) }

func (m *Machine) watch() {
	if m.reached(m.rounds.next) {
		m.round()
	}
	for _, p := range m.peers {
		if m.reached(p.burst.due) {
			m.retry(p)
		}
		if m.reached(p.findDuplicatesAt) {
			m.lookForDuplicatesWith(p)
		}
	}
}

func (m *Machine) nextWatch() instant {
	at := m.rounds.next
	for _, p := range m.peers {
		at = earliest(at, p.burst.due, p.findDuplicatesAt)
	}
	return at
}

func (m *Machine) round() {
	r := &m.rounds
	r.count++
	peers := 0
	for _, s := range m.subnets {
		for _, sp := range s.peers {
			if m.watches(s) && sp.round != r.count && sp.mac != (MAC{}) {
				sp.round = r.count
				peers++
				m.probe(sp.peer)
			}
		}
	}
	r.period = max(m.roundInterval(), time.Duration(peers)*time.Second/echoBudget)
	r.next = 0
	for _, l := range m.links {
		watched := slices.ContainsFunc(m.subnets, func(s *subnet) bool { return s.link == l && m.watches(s) })
		if watched != l.watched {
			l.watched = watched
			m.changed()
		}
		if watched {
			m.auditRound(l)
			r.next = earliest(r.next, l.schedule.tickAt)
		}
	}
	if peers > 0 {
		r.next = m.now.Add(r.period)
	}
}

func (m *Machine) watches(s *subnet) bool {
	return m.settings.ProbeInterval > 0 && (m.watchAll || s.vips > 0 && s.fallback == "") ||
		slices.ContainsFunc(m.controlVIPs, func(v *vip) bool { return v.subnet == s })
}

// probeInterval is the setting, unless that is 0: the API server's address cannot do without probes.
func (m *Machine) probeInterval() time.Duration {
	return cmp.Or(m.settings.ProbeInterval, defaultSettings.ProbeInterval)
}

// probe sends a peer its one probe of the round.
func (m *Machine) probe(p *peer) {
	if p.firstAskedAt == 0 && p.heard() {
		p.firstAskedAt = m.now
	}
	l := p.link
	switch {
	case p.burst.running():
	case m.skipsRound(p):
		return
	case p.state == missing && !l.isolated() && m.reached(l.graceUntil):
		m.startBurst(p)
	case p.state != alive:
		m.call(p)
	case p.echo.lost:
		m.watchWithoutEcho(p)
	default:
		m.startBurst(p)
	}
	p.probedAt = m.now
	if p.state == alive {
		m.queueRoutineHello(p)
	}
}

func (m *Machine) startBurst(p *peer) {
	p.burst = burst{attempt: attempt{began: m.now, due: m.now.Add(m.echoGap(p)), drops: p.link.drops}}
	m.sendEcho(p)
}

func (m *Machine) sendEcho(p *peer) {
	if p.echo.answeredAt < p.echo.sentAt {
		p.echo.streak = 0
	}
	p.echo.sentAt = m.now
	m.emit(Action{Kind: Echo, Addr: p.listed.Addr, Source: p.source, Link: p.link.Index, MAC: p.mac})
}

// watchWithoutEcho starts a burst when a peer's answers to our hellos are overdue, or if it sends none.
// Bursts start one at a time, so that the peers' replies do not come in one second.
func (m *Machine) watchWithoutEcho(p *peer) {
	l := p.link
	if !p.echo.lastingLoss && !m.within(p.echo.changedAt, lastingEchoLoss) {
		p.echo.lastingLoss = true
		m.revision++
	}
	period := max(heartbeat+2*m.rounds.period, time.Duration(len(l.peers))*arpWatchGap)
	if m.within(p.heardAt, period) || m.within(l.schedule.arpWatchAt, arpWatchGap*3/4) {
		m.sendEcho(p) // The peer may have begun to answer echo again.
		return
	}
	l.schedule.arpWatchAt = m.now
	m.startBurst(p)
	p.burst.due = m.now
}

// retry sends the next try of a burst, or ends the burst.
func (m *Machine) retry(p *peer) {
	b, l := &p.burst, p.link
	plan, gap := echoBurst, m.echoGap(p)
	if p.echo.lost {
		plan, gap = arpBurst, max(arpTryGap, gap)
	}
	missed := b.missed(l)
	witnessed := b.witnessesAsked != 0 && l.answeredAt >= b.witnessesAsked || !m.hadWitness(l, p)
	switch {
	case !l.watched:
		*b = burst{}
		return
	case missed >= plan.tries && b.sinceWitness >= triesAfterWitness:
		m.markDead(p)
		return
	case missed >= plan.giveUp && !witnessed:
		m.isolate(l, b.began)
		return
	}
	b.due = max(b.due.Add(gap), m.now.Add(gap*3/4)) // A timer that is a little late each time must not add up.
	if p.echo.lost && !m.askByARP(p, b.tries == plan.tries-2) {
		return // The try waits for the budget.
	}
	b.tries++
	m.sendEcho(p)
	if b.tries%3 == 0 {
		p.queueHello(flagAsk)
	}
	switch {
	case b.tries < plan.askWitnesses:
	case !witnessed:
		m.askWitnesses(p, gap)
	default:
		b.sinceWitness++
		if b.sinceWitness > 1 && b.arpTries < 2 && m.confirmsDeathOf(p) {
			m.askByARP(p, b.arpTries == 1)
		}
	}
}

// askByARP adds an ARP request to a burst. One to everyone finds a peer whose MAC has changed, as a bond's may.
func (m *Machine) askByARP(p *peer, everyone bool) bool {
	to := p.mac
	if everyone {
		to = MAC{}
	}
	sent := m.askPeer(p, to, liveness)
	if sent {
		p.burst.arpTries++
	}
	return sent
}

// confirmsDeathOf reports whether we ask a silent peer by ARP too. If it has only begun to drop echo it
// answers everyone who does, so in a large cluster only its successors ask.
func (m *Machine) confirmsDeathOf(p *peer) bool {
	return len(p.link.peers) <= fewPeers || slices.ContainsFunc(p.holds.vips, func(v *vip) bool { return m.candidatesAhead(v) == 0 })
}

// markDead frees a dead peer's VIPs.
func (m *Machine) markDead(p *peer) {
	p.death = death{at: m.now, byARP: p.burst.arpTries > 0, instance: p.member.lease.Instance}
	unlisted := !p.holdings.complete
	p.markSilent(dead)
	for _, v := range m.all.vips {
		s := &v.standby
		switch {
		case v.link != p.link:
		case s.holder == p:
			m.clearHolder(v, HolderSilent, max(p.heardAt, p.firstAskedAt))
		case s.cause == HolderLetGo && s.from == p.name():
			s.cause, s.retryAt = HolderSilent, 0 // No need to wait for the holder to put the VIP back.
		case s.holder != nil && unlisted && !s.holder.holdings.complete && m.candidatesAhead(v) == 0:
			m.checkBy(v, m.now) // The dead peer may have taken the VIP without our noticing.
		}
	}
	m.changed()
}

func (p *peer) markSilent(state peerState) {
	p.state, p.burst, p.callAt, p.arp = state, burst{}, 0, arpRecord{}
	p.holdings = holdings{returned: p.holdings.returned} // Anything may happen while we cannot hear the peer.
}

func (m *Machine) receiveEchoReply(packet ether.Packet) {
	for _, l := range m.links { // The peer's routes choose the way back.
		p := base.Find(l.peers, func(p *peer) bool { return p.listed.Addr == packet.Addr })
		// A node's VLANs share a link-local address, whose replies never change links.
		if p == nil || p.echo.sentAt == 0 || packet.Addr == p.listed.LinkLocal && packet.Link != l.Index {
			continue
		}
		e := &p.echo
		e.answeredAt = m.now
		e.streak++
		// By tries and not by the clock, which would count a stall of ours.
		m.noteRoundTrip(p, time.Duration(p.burst.tries)*m.echoGap(p))
		if e.lost && e.streak >= e.needed {
			e.lost, e.lastingLoss, e.changedAt = false, false, m.now
			m.revision++
		}
		m.markAlive(p)
	}
}

// loseEcho notes that a peer has answered something else, but no echo request.
func (m *Machine) loseEcho(p *peer) {
	e := &p.echo
	if e.lost {
		return
	}
	e.needed = 1
	if m.within(e.changedAt, recentPeriod) {
		e.needed = steadyEchoes
	}
	e.lost, e.changedAt = true, m.now
}

// markAlive notes proof that a peer lives, and that frames pass both ways.
func (m *Machine) markAlive(p *peer) {
	if p.burst.tries >= 3 && p.echo.answeredAt < p.burst.began {
		m.loseEcho(p)
	}
	p.heardAt, p.burst = m.now, burst{}
	m.meet(p)
	m.noteAnswer(p.link)
	// If the peer does not get our echo replies, our kernel may have the wrong MAC for it, and must find out.
	if !m.within(p.confirmedAt, confirmPeriod) && !p.holdings.echoLost {
		p.confirmedAt = m.now
		m.emit(Action{Kind: Confirm, Addr: p.listed.Addr, Link: p.link.Index})
		if p.linkLocal.IsValid() {
			m.emit(Action{Kind: Confirm, Addr: p.linkLocal, Link: p.link.Index})
		}
	}
	was := p.state
	if was == alive {
		return
	}
	p.state, p.death, p.link.newPeerAt = alive, death{}, m.now
	p.queueHello(flagAsk)
	for _, s := range m.subnets {
		for _, sp := range s.peers {
			sp.attachment.Heard = sp.attachment.Heard || sp.peer == p
		}
	}
	if was != untried {
		m.planDuplicateSearch(p)
	}
	m.changed()
}
