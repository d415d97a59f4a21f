package election

import (
	"maps"
	"net/netip"
	"time"
)

// vip is the state of one VIP. All decisions about it are taken in review, from
// the state alone; events only change the state and poke it.
type vip struct {
	VIP
	subnet *subnet // Nil while we are not on its network.
	link   *link

	question question
	check    check
	// lookAt is when to probe next for a reason other than a claim.
	lookAt time.Time
	// stranger is a host that answers and is not one of the subnet's peers.
	stranger MAC
	// lastStranger outlives a change of holder. It last answered at strangerAt.
	lastStranger MAC
	strangerAt   time.Time

	standby standby // Used while we do not hold the VIP.
	tenure  *tenure // Set while we do.

	due                          time.Time
	queue                        *queue // Where it waits for due, if anywhere.
	allSlot, queueSlot, ringSlot int
}

// SetVIP adds or changes a VIP. Pass every local VIP, also those that this node
// cannot hold.
func (m *Machine) SetVIP(now time.Time, spec VIP) {
	m.advance(now)
	v := m.vips[spec.Addr]
	switch {
	case v == nil:
		v = &vip{allSlot: len(m.all)}
		m.vips[spec.Addr], m.all = v, append(m.all, v)
		if m.api.inTouch {
			v.standby.fresh, v.lookAt = true, m.now.Add(firstLook)
		}
	case v.same(spec):
		return
	case v.standby.holder != nil:
		v.lookAt = m.now // We may have been barred, and not have kept track.
	}
	v.VIP = spec
	m.api.news = m.now
	m.revision++
	m.place(v)
	m.poke(v)
}

func (v *vip) same(o VIP) bool {
	return v.Link == o.Link && v.Others == o.Others && v.SkipCheck == o.SkipCheck && maps.Equal(v.Nodes, o.Nodes)
}

// RemoveVIP forgets a VIP, and releases it if held.
func (m *Machine) RemoveVIP(now time.Time, addr netip.Addr) {
	m.advance(now)
	v := m.vips[addr]
	if v == nil {
		return
	}
	if v.tenure != nil {
		m.release(v, Removed)
	}
	m.reset(v)
	m.timers.cancel(v)
	if v.subnet != nil {
		v.subnet.vips--
	}
	last := len(m.all) - 1
	moved := m.all[last]
	m.all[v.allSlot], moved.allSlot = moved, v.allSlot
	m.all[last] = nil
	m.all = m.all[:last]
	delete(m.vips, addr)
}

// Adopt says that a VIP, known by SetVIP or Restore, is already on a link and is
// ours. Call it before the Step that follows the SetVIP or Restore. No Hold
// follows; a Release may, at once if the VIP is unknown or belongs on another link.
func (m *Machine) Adopt(now time.Time, addr netip.Addr, link int) {
	m.advance(now)
	switch v := m.vips[addr]; {
	case v == nil:
		m.emit(Action{Kind: Release, Addr: addr, Link: link, Reason: Removed})
	case v.link == nil || v.link.Index != link:
		m.emit(Action{Kind: Release, Addr: addr, Link: link, Reason: noSubnet})
	case v.tenure == nil:
		m.beginTenure(v)
		m.startGlances(v)
	}
}

// HoldFailed says that a Hold was not carried out: the kernel refused, or another
// program has the address on this node. The caller reports it. The machine counts
// the VIP as not held, sends no Release, and tries again later.
func (m *Machine) HoldFailed(now time.Time, addr netip.Addr) {
	m.advance(now)
	if v := m.vips[addr]; v != nil && v.tenure != nil {
		m.reset(v)
		v.standby.retryAt = m.now.Add(retryAfter)
		m.poke(v)
	}
}

// place puts a VIP in its subnet. Losing the link or the subnet releases it:
// nobody can reach it there, and it would be a duplicate when the link returns.
func (m *Machine) place(v *vip) {
	if v.subnet != nil {
		v.subnet.vips--
	}
	var l *link
	if v.subnet = m.subnetFor(v.VIP); v.subnet != nil {
		l = v.subnet.link
		if v.subnet.vips++; v.subnet.vips == 1 {
			m.rounds.resume(m.now)
		}
	}
	switch h := v.standby.holder; {
	case l != v.link && v.tenure != nil:
		m.release(v, noSubnet)
		v.standby.wasOurs = true
	case l != v.link && v.link != nil:
		m.reset(v)
	case h != nil && v.subnet.peerNamed(h.name()) != h:
		m.reset(v)
		v.standby.from = h.name()
	}
	if v.link = l; l == nil {
		v.standby.fresh = false // Another node will have it by the time we can.
	}
}

// review takes the next decision about a VIP, and sets its timer.
func (m *Machine) review(v *vip) {
	switch {
	case v.subnet == nil:
	case v.subnet.fallback != "":
		m.followLeases(v)
	case v.tenure != nil:
		m.keep(v)
	default:
		m.claim(v)
	}
}

// poke has a VIP reviewed in the next batch.
func (m *Machine) poke(v *vip) { m.timers.by(v, m.now) }

// lookBy plans a probe for no later than at.
func (m *Machine) lookBy(v *vip, at time.Time) {
	v.lookAt = earlier(v.lookAt, at)
	m.timers.by(v, at)
}

// reset forgets who holds a VIP, and all that we were doing about it.
func (m *Machine) reset(v *vip) {
	if v.tenure != nil {
		m.held.remove(v)
	}
	if h := v.standby.holder; h != nil {
		h.holds.remove(v)
	}
	v.standby, v.tenure, v.check, v.lookAt, v.stranger = standby{}, nil, check{}, time.Time{}, MAC{}
	m.revision++
}

func (m *Machine) beginTenure(v *vip) {
	m.reset(v)
	v.tenure = &tenure{}
	m.held.add(v)
}

func (m *Machine) release(v *vip, why Reason) {
	m.emit(Action{Kind: Release, Addr: v.Addr, Link: v.link.Index, Reason: why})
	m.reset(v)
	m.poke(v)
}
