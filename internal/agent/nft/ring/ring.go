// Package ring decides which nodes of one link pass stray packets to each other, in one IP family.
//
// A stray packet belongs to a TCP connection that another node tracks. The members of a ring pass it on, in the
// order of their names, until one knows it or it is back where it started. Package nft writes the rules for that.
//
// A node is a member if its rules are in place and the network carries what it passes. The nodes ask each other
// directly, so the ring needs no API server, and an agent that has no ring never joins. A passed packet has the
// client's source address, which a switch may drop as spoofed. So each path is first tested with such a frame.
//
// Ring is pure: messages and the time go in, and messages come out. Socket sends and receives them.
package ring

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base"
	"purelb/internal/base/timers"
)

const (
	// MaxMembers bounds a ring, since a packet's TTL counts its hops.
	MaxMembers = 64
	// Lapse is how long a member whose agent does not answer stays one. Its rules must last at least as long.
	Lapse = 10 * time.Minute
	// A member without an agent is stuck once its next member has left the ring, since its rules still pass packets there.
	// stuckLimit then replaces Lapse. It allows for an agent's restart, since leaving a member out breaks that member's connections.
	stuckLimit = 10 * time.Second

	// grace is how long a peer that is taken for dead is still offered packets, in case it is only paused. That
	// makes at most a second since its last answer. A client whose connection died with it must get a reset within
	// two, and it tries again after 1, 3 and 7 times its timeout. With a longer grace, a distant client's second try
	// would be lost too.
	grace = 800 * time.Millisecond
	// A question is repeated after firstRetry, and then ever less often. After an answer, the next comes after refresh.
	firstRetry = 200 * time.Millisecond
	refresh    = time.Minute
	// joinWait is how long a joining node waits for a peer's answer.
	joinWait = 2 * time.Second

	// testsPerVerdict is how many test frames must be lost in a row for a path to count as blocked.
	testsPerVerdict = 3
	// A switch may count each test on a blocked path as a violation. So such a path is tested once more, in case
	// the frames were lost by chance, and from then on very rarely.
	firstRetest, laterRetests = time.Minute, time.Hour
	// The open path to the next member is tested again after idleRetest, or after busyRetest if packets use it.
	idleRetest, busyRetest = 10 * time.Minute, 5 * time.Second
)

// state is what a node says about itself.
type state uint8

const (
	// off is a node that has no rules for a ring, or whose state is not known.
	off state = iota
	// joining is a node that has rules, and has not tested its paths yet.
	joining
	// dropped is a node whose passed packets the network drops.
	dropped
	// member is a node that takes and passes packets.
	member
)

// Peer is another node on the link.
type Peer struct {
	Node string
	// Link is the index of our link to the peer.
	Link int
	MAC  [6]byte
	// Addr is the peer's own address on the link, and Local is ours. If Local is 0.0.0.0, Addr only stands for MAC.
	Addr, Local netip.Addr
	// SilentSince is zero while the peer lives.
	SilentSince time.Time
	// Unwatched is set while nothing but its answers to us can tell whether it lives.
	Unwatched bool
}

// path is what the tests have shown of the way to a peer.
type path uint8

const (
	untested path = iota
	open
	blocked
)

type peer struct {
	Peer
	state state
	// appeared is when the peer was first seen, came back or could first be asked, and heard is when its last message came.
	appeared, heard time.Time

	// serial numbers our question. It is repeated at askAt until it is answered.
	serial     uint32
	unanswered bool
	askAt      time.Time
	retry      time.Duration

	path path
	// testing is set if a test frame went with the question. lost counts those lost in a row.
	testing  bool
	lost     int
	testedAt time.Time
	retestAt time.Time
	// testSeen is the serial of the last test frame that came from the peer.
	testSeen uint32

	// formerNext is the member after this one, if that left the ring at stuckAt and this one has sent nothing since.
	formerNext *peer
	stuckAt    time.Time
}

