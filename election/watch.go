package election

import "time"

// Rule 1, watch: probe each peer once a round, and confirm a miss by a burst.

const (
	// probeBudget is the most probes a second that rounds may send. We answer as
	// many again, which keeps a node under 200 packets a second.
	probeBudget = 90
	// burstTries makes a false death negligible: with 5% of packets lost each way,
	// one probe in ten is missed, and one burst in a hundred million.
	burstTries = 8
	// maxVoidTries bounds the tries that our own drops can add to a burst or check.
	maxVoidTries = 50
	// introduction is how long a new peer has to answer before Leases take over.
	introduction = time.Second
	// slowPeriod spaces routine broadcasts, which every host on the LAN must read.
	slowPeriod = time.Second
	// sweepSize is how many VIPs a second we ask for while a peer's are lapsing.
	sweepSize = 250
	// lapseSpan is how far apart a dead agent's addresses may lapse.
	lapseSpan = 5 * time.Minute
)

type peerState uint8

const (
	untried peerState = iota // Never heard, but it is early days.
	unheard                  // Never heard, so its silence means nothing.
	alive
	silent // Heard once, and now taken for dead.
)

// peer is another node, as seen through one of our links.
type peer struct {
	member *member
	link   *link
	listed Presence // Where its Lease puts it.
	mac    MAC      // Where it last answered.
	holds  ring
	// letGoAt is when it last stopped answering for a VIP, although alive.
	letGoAt time.Time

	state             peerState
	firstAsk, heardAt time.Time
	question          question // For its own address.
	burst             burst
	round             uint // The last round that included it.
}

// burst follows one probe of a peer until it is answered or given up.
type burst struct {
	attempt
	vip *vip // What the probe asked for, unless the peer's own address.
}

// attempt counts the tries of a burst or a check. We count tries, not time, and
// each takes a Step of its own, so a stall of ours is not the other's silence.
type attempt struct {
	began, due  time.Time // Zero when idle.
	tries, void int
	drops       uint
}

func (a *attempt) running() bool { return !a.due.IsZero() }

// spent reports whether all tries are used up. One during which we dropped a
// packet ourselves does not count.
func (a *attempt) spent(l *link, limit int) bool {
	if a.drops != l.drops && a.void < maxVoidTries {
		a.void++
	}
	a.drops = l.drops
	return a.tries-a.void >= limit
}

// rounds schedules the routine probes. All go out together, so that an idle node
// wakes once a round.
type rounds struct {
	next, nextSlow time.Time
	count          uint
	period         time.Duration
}

// resume starts a round now, because there may be someone new to probe.
func (r *rounds) resume(now time.Time) { r.next = now }

func (p *peer) name() string { return p.member.lease.Node }
func (p *peer) heard() bool  { return p.state == alive || p.state == silent }

// locate notes what the peer's Lease says. A MAC learned from the wire stands
// until the Lease changes.
func (p *peer) locate(at Presence) {
	if at.MAC != p.listed.MAC {
		p.mac = at.MAC
	}
	p.listed = at
}

// tryGap is the time between the tries of a burst. It scales with the probe
// interval, so that one setting also suits links with long round trips.
func (m *Machine) tryGap() time.Duration { return max(m.interval/10, 5*time.Millisecond) }

func (m *Machine) watch() {
	for _, l := range m.links {
		for _, p := range l.peers {
			if m.reached(p.burst.due) {
				m.retry(p)
			}
		}
	}
	if m.reached(m.rounds.next) {
		m.round()
	}
}

func (m *Machine) nextWatch() time.Time {
	at := m.rounds.next
	for _, l := range m.links {
		for _, p := range l.peers {
			at = earlier(at, p.burst.due)
		}
	}
	return at
}

func (m *Machine) round() {
	r := &m.rounds
	r.count++
	slow := !m.now.Before(r.nextSlow)
	if slow {
		r.nextSlow = m.now.Add(slowPeriod)
		m.glanceAtNext()
	}
	r.next = time.Time{}
	peers := 0
	for _, s := range m.subnets {
		if s.vips == 0 || s.fallback != "" {
			continue
		}
		r.next = r.nextSlow
		for _, st := range s.seats {
			if st.round != r.count && st.mac != (MAC{}) {
				st.round = r.count
				peers++
				m.probe(st.peer, slow)
			}
		}
	}
	r.period = max(m.interval, time.Duration(peers)*time.Second/probeBudget)
	if peers > 0 {
		r.next = m.now.Add(r.period)
	}
}

