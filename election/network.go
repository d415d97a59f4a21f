package election

import (
	"maps"
	"net/netip"
	"slices"
	"time"
)

// link is one of our interfaces, and the peers that we probe through it.
type link struct {
	Link
	peers []*peer
	// drops counts the times that we may have lost a packet ourselves.
	drops uint
	// heardAt and gatewayAt are the last replies from anyone, and from the gateway.
	heardAt, gatewayAt time.Time
	// alone says that every peer fell silent, and the gateway with them.
	alone bool
	// cutOffAt is when we last came back from being cut off, and upAt when the
	// carrier last returned.
	cutOffAt, upAt time.Time
	// takeoverAt is when a peer last announced a VIP that we were waiting to claim.
	takeoverAt time.Time
}

// subnet is one of our subnets, on the most preferred link that has carrier.
type subnet struct {
	own   netip.Prefix // Our address, with the subnet's length.
	link  *link
	seats []seat
	vips  int
	// fallback is the Mode if Leases alone decide for the whole subnet, else empty.
	fallback Mode
}

// seat is a peer's place in one of our subnets.
type seat struct {
	*peer
	place *place
}

// live reports whether a live Lease says that the peer is in the subnet.
func (s seat) live() bool { return s.place.Listed && !s.member.expired }

// SetLinks replaces the list of this node's links, most preferred first.
func (m *Machine) SetLinks(now time.Time, links []Link) {
	m.advance(now)
	if slices.EqualFunc(m.links, links, func(a *link, b Link) bool { return a.same(b) }) {
		return
	}
	next := make([]*link, len(links))
	for i, spec := range links {
		l := m.link(spec.Index)
		if l == nil {
			l = &link{}
		}
		if spec.Carrier && !l.Carrier && m.links != nil {
			l.upAt, l.cutOffAt = m.now, m.now
		}
		l.Link = spec
		l.Addrs = slices.Clone(spec.Addrs)
		next[i] = l
	}
	m.links = next
	m.rebuild()
}

func (l *link) same(o Link) bool {
	return l.Index == o.Index && l.Name == o.Name && l.MAC == o.MAC && l.Carrier == o.Carrier &&
		l.Gateway == o.Gateway && l.AnswersAll == o.AnswersAll && slices.Equal(l.Addrs, o.Addrs)
}

func (m *Machine) link(index int) *link {
	for _, l := range m.links {
		if l.Index == index {
			return l
		}
	}
	return nil
}

// rebuild works out the subnets and their peers afresh from links and Leases,
// and keeps what the wire has told us of peers that remain.
func (m *Machine) rebuild() {
	names := slices.Sorted(maps.Keys(m.members))
	m.subnets = nil
	for _, l := range m.links {
		former := l.peers
		l.peers = nil
		for _, own := range l.Addrs {
			known := func(s *subnet) bool { return s.own.Masked() == own.Masked() }
			if !l.Carrier || slices.ContainsFunc(m.subnets, known) {
				continue
			}
			s := &subnet{own: own, link: l}
			for _, name := range names {
				s.seat(m.members[name], former)
			}
			s.fallback = m.fallbackMode(s)
			m.subnets = append(m.subnets, s)
		}
	}
	for _, v := range m.all {
		v.subnet = nil // It no longer counts towards any.
		m.place(v)
	}
	m.rounds.resume(m.now)
	m.changed()
}

// seat adds a member to the subnet if it belongs there. Its places on one link
// share a peer, so that a dual-stack link costs no more probes than any other.
func (s *subnet) seat(mb *member, former []*peer) {
	i := slices.IndexFunc(mb.places, func(p place) bool { return p.Prefix.Overlaps(s.own) })
	if i < 0 {
		return
	}
	at, l := &mb.places[i], s.link
	matches := func(p *peer) bool { return p.member == mb && p.listed.Link == at.Link }
	var p *peer
	if i := slices.IndexFunc(l.peers, matches); i >= 0 {
		p = l.peers[i]
		if at.Listed && !mb.place(p.listed.Prefix).Listed {
			p.locate(at.Presence)
		}
	} else {
		if i := slices.IndexFunc(former, matches); i >= 0 {
			p = former[i]
		} else {
			p = &peer{member: mb, link: l}
		}
		p.locate(at.Presence)
		l.peers = append(l.peers, p)
	}
	if at.Heard && !p.heard() {
		p.state = alive // Until its first burst says otherwise.
	}
	at.Heard = p.heard()
	s.seats = append(s.seats, seat{p, at})
}

// subnetFor returns the subnet whose nodes share a VIP, or nil if we have none.
func (m *Machine) subnetFor(v VIP) *subnet {
	var best *subnet
	bestFit := -1
	for _, s := range m.subnets {
		fit := 0
		switch {
		case v.Link != 0 && v.Link != s.link.Index:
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
	for _, st := range s.seats {
		if st.mac == mac || st.member.hasMAC(mac) {
			return st.peer
		}
	}
	return nil
}

func (s *subnet) peerNamed(name string) *peer {
	for _, st := range s.seats {
		if st.name() == name {
			return st.peer
		}
	}
	return nil
}

func (l *link) anyAlive() bool {
	return slices.ContainsFunc(l.peers, func(p *peer) bool { return p.state == alive })
}

func (l *link) anyHeard() bool { return slices.ContainsFunc(l.peers, (*peer).heard) }
