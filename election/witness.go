package election

import (
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base"
	"purelb/internal/base/ether"
)

// A peer's silence means its death only if somebody else still answers: another peer, the gateway, or
// any host. Otherwise this node is deaf or cut off, or the switch has stopped. It then keeps what it
// has and takes nothing, unless a client keeps asking for a VIP.

const (
	// briefFlap is the longest loss of carrier that cannot have been a switch's reboot.
	briefFlap = 200 * time.Millisecond
	// maxGrace is how long the ports of a rebooted switch may take to come up. After a mere silence the
	// peers get graceFactor times its length, and at least minGrace.
	maxGrace    = time.Minute
	minGrace    = 2 * time.Second
	graceFactor = 20
	// rejoinWait is how long a peer may take to answer, once it is called.
	rejoinWait = 300 * time.Millisecond

	// A client keeps asking if it repeats a question after between minAskGap and maxAskGap.
	minAskGap = 200 * time.Millisecond
	maxAskGap = 4 * time.Second
	// maxEarlyDemand bounds the questions that are remembered for addresses that are no VIPs yet.
	maxEarlyDemand = 1024
)

// contact is what we know of our own connection to a link.
type contact struct {
	// heardAt is the last frame from anyone, and answeredAt the last that answered one of ours.
	heardAt, answeredAt instant
	firstHeardAt        instant
	// isolatedAt is set while nobody answers. carrierLost says that this began with a loss of carrier.
	isolatedAt  instant
	carrierLost bool
	downAt      instant // The last loss of carrier.
	// cutOffAt is when we last came back from being cut off or paused.
	cutOffAt instant
	// graceUntil is how long the missing peers keep their VIPs.
	graceUntil instant
	// rejoinUntil is when every peer has had the chance to tell us what it took while we were away.
	rejoinUntil instant
	// reclaimAt is when we last began to check a VIP that was ours, to take it back.
	reclaimAt instant

	gatewayAnswers bool
	// witnessHost is a host that has answered us, and overheardHost one that we have only overheard.
	witnessHost, overheardHost netip.Addr
	// askedHost is the last overheardHost that was asked.
	askedHost    netip.Addr
	hostsAskedAt instant
}

// demand records clients' questions for a VIP.
type demand struct {
	asker   MAC
	from    netip.Addr
	askedAt instant
	// repeatedAt is when that client last asked again, so it has probably had no answer.
	repeatedAt instant
}

func (c *contact) isolated() bool { return c.isolatedAt != 0 }

func (c *contact) hasNonPeerWitness() bool { return c.gatewayAnswers || c.witnessHost.IsValid() }

// deaf reports whether we have no evidence that a link works, where we should have some.
func (m *Machine) deaf(l *link) bool {
	return l.isolated() || l.heardAt == 0 && l.Gateway.IsValid() && (len(l.peers) > 0 || m.hasControlVIP(l))
}

// hadWitness reports whether anyone but the given peer should answer. If not, as with two nodes on a
// bare cable, that peer's silence is all that there is to go by.
func (m *Machine) hadWitness(l *link, except *peer) bool {
	return l.hasNonPeerWitness() || m.deaf(l) ||
		slices.ContainsFunc(l.peers, func(p *peer) bool { return p != except && p.heard() })
}

// askWitnesses asks two other peers during a burst, and other hosts if those do not answer.
func (m *Machine) askWitnesses(silent *peer, tryGap time.Duration) {
	b, l := &silent.burst, silent.link
	asked := 0
	for _, p := range l.peers {
		if asked < 2 && p != silent && p.state == alive && (!p.burst.running() || p.burst.tries == 0) {
			asked++
			m.sendEcho(p)
			if p.echo.lost {
				p.queueHello(flagAsk)
			}
		}
	}
	first := b.witnessesAsked == 0
	if first {
		b.witnessesAsked = m.now
	}
	if first && asked > 0 || m.within(l.hostsAskedAt, 4*tryGap) && l.hostsAskedAt >= b.witnessesAsked {
		return
	}
	l.hostsAskedAt = m.now
	if l.gatewayAnswers {
		m.askHost(l, l.Gateway, liveness)
	}
	m.askHost(l, l.witnessHost, liveness)
	withoutEcho := base.Find(l.peers, func(p *peer) bool { return p != silent && p.state == alive && p.echo.lost })
	if withoutEcho != nil && !l.hasNonPeerWitness() {
		m.askPeer(withoutEcho, withoutEcho.mac, liveness)
	}
}

// askHost asks for a host that is no peer, if addr is valid and the budget allows.
func (m *Machine) askHost(l *link, addr netip.Addr, p priority) {
	if addr.IsValid() && m.spend(l, p) {
		m.emit(Action{Kind: Probe, Addr: addr, Link: l.Index})
	}
}

// seekWitness asks the gateway, and the last host that we overheard, to find a witness that is no peer.
func (m *Machine) seekWitness(l *link) {
	m.askHost(l, l.Gateway, followUp)
	if l.isolated() && !l.overheardHost.IsValid() {
		l.overheardHost = l.witnessHost
	}
	m.askHost(l, l.overheardHost, followUp)
	l.askedHost, l.overheardHost = l.overheardHost, netip.Addr{}
}

// receiveFromHost handles an answer from a host that is no peer. Even a switch's answer on its behalf
// shows that our link works.
func (m *Machine) receiveFromHost(l *link, addr netip.Addr) {
	switch addr {
	case l.Gateway:
		l.gatewayAnswers, l.witnessHost = true, netip.Addr{}
	case l.witnessHost, l.askedHost:
		l.witnessHost = addr
	default:
		return
	}
	m.noteAnswer(l)
}

