package bgp

import (
	"cmp"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"purelb/announcer"
	"purelb/internal/base"
)

// nextHops says what to do with the routes of the family that is not the
// connection's own. GoBGP would give them the connection's address.
type nextHops struct {
	// Family is that other family, and empty if the session does not carry it.
	Family string
	// Addr is the node's address of that family on the link to the peer, if any.
	Addr netip.Addr
}

// holdsBack reports whether the routes cannot be sent. IPv4 routes can have an
// IPv6 next hop (RFC 8950), but not the other way round.
func (h nextHops) holdsBack() bool { return h.Family == IPv6Unicast && !h.Addr.IsValid() }

func (l *loop) nextHops(s *session) nextHops {
	peer := cmp.Or(s.Range.Addr(), s.addr)
	hops := nextHops{Family: IPv4Unicast}
	if peer.Is4() {
		hops.Family = IPv6Unicast
	}
	// A link-local session shares no IPv4 subnet with its peer.
	if !peer.IsValid() || peer.Zone() != "" || !s.Carries(hops.Family) {
		return nextHops{}
	}
	isVIP := func(a netip.Addr) bool { return l.own[a] != nil }
	hasSource := func(link announcer.Link) bool {
		return slices.ContainsFunc(link.Addresses, func(a announcer.Address) bool { return a.Prefix.Addr() == s.Source })
	}
	out := routeTo(peer).link
	toPeer := base.Filter(l.links, func(link announcer.Link) bool { return link.Index == out })
	var own []netip.Addr
	for _, link := range append(base.Filter(l.links, hasSource), toPeer...) {
		own = append(own, base.Map(link.Own(isVIP), netip.Prefix.Addr)...)
		// A loopback or routed link has only host addresses.
		for _, a := range link.Addresses {
			if !a.Ours && !a.Failed && !a.Deprecated && !isVIP(a.Prefix.Addr()) {
				own = append(own, a.Prefix.Addr())
			}
		}
	}
	hops.Addr = base.Find(own, func(a netip.Addr) bool { return a.IsGlobalUnicast() && a.Is4() != peer.Is4() })
	return hops
}

// egress is how the kernel would reach an address. link is 0 if it would not.
type egress struct {
	link            int
	source, gateway netip.Addr
}

func routeTo(a netip.Addr) egress {
	routes, err := netlink.RouteGetWithOptions(a.AsSlice(), &netlink.RouteGetOptions{Oif: a.Zone()})
	if err != nil || len(routes) == 0 {
		return egress{}
	}
	return egress{link: routes[0].LinkIndex, source: toAddr(routes[0].Src), gateway: toAddr(routes[0].Gw)}
}

func toAddr(ip net.IP) netip.Addr {
	a, _ := netip.AddrFromSlice(ip)
	return a.Unmap()
}