// probe sends a peer its one probe of the round.
func (m *Machine) probe(p *peer, slow bool) {
	// A dead agent's addresses lapse one by one, sooner than rotation finds them.
	if slow && (m.within(p.letGoAt, lately) || p.member.expired && m.within(p.letGoAt, lapseSpan)) {
		for range min(len(p.holds.vips), sweepSize) {
			m.lookBy(p.holds.next(), m.now)
		}
	}
	switch {
	case p.burst.running():
	case p.state == alive || p.firstAsk.IsZero():
		if p.firstAsk.IsZero() {
			p.firstAsk = m.now
		}
		p.burst = burst{attempt{began: m.now, due: m.now.Add(m.tryGap()), drops: p.link.drops}, p.holds.next()}
		if v := p.burst.vip; v != nil {
			m.askFor(v, p.mac)
		} else {
			m.askPeer(p, p.mac)
		}
	default:
		m.askPeer(p, p.mac)
		if slow {
			m.askPeer(p, MAC{}) // It may be back with another MAC.
		}
		// A peer that cannot hear someone may be giving way to us already.
		if p.state == untried && (!m.within(p.firstAsk, introduction) || p.listed.Mode == PeerUnheard) {
			p.state = unheard
			m.changed()
		}
	}
}

// retry sends the next try of a burst. It asks for the peer's own address too,
// to tell a dead peer from one that has only let go of a VIP.
func (m *Machine) retry(p *peer) {
	b := &p.burst
	if b.vip != nil && b.vip.standby.holder != p {
		b.vip = nil
	}
	answered := !p.heardAt.Before(b.began)
	if m.interval == 0 || answered && b.vip == nil {
		*b = burst{}
		return
	}
	if b.spent(p.link, burstTries) {
		m.endBurst(p, answered)
		return
	}
	b.tries++
	b.due = m.now.Add(m.tryGap())
	if b.vip != nil {
		m.askFor(b.vip, p.mac)
	}
	if answered || b.vip != nil && b.tries == 1 { // One lost packet is routine.
		return
	}
	m.askPeer(p, p.mac)
	if b.tries%3 == 0 {
		m.askPeer(p, MAC{}) // A bond's MAC may have changed.
		if gw := p.link.Gateway; gw.IsValid() {
			m.emit(Action{Kind: Probe, Addr: gw, Link: p.link.Index})
		}
	}
}

func (m *Machine) endBurst(p *peer, answered bool) {
	b, l := p.burst, p.link
	p.burst = burst{}
	if answered {
		m.vacate(b.vip, HolderLetGo, b.began)
		for _, v := range p.holds.vips { // Addresses tend to lapse together.
			m.lookBy(v, m.now)
		}
		return
	}
	if p.state == alive {
		p.state = silent
		m.mourn(p)
	}
	l.alone = !l.anyAlive() && l.gatewayAt.Before(b.began)
}

// mourn frees a dead peer's VIPs. It may have taken others without our noticing,
// so the rest are verified too, after the urgent work and at a gentler pace.
func (m *Machine) mourn(p *peer) {
	at := m.now.Add(5 * m.tryGap())
	for _, v := range m.all {
		s := &v.standby
		switch h := s.holder; {
		case h == p:
			m.vacate(v, HolderSilent, later(p.heardAt, p.firstAsk))
		case s.cause == HolderLetGo && s.from == p.name() && v.link == p.link:
			s.cause, s.retryAt = HolderSilent, time.Time{} // It will put nothing back.
		case h != nil && v.link == p.link && !m.ownStanding(v).Barred:
			m.lookBy(v, at)
			at = at.Add(time.Millisecond)
		}
	}
	m.changed()
}

// hear notes a confirmed reply from a peer, for a VIP or its own address.
func (m *Machine) hear(p *peer, v *vip) {
	p.heardAt = m.now
	if p.burst.vip == nil || p.burst.vip == v {
		p.burst = burst{}
	}
	was := p.state
	if was == alive {
		return
	}
	p.state = alive
	for _, s := range m.subnets {
		for _, st := range s.seats {
			st.place.Heard = st.place.Heard || st.peer == p
		}
	}
	l := p.link
	if l.alone {
		l.alone, l.cutOffAt = false, m.now
	}
	if was != untried {
		m.reprobe(l, true)
	}
	m.changed()
}