// deadAt returns when a silent peer leaves the ring, or the zero time.
func (p *peer) deadAt() time.Time {
	if p.SilentSince.IsZero() {
		return time.Time{}
	}
	return slices.MaxFunc([]time.Time{p.SilentSince, p.heard}, time.Time.Compare).Add(grace)
}

func (p *peer) dead(now time.Time) bool { return !p.SilentSince.IsZero() && !now.Before(p.deadAt()) }

// lapsesAt returns when a peer leaves the ring unless its agent sends a message.
func (p *peer) lapsesAt() time.Time {
	if p.formerNext != nil {
		return timers.Earliest(p.heard.Add(Lapse), p.stuckAt.Add(stuckLimit))
	}
	return p.heard.Add(Lapse)
}

// ignoresUs reports whether a question has been asked four times in vain.
func (p *peer) ignoresUs() bool { return p.unanswered && p.retry > 8*firstRetry }

// askSoon starts a new question.
func (p *peer) askSoon(now time.Time) {
	p.serial++
	p.unanswered, p.testing, p.askAt, p.retry = true, false, now, firstRetry
}

// Ring is one node's view of one ring.
type Ring struct {
	node  string
	state state
	// wasOn is set once the state has been anything but off.
	wasOn bool
	// peers are in the ring's order, starting after this node.
	peers []*peer
	// lastMembers are the members as of the last step.
	lastMembers []*peer
	// firstSerial differs between processes, so that no peer takes an old test frame for a new one.
	firstSerial uint32
	// noTestUntil makes tests go one at a time, so that a blocked port sends only one verdict's frames.
	noTestUntil time.Time
	outbox      []Message
}

// New returns the ring of a node that has no peers yet. seed should be random.
func New(node string, seed uint32) *Ring { return &Ring{node: node, firstSerial: seed} }

// SetPeers replaces the other nodes on the link.
func (r *Ring) SetPeers(now time.Time, peers []Peer) {
	old := r.peers
	r.peers = nil
	for _, given := range peers {
		p := &peer{serial: r.firstSerial}
		i := slices.IndexFunc(old, func(o *peer) bool { return o.Node == given.Node && o.MAC == given.MAC && o.Addr == given.Addr })
		if i >= 0 {
			p = old[i]
		}
		if i < 0 || !p.SilentSince.IsZero() && given.SilentSince.IsZero() {
			p.appeared = now
			p.askSoon(now)
		}
		p.Peer = given
		r.peers = append(r.peers, p)
	}
	wraps := func(p *peer) int { return -cmp.Compare(p.Node, r.node) } // Names after this node's come first.
	slices.SortFunc(r.peers, func(a, b *peer) int { return cmp.Or(cmp.Compare(wraps(a), wraps(b)), cmp.Compare(a.Node, b.Node)) })
}

// Resume takes the members from the last process's rules, so that a restart neither leaves the ring nor tests it again.
func (r *Ring) Resume(now time.Time, wasMember func(netip.Addr) bool) {
	for _, p := range r.peers {
		if wasMember(p.Addr) {
			p.state, p.heard, r.state = member, now, member
			p.path, p.retestAt = open, now.Add(idleRetest)
		}
	}
	r.lastMembers = r.members()
}

// Receive takes a message that came from a peer's MAC. It ignores any other.
func (r *Ring) Receive(now time.Time, m Message) {
	i := slices.IndexFunc(r.peers, func(p *peer) bool { return p.MAC == m.MAC })
	if i < 0 {
		return
	}
	p := r.peers[i]
	switch {
	case m.kind == test:
		p.testSeen = m.serial
		return
	case m.kind == question:
		reply := p.message(answer)
		reply.serial, reply.sawTest = m.serial, p.testSeen == m.serial
		r.outbox = append(r.outbox, reply)
		if p.unanswered && p.retry > 2*firstRetry {
			p.askAt = now // Its agent is back.
		}
	case m.serial != p.serial || !p.unanswered:
		return
	default:
		p.unanswered, p.askAt = false, now.Add(refresh)
		if p.testing {
			r.finishTest(now, p, m.sawTest)
		}
	}
	p.state, p.heard, p.formerNext = m.state, now, nil
}

