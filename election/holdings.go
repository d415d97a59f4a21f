package election

import (
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base"
	"purelb/internal/base/ether"
)

// Agents tell each other what they hold, in hellos, so that nobody has to ask by ARP. Each change is
// sent at once. Each hello also carries a digest of both sides' view, and a whole list follows when
// the two disagree. A peer that sends no hellos is asked by ARP, at the budget's pace: its agent is
// down or older, or the network drops them.

const (
	// heartbeat is the most time between two hellos to a peer.
	heartbeat = time.Second
	// quietAfter is how long after its last hello a peer's agent counts as gone.
	quietAfter = 5 * heartbeat / 2
	// helloWait is how long an exchange of hellos may take.
	helloWait = 50 * time.Millisecond
	// maxListed bounds what one peer can make us remember.
	maxListed = 1 << 16
)

// outbox is our side of the exchange on one link.
type outbox struct {
	digest        uint64
	changes       []entry // Not yet sent.
	changedAt     instant
	announcements uint32
}

func (o *outbox) record(e entry) {
	o.digest ^= fingerprint(e.addr)
	o.changes = append(o.changes, e)
}

// holdings is what one peer's agent has told us, and what we owe it.
type holdings struct {
	// since says, by our clock, when the peer took each VIP that it lists.
	since  map[netip.Addr]instant
	digest uint64
	// complete says that the list matched the digest in the last hello.
	complete bool
	helloAt  instant
	// These are flags of the last hello.
	cutOff, rejoining, leaving, echoLost bool
	// seen is the digest that the peer has of our holdings.
	seen uint64

	// due says that the peer gets a hello in this Step, with these flags.
	due            bool
	flags          helloFlags
	sentAt, listAt instant
	returned       []entry
}

func (h *holdings) lists(v *vip) bool { return h.since[v.Addr] != 0 }

func (h *holdings) set(addr netip.Addr, since instant) {
	if h.since == nil {
		h.since = map[netip.Addr]instant{}
	}
	if h.since[addr] == 0 {
		h.digest ^= fingerprint(addr)
	}
	h.since[addr] = since
}

func (h *holdings) remove(addr netip.Addr) {
	if h.since[addr] != 0 {
		h.digest ^= fingerprint(addr)
		delete(h.since, addr)
	}
}

// hellosArrive reports whether a peer's agent is running and its hellos reach us.
func (m *Machine) hellosArrive(p *peer) bool { return m.within(p.holdings.helloAt, quietAfter) }

func (p *peer) queueHello(flags helloFlags) {
	p.holdings.due = true
	p.holdings.flags |= flags
}

func (m *Machine) askAllPeers() {
	for _, p := range m.peers {
		if p.state == alive {
			p.queueHello(flagAsk)
		}
	}
}

// queueRoutineHello sends a live peer its heartbeat, and asks again while either list is in doubt.
func (m *Machine) queueRoutineHello(p *peer) {
	h := &p.holdings
	switch {
	case m.hellosArrive(p) && (h.seen != p.link.outbox.digest || !h.complete || h.rejoining):
		p.queueHello(flagAsk)
	case !h.complete && m.within(p.link.newPeerAt, rejoinWait): // The peer may not have had our Lease at the first try.
		p.queueHello(flagAsk)
	case p.echo.lost && m.hellosArrive(p) && !m.within(p.heardAt, heartbeat): // The peer's answer spares us an ARP request.
		p.queueHello(flagAsk)
	case m.within(h.sentAt, heartbeat):
	case !m.hellosArrive(p):
		p.queueHello(flagAsk)
	default:
		p.queueHello(0)
	}
}

func (m *Machine) heldEntry(v *vip) entry {
	return entry{kind: held, addr: v.Addr, age: m.now.Sub(v.active.since)}
}

func (m *Machine) sendHellos(l *link) {
	changes := l.outbox.changes
	l.outbox.changes = nil
	if len(changes) > 0 {
		l.outbox.changedAt = m.now
	}
	for _, p := range l.peers {
		h := &p.holdings
		if l.watched && p.mac != (MAC{}) && (h.due || len(changes) > 0 && p.state == alive) {
			m.sendHello(p, changes)
		}
		h.due, h.flags = false, 0
	}
}

func (m *Machine) sendHello(p *peer, entries []entry) {
	l, h := p.link, &p.holdings
	msg := hello{flags: h.flags, from: p.source, digest: l.outbox.digest, seen: h.digest, announcements: l.outbox.announcements}
	msg.flags |= flagEchoing.when(p.state == alive) | flagEchoLost.when(p.echo.lost) | flagBacklog.when(l.budget.backlog()) |
		flagCutOff.when(m.wasCutOff(l)) | flagRejoining.when(m.rejoining(l) || m.within(l.reclaimAt, 2*budgetWindow)) | flagLeaving.when(m.leaving())
	if msg.has(flagList) {
		entries, h.listAt = nil, m.now
		for _, v := range l.held.vips {
			entries = append(entries, m.heldEntry(v))
		}
	}
	if m.within(h.helloAt, helloWait) {
		entries, h.returned = slices.Concat(entries, h.returned), nil
	}
	h.sentAt = m.now
	for first := true; first || len(entries) > 0; first = false {
		count := min(len(entries), maxEntries)
		msg.entries, entries = entries[:count], entries[count:]
		m.emit(Action{Kind: Hello, Link: l.Index, MAC: p.mac, Payload: msg.encode()})
		msg.flags &^= flagList
	}
}

