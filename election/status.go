package election

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base"
)

// Status describes one VIP. An unknown one has the Reason Removed.
func (m *Machine) Status(addr netip.Addr) Status {
	v := m.vips[addr]
	switch {
	case v == nil:
		return Status{Reason: Removed}
	case v.subnet == nil:
		return Status{Reason: noSubnet}
	}
	status := Status{Reason: waiting}
	if v.foreign != (MAC{}) && !m.ownedByAnother(v.foreign, nil) {
		status.Conflict = v.foreign
	}
	switch s := v.standby; {
	case v.active != nil:
		status.Reason, status.Holder = Holding, m.self
	case s.holder != nil || s.deferring:
		status.Reason, status.Holder = standingBy, s.from
	case status.Conflict != MAC{} || m.now < s.retryAt:
		status.Reason = addressInUse
	case !m.api.reached && !v.ControlPlane:
		status.Reason = noAPI
	case m.ownCandidate(v).Barred:
		status.Reason = Ineligible
	default:
		status.Deaf = m.deaf(v.link) && !m.within(v.onLinkAt, recentPeriod)
	}
	return status
}

// Subnets describes this node's subnets.
func (m *Machine) Subnets() []SubnetStatus {
	return base.Map(m.subnets, (*subnet).status)
}

func (s *subnet) status() SubnetStatus {
	out := SubnetStatus{Prefix: s.own.Masked(), Mode: s.fallback}
	var slow []string
	for _, sp := range s.peers {
		if sp.state == alive && sp.echo.lastingLoss {
			slow = append(slow, sp.name())
		}
		if s.fallback == peerLeasesOnly && sp.leasesOnly() || s.fallback == "" && sp.state == unheard && sp.live() {
			out.Culprits = append(out.Culprits, sp.name())
		}
	}
	switch {
	case out.Mode != "":
	case len(out.Culprits) > 0:
		out.Mode = PeerUnheard
	case len(slow) > 0:
		out.Mode, out.Culprits = NoEcho, slow
	default:
		out.Mode = Wire
	}
	return out
}

// Leases returns the other nodes' Leases in the order of their names, including those that Restore loaded.
func (m *Machine) Leases() (all []Lease) {
	for _, name := range slices.Sorted(maps.Keys(m.members)) {
		if mb := m.members[name]; !mb.leaseless() {
			all = append(all, mb.lease)
		}
	}
	return all
}

// Expired names, in order, the other nodes whose Leases have run out. None does
// while this node is out of touch with the API server.
func (m *Machine) Expired() (nodes []string) {
	for name, mb := range m.members {
		if mb.expired && !mb.leaseless() {
			nodes = append(nodes, name)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// Lease returns what this node should publish; the caller fills in Instance,
// Duration and Renewed. Write it at once when it is no longer Same as the last
// one, and otherwise every half Duration or sooner.
func (m *Machine) Lease() Lease {
	lease := Lease{Node: m.self, Drained: m.nodes[m.self].Drained || m.leaving()}
	for _, s := range m.subnets {
		at := s.link.presence(s.own)
		at.Mode = s.status().Mode
		lease.Subnets = append(lease.Subnets, at)
	}
	for _, l := range m.links {
		for _, own := range l.subnets() {
			if !l.Carrier {
				lease.Unplugged = append(lease.Unplugged, l.presence(own))
			}
		}
		listed := slices.ContainsFunc(lease.Subnets, func(p Presence) bool { return p.MAC == l.MAC })
		if !listed && l.MAC != (MAC{}) && !slices.Contains(lease.OtherMACs, l.MAC) {
			lease.OtherMACs = append(lease.OtherMACs, l.MAC)
		}
	}
	return lease
}

// MayStretch reports whether the Lease may be a long one, because no failover
// waits for it: in each subnet the wire decides, or there is no VIP, or no peer.
func (m *Machine) MayStretch() bool {
	return !slices.ContainsFunc(m.subnets, func(s *subnet) bool {
		return s.vips > 0 && s.status().Mode.ByLeases() && slices.ContainsFunc(s.peers, subnetPeer.live)
	})
}

// CutOffAt returns when this node was last paused, or cut off from a link that has VIPs.
func (m *Machine) CutOffAt() time.Time {
	var at instant
	for _, l := range m.links {
		switch {
		case l.vips == 0:
		case l.isolated():
			at = m.now
		default:
			at = max(at, l.cutOffAt)
		}
	}
	return m.timeOf(at)
}