// isolate notes that nobody has answered on a link since some time.
func (m *Machine) isolate(l *link, since instant) {
	if !l.isolated() {
		l.isolatedAt = since
	}
	for _, p := range l.peers {
		if p.state == alive || p.state == missing {
			p.markSilent(missing)
		}
	}
	m.changed()
}

func (m *Machine) carrierReturned(l *link) {
	l.cutOffAt = m.now
	if m.within(l.downAt, briefFlap) || !l.anyHeard() {
		return
	}
	m.isolate(l, m.now)
	l.isolatedAt, l.carrierLost, l.schedule.tickAt = m.now, true, m.now
	for _, p := range l.peers {
		p.met = false // Our kernel forgot its neighbours with the carrier.
	}
}

// noteAnswer records that somebody has answered us on a link, which ends an isolation.
func (m *Machine) noteAnswer(l *link) {
	l.answeredAt = m.now
	if !l.isolated() {
		return
	}
	grace := min(max(graceFactor*m.now.Sub(l.isolatedAt), minGrace), maxGrace)
	if l.carrierLost {
		grace, l.rejoinUntil = maxGrace, m.now.Add(l.cycle()+rejoinWait)
	}
	l.graceUntil = max(l.graceUntil, m.now.Add(grace))
	l.isolatedAt, l.carrierLost, l.cutOffAt = 0, false, m.now
	m.changed()
}

// wasCutOff reports whether clients have recently been unable to reach us on a link.
func (m *Machine) wasCutOff(l *link) bool { return l.isolated() || m.within(l.cutOffAt, recentPeriod) }

// rejoining reports whether a link's carrier has returned, and some peer has yet to say what it holds.
func (m *Machine) rejoining(l *link) bool {
	return l.carrierLost || m.now < l.rejoinUntil && slices.ContainsFunc(l.peers, func(p *peer) bool {
		return p.heard() && (p.state != alive || !p.holdings.complete)
	})
}

// Overhearing reports whether Receive needs other hosts' ARP requests. Mostly it does not, and a
// busy LAN then need not wake the caller.
func (m *Machine) Overhearing() bool {
	return slices.ContainsFunc(m.links, func(l *link) bool {
		accounted := len(l.held.vips)
		for _, p := range l.peers {
			if m.hellosArrive(p) {
				accounted += len(p.holds.vips)
			}
		}
		return l.watched && (accounted < l.vips || m.deaf(l) || l.wantsWitness())
	})
}

func (l *link) wantsWitness() bool { return len(l.peers) > 0 && !l.hasNonPeerWitness() }

// receiveQuestion handles another host's ARP request.
func (m *Machine) receiveQuestion(l *link, packet ether.Packet) {
	v := m.vips[packet.Addr]
	if p := l.peerWith(packet.MAC); p != nil {
		if v != nil && v.ControlPlane && !packet.Asker.IsUnspecified() && !packet.Asker.IsLinkLocalUnicast() {
			m.clientAsks(l, v, packet) // The nodes are the API server's clients. An agent's probe has no such sender.
		}
		own := packet.Addr == l.usedLinkLocal() || slices.ContainsFunc(l.Addrs, func(a netip.Prefix) bool { return a.Addr() == packet.Addr })
		if !own && (v == nil || v.active == nil) {
			return
		}
		if packet.Asker.Is6() && packet.Asker.IsLinkLocalUnicast() {
			p.linkLocal = packet.Asker
		}
		if p.met || packet.Asker.IsUnspecified() {
			m.countReply(l)
		}
		if p.state != alive && p.met && l.watched && !m.within(p.calledAt, m.rounds.period) {
			m.sendCall(p) // The peer is back, and its agent may be too old to say so in a hello.
		}
		return
	}
	if packet.Asker.IsUnspecified() {
		return
	}
	if m.vips[packet.Asker] == nil && packet.Asker != l.Gateway {
		l.overheardHost = packet.Asker
	}
	switch b := &l.budget; {
	case v != nil:
		m.clientAsks(l, v, packet)
	case b.backlog() && packet.Kind == ether.Question:
		if b.earlyDemand == nil || len(b.earlyDemand) == maxEarlyDemand {
			b.earlyDemand = map[netip.Addr]demand{}
		}
		b.earlyDemand[packet.Addr] = demand{asker: packet.MAC, from: packet.Asker, askedAt: m.now}
	}
}

func (m *Machine) clientAsks(l *link, v *vip, packet ether.Packet) {
	s, client := &v.standby, MAC(packet.MAC)
	d := &s.demand
	switch {
	case packet.Kind != ether.Question || v.link != l || v.active != nil || v.byLeases():
		return
	case s.holder != nil && s.holder.state == alive && m.hellosArrive(s.holder):
		return
	case !m.within(d.askedAt, maxAskGap):
		d.asker, d.from, d.askedAt = client, packet.Asker, m.now
	case d.asker == client && !m.within(d.askedAt, minAskGap):
		d.askedAt, d.repeatedAt = m.now, m.now
	default:
		return
	}
	switch h := s.holder; {
	case h == nil || !m.demanded(v):
	case h.state == missing:
		m.clearHolder(v, HolderSilent, max(h.heardAt, h.firstAskedAt))
	case !m.within(s.auditedAt, recentPeriod) && m.candidatesAhead(v) == 0:
		m.checkBy(v, m.now)
	}
	m.reviewNow(v)
}

// demanded reports whether a client keeps asking for a VIP.
func (m *Machine) demanded(v *vip) bool { return m.within(v.standby.demand.repeatedAt, maxAskGap) }
