package election

import (
	"math"
	"net/netip"
	"slices"
	"time"
)

// Every ARP frame that we send on a link draws on one budget, and so do the replies that we owe our
// peers. Switches with ARP inspection shut a port at 15 frames a second.

const (
	// budgetWindow is the second over which frames are counted, and a margin for delays on their way.
	budgetWindow = 1050 * time.Millisecond
	// portLimit is the most frames that a port may send in a second. Our own limits stay below it,
	// to leave room for the kernel's ARP.
	portLimit = 14
	// smallFailover is the most VIPs whose move must fit in the budget. In a larger one each VIP
	// passes it with one frame: pacing 500 would leave clients waiting for 40 s.
	smallFailover = 8
	// A queue of more than longQueue is served at an even pace, so that the window frees frames evenly too.
	longQueue = 4
	// maxRepliesCounted keeps a peer that probes without restraint from using up our budget.
	maxRepliesCounted = 6
	// answerGap, times the number of peers, follows each answer before our next routine probe. The
	// answers to all nodes together then stay under four a second on the holder's port.
	answerGap = 300 * time.Millisecond
)

// priority says what a frame is for. The zero value stands for no frame.
type priority uint8

const (
	// movedVIP announces a VIP that has just moved, or probes one that is probably duplicated.
	movedVIP priority = iota + 1
	// liveness asks a peer that may be dead, a witness, or a rival before we give way.
	liveness
	// followUp continues a check that has begun.
	followUp
	// wantedVIP begins the check of a VIP that a client has asked for.
	wantedVIP
	// freeVIP begins the check of a VIP that no node holds.
	freeVIP
	// newVIP announces a VIP that had no holder.
	newVIP
	// unverifiedVIP begins the check of a VIP that we had to take without one. Such checks can fill
	// minutes, so they leave room for a new VIP's.
	unverifiedVIP
	// routine begins any other check.
	routine
	// repeat announces a VIP again, or for the first time after such a postponed check.
	repeat
	priorities
)

// ceiling is the count of frames in the window at which each priority must wait. What is left above
// the low ones keeps a failover from waiting.
var ceiling = [priorities]int{movedVIP: 13, liveness: 12, followUp: 9, wantedVIP: 8, freeVIP: 8, newVIP: 9, unverifiedVIP: 7, routine: 7, repeat: 7}

type budget struct {
	// sent has the times of all frames in the window. moves and replies have some of the same.
	sent, moves, replies []instant
	// routineAt is the earliest time for the next routine probe.
	routineAt instant
	// queues hold the VIPs that wait to send. An entry is stale unless its VIP is still marked as waiting.
	queues [priorities][]*vip
	// overloadedAt is when clients were last asking for more VIPs than a second's probes can check.
	overloadedAt instant
	// earlyDemand has, during a backlog, the questions for addresses that we do not know. A client may learn of a new VIP before we do.
	earlyDemand map[netip.Addr]demand
	// repeatsFirst makes the two lowest priorities take turns.
	repeatsFirst bool
}

// readyAt returns when a link may next send a frame of some priority.
func (m *Machine) readyAt(l *link, p priority) instant {
	b := &l.budget
	for _, times := range []*[]instant{&b.sent, &b.moves, &b.replies} {
		for len(*times) > 0 && !m.within((*times)[0], budgetWindow) {
			*times = (*times)[1:]
		}
	}
	limit, most := ceiling[p], math.MaxInt
	if rate := m.settings.MaxARPRate; rate > 0 {
		most = max(rate-1, 1)
		limit = max(limit*min(rate, portLimit)/portLimit, 1)
	}
	if len(b.replies) == maxRepliesCounted && p <= liveness {
		limit = min(limit+maxRepliesCounted, most) // The port is past its budget whatever we do.
	}
	if len(b.moves)+len(b.queues[movedVIP]) > smallFailover {
		switch p {
		case movedVIP:
			limit = most
		case liveness: // A second death must not wait for the first one's announcements.
			limit = min(limit+len(b.moves), most)
		}
	}
	at := m.now
	if len(b.sent) >= limit {
		at = b.sent[len(b.sent)-limit].Add(budgetWindow)
	}
	if p > followUp && len(b.queues[p]) > longQueue && len(b.sent) > 0 {
		at = max(at, b.sent[len(b.sent)-1].Add(budgetWindow/time.Duration(limit)))
	}
	if p == routine {
		at = max(at, b.routineAt)
	}
	return at
}

