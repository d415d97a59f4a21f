package election

import (
	"slices"
	"time"
)

// Where the wire cannot tell, the live Leases alone decide, as in PureLB: the
// best ranked node holds the VIP, even if another had it first.

const (
	// leaveDelay lets our drained Lease reach the successor before we let go.
	leaveDelay = 250 * time.Millisecond
	// portDelay outlasts the 30 s for which spanning tree blocks a new node's port.
	portDelay = 45 * time.Second
)

// fallbackMode says why the Leases must decide for a whole subnet, or "".
func (m *Machine) fallbackMode(s *subnet) Mode {
	switch {
	case m.settings.ProbeInterval == 0:
		return ProbesOff
	case s.link.AnswersAll && s.own.Addr().Is4():
		return AnswersAll
	case s.lacksLinkLocal():
		return NoIPv6
	case slices.ContainsFunc(s.peers, subnetPeer.leasesOnly):
		return peerLeasesOnly
	}
	return ""
}

// leasesOnly reports whether a peer goes by Leases alone, so that we must too.
func (s subnetPeer) leasesOnly() bool {
	return s.live() && (s.attachment.MAC == MAC{} || s.attachment.Mode == ProbesOff || s.attachment.Mode == AnswersAll || s.attachment.Mode == NoIPv6)
}

// credible reports whether a holder should believe a peer's Lease. A fit holder
// gives way only to a node that it knows to be running.
func (s subnetPeer) credible(peer, holder candidate) bool {
	return s.member.seenRenewing || peer.displaces(holder) != ""
}

// followLeases reviews a VIP in a subnet where the Leases alone decide.
func (m *Machine) followLeases(v *vip) {
	v.check, v.foreign = check{}, MAC{}
	me := m.ownCandidate(v)
	live := []candidate{me}
	for _, sp := range v.subnet.peers {
		if other := m.subnetCandidate(v, sp); sp.live() && (v.active == nil || sp.credible(other, me)) {
			live = append(live, other)
		}
	}
	var best candidate
	if ranked := order(live); len(ranked) > 0 {
		best = ranked[0]
	}
	if v.active != nil {
		m.keepByLease(v, me, best)
		return
	}
	s := &v.standby
	if s.holder != nil {
		s.holder.holds.remove(v)
		s.holder = nil
	}
	s.isNew, s.cause, s.deferring = false, "", false
	switch {
	case best.node != m.self && best.node != "":
		m.presumeHolder(v, best.node)
	case !m.mayClaim(v):
	case m.now < s.retryAt:
		m.reviewBy(v, s.retryAt)
	default:
		m.hold(v, true)
	}
}

func (m *Machine) keepByLease(v *vip, me, best candidate) {
	switch {
	case me.Barred:
		m.release(v, Ineligible)
	case m.leaving() && m.within(m.leftAt, leaveDelay):
		m.reviewBy(v, m.leftAt.Add(leaveDelay))
	case m.leaving():
		m.release(v, Drained)
	case best.node == m.self:
		v.checkAt = m.now // For when the wire decides again.
	case best.displaces(me) != "":
		m.release(v, best.displaces(me))
	default:
		m.release(v, Outranked)
	}
}

func (m *Machine) presumeHolder(v *vip, holder string) {
	s := &v.standby
	if s.from != holder {
		m.revision++
	}
	s.from, s.cause, s.deferring = holder, "", true
}

// deferToUnheard reports whether we must leave a VIP to a peer that we cannot
// hear, or wait to learn whether we can.
func (m *Machine) deferToUnheard(v *vip) bool {
	me, s := m.ownCandidate(v), &v.standby
	best, wait := me, false
	for _, sp := range v.subnet.peers {
		if sp.heard() || !sp.live() || v.ControlPlane {
			continue
		}
		other := m.subnetCandidate(v, sp)
		switch {
		case sp.state == untried:
			// The peer may hold the VIP, or be about to. A failover does not wait for that.
			wait = wait || s.cause == "" && (!s.isNew || !other.Barred && other.compare(me) < 0)
		case !sp.member.seenRenewing && v.link.anyHeard():
			// The ports are not isolated, and nothing shows that this node is running.
		case !other.Barred && other.compare(best) < 0:
			best = other
		}
	}
	s.deferring = false
	if best.node != m.self && s.holder == nil {
		s.isNew = false
		m.presumeHolder(v, best.node)
	}
	return wait || best.node != m.self
}

// outrankedByUnheard reports whether a peer that we cannot hear will hold a VIP
// of ours by its Lease. Where others can be heard, the peer's port is probably not
// forwarding yet, so we give it time.
func (m *Machine) outrankedByUnheard(v *vip) bool {
	me := m.ownCandidate(v)
	for _, sp := range v.subnet.peers {
		if sp.state != unheard || !sp.live() || v.ControlPlane {
			continue
		}
		other := m.subnetCandidate(v, sp)
		if other.Barred || !sp.credible(other, me) || !me.Barred && other.compare(me) > 0 {
			continue
		}
		if !v.link.anyHeard() || !m.within(sp.firstAskedAt, portDelay) {
			return true
		}
		m.reviewBy(v, sp.firstAskedAt.Add(portDelay))
	}
	return false
}

// whyVacant explains a move from a holder that we knew only by its Lease, or
// from before a restart, and says since when the move was due.
func (m *Machine) whyVacant(v *vip) (Reason, instant) {
	p := v.subnet.peerNamed(v.standby.from)
	if p == nil {
		return HolderLetGo, m.now
	}
	byLease := v.byLeases() || !p.heard() && !v.ControlPlane
	switch why := m.ownCandidate(v).displaces(m.peerCandidate(v, p)); {
	case byLease && p.member.expired:
		return LeaseExpired, m.instantOf(p.member.heartbeat.RenewedAt)
	case why != "":
		return why, m.now
	case byLease:
		return Outranked, m.now
	case p.heardAt == 0:
		return HolderSilent, earliest(p.firstAskedAt, m.now)
	case p.state >= missing:
		return HolderSilent, p.heardAt
	default:
		return HolderLetGo, m.now
	}
}
