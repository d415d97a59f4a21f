package election

import (
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base/timers"
)

// forgetAfter is how long we remember a node whose Lease was deleted. Its kernel
// may answer for a VIP until the address lifetime ends, and must not be taken
// for a foreign host meanwhile.
const forgetAfter = 10 * time.Minute

// apiState is what we know of our own contact with the API server.
type apiState struct {
	reached   bool // At some time since this node booted.
	inTouch   bool
	updatedAt instant   // When the API server last told us anything.
	renewed   time.Time // The Renewed of our own Lease, as the watch last gave it.
	// renewalOverdue is when the next of our own renewals should have come back.
	renewalOverdue instant
}

// member is another node that has, or recently had, a Lease; or that sends beacons.
type member struct {
	lease Lease
	// attachments are the Lease's subnets, and any others where we have heard the node.
	// The node may be back there before its Lease can say so.
	attachments []attachment
	// seenRenewing says that we saw the Lease being written. One that was merely listed
	// may be a dead node's.
	seenRenewing bool
	// heartbeat ages the Lease. The Lease counts as expired only once [Machine.ownRenewal] has confirmed that.
	heartbeat timers.Heartbeat
	expired   bool
	writtenAt instant // When we last saw the Lease change.
	expiresAt instant // Set once the Lease is overdue although the API server works.
	forgetAt  instant // Set while there is no Lease.
	control   controlNode
}

// attachment is a member's presence in one subnet. Listed says that its Lease has the subnet now, and
// Heard that the member has ever answered there.
type attachment struct {
	Presence
	Listed bool `json:"listed,omitempty"`
	Heard  bool `json:"heard,omitempty"`
}

// SetAPI says whether we are in touch with the API server. Pass true once the
// caches have synced, all that they hold has been passed in, and our Lease has
// been written; false when a renewal fails; true again when one succeeds.
func (m *Machine) SetAPI(now time.Time, inTouch bool) {
	m.advance(now)
	if inTouch == m.api.inTouch {
		return
	}
	m.api.inTouch, m.api.reached = inTouch, m.api.reached || inTouch
	m.restartAgeing()
	m.changed()
}

// SetLease reports each version of each node's Lease as the watch delivers it,
// our own included: a peer's Lease expires only after one of our own renewals
// has come back, which proves that the API server and the watch work.
func (m *Machine) SetLease(now time.Time, l Lease) {
	m.advance(now)
	if l.Node == m.self {
		m.ownRenewal(l)
		return
	}
	mb := m.members[l.Node]
	if mb == nil {
		mb = &member{}
		m.members[l.Node] = mb
	}
	same := mb.lease.Same(l)
	if same && mb.lease.Renewed.Equal(l.Renewed) && mb.lease.Duration == l.Duration {
		return
	}
	needsRebuild := !same || mb.expired || m.api.inTouch && !mb.seenRenewing
	m.api.updatedAt = m.now
	if !same {
		for _, at := range l.Subnets {
			m.dropAliases(l.Node, at.Addr)
		}
		mb.control.presences = nil
	}
	mb.lease, mb.writtenAt, mb.seenRenewing = l, m.now, mb.seenRenewing || m.api.inTouch
	mb.heartbeat = mb.heartbeat.Observe(m.callerNow, l.Renewed, l.Duration)
	mb.expired, mb.expiresAt, mb.forgetAt = false, 0, 0
	if needsRebuild {
		mb.updateAttachments()
		m.rebuild()
	}
}

// RemoveLease reports that a node's Lease was deleted.
func (m *Machine) RemoveLease(now time.Time, node string) {
	m.advance(now)
	if mb := m.members[node]; mb != nil && mb.forgetAt == 0 {
		m.api.updatedAt = m.now
		mb.expired, mb.expiresAt, mb.forgetAt = true, 0, m.now.Add(forgetAfter)
		m.rebuild()
	}
}

// RemoveLeasesBut is RemoveLease for each node that has no Lease, such as one that Restore loaded.
func (m *Machine) RemoveLeasesBut(now time.Time, hasLease func(node string) bool) {
	for node := range m.members {
		if !hasLease(node) {
			m.RemoveLease(now, node)
		}
	}
}

