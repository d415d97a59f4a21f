package bgp

import (
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"purelb/announcer"
	"purelb/crds/bgpv1"
	"purelb/internal/base"
)

// imports is what the interfaces listed for import have given.
type imports struct {
	interfaces []bgpv1.InterfaceStatus
	// foreign holds the addresses that are not ours, with their interfaces.
	foreign map[netip.Prefix]string
	// ours tells, by interface, whether our own addresses on it are advertised.
	ours map[string]bool
}

// readHost reads the node's links, and imports their addresses.
func (l *loop) readHost() (err error) {
	if l.host == nil {
		l.host, err = announcer.Open()
		if err != nil {
			return err
		}
	}
	start, oldLinks := time.Now(), l.links
	links, err := l.host.Read()
	if err != nil {
		return err
	}
	l.links = links
	l.rereadAt = time.Now().Add(min(max(50*time.Since(start), 50*time.Millisecond), time.Second))
	l.hostStale = false
	old := l.imports
	l.imports = l.readImports()
	// Reading the routes for a report costs more with each of them, so an idle node must not.
	if !maps.Equal(old.foreign, l.imports.foreign) || !slices.Equal(old.interfaces, l.imports.interfaces) {
		l.report.stale = true
	}
	for name := range old.ours {
		if interfaceStatus(name, oldLinks.Named(name)) != interfaceStatus(name, l.links.Named(name)) {
			l.report.stale = true
		}
	}
	for p := range l.imports.foreign {
		l.table.add(Route{Prefix: p.Masked()})
	}
	for p := range old.foreign {
		l.table.remove(Route{Prefix: p.Masked()})
	}
	for _, a := range l.own {
		if was, is := old.ours[a.Interface], l.importsOurs(a.Interface); is && !was {
			l.table.add(a.Routes...)
		} else if was && !is {
			l.table.remove(a.Routes...)
		}
	}
	return nil
}

func (l *loop) readImports() imports {
	in := imports{foreign: map[netip.Prefix]string{}, ours: map[string]bool{}}
	var followed []int
	for _, link := range l.links {
		if !matchesAny(l.config.Import, link.Name) {
			continue
		}
		followed = append(followed, link.Index)
		in.interfaces = append(in.interfaces, interfaceStatus(link.Name, &link))
		for _, a := range link.Addresses {
			if ip := a.Prefix.Addr(); ip.IsGlobalUnicast() && !a.Failed && !a.Ours && l.own[ip] == nil {
				in.foreign[a.Prefix] = link.Name
			}
		}
	}
	l.host.Follow(followed...)
	for _, glob := range l.config.Import {
		if !slices.ContainsFunc(l.links, func(link announcer.Link) bool { return matchesAny([]string{glob}, link.Name) }) {
			in.interfaces = append(in.interfaces, interfaceStatus(glob, nil))
		}
	}
	return in
}

// importsOurs reports whether our addresses on an interface are advertised. The
// answer holds until the next readHost, so that the table's counts stay right.
func (l *loop) importsOurs(name string) bool {
	yes, known := l.imports.ours[name]
	if !known && l.imports.ours != nil && l.config != nil {
		yes = l.config.ImportRemote || matchesAny(l.config.Import, name)
		l.imports.ours[name] = yes
	}
	return yes
}

func (l *loop) setOwn(addr netip.Addr, a *Announcement) {
	if a != nil && l.importsOurs(a.Interface) {
		l.table.add(a.Routes...)
	}
	if old := l.own[addr]; old != nil && l.imports.ours[old.Interface] {
		l.table.remove(old.Routes...)
	}
	l.own[addr] = a
	if a == nil {
		delete(l.own, addr)
	}
	l.report.stale = true
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		ok, _ := path.Match(glob, name) // Globs are checked when they are read.
		return ok
	})
}

func interfaceStatus(name string, link *announcer.Link) bgpv1.InterfaceStatus {
	s := bgpv1.InterfaceStatus{Name: name, Exists: link != nil, OperState: "down"}
	// The bridge that stands in for a dummy link has no ports, and so no carrier.
	if link != nil && (link.Carrier || link.Created) {
		s.OperState = "up"
	}
	return s
}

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
	peer := s.addr
	if s.Range.IsValid() {
		peer = s.Range.Addr()
	}
	hops := nextHops{Family: IPv4Unicast}
	if peer.Is4() {
		hops.Family = IPv6Unicast
	}
	// A link-local session shares no IPv4 subnet with its peer.
	if !peer.IsValid() || peer.Zone() != "" || !s.Carries(hops.Family) {
		return nextHops{}
	}
	isVIP := func(a netip.Addr) bool { return l.own[a] != nil }
	out := routeTo(peer).link
	for _, wantSource := range []bool{true, false} {
		for _, link := range l.links {
			hasSource := slices.ContainsFunc(link.Addresses, func(a announcer.Address) bool { return a.Prefix.Addr() == s.Source })
			if wantSource && !hasSource || !wantSource && link.Index != out {
				continue
			}
			own := base.Map(link.Own(isVIP), netip.Prefix.Addr)
			// A loopback or routed link has only host addresses.
			for _, a := range link.Addresses {
				if !a.Ours && !a.Failed && !a.Deprecated && !isVIP(a.Prefix.Addr()) {
					own = append(own, a.Prefix.Addr())
				}
			}
			if i := slices.IndexFunc(own, func(a netip.Addr) bool { return a.IsGlobalUnicast() && a.Is4() != peer.Is4() }); i >= 0 {
				hops.Addr = own[i]
				return hops
			}
		}
	}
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
