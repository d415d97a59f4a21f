package election

import (
	"net/netip"
	"slices"
	"time"
)

// Rule 2, trust only what you have heard: a reply counts if it answers a unicast
// probe of ours. Switches with ARP suppression answer broadcasts for the dead.

const (
	// replyWindow is how long after a probe its reply still counts.
	replyWindow = time.Second
	// broadcastWindow is how long a switch may take to answer a broadcast.
	broadcastWindow = 250 * time.Millisecond
	// maxRespondents bounds what a flood of replies can make us remember.
	maxRespondents = 8
)

// question tracks our probes for one address. A reply does not say which probe
// it answers, so each MAC's replies are first set against the broadcasts.
type question struct {
	broadcastAt time.Time
	broadcasts  int
	respondents []respondent
}

type respondent struct {
	mac      MAC
	askedAt  time.Time
	setAside int // Replies that may have answered a broadcast.
}

func (q *question) respondent(mac MAC) *respondent {
	i := slices.IndexFunc(q.respondents, func(r respondent) bool { return r.mac == mac })
	if i < 0 {
		if len(q.respondents) == maxRespondents {
			q.respondents = slices.Delete(q.respondents, 0, 1)
		}
		i, q.respondents = len(q.respondents), append(q.respondents, respondent{mac: mac})
	}
	return &q.respondents[i]
}

// ask sends a probe to a MAC, or by broadcast if that is zero.
func (m *Machine) ask(q *question, l *link, addr netip.Addr, to MAC) {
	if q.broadcasts > 0 && !m.within(q.broadcastAt, max(broadcastWindow, 2*m.tryGap())) {
		q.broadcasts = 0
		for i := range q.respondents {
			q.respondents[i].setAside = 0
		}
	}
	if to == (MAC{}) {
		q.broadcasts++
		q.broadcastAt = m.now
	} else {
		q.respondent(to).askedAt = m.now
	}
	m.emit(Action{Kind: Probe, Addr: addr, Link: l.Index, MAC: to})
}

func (m *Machine) askFor(v *vip, to MAC)   { m.ask(&v.question, v.link, v.Addr, to) }
func (m *Machine) askPeer(p *peer, to MAC) { m.ask(&p.question, p.link, p.listed.Addr, to) }

type verdict uint8

const (
	unasked verdict = iota
	unconfirmed
	confirmed
)

// weigh judges a reply. The window runs to our last Step, not to now: a reply
// that waited out a stall of ours is as good as any.
func (m *Machine) weigh(q *question, from MAC) verdict {
	recent := func(t time.Time) bool { return !t.IsZero() && m.stepAt.Sub(t) < replyWindow }
	switch r := q.respondent(from); {
	case r.setAside < q.broadcasts && recent(q.broadcastAt):
		r.setAside++
		return unconfirmed
	case recent(r.askedAt):
		return confirmed
	default:
		return unasked
	}
}

// Receive reports a packet. Before each Step, pass in every packet that the
// sockets hold. Read them without blocking, in the goroutine that calls Step, or
// a stalled reader would look like a dead peer.
func (m *Machine) Receive(now time.Time, p Packet) {
	m.advance(now)
	l := m.link(p.Link)
	ours := slices.ContainsFunc(m.links, func(l *link) bool { return l.MAC == p.MAC })
	if l == nil || ours || p.MAC == (MAC{}) || m.interval == 0 {
		return
	}
	if m.warming(l) {
		m.reviewDue = true
	}
	l.heardAt = m.now
	switch v := m.vips[p.Addr]; {
	case v == nil && !p.Announcement:
		m.receiveForHost(l, p)
	case v == nil || v.link != l || v.subnet.fallback != "":
	case p.Announcement:
		m.overhear(v, p.MAC)
	default:
		m.receiveForVIP(v, p.MAC)
	}
}

// Dropped says that a probe could not be sent on a link, or that its socket
// overflowed. Probes in flight then do not count as missed.
func (m *Machine) Dropped(link int) {
	if l := m.link(link); l != nil {
		l.drops++
	}
}

func (m *Machine) receiveForHost(l *link, reply Packet) {
	if reply.Addr == l.Gateway {
		l.gatewayAt = m.now // Even a switch's answer shows that our link works.
	}
	for _, p := range l.peers {
		if p.listed.Addr != reply.Addr {
			continue
		}
		switch m.weigh(&p.question, reply.MAC) {
		case unconfirmed:
			m.askPeer(p, reply.MAC)
		case confirmed:
			if m.ownedByAnother(reply.MAC, p.member) {
				continue // The address has passed to another node.
			}
			p.mac = reply.MAC
			m.hear(p, nil)
		case unasked:
		}
	}
}

// ownedByAnother reports whether a MAC is that of a member other than mb, which may be nil.
func (m *Machine) ownedByAnother(mac MAC, mb *member) bool {
	if mb != nil && mb.hasMAC(mac) {
		return false
	}
	for _, other := range m.members {
		if other.hasMAC(mac) {
			return true
		}
	}
	return false
}

func (m *Machine) receiveForVIP(v *vip, from MAC) {
	switch m.weigh(&v.question, from) {
	case unconfirmed:
		m.askFor(v, from)
		m.suspect(v, from)
	case confirmed:
		p := v.subnet.peerWith(from)
		if p == nil {
			m.conflict(v, from)
			return
		}
		m.hear(p, v)
		if v.tenure != nil {
			m.duplicate(v, p)
		} else {
			m.found(v, p)
		}
	case unasked:
	}
}

// overhear takes an announcement as a reason to ask its sender.
func (m *Machine) overhear(v *vip, from MAC) {
	if !v.standby.openSince.IsZero() && !v.standby.fresh {
		v.link.takeoverAt = m.now
	}
	if h := v.standby.holder; h != nil && h.mac == from || m.within(v.question.respondent(from).askedAt, m.tryGap()) {
		return
	}
	m.askFor(v, from)
	m.suspect(v, from)
}
