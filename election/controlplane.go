package election

import (
	"slices"
	"time"
)

// The API server's address is a VIP that must work before Kubernetes does. So beacons stand in for
// Leases: they introduce the control nodes to each other, and rank them by their API servers' health.
// Nothing that the API server says bears on this VIP, and Leases never decide it.

// listenWait is how long a node listens for other control nodes before its first claim.
const listenWait = 600 * time.Millisecond

// Health is what a control node knows of its own API server.
type Health uint8

// The values are sent in beacons.
const (
	// Doubtful: the server has missed a check, or has only just recovered. Its node keeps the VIP, but takes it from no living node.
	Doubtful Health = iota
	Ready
	// Unready: the server has kept failing. Any Ready node takes the VIP.
	Unready
)

// Fitness is how well a control node suits the API server's address.
type Fitness struct {
	Health Health
	// Aside is set on a node that is drained or cordoned. It holds the VIP only if no other is Ready.
	Aside bool
}

// The tiers of control nodes. Any other node, and one whose agent is silent, is in unknownTier.
const (
	readyTier = iota
	asideTier
	unreadyTier
	unknownTier
)

// SetHealth says how this node's API server is, for the VIPs that have ControlPlane set.
func (m *Machine) SetHealth(now time.Time, h Health) {
	m.advance(now)
	if h != m.health {
		m.health = h
		m.beaconSoon()
		m.changed()
	}
}

func (m *Machine) fitness() Fitness {
	self := m.nodes[m.self]
	return Fitness{m.health, self.Drained || self.Cordoned}
}

// ControlNodes returns the fitness of the other control nodes that can be heard, by name.
func (m *Machine) ControlNodes() map[string]Fitness {
	nodes := map[string]Fitness{}
	for name, mb := range m.members {
		if m.within(mb.control.heardAt, quietAfter) {
			nodes[name] = mb.control.Fitness
		}
	}
	return nodes
}

// NameClash returns the MAC of another control node that has recently used this node's name, or zero.
func (m *Machine) NameClash() MAC {
	if m.within(m.nameClashAt, quietAfter) {
		return m.nameClash
	}
	return MAC{}
}

// leaseless reports whether only beacons have told of a member.
func (mb *member) leaseless() bool { return mb.lease.Duration == 0 && mb.lease.Renewed.IsZero() }

// mayHaveAgent reports whether an agent may be acting on a VIP there. For the API server's address it needs no Lease.
func (mb *member) mayHaveAgent(v *vip) bool {
	return !mb.expired || v.ControlPlane && mb.control.heardAt != 0
}

// byLeases reports whether Leases alone decide a VIP, which must have a subnet.
func (v *vip) byLeases() bool { return v.subnet.fallback != "" && !v.ControlPlane }

func controlCandidate(v *vip, node string, f Fitness, leaving bool) candidate {
	s := candidate{node: node, addr: v.Addr, controlPlane: true, drained: leaving, notReady: f.Health != Ready}
	switch {
	case f.Health == Unready:
		s.Tier = unreadyTier
	case f.Aside:
		s.Tier = asideTier
	}
	return s
}

func (m *Machine) peerControlCandidate(v *vip, p *peer) candidate {
	c := &p.member.control
	s := controlCandidate(v, p.name(), c.Fitness, c.leaving || p.holdings.leaving)
	if !m.within(c.heardAt, quietAfter) || !slices.Contains(c.vips, v.Addr) {
		s.Tier, s.notReady = unknownTier, true
	}
	return s
}

// displacesControlNode is displaces for the API server's address.
func (a candidate) displacesControlNode(h candidate) Reason {
	switch {
	case a.Tier == unknownTier || h.Tier == unknownTier || a.drained:
		return ""
	case h.drained:
		return Drained
	case a.notReady || a.Tier >= h.Tier:
		return ""
	case h.Tier == unreadyTier:
		return APIServerDown
	}
	return Drained
}

// ownAddressOfMember reports whether a VIP is another node's own address, which a flag may name by mistake.
func (v *vip) ownAddressOfMember() bool {
	return slices.ContainsFunc(v.subnet.peers, func(sp subnetPeer) bool { return sp.attachment.Addr == v.Addr })
}