// spend counts one frame, and returns false if the budget has no room for it now.
func (m *Machine) spend(l *link, p priority) bool {
	if !m.reached(m.readyAt(l, p)) {
		return false
	}
	l.budget.count(m.now, p)
	return true
}

func (b *budget) count(now instant, p priority) {
	b.sent = append(b.sent, now)
	if p == movedVIP {
		b.moves = append(b.moves, now)
	}
}

// Sent tells the machine that the last Step's actions have been carried out. The frames among them count
// from that time: on a busy node they may have left so late that they would share a second with the next ones.
func (m *Machine) Sent(at time.Time) {
	now := m.instantOf(at)
	for _, l := range m.links {
		b := &l.budget
		for _, times := range [][]instant{b.sent, b.moves, b.replies} {
			for i := len(times) - 1; i >= 0 && times[i] > m.sentAt; i-- {
				times[i] = max(times[i], now)
			}
		}
	}
	m.sentAt = now
}

// countReply counts a frame that our kernel sends because of a peer.
func (m *Machine) countReply(l *link) {
	m.readyAt(l, followUp) // Drops what has left the window.
	if b := &l.budget; len(b.replies) < maxRepliesCounted {
		b.sent, b.replies = append(b.sent, m.now), append(b.replies, m.now)
	}
}

// countAnswer notes that a probe of ours has cost a peer a frame.
func (m *Machine) countAnswer(l *link) {
	l.budget.routineAt = m.now.Add(time.Duration(len(l.peers)) * answerGap)
}

// budgetIsTight reports whether probes for new VIPs are waiting, or soon will.
func (m *Machine) budgetIsTight(l *link) bool {
	return l.budget.backlog() || !m.reached(m.readyAt(l, repeat))
}

func (b *budget) backlog() bool { return len(b.queues[freeVIP])+len(b.queues[wantedVIP]) > 0 }

// serveQueues sends the waiting probes and announcements that the budget now allows.
func (m *Machine) serveQueues(l *link) {
	b := &l.budget
	if len(b.queues[wantedVIP]) > ceiling[wantedVIP] {
		b.overloadedAt = m.now
	} else if !b.backlog() {
		b.earlyDemand = nil
	}
	for p := movedVIP; p < routine; p++ {
		for m.serve(l, p) {
		}
	}
	for {
		order := []priority{routine, repeat}
		if b.repeatsFirst {
			slices.Reverse(order)
		}
		if !m.serve(l, order[0]) && !m.serve(l, order[1]) {
			return
		}
		b.repeatsFirst = !b.repeatsFirst
	}
}

// serve deals with the first entry of a queue, and returns false if there is none or it must wait.
func (m *Machine) serve(l *link, p priority) bool {
	queue := &l.budget.queues[p]
	if len(*queue) == 0 {
		*queue = nil // Frees what a long queue needed.
		return false
	}
	v := (*queue)[0]
	probe := v.link == l && v.check.queued == p
	announce := v.link == l && v.active != nil && v.active.announcing.queued == p
	stale := !probe && !announce || announce && m.skipAnnouncement(v)
	if !stale && !m.spend(l, p) {
		return false
	}
	*queue = (*queue)[1:] // Before sendTry, which looks at whether others are waiting.
	switch {
	case stale:
	case announce:
		m.sendAnnouncement(v)
	default:
		m.sendTry(v)
	}
	return true
}

// nextServe returns when the first of a link's queues may go on, or zero.
func (m *Machine) nextServe(l *link) (at instant) {
	for p, queue := range l.budget.queues {
		if len(queue) > 0 {
			at = earliest(at, m.readyAt(l, priority(p)))
		}
	}
	return at
}

func (l *link) enqueue(v *vip, p priority) { l.budget.queues[p] = append(l.budget.queues[p], v) }