func (m *Machine) receiveHello(l *link, packet ether.Packet) {
	msg, ok := decodeHello(packet.Payload)
	p := base.Find(l.peers, func(p *peer) bool {
		return slices.ContainsFunc(p.member.attachments, func(a attachment) bool {
			return (a.Addr == msg.from || a.LinkLocal == msg.from) && a.Link == p.listed.Link
		})
	})
	if !ok || p == nil || m.ownedByAnother(packet.MAC, p.member) {
		return
	}
	if msg.has(flagEchoing) {
		m.meet(p)
	}
	if !p.met {
		return // An answer would start the peer's echo requests out of their slot.
	}
	h := &p.holdings
	p.mac = packet.MAC
	m.countAnnouncementsSent(p, msg.announcements)
	if msg.has(flagAnswer) {
		m.markAlive(p)
	}
	if msg.has(flagAsk) {
		p.queueHello(flagAnswer)
	}
	if p.state != alive {
		p.queueHello(flagAsk)
	}
	if msg.has(flagLeaving) != h.leaving || !msg.has(flagRejoining) && h.rejoining {
		m.reviewDue = true
	}
	if msg.has(flagBacklog) {
		l.backlogAt = m.now
	}
	h.helloAt, h.seen = m.now, msg.seen
	h.cutOff, h.rejoining, h.leaving, h.echoLost = msg.has(flagCutOff), msg.has(flagRejoining), msg.has(flagLeaving), msg.has(flagEchoLost)
	// A change that was only just sent may not have reached the peer yet.
	if msg.seen != l.outbox.digest && !m.within(l.outbox.changedAt, helloWait) && !m.within(h.listAt, 2*helloWait) {
		p.queueHello(flagList)
	}
	m.readEntries(p, msg)
}

func (m *Machine) readEntries(p *peer, msg hello) {
	h := &p.holdings
	if msg.has(flagList) {
		h.since, h.digest, h.complete = nil, 0, false
	}
	for _, e := range msg.entries {
		switch {
		case e.kind == held && len(h.since) < maxListed:
			h.set(e.addr, m.now.Add(-e.age))
		case e.kind == released:
			h.remove(e.addr)
		}
		if v := m.vips[e.addr]; v != nil && v.link == p.link {
			m.applyEntry(v, p, e.kind)
		}
	}
	wasComplete := h.complete
	h.complete = h.digest == msg.digest
	if len(msg.entries) > 0 || msg.has(flagList) || wasComplete && !h.complete {
		p.queueHello(0) // Shows the peer what we now believe.
	}
	if h.complete && !wasComplete {
		m.reviewDue = true
	}
}

// applyEntry acts on what a peer's agent has said about a VIP.
func (m *Machine) applyEntry(v *vip, p *peer, kind entryKind) {
	switch s := &v.standby; {
	case v.active != nil && kind == returned:
		m.defend(v, movedVIP)
	case v.active != nil && kind == released:
		m.endDuplicate(v, p)
	case kind == released && s.holder == p:
		s.answersUnlisted = false
	case kind == passed && s.holder == p:
		// If only one peer sends no hellos, it is the new holder. That spares it the replies to every standby's check.
		quiet := slices.DeleteFunc(slices.Clone(v.subnet.peers), func(sp subnetPeer) bool { return sp.state != alive || m.hellosArrive(sp.peer) })
		if len(quiet) == 1 {
			m.setHolder(v, quiet[0].peer)
			s.answersUnlisted = true
		}
	case kind == held && s.claimableSince != 0 && !s.isNew:
		v.link.peerClaimedAt = m.now
	}
	m.reviewNow(v)
}

// listedBy returns the live peer whose agent says that it holds a VIP, or nil. Of several it returns
// the one that should stay, and otherwise prefers the one given.
func (m *Machine) listedBy(v *vip, preferred *peer) (best *peer) {
	for _, sp := range v.subnet.peers {
		switch {
		case sp.state != alive || !sp.holdings.lists(v):
		case best == nil, m.peerCandidate(v, sp.peer).displaces(m.peerCandidate(v, best)) != "":
			best = sp.peer
		case sp.peer == preferred && m.peerCandidate(v, best).displaces(m.peerCandidate(v, sp.peer)) == "":
			best = sp.peer
		}
	}
	return best
}

// unlisted reports whether a peer may hold VIPs that we have not been told of.
func (s subnetPeer) unlisted() bool {
	return s.state == alive && !s.holdings.complete || s.state == untried && s.live()
}

// allListed reports whether we know what every live peer in a VIP's subnet holds.
func allListed(v *vip) bool {
	return !slices.ContainsFunc(v.subnet.peers, subnetPeer.unlisted)
}

// claimsAreKnown reports whether we would know if a live peer had just claimed a VIP. One whose Lease
// has expired and that sends no hellos has no agent, and claims nothing.
func claimsAreKnown(v *vip) bool {
	return !slices.ContainsFunc(v.subnet.peers, func(sp subnetPeer) bool {
		return sp.unlisted() && sp.member.mayHaveAgent(v)
	})
}
