package election

import (
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base"
	"purelb/internal/base/ether"
)

// An ARP reply counts only if it answers a unicast probe of ours. Switches with
// ARP suppression answer broadcasts for the dead.

const (
	// replyWindow is how long after a probe its reply still counts.
	replyWindow = time.Second
	// broadcastWindow is how long a switch may take to answer a broadcast.
	broadcastWindow = 250 * time.Millisecond
	// maxRespondents bounds what a flood of replies can make us remember.
	maxRespondents = 8
)

// question tracks our probes for one address. A reply does not say which probe
// it answers, so each MAC's replies are first counted as answers to our broadcasts.
type question struct {
	askedAt, broadcastAt instant
	broadcasts           int
	respondents          []respondent
}

type respondent struct {
	mac              MAC
	askedAt          instant
	broadcastReplies int // Replies that may have answered a broadcast.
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

// ask sends a probe to a MAC, or by broadcast if that is zero. The caller has drawn on the budget.
func (m *Machine) ask(q *question, l *link, addr netip.Addr, to MAC) {
	if q.broadcasts > 0 && !m.within(q.broadcastAt, max(broadcastWindow, 2*m.tryGap())) {
		q.broadcasts = 0
		for i := range q.respondents {
			q.respondents[i].broadcastReplies = 0
		}
	}
	q.askedAt = m.now
	if to == (MAC{}) {
		q.broadcasts++
		q.broadcastAt = m.now
	} else {
		q.respondent(to).askedAt = m.now
	}
	m.emit(Action{Kind: Probe, Addr: addr, Link: l.Index, MAC: to})
}

// askPeer asks for a peer's own address, and returns false if the budget has no room.
func (m *Machine) askPeer(p *peer, to MAC, why priority) bool {
	allowed := m.spend(p.link, why)
	if allowed {
		m.ask(&p.question, p.link, p.listed.Addr, to)
	}
	return allowed
}

type verdict uint8

const (
	unasked verdict = iota
	unconfirmed
	confirmed
)

// classifyReply says whether a reply answers a unicast probe of ours. replyWindow runs to our last Step, not to now: a reply
// that waited out a stall of ours is as good as any.
func (m *Machine) classifyReply(q *question, from MAC) verdict {
	recent := func(t instant) bool { return t != 0 && m.stepAt.Sub(t) < replyWindow }
	switch r := q.respondent(from); {
	case r.broadcastReplies < q.broadcasts && recent(q.broadcastAt):
		r.broadcastReplies++
		return unconfirmed
	case recent(r.askedAt):
		return confirmed
	default:
		return unasked
	}
}

func (m *Machine) receiveForHost(l *link, reply ether.Packet) {
	p := base.Find(l.peers, func(p *peer) bool { return p.listed.Addr == reply.Addr })
	if p == nil {
		if l.peerWith(reply.MAC) == nil {
			m.receiveFromHost(l, reply.Addr)
		}
		return
	}
	switch m.classifyReply(&p.question, reply.MAC) {
	case unconfirmed:
		m.askPeer(p, reply.MAC, liveness)
	case confirmed:
		if !m.ownedByAnother(reply.MAC, p.member) { // Otherwise the address has passed to another node.
			p.mac = reply.MAC
			m.markAliveByARP(p)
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
	switch m.classifyReply(&v.question, from) {
	case unconfirmed:
		m.checkSuspect(v, from)
	case confirmed:
		p := v.subnet.peerWith(from)
		if p == nil {
			m.handleConflict(v, from)
			return
		}
		m.markAliveByARP(p)
		if v.active != nil {
			m.rivalAnswers(v, p)
		} else {
			m.holderAnswers(v, p)
		}
	}
}

// receiveAnnouncement handles another host's announcement of v, which is nil for an address that we do not know.
func (m *Machine) receiveAnnouncement(l *link, v *vip, from MAC) {
	p := l.peerWith(from)
	if p != nil {
		p.arp.unheardAnnouncements--
	}
	if v == nil || v.link != l || v.byLeases() {
		return
	}
	s := &v.standby
	if s.claimableSince != 0 && !s.isNew {
		l.peerClaimedAt = m.now
	}
	live := p != nil && p.state == alive && v.subnet.peerNamed(p.name()) == p
	if live && !m.hellosArrive(p) && !p.holdings.lists(v) {
		p.holdings.complete = false // An agent that sends no hellos has taken over there.
	}
	switch {
	case v.active != nil:
		m.handleRivalAnnouncement(v, p, from)
	case !live && v.check.purpose == forClaim:
		m.checkSuspect(v, from)
	case live && p != s.holder && !m.hellosArrive(p):
		// Every standby would make the sender answer if they all asked. An audit finds a mistake.
		m.setHolder(v, p)
	}
}
