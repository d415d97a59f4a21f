package election

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base"
)

// link is one of our interfaces, and the peers that we probe through it.
type link struct {
	Link
	peers []*peer
	// watched says that the peers were probed in the last round.
	watched bool
	// drops counts the times that we may have lost a packet ourselves.
	drops uint
	// joinedAt is when the peers last grew in number.
	joinedAt instant
	// newPeerAt is when a peer was last heard for the first time, or again.
	newPeerAt instant
	// backlogAt is when a peer last said that it has new VIPs yet to claim.
	backlogAt instant
	// peerClaimedAt is when a peer last took a VIP that we were waiting to claim.
	peerClaimedAt instant

	// held are the VIPs that we hold here, and vips counts all that belong here.
	held vipList
	vips int

	contact
	outbox   outbox
	budget   budget
	schedule auditSchedule
}

// subnet is one of our subnets, on the most preferred link that has carrier.
type subnet struct {
	own   netip.Prefix // Our address, with the subnet's length; or a bare subnet.
	link  *link
	peers []subnetPeer
	vips  int
	// fallback is the Mode if Leases alone decide for the whole subnet, else empty.
	fallback Mode
}

// subnetPeer is a peer as a member of one of our subnets.
type subnetPeer struct {
	*peer
	attachment *attachment
}

// live reports whether a live Lease says that the peer is in the subnet.
func (s subnetPeer) live() bool { return s.attachment.Listed && !s.member.expired }

// SetLinks replaces the list of this node's links, most preferred first.
func (m *Machine) SetLinks(now time.Time, links []Link) {
	m.advance(now)
	if slices.EqualFunc(m.links, links, func(a *link, b Link) bool { return a.same(b) }) {
		return
	}
	first := m.links == nil // The carriers that we find at the start have not just returned.
	next, returned := []*link{}, []*link{}
	for _, spec := range links {
		l := m.link(spec.Index)
		if l == nil {
			l = &link{}
		}
		if l.Carrier && !spec.Carrier {
			l.downAt = m.now
		}
		if spec.Carrier && !l.Carrier && !first {
			returned = append(returned, l)
		}
		if spec.Gateway != l.Gateway {
			l.gatewayAnswers = false
		}
		l.Link = spec
		l.Addrs, l.Bare = slices.Clone(spec.Addrs), slices.Clone(spec.Bare)
		next = append(next, l)
	}
	m.links = next
	m.rebuild()
	m.askAllPeers() // Our MAC may have changed.
	m.beaconSoon()
	for _, l := range returned {
		m.carrierReturned(l)
	}
}

func (l *link) same(o Link) bool {
	return l.Index == o.Index && l.Name == o.Name && l.MAC == o.MAC && l.Carrier == o.Carrier &&
		l.Gateway == o.Gateway && l.AnswersAll == o.AnswersAll && slices.Equal(l.Addrs, o.Addrs) &&
		l.LinkLocal == o.LinkLocal && l.Named == o.Named && slices.Equal(l.Bare, o.Bare)
}

func (m *Machine) link(index int) *link {
	return base.Find(m.links, func(l *link) bool { return l.Index == index })
}

// rebuild works out the subnets and their peers afresh from links and Leases,
// and keeps what the wire has told us of peers that remain.
func (m *Machine) rebuild() {
	names := slices.Sorted(maps.Keys(m.members))
	m.subnets, m.peers = nil, nil
	for _, l := range m.links {
		former := l.peers
		l.peers, l.vips = nil, 0
		for _, own := range l.subnets() {
			known := func(s *subnet) bool { return s.own.Masked() == own.Masked() }
			if !l.Carrier || slices.ContainsFunc(m.subnets, known) {
				continue
			}
			s := &subnet{own: own, link: l}
			for _, name := range names {
				s.admit(m.members[name], former)
			}
			s.fallback = m.fallbackMode(s)
			m.subnets = append(m.subnets, s)
		}
		m.numberPairs(l, len(former))
		m.peers = append(m.peers, l.peers...)
	}
	for _, v := range m.all.vips {
		v.subnet = nil // The old subnet is gone, and its count of VIPs with it.
		m.assignSubnet(v)
	}
	m.rounds.next = m.now
	m.changed()
}

// admit adds a member to the subnet if it belongs there. Its attachments on one link
// share a peer, so that a dual-stack link costs no more probes than any other.
func (s *subnet) admit(mb *member, former []*peer) {
	i := slices.IndexFunc(mb.attachments, func(a attachment) bool { return a.Prefix.Overlaps(s.own) })
	if i < 0 {
		return
	}
	at, l := &mb.attachments[i], s.link
	matches := func(p *peer) bool { return p.member == mb && p.listed.Link == at.Link }
	p := base.Find(l.peers, matches)
	switch {
	case p == nil:
		p = base.Find(former, matches)
		if p == nil {
			p = &peer{member: mb, link: l}
		}
		p.locate(s.endpoints(at.Presence))
		l.peers = append(l.peers, p)
	case at.Listed && !mb.attachment(p.listed.Prefix).Listed:
		p.locate(s.endpoints(at.Presence))
	}
	if at.Heard && !p.heard() {
		p.state, p.met = alive, true // The peer answered before, so it counts as alive until its first burst fails.
	}
	at.Heard = p.heard()
	s.peers = append(s.peers, subnetPeer{p, at})
}

// subnetFor returns the subnet whose nodes share a VIP, or nil if we have none.
func (m *Machine) subnetFor(v VIP) *subnet {
	var best *subnet
	bestFit := -1
	for _, s := range m.subnets {
		fit := 0
		switch {
		case v.Link != 0 && v.Link != s.link.Index, v.ControlPlane && s.bare():
			continue
		case s.own.Contains(v.Addr):
			fit = 2 + s.own.Bits()
		case v.Link == 0:
			continue
		case s.own.Addr().Is4() == v.Addr.Is4():
			fit = 1
		}
		if fit > bestFit {
			best, bestFit = s, fit
		}
	}
	return best
}

// peerWith returns the subnet's peer that has a MAC, or nil.
func (s *subnet) peerWith(mac MAC) *peer {
	return base.Find(s.peers, func(sp subnetPeer) bool { return sp.has(mac) }).peer
}

func (s *subnet) peerNamed(name string) *peer {
	return base.Find(s.peers, func(sp subnetPeer) bool { return sp.name() == name }).peer
}

func (l *link) peerWith(mac MAC) *peer {
	return base.Find(l.peers, func(p *peer) bool { return p.has(mac) })
}

func (l *link) anyHeard() bool { return slices.ContainsFunc(l.peers, (*peer).heard) }
