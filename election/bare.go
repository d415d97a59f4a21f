package election

import (
	"net/netip"
	"slices"
)

// A node may hold VIPs of a subnet in which it has no address of its own. Such a subnet is bare.
// Echo, hellos and the probes for a peer itself then use the link-local IPv6 addresses of the two
// nodes, whatever the VIP's family. Where one of them has none, Leases alone decide.

// Bare reports whether the node has no address of its own in the subnet.
func (p Presence) Bare() bool { return !p.Addr.IsValid() && p.MAC != MAC{} }

// subnets lists the link's subnets: first with our address in each, and then the bare ones.
func (l *link) subnets() []netip.Prefix { return slices.Concat(l.Addrs, l.Bare) }

// usedLinkLocal returns the link-local address if peers may need it: some node may have no other on the link.
func (l *link) usedLinkLocal() netip.Addr {
	if l.Named || slices.ContainsFunc(l.peers, func(p *peer) bool { return p.source == l.LinkLocal }) {
		return l.LinkLocal
	}
	return netip.Addr{}
}

func (l *link) presence(own netip.Prefix) Presence {
	p := Presence{Prefix: own.Masked(), MAC: l.MAC, Link: l.Name, LinkLocal: l.usedLinkLocal()}
	if slices.Contains(l.Addrs, own) {
		p.Addr = own.Addr()
	}
	return p
}

func (s *subnet) bare() bool { return !slices.Contains(s.link.Addrs, s.own) }

// endpoints returns where a peer in the subnet is probed, and from which address. If no pair of addresses
// will do, the peer gets no MAC, so that it is never probed.
func (s *subnet) endpoints(at Presence) (Presence, netip.Addr) {
	if !s.bare() && !at.Bare() {
		return at, s.own.Addr()
	}
	at.Addr = at.LinkLocal
	if !at.LinkLocal.IsValid() || !s.link.LinkLocal.IsValid() {
		at.MAC = MAC{}
	}
	return at, s.link.LinkLocal
}

// lacksLinkLocal reports whether the wire cannot decide in the subnet for want of our link-local address.
func (s *subnet) lacksLinkLocal() bool {
	return !s.link.LinkLocal.IsValid() &&
		(s.bare() || slices.ContainsFunc(s.peers, func(sp subnetPeer) bool { return sp.live() && sp.attachment.Bare() }))
}