func (r *Ring) finishTest(now time.Time, p *peer, arrived bool) {
	p.testing, p.testedAt = false, now
	p.lost++
	switch {
	case arrived:
		p.path, p.lost, p.retestAt, r.noTestUntil = open, 0, now.Add(idleRetest), time.Time{}
	case p.lost < testsPerVerdict:
		p.retestAt = now
	case p.path == blocked:
		p.lost, p.retestAt = 0, now.Add(laterRetests)
	default:
		p.path, p.lost, p.retestAt = blocked, 0, now.Add(firstRetest)
	}
}

// PacketsPassed says that packets have just gone to the next member. If the network has begun to drop them,
// their connections hang until a test finds that out, and the test's frames are then few among many.
func (r *Ring) PacketsPassed() {
	if members := r.members(); len(members) > 0 {
		members[0].retestAt = timers.Earliest(members[0].retestAt, members[0].testedAt.Add(busyRetest))
	}
}

// Step does what is due. enabled says whether this node can have the rules. The caller makes the rules match
// [Ring.Members] before it sends the messages, since these may invite packets.
func (r *Ring) Step(now time.Time, enabled bool) []Message {
	for _, p := range r.peers {
		if p.dead(now) || p.Unwatched && p.ignoresUs() || !now.Before(p.lapsesAt()) {
			p.state = off // A peer that returns may have rebooted, and lost its rules.
		}
		if enabled && r.state == off {
			p.appeared = now
		}
	}
	if state := r.nextState(now, enabled); state != r.state {
		r.state, r.wasOn = state, true
		for _, p := range r.peers {
			p.askSoon(now)
		}
	}
	r.findStuck(now)
	if p := r.nextToTest(); p != nil && !now.Before(p.retestAt) && !now.Before(r.noTestUntil) {
		p.askSoon(now)
		p.testing, r.noTestUntil = true, now.Add(firstRetry)
		r.outbox = append(r.outbox, p.message(test))
	}
	for _, p := range r.peers {
		if r.asks(p) && !now.Before(p.askAt) {
			if !p.unanswered {
				p.askSoon(now)
			}
			p.askAt, p.retry = now.Add(p.retry), min(2*p.retry, refresh)
			r.outbox = append(r.outbox, p.message(question))
		}
	}
	out := r.outbox
	r.outbox = nil
	for i := range out {
		out[i].state = r.state
	}
	return out
}

// findStuck questions each member whose next one has just left the ring. Only a running agent can change its rules.
func (r *Ring) findStuck(now time.Time) {
	members := r.members()
	for i, p := range r.lastMembers {
		if slices.Contains(members, p.formerNext) {
			p.formerNext = nil
		}
		if p.formerNext == nil && i+1 < len(r.lastMembers) && slices.Contains(members, p) && !slices.Contains(members, r.lastMembers[i+1]) {
			p.formerNext, p.stuckAt = r.lastMembers[i+1], now
			p.askSoon(now)
		}
	}
	r.lastMembers = members
}

// asks reports whether the peer gets questions. A node that goes off only tells its peers so.
func (r *Ring) asks(p *peer) bool {
	return p.SilentSince.IsZero() && (r.state != off || r.wasOn && p.unanswered && p.retry < refresh)
}

func (r *Ring) nextState(now time.Time, enabled bool) state {
	switch {
	case !enabled || len(r.peers) >= MaxMembers:
		return off
	case r.blockedPeer() != nil:
		return dropped
	case r.state == member:
		return member
	case slices.ContainsFunc(r.peers, func(p *peer) bool { return p.path == open }) && !r.awaitsPeers(now):
		return member
	}
	return joining
}

