package election

import (
	"cmp"
	"net/netip"
	"time"

	"purelb/internal/base"
)

// lastingDuplicate is how long a duplicate must have stood before it is reported.
const lastingDuplicate = 2 * time.Second

// Trouble is a fault of the network that the election cannot mend.
type Trouble struct {
	Kind TroubleKind `json:"kind"`
	// Addr is the VIP, unless the trouble is with a whole peer.
	Addr netip.Addr `json:"address,omitzero"`
	// Peer names the other node.
	Peer string `json:"peer"`
	// Link names this node's interface.
	Link string `json:"link"`
}

// TroubleKind says what is wrong. The values are stored in Leases.
type TroubleKind string

const (
	// StaleCopy: the peer answers for a VIP that this node holds, and no agent there lets go of it.
	StaleCopy TroubleKind = "StaleCopy"
	// Split: this node took a VIP from a silent peer that still renews its Lease, and so still holds the VIP too.
	Split TroubleKind = "Split"
	// Unanswered: the peer holds a VIP, and answers ARP for its own address but not for that.
	Unanswered TroubleKind = "Unanswered"
	// RequestsDropped: the peer lives, but ARP between it and this node is lost.
	RequestsDropped TroubleKind = "RequestsDropped"
	// AnnouncementsDropped: many announcements that the peer has recently sent did not arrive.
	AnnouncementsDropped TroubleKind = "AnnouncementsDropped"
)

// Troubles lists what is wrong now, in a stable order. It looks at every VIP, and Revision does not
// cover it: call it every few seconds.
func (m *Machine) Troubles() (all []Trouble) {
	for _, p := range m.peers {
		switch {
		case p.state != alive || !p.link.watched:
		case p.arp.dropped && len(p.holds.vips) > 0:
			all = append(all, Trouble{Kind: RequestsDropped, Peer: p.name(), Link: p.link.Name})
		case m.within(p.arp.burstLostAt, burstMemory):
			all = append(all, Trouble{Kind: AnnouncementsDropped, Peer: p.name(), Link: p.link.Name})
		}
	}
	for _, v := range m.all.vips {
		if kind, peer := m.troubleWith(v); kind != "" {
			all = append(all, Trouble{kind, v.Addr, peer, v.link.Name})
		}
	}
	base.Sort(all, func(a, b Trouble) int { return cmp.Or(a.Addr.Compare(b.Addr), cmp.Compare(a.Peer, b.Peer)) })
	return all
}

func (m *Machine) troubleWith(v *vip) (kind TroubleKind, peer string) {
	t := v.active
	switch {
	case v.subnet == nil || v.byLeases():
	case v.standby.unanswered:
		return Unanswered, v.standby.from
	case t == nil:
	case t.rival != nil || t.displaced != nil:
		if other := cmp.Or(t.rival, t.displaced); other.state == alive && !m.within(t.rivalSince, lastingDuplicate) {
			return StaleCopy, other.name()
		}
	case t.takenFrom != "":
		for _, sp := range v.subnet.peers {
			if sp.name() == t.takenFrom && sp.state == dead && sp.live() && sp.member.lease.Instance == sp.death.instance &&
				sp.member.writtenAt.Sub(sp.death.at) > lastingDuplicate && !m.subnetCandidate(v, sp).Barred {
				return Split, sp.name()
			}
		}
	}
	return "", ""
}
