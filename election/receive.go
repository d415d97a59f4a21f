package election

import (
	"time"

	"purelb/internal/base/ether"
)

// Receive reports a packet from another host. Before each Step, pass in every one that the
// sockets hold, echo replies first. Read them without blocking, in the goroutine
// that calls Step, or a stalled reader would look like a dead peer.
func (m *Machine) Receive(now time.Time, p ether.Packet) {
	m.advance(now)
	if m.settings.ProbeInterval == 0 && len(m.controlVIPs) == 0 {
		return
	}
	l := m.link(p.Link)
	if l != nil {
		if l.heardAt == 0 {
			m.reviewDue, l.firstHeardAt = m.reviewDue || l.vips > 0, m.now
			m.beaconSoon() // The port may not have passed our first ones.
		}
		l.heardAt = m.now
	}
	switch v := m.vips[p.Addr]; {
	case p.Kind == ether.EchoReply:
		m.receiveEchoReply(p)
	case l == nil || p.MAC == MAC{}:
	case p.Kind == ether.Hello:
		if b, ok := decodeBeacon(p.Payload); ok {
			m.receiveBeacon(l, p.MAC, b)
		} else {
			m.receiveHello(l, p)
		}
	case p.Kind == ether.Question || p.Kind == ether.DirectQuestion:
		m.receiveQuestion(l, p)
	case p.Kind == ether.Announcement:
		m.receiveAnnouncement(l, v, p.MAC)
	case v == nil:
		m.receiveForHost(l, p)
	case v.link == l && !v.byLeases():
		m.receiveForVIP(v, p.MAC)
	}
}

// Dropped says that a packet could not be sent on a link, or that its socket
// overflowed. Probes in flight then do not count as missed.
func (m *Machine) Dropped(link int) {
	if l := m.link(link); l != nil {
		l.drops++
		for _, p := range l.peers {
			p.arp.unheardAnnouncements = 0
		}
	}
}
