package election

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base"
)

// Snapshot is what a restarted agent needs to carry on without the API server.
// It is made for encoding/json, and shares nothing that the machine changes, so
// another goroutine may encode it.
type Snapshot struct {
	Leases []Lease `json:"leases"`
	VIPs   []VIP   `json:"vips"`
	// Memory is the rest, and is for Restore alone.
	Memory memory `json:"memory"`
}

type memory struct {
	ReachedAPI bool                    `json:"reachedAPI"`
	Nodes      map[string]Node         `json:"nodes,omitempty"`
	Peers      map[string]memberMemory `json:"peers,omitempty"`
	Holders    map[netip.Addr]string   `json:"holders,omitempty"`
	// HeldSince says when this node took each of its VIPs.
	HeldSince map[netip.Addr]time.Time `json:"heldSince,omitempty"`
}

type memberMemory struct {
	Attachments []attachment `json:"places,omitempty"`
	Proven      bool         `json:"proven,omitempty"`
	Expired     bool         `json:"expired,omitempty"`
}

// Snapshot costs time in proportion to the number of VIPs: take at most a few a second.
func (m *Machine) Snapshot() Snapshot {
	s := Snapshot{Memory: memory{
		ReachedAPI: m.api.reached,
		Nodes:      maps.Clone(m.nodes),
		Peers:      map[string]memberMemory{},
		Holders:    map[netip.Addr]string{},
		HeldSince:  map[netip.Addr]time.Time{},
	}}
	for _, name := range slices.Sorted(maps.Keys(m.members)) {
		mb := m.members[name]
		s.Leases = append(s.Leases, mb.lease)
		s.Memory.Peers[name] = memberMemory{slices.Clone(mb.attachments), mb.seenRenewing, mb.expired}
	}
	s.VIPs = base.Map(m.all.vips, func(v *vip) VIP { return v.VIP })
	for _, v := range m.all.vips {
		if v.active != nil {
			s.Memory.Holders[v.Addr] = m.self
			s.Memory.HeldSince[v.Addr] = m.timeOf(v.active.since)
		} else if v.standby.from != "" {
			s.Memory.Holders[v.Addr] = v.standby.from
		}
	}
	return s
}

// Restore loads a Snapshot taken since this node booted. It holds nothing by
// itself: Adopt what is still in the kernel. Once the caches have synced, remove
// those of s.VIPs and s.Leases that are gone.
func (m *Machine) Restore(now time.Time, s Snapshot) {
	m.advance(now)
	m.api.reached = m.api.reached || s.Memory.ReachedAPI
	maps.Copy(m.nodes, s.Memory.Nodes)
	for _, l := range s.Leases {
		if l.Node == m.self || m.members[l.Node] != nil {
			continue
		}
		saved := s.Memory.Peers[l.Node]
		mb := &member{lease: l, attachments: saved.Attachments, seenRenewing: saved.Proven, expired: saved.Expired}
		mb.heartbeat = mb.heartbeat.Observe(m.callerNow, l.Renewed, l.Duration)
		mb.updateAttachments()
		m.members[l.Node] = mb
	}
	m.rebuild()
	for _, spec := range s.VIPs {
		if !spec.Addr.IsValid() || m.vips[spec.Addr] != nil {
			continue
		}
		m.SetVIP(now, spec)
		v := m.vips[spec.Addr]
		if holder := s.Memory.Holders[spec.Addr]; holder == m.self {
			v.standby.wasOurs, v.standby.heldSince = true, m.instantOf(s.Memory.HeldSince[spec.Addr])
		} else {
			v.standby.from = holder
		}
	}
}
