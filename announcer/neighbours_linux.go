package announcer

import (
	"net/netip"

	"github.com/mdlayher/ndp"
	"golang.org/x/sys/unix"
)

// msgProbe makes a send look up its route and stop there. The unix package lacks the name.
const msgProbe = 0x10

// ipSockets let the Wire confirm neighbours and join multicast groups. They send and receive nothing.
type ipSockets struct {
	// v6 is -1 on a kernel without IPv6.
	v4, v6 int
	// groups counts the listeners of each multicast group that v6 has joined.
	groups map[unix.IPv6Mreq]int
}

func (s *ipSockets) open() (err error) {
	const kind = unix.SOCK_RAW | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
	s.groups = map[unix.IPv6Mreq]int{}
	s.v4, err = unix.Socket(unix.AF_INET, kind, unix.IPPROTO_RAW)
	s.v6, _ = unix.Socket(unix.AF_INET6, kind, unix.IPPROTO_RAW)
	return err
}

// Confirm tells the kernel that a neighbour on a link is reachable. The kernel would otherwise verify that
// by ARP every half minute, and for many neighbours in the same second. Without a route there, it does nothing.
func (w *Wire) Confirm(link int, addr netip.Addr) {
	const flags = unix.MSG_CONFIRM | msgProbe | unix.MSG_DONTROUTE
	if addr.Is4() {
		_ = unix.Sendto(w.ip.v4, nil, flags, &unix.SockaddrInet4{Addr: addr.As4()})
	} else {
		_ = unix.Sendto(w.ip.v6, nil, flags, &unix.SockaddrInet6{Addr: addr.As16(), ZoneId: uint32(link)})
	}
}

// Listen starts or stops the delivery of solicitations for an IPv6 address that this node need not have.
// Network cards and switches filter them by multicast group. The kernel allows some thousands of groups.
func (w *Wire) Listen(link int, addr netip.Addr, on bool) error {
	group, err := ndp.SolicitedNodeMulticast(addr)
	if err != nil {
		return err
	}
	request := unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(link)}
	listeners := w.ip.groups[request]
	switch {
	case on:
		w.ip.groups[request]++
		if listeners == 0 {
			return unix.SetsockoptIPv6Mreq(w.ip.v6, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, &request)
		}
	case listeners > 1:
		w.ip.groups[request]--
	default:
		delete(w.ip.groups, request)
		return unix.SetsockoptIPv6Mreq(w.ip.v6, unix.IPPROTO_IPV6, unix.IPV6_LEAVE_GROUP, &request)
	}
	return nil
}
