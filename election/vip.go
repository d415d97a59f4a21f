package election

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"
)

// assumedHoldTime is how long an adopted VIP counts as having been held, if no record says.
const assumedHoldTime = 24 * time.Hour

// vip is the state of one VIP. All decisions about it are taken in review, from
// the state alone; events only change the state and ask for a review.
type vip struct {
	VIP
	subnet *subnet // Nil while we are not on its network.
	link   *link
	// onLinkAt is when link last changed.
	onLinkAt instant

	question question
	check    check
	// checkAt is when to start a check for a reason other than a claim.
	checkAt instant
	// foreign is a host that answers and is not one of the subnet's peers.
	foreign MAC
	// lastForeign outlives a change of holder. It last answered at foreignAt.
	lastForeign MAC
	foreignAt   instant

	standby standby // Used while we do not hold the VIP.
	active  *active // Set while we do.

	positions [2]int // See [vipList].
}

// SetVIP adds or changes a VIP. Pass every local VIP, also those that this node
// cannot hold.
func (m *Machine) SetVIP(now time.Time, spec VIP) {
	m.advance(now)
	v := m.vips[spec.Addr]
	switch {
	case v == nil:
		v = &vip{}
		m.vips[spec.Addr] = v
		m.all.add(v)
		v.standby.isNew = m.api.inTouch && !spec.ControlPlane
	case v.same(spec):
		return
	}
	v.VIP = spec
	m.controlVIPs = slices.DeleteFunc(m.controlVIPs, func(o *vip) bool { return o == v })
	if v.ControlPlane {
		m.controlVIPs = append(m.controlVIPs, v)
		m.beaconSoon()
		m.rounds.next = m.now
	} else {
		m.api.updatedAt = m.now
	}
	m.revision++
	m.assignSubnet(v)
	m.reviewNow(v)
}

func (v *vip) same(o VIP) bool {
	return v.Link == o.Link && v.Others == o.Others && v.SkipCheck == o.SkipCheck && v.MustCheck == o.MustCheck && v.ControlPlane == o.ControlPlane && maps.Equal(v.Nodes, o.Nodes)
}

// VIP returns what SetVIP or Restore last said of an address, or zero.
func (m *Machine) VIP(addr netip.Addr) VIP {
	if v := m.vips[addr]; v != nil {
		return v.VIP
	}
	return VIP{}
}

// RemoveVIP forgets a VIP, and releases it if held.
func (m *Machine) RemoveVIP(now time.Time, addr netip.Addr) {
	m.advance(now)
	v := m.vips[addr]
	if v == nil {
		return
	}
	if v.active != nil {
		m.release(v, Removed)
	}
	m.reset(v)
	m.reviews.Cancel(v)
	v.leaveSubnet()
	m.setLink(v, nil)
	m.all.remove(v)
	delete(m.vips, addr)
	m.controlVIPs = slices.DeleteFunc(m.controlVIPs, func(o *vip) bool { return o == v })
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
	case v.active == nil:
		since := cmp.Or(v.standby.heldSince, m.now.Add(-assumedHoldTime))
		m.becomeActive(v, min(since, m.now)) // The record is by the wall clock, which may have been set back.
		v.active.adopted = true
		m.checkBy(v, m.now.Add(helloWait))
	}
}

// HoldFailed says that a Hold was not carried out: the kernel refused, or another
// program has the address on this node. The caller reports it. The machine counts
// the VIP as not held, sends no Release, and tries again later.
func (m *Machine) HoldFailed(now time.Time, addr netip.Addr) {
	m.advance(now)
	if v := m.vips[addr]; v != nil && v.active != nil {
		m.reset(v)
		v.standby.retryAt = m.now.Add(retryAfter)
		m.reviewNow(v)
	}
}

// assignSubnet finds a VIP's subnet. Losing the link or the subnet releases it:
// nobody can reach it there, and it would be a duplicate when the link returns.
func (m *Machine) assignSubnet(v *vip) {
	v.leaveSubnet()
	v.subnet = m.subnetFor(v.VIP)
	var l *link
	if v.subnet != nil {
		l = v.subnet.link
		l.vips++
		v.standby.demand = cmp.Or(v.standby.demand, l.budget.earlyDemand[v.Addr])
		v.subnet.vips++
		if v.subnet.vips == 1 {
			m.rounds.next = m.now
		}
	}
	switch s := v.standby; {
	case l != v.link && v.active != nil:
		m.release(v, noSubnet)
		v.standby.wasOurs = true
	case l != v.link && v.link != nil, s.holder != nil && v.subnet.peerNamed(s.from) != s.holder:
		m.reset(v)
		v.standby.from, v.standby.wasOurs = s.from, s.wasOurs
	}
	m.setLink(v, l)
	if l != nil && v.lastForeign != (MAC{}) && v.subnet.peerWith(v.lastForeign) != nil {
		v.foreign, v.lastForeign, v.foreignAt = MAC{}, MAC{}, 0 // The "foreign" host is a node whose Lease we had not seen.
		m.checkBy(v, m.now)
	}
	if l == nil {
		v.standby.isNew = false // Another node will have the VIP by the time we can.
	}
}

func (v *vip) leaveSubnet() {
	if v.subnet != nil {
		v.subnet.vips--
		v.link.vips--
		v.subnet = nil
	}
}

func (m *Machine) setLink(v *vip, l *link) {
	if l == v.link {
		return
	}
	if v.Addr.Is6() && v.link != nil {
		m.emit(Action{Kind: Unlisten, Addr: v.Addr, Link: v.link.Index})
	}
	if v.Addr.Is6() && l != nil {
		m.emit(Action{Kind: Listen, Addr: v.Addr, Link: l.Index})
	}
	v.link, v.onLinkAt = l, m.now
}

// review takes the next decision about a VIP, and sets its timer.
func (m *Machine) review(v *vip) {
	switch {
	case v.subnet == nil:
	case v.byLeases():
		m.followLeases(v)
	case v.active != nil:
		m.keep(v)
	default:
		m.claim(v)
	}
	if v.active != nil {
		m.queueAnnouncement(v)
	}
}

// reviewBy has a VIP reviewed no later than at. A zero time asks for nothing.
func (m *Machine) reviewBy(v *vip, at instant) { m.reviews.SetIfEarlier(v, m.timeOf(at)) }

// reviewNow has a VIP reviewed in the next batch.
func (m *Machine) reviewNow(v *vip) { m.reviewBy(v, m.now) }

// checkBy plans a check for no later than at.
func (m *Machine) checkBy(v *vip, at instant) {
	v.checkAt = earliest(v.checkAt, at)
	m.reviewBy(v, at)
}

// reset forgets who holds a VIP, and all that we were doing about it.
func (m *Machine) reset(v *vip) {
	if v.active != nil {
		v.link.held.remove(v)
		v.link.outbox.record(entry{kind: released, addr: v.Addr})
	}
	if v.standby.holder != nil {
		v.standby.holder.holds.remove(v)
	}
	v.standby, v.active, v.check, v.checkAt, v.foreign = standby{}, nil, check{}, 0, MAC{}
	m.revision++
}

func (m *Machine) becomeActive(v *vip, since instant) {
	m.reset(v)
	v.active = &active{since: since}
	v.link.held.add(v)
	v.link.outbox.record(m.heldEntry(v))
}

func (m *Machine) release(v *vip, why Reason) {
	m.emit(Action{Kind: Release, Addr: v.Addr, Link: v.link.Index, Reason: why})
	m.reset(v)
	m.reviewNow(v)
}
