package election

import (
	"net/netip"
	"time"
)

// A VIP is announced in rounds. For IPv4 a round is a request and then a reply, because some
// equipment heeds only one of the two. Each frame waits for the budget, and only the first is urgent.

// lateRepeat is how long a spare repeat may wait for the budget before the rest are dropped.
const lateRepeat = 5 * time.Second

// announcing is a series of announcements under way.
type announcing struct {
	// left counts the frames still to send. essential counts the next ones, which go however late they are.
	left, essential int
	// sent counts those that have gone.
	sent int
	// next is the priority of the next frame, and due its time.
	next priority
	due  instant
	// queued is set while that frame waits for the budget.
	queued priority
}

// Reannounce announces a held VIP again: it was put back on its link, the link's MAC has changed,
// or its Service names another holder.
func (m *Machine) Reannounce(now time.Time, addr netip.Addr) {
	m.advance(now)
	if v := m.vips[addr]; v != nil && v.active != nil {
		m.announce(v, newVIP, 0)
	}
}

func framesPerRound(v *vip) int {
	if v.Addr.Is4() {
		return 2
	}
	return 1
}

// announce begins a whole series, in place of any under way.
func (m *Machine) announce(v *vip, first priority, delay time.Duration) {
	a := announcing{left: m.settings.Rounds * framesPerRound(v), essential: 1, next: first, due: m.now.Add(delay)}
	if first == movedVIP {
		// A switch may have dropped the burst, so a paced copy of its frame must follow.
		a.essential += framesPerRound(v)
	}
	v.active.announcing = a
	m.reviewBy(v, a.due)
}

// defend announces a VIP that another node may have announced since we did.
func (m *Machine) defend(v *vip, first priority) {
	v.active.contested = false
	m.emit(Action{Kind: Kept, Addr: v.Addr, Link: v.link.Index})
	m.announce(v, first, 0)
}

// announceOnce sends one announcement at the lowest priority, in case a client was misled while we were away.
func (m *Machine) announceOnce(v *vip) {
	t := v.active
	if t.unverified {
		return
	}
	m.emit(Action{Kind: Kept, Addr: v.Addr, Link: v.link.Index})
	if t.announcing.left == 0 {
		m.announce(v, repeat, 0)
		t.announcing.left = min(t.announcing.left, 1)
	}
	t.announcing.essential = max(t.announcing.essential, 1)
}

// queueAnnouncement puts the next frame in line, once it is due.
func (m *Machine) queueAnnouncement(v *vip) {
	switch a := &v.active.announcing; {
	case a.left == 0 || a.queued != 0:
	case !m.reached(a.due):
		m.reviewBy(v, a.due)
	default:
		a.queued = a.next
		v.link.enqueue(v, a.next)
	}
}

// skipAnnouncement ends a series whose next frame would do no good, and reports whether it did. A node
// that hears nothing must not draw clients to itself; it announces everything when its peers return.
func (m *Machine) skipAnnouncement(v *vip) bool {
	a, l := &v.active.announcing, v.link
	if l.isolated() && l.heardAt < l.isolatedAt || a.essential <= 0 && !m.within(a.due, lateRepeat) {
		*a = announcing{}
	}
	return a.left == 0
}

func (m *Machine) sendAnnouncement(v *vip) {
	a := &v.active.announcing
	m.emit(Action{Kind: Announce, Addr: v.Addr, Link: v.link.Index, AsReply: a.sent%framesPerRound(v) == 1})
	v.link.outbox.announcements++
	a.sent++
	a.left--
	a.essential--
	a.next, a.queued, a.due = repeat, 0, m.now
	if a.sent%framesPerRound(v) == 0 {
		a.due = m.now.Add(m.settings.RoundInterval)
	}
	if a.left > 0 {
		m.reviewBy(v, a.due)
	}
}
