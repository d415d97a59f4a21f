package election

import (
	"maps"
	"net/netip"
	"slices"
	"time"
)

// Control nodes find each other by beacons, whose format is in beacon.go.

const (
	// maxLeaseless bounds the members that beacons alone can make us remember.
	maxLeaseless = 32
	// beaconGap spaces the first beacons after a change, of which there are beaconRepeats.
	beaconGap     = 50 * time.Millisecond
	beaconRepeats = 3
)

// controlNode is what a member's last beacon said.
type controlNode struct {
	beacon
	heardAt instant
	// presences are where beacons have come from, since the member's Lease last changed.
	presences []Presence
}

// beacons is the schedule of this node's beacons.
type beacons struct {
	dueAt instant
	// repeats counts those still to follow quickly. They ask for an answer.
	repeats int
}

func (m *Machine) beaconSoon() {
	if len(m.controlVIPs) > 0 {
		m.beacons = beacons{dueAt: m.now, repeats: beaconRepeats}
	}
}

// sendBeacons sends our beacon to everyone, and in case broadcasts are lost, to each known control node too.
func (m *Machine) sendBeacons() {
	if !m.reached(m.beacons.dueAt) {
		return
	}
	ask := m.beacons.repeats > 0
	m.beacons = beacons{repeats: max(m.beacons.repeats-1, 0)}
	switch {
	case len(m.controlVIPs) == 0:
	case m.beacons.repeats > 0:
		m.beacons.dueAt = m.now.Add(beaconGap)
	default:
		m.beacons.dueAt = m.now.Add(heartbeat)
	}
	for _, l := range m.links {
		if !m.hasControlVIP(l) {
			continue
		}
		m.sendBeacon(l, MAC{}, ask)
		for _, p := range l.peers {
			if p.state == alive && p.member.control.heardAt != 0 {
				m.sendBeacon(l, p.mac, false)
			}
		}
	}
}

// hasControlVIP reports whether the API server's address belongs on a link.
func (m *Machine) hasControlVIP(l *link) bool {
	return slices.ContainsFunc(m.controlVIPs, func(v *vip) bool { return v.link == l })
}

func (m *Machine) sendBeacon(l *link, to MAC, ask bool) {
	b := beacon{Fitness: m.fitness(), ask: ask, leaving: m.leaving(), node: m.self, link: l.Name}
	for _, v := range m.controlVIPs {
		if v.link == l {
			b.vips, b.own = append(b.vips, v.Addr), append(b.own, v.subnet.own)
		}
	}
	m.emit(Action{Kind: Hello, Link: l.Index, MAC: to, Payload: b.encode()})
}

func (m *Machine) receiveBeacon(l *link, from MAC, b beacon) {
	if !slices.ContainsFunc(m.controlVIPs, func(v *vip) bool { return v.link == l && slices.Contains(b.vips, v.Addr) }) {
		return // The beacon is another cluster's.
	}
	if b.node == m.self {
		m.nameClash, m.nameClashAt = from, m.now
		return
	}
	mb := m.memberFor(b)
	if mb == nil {
		return
	}
	c := &mb.control
	changed := !m.within(c.heardAt, quietAfter) || c.Fitness != b.Fitness || c.leaving != b.leaving || !slices.Equal(c.vips, b.vips)
	c.beacon, c.heardAt = b, m.now
	if mb.forgetAt != 0 {
		mb.forgetAt = m.now.Add(forgetAfter)
	}
	if c.locate(b, from) {
		mb.updateAttachments()
		m.rebuild()
	}
	if changed {
		m.changed()
	}
	if b.ask {
		m.sendBeacon(l, from, false)
	}
}

// memberFor returns the member that has sent a beacon, which may be a new one; or nil if there are too many.
// An agent without a kubeconfig may go by another name than its Node, so an address counts for more than a name.
func (m *Machine) memberFor(b beacon) *member {
	addr := b.own[0].Addr()
	if m.dropAliases(b.node, addr) {
		m.rebuild()
	}
	if named := m.members[b.node]; named != nil {
		return named
	}
	leaseless := 0
	for _, mb := range m.members {
		if mb.hasAddress(addr) {
			return mb
		}
		if mb.leaseless() {
			leaseless++
		}
	}
	if leaseless < maxLeaseless {
		m.members[b.node] = &member{lease: Lease{Node: b.node}, expired: true, forgetAt: m.now.Add(forgetAfter)}
	}
	return m.members[b.node]
}

func (mb *member) hasAddress(addr netip.Addr) bool {
	return slices.ContainsFunc(mb.attachments, func(a attachment) bool { return a.Addr == addr })
}

// dropAliases forgets the members that beacons have introduced at a node's address under another name, and reports whether there were any.
func (m *Machine) dropAliases(node string, addr netip.Addr) bool {
	before := len(m.members)
	maps.DeleteFunc(m.members, func(name string, mb *member) bool { return name != node && mb.leaseless() && mb.hasAddress(addr) })
	return len(m.members) < before
}

// locate notes where a beacon puts its sender, and reports whether that has changed.
func (c *controlNode) locate(b beacon, mac MAC) (changed bool) {
	for _, own := range b.own {
		at := Presence{Prefix: own.Masked(), Addr: own.Addr(), MAC: mac, Link: b.link}
		if !slices.Contains(c.presences, at) {
			// There is one VIP of each family.
			c.presences = append(slices.DeleteFunc(c.presences, func(p Presence) bool { return p.Addr.Is4() == at.Addr.Is4() }), at)
			changed = true
		}
	}
	return changed
}