// SetNode reports the state of a Node, ours included. For a Node that is gone,
// pass Node{Deleted: true}.
func (m *Machine) SetNode(now time.Time, name string, n Node) {
	m.advance(now)
	if n.Deleted && name != m.self && m.members[name] == nil {
		n = Node{} // Nothing would ever remove the entry.
	}
	if m.nodes[name] == n {
		return
	}
	if n == (Node{}) {
		delete(m.nodes, name)
	} else {
		m.nodes[name] = n
	}
	if name == m.self {
		m.beaconSoon()
	}
	m.api.updatedAt = m.now
	m.changed()
}

func (mb *member) updateAttachments() {
	var attachments []attachment
	add := func(p Presence, listed bool) {
		if !slices.ContainsFunc(attachments, func(o attachment) bool { return o.Prefix == p.Prefix }) {
			old := mb.attachment(p.Prefix)
			if old != nil && !p.LinkLocal.IsValid() {
				p.LinkLocal = old.LinkLocal // A link that is set down loses it. Unprobed, the node would never be found dead.
			}
			attachments = append(attachments, attachment{Presence: p, Listed: listed, Heard: old != nil && old.Heard})
		}
	}
	for _, p := range mb.lease.Subnets {
		// A node may have come back with another address while it cannot write its Lease.
		if i := slices.IndexFunc(mb.control.presences, func(o Presence) bool { return o.Prefix == p.Prefix }); i >= 0 {
			p.Addr, p.MAC = mb.control.presences[i].Addr, mb.control.presences[i].MAC
		}
		add(p, true)
	}
	for _, p := range mb.control.presences {
		add(p, false)
	}
	for _, p := range mb.lease.Unplugged {
		add(p, false)
	}
	for _, old := range mb.attachments {
		if old.Heard {
			add(old.Presence, false)
		}
	}
	mb.attachments = attachments
}

func (mb *member) attachment(prefix netip.Prefix) *attachment {
	for i := range mb.attachments {
		if mb.attachments[i].Prefix == prefix {
			return &mb.attachments[i]
		}
	}
	return nil
}

func (mb *member) hasMAC(mac MAC) bool {
	return slices.Contains(mb.lease.OtherMACs, mac) ||
		slices.ContainsFunc(mb.attachments, func(p attachment) bool { return p.MAC == mac })
}

// ownRenewal takes note that one of our own renewals came back. Leases are renewed at
// half their duration, so one that is three quarters old is overdue. Its writer
// gets one more quarter from now, in case the API server had stalled
// and our request merely got through first.
func (m *Machine) ownRenewal(own Lease) {
	if own.Renewed.Equal(m.api.renewed) {
		return
	}
	m.api.renewed = own.Renewed
	if m.reached(m.api.renewalOverdue) {
		m.restartAgeing()
	}
	m.api.updatedAt, m.api.renewalOverdue = m.now, m.now.Add(own.Duration*3/4)
	if !m.api.inTouch {
		return
	}
	for _, mb := range m.members {
		lastChance := m.now.Add(mb.lease.Duration / 4)
		if !mb.expired && mb.expiresAt == 0 && !mb.heartbeat.Alive(m.timeOf(lastChance)) {
			mb.expiresAt = lastChance
		}
	}
}

// restartAgeing gives every live Lease its whole duration again, because we may
// have missed renewals, or the peers may have been unable to write them.
func (m *Machine) restartAgeing() {
	for _, mb := range m.members {
		if !mb.expired {
			mb.heartbeat.RenewedAt, mb.expiresAt = m.callerNow, 0
		}
	}
}

func (m *Machine) ageLeases() {
	changed := false
	for name, mb := range m.members {
		switch {
		case m.reached(mb.expiresAt):
			mb.expired, mb.expiresAt, changed = true, 0, true
		case !m.reached(mb.forgetAt):
		case slices.ContainsFunc(m.peers, func(p *peer) bool { return p.member == mb && len(p.holds.vips) > 0 }):
			mb.forgetAt = m.now.Add(forgetAfter)
		default:
			delete(m.members, name)
			if m.nodes[name].Deleted {
				delete(m.nodes, name)
			}
			changed = true
		}
	}
	if changed {
		m.rebuild()
	}
}

func (m *Machine) nextExpiry() (at instant) {
	for _, mb := range m.members {
		at = earliest(at, mb.expiresAt, mb.forgetAt)
	}
	return at
}