// awaitsPeers reports whether a new peer has yet to answer, or its path to be tested.
func (r *Ring) awaitsPeers(now time.Time) bool {
	return slices.ContainsFunc(r.peers, func(p *peer) bool {
		return p.SilentSince.IsZero() && p.path == untested && now.Sub(p.appeared) < joinWait && (p.heard.IsZero() || p.state != off)
	})
}

// blockedPeer returns a peer to which the path is blocked, or nil. The others could not agree on a ring that
// avoids one path, so a node with such a peer passes nothing at all.
func (r *Ring) blockedPeer() *peer {
	return base.Find(r.peers, func(p *peer) bool { return p.path == blocked && p.state != off })
}

// nextToTest returns the peer whose test is due first, or nil. Only a peer that answers is sent a test frame.
func (r *Ring) nextToTest() *peer {
	candidates := r.members()
	candidates = candidates[:min(len(candidates), 1)]
	for _, p := range r.peers {
		if p.path == untested {
			candidates = append(candidates, p)
		}
	}
	if p := r.blockedPeer(); p != nil {
		candidates = []*peer{p}
	}
	// A path that has lost a frame gets its verdict before another is tried.
	if i := slices.IndexFunc(candidates, func(p *peer) bool { return p.lost > 0 && p.state != off && !p.unanswered }); i >= 0 {
		candidates = candidates[i : i+1]
	}
	candidates = slices.DeleteFunc(candidates, func(p *peer) bool { return p.state == off || p.unanswered || !p.SilentSince.IsZero() })
	if r.state == off || len(candidates) == 0 {
		return nil
	}
	return slices.MinFunc(candidates, func(a, b *peer) int { return a.retestAt.Compare(b.retestAt) })
}

// NextStep returns when Step is due after now, unless something else is called first. It is zero for never.
func (r *Ring) NextStep(now time.Time) time.Time {
	var next time.Time
	consider := func(at time.Time) {
		if at.After(now) {
			next = timers.Earliest(next, at)
		}
	}
	for _, p := range r.peers {
		if r.asks(p) {
			consider(p.askAt)
		}
		consider(p.deadAt())
		consider(p.appeared.Add(joinWait))
		consider(p.lapsesAt())
	}
	if p := r.nextToTest(); p != nil {
		consider(p.retestAt)
		consider(r.noTestUntil)
	}
	return next
}

func (r *Ring) members() []*peer {
	if r.state == off || r.state == dropped {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.peers), func(p *peer) bool { return p.state != member || p.path != open })
}

// Members returns the addresses of the other members, starting with the one to which this node passes packets.
func (r *Ring) Members() []netip.Addr {
	return base.Map(r.members(), func(p *peer) netip.Addr { return p.Addr })
}

// Complete reports whether this node and every peer that lives are members.
func (r *Ring) Complete() bool {
	return r.state == member && !slices.ContainsFunc(r.peers, func(p *peer) bool {
		return p.SilentSince.IsZero() && (p.state != member || p.path != open)
	})
}

// Joining reports whether this node may become a member within moments.
func (r *Ring) Joining(now time.Time) bool { return r.state == joining && r.awaitsPeers(now) }

// Problem says why this node's ring lacks it or a living peer, or is empty. A peer that answers reports its own reason.
func (r *Ring) Problem() string {
	if len(r.peers) >= MaxMembers {
		return fmt.Sprintf("more than %d nodes share a link", MaxMembers)
	}
	if r.state == off {
		return ""
	}
	if p := r.blockedPeer(); p != nil {
		return fmt.Sprintf("the network drops packets that are passed to %s with a client's source address, as IP Source Guard or a hypervisor's anti-spoofing does", p.Node)
	}
	for _, p := range r.peers {
		if p.SilentSince.IsZero() && p.state == off && p.ignoresUs() {
			return fmt.Sprintf("%s does not answer: its agent is stopped or too old, or the network keeps the nodes apart", p.Node)
		}
	}
	return ""
}
