package election

import (
	"slices"
	"time"

	"purelb/internal/base"
)

// A kernel that gets its first echo request from a peer must find that peer by ARP. If all peers of a
// large cluster sent one to a node that has just booted, that alone would shut its port. So each pair
// of nodes has a slot, the same in the view of both, and they meet a few at a time.

const (
	// fewPeers is the most peers that a node may meet at once.
	fewPeers = 6
	// meetingsPerSlot is how many a node with more peers meets in each slot, which lasts slotLength.
	meetingsPerSlot = 4
	slotLength      = 1100 * time.Millisecond
	// joinWait follows each new Lease, so that nodes that start together number their pairs alike.
	joinWait = 200 * time.Millisecond
	// firstAnswerWait is how long a new peer has to answer before Leases take over.
	firstAnswerWait = time.Second
	// introductionGap spaces the ARP requests to a new peer that has not answered otherwise.
	introductionGap = 300 * time.Millisecond
)

// meeting is the state of our attempts to reach a peer that is not alive.
type meeting struct {
	// met says that the peer has answered, or sent us echo requests, since our carrier came up.
	met bool
	// pair is the number of our pair with the peer, which no other pair of either node has.
	pair int
	// callAt is the pair's next slot, or zero if no cycle of slots has begun.
	callAt instant
	// calledAt is when the peer was last sent an echo request while not alive.
	calledAt instant
	// arpTries counts the ARP requests of the introduction.
	arpTries int
}

// numberPairs numbers the pairs like the rounds of a round-robin tournament.
func (m *Machine) numberPairs(l *link, formerPeers int) {
	if len(l.peers) > formerPeers {
		l.joinedAt = m.now
	}
	names := append(base.Map(l.peers, (*peer).name), m.self)
	slices.Sort(names)
	for _, p := range l.peers {
		p.pair = (slices.Index(names, m.self) + slices.Index(names, p.name())) % len(names)
	}
}

// cycle is how long it takes to call every peer once.
func (l *link) cycle() time.Duration {
	if len(l.peers) <= fewPeers {
		return 0
	}
	return time.Duration(len(l.peers)/meetingsPerSlot+1) * slotLength
}

// call is one round's attempt to reach a peer that is not alive.
func (m *Machine) call(p *peer) {
	l := p.link
	if p.firstAskedAt == 0 && len(l.peers) > 2 && m.within(l.joinedAt, joinWait) {
		p.callAt = 0
		return
	}
	if p.callAt == 0 {
		p.callAt = m.now.Add(time.Duration(p.pair/meetingsPerSlot) * slotLength)
	}
	introducing := p.state == untried && p.firstAskedAt != 0
	switch {
	case p.firstAskedAt == 0 && l.cycle() > 0 && !m.reached(m.readyAt(l, followUp)):
	case l.cycle() == 0 || introducing:
		m.sendCall(p)
	case m.reached(p.callAt):
		p.callAt = m.now.Add(l.cycle())
		m.sendCall(p)
	case p.met:
		p.queueHello(flagAsk) // A hello costs neither side any ARP, so the end of a partition is noticed at once.
	}
	if introducing {
		m.introduce(p)
	}
}

func (m *Machine) sendCall(p *peer) {
	if p.firstAskedAt == 0 {
		p.firstAskedAt = m.now
	}
	p.calledAt = m.now
	m.sendEcho(p)
	p.queueHello(flagAsk | flagEchoing)
}

// introduce asks a new peer by ARP, in case it drops all else, and marks it unheard in the end.
func (m *Machine) introduce(p *peer) {
	const tries = 2
	switch {
	case p.listed.Mode == PeerUnheard: // The peer cannot hear some node, and may be giving way to us already.
		p.state = unheard
		m.changed()
	case m.within(p.firstAskedAt, time.Duration(p.pair%fewPeers+1)*introductionGap),
		m.within(p.question.askedAt, introductionGap):
	case p.arpTries < tries && !p.member.expired:
		to := p.mac
		if p.arpTries > 0 {
			to = MAC{} // The peer's MAC may have changed.
		}
		if m.askPeer(p, to, followUp) {
			p.arpTries++
		}
	case !m.within(p.firstAskedAt, firstAnswerWait):
		p.state = unheard
		m.changed()
	}
}

// meet notes that the two kernels have found each other by ARP.
func (m *Machine) meet(p *peer) {
	if !p.met {
		p.met = true
		p.link.budget.count(m.now, followUp) // The request or the reply with which the two kernels met.
	}
}
