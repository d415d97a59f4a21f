package announcer

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"purelb/internal/base"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// A node that speaks BGP may have a million routes, and the kernel walks them all even for a filtered
// listing. So nothing here lists a whole table, and the cost does not depend on the number of routes.

// route is what we read of one route.
type route struct {
	prefix   netip.Prefix
	table    uint32
	protocol uint8
	unicast  bool
	metric   uint32
	hops     []nextHop
}

// nextHop has no gateway if the route leads straight to the link.
type nextHop struct {
	link    int
	gateway netip.Addr
}

// readRoutes fills in each link's default routes, and the on-link routes that cover its host addresses.
func (c *rtConn) readRoutes(links map[int]*Link) error {
	defaults4, err := defaultRoutes4()
	if err != nil {
		return err
	}
	markDefaults(defaults4, links)

	var defaults6 []route
	for _, l := range links {
		if r, ok := c.defaultRoute6(l.Index); ok {
			defaults6 = append(defaults6, r)
		}
		for _, a := range l.Addresses {
			if !l.Neighbours || a.Ours || !a.Prefix.IsSingleIP() {
				continue
			}
			if subnet, ok := c.onLinkRoute(l.Index, a.Prefix.Addr()); ok && !slices.Contains(l.onLink, subnet) {
				l.onLink = append(l.onLink, subnet)
			}
		}
	}
	markDefaults(defaults6, links)
	return nil
}

// markDefaults records the default routes of one family on their links.
func markDefaults(routes []route, links map[int]*Link) {
	base.Sort(routes, func(a, b route) int { return cmp.Compare(a.metric, b.metric) })
	for _, r := range routes {
		for _, hop := range r.hops {
			l := links[hop.link]
			if l == nil {
				continue
			}
			l.Default = l.Default || r.metric == routes[0].metric
			if hop.gateway.IsValid() && !slices.Contains(l.Gateways, hop.gateway) {
				l.Gateways = append(l.Gateways, hop.gateway)
			}
		}
	}
}

// defaultRoutes4 returns the main table's IPv4 default routes. The kernel lists a table in the order of
// its addresses, and only as fast as we read, so we stop at the first route that is past 0.0.0.0. The only
// way to stop a listing is to close its socket.
func defaultRoutes4() ([]route, error) {
	c, err := dialRoute()
	if err != nil {
		return nil, err
	}
	defer unix.Close(c.fd)
	c.filterListings()
	req := request(unix.RTM_GETROUTE, unix.NLM_F_DUMP, &nl.RtMsg{RtMsg: unix.RtMsg{Family: unix.AF_INET, Table: unix.RT_TABLE_MAIN}})
	var defaults []route
	err = c.doWhile(req, func(body []byte) bool {
		r, ok := parseRoute(body)
		if !ok || r.table != unix.RT_TABLE_MAIN {
			return true
		}
		if r.unicast && r.prefix.Bits() == 0 {
			defaults = append(defaults, r)
		}
		return r.prefix.Addr().IsUnspecified()
	})
	// A namespace has no main table until its first route.
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return nil, fmt.Errorf("list the default routes: %w", err)
	}
	return defaults, nil
}

// unassigned6 are addresses in parts of the IPv6 space that are not in use, which a default route alone
// should cover. There are two in case a site routes one of them.
var unassigned6 = []netip.Addr{netip.MustParseAddr("4000::"), netip.MustParseAddr("e000::")}

// defaultRoute6 returns the main table's best IPv6 default route through a link. The kernel lists IPv6
// default routes last, so we look one up.
func (c *rtConn) defaultRoute6(link int) (route, bool) {
	for _, addr := range unassigned6 {
		r, ok := c.lookUp(link, addr)
		if !ok || r.prefix.Bits() == 0 {
			return r, ok && r.unicast && r.table == unix.RT_TABLE_MAIN
		}
	}
	return route{}, false
}

// onLinkRoute returns the narrowest subnet around one of the node's addresses that is routed straight to
// the link. A lookup of the address itself finds only that it is ours, so we look up ever more distant
// neighbours, until the route to one of them covers the address too.
func (c *rtConn) onLinkRoute(link int, addr netip.Addr) (netip.Prefix, bool) {
	for bit := addr.BitLen() - 1; bit > 0; bit-- {
		neighbour := addr.AsSlice()
		neighbour[bit/8] ^= 0x80 >> (bit % 8)
		target, _ := netip.AddrFromSlice(neighbour)
		r, ok := c.lookUp(link, target)
		if !ok {
			break
		}
		if r.prefix.Contains(addr) {
			return r.prefix, r.unicast && r.prefix.Bits() > 0 && slices.Contains(r.hops, nextHop{link: link})
		}
	}
	return netip.Prefix{}, false
}

// lookUp returns the route that the kernel would take to addr through a link. The kernel has an error
// for each reason why there is none, and the reason does not matter here.
func (c *rtConn) lookUp(link int, addr netip.Addr) (found route, ok bool) {
	msg := unix.RtMsg{Family: uint8(familyOf(addr)), Dst_len: uint8(addr.BitLen()), Flags: unix.RTM_F_FIB_MATCH}
	req := request(unix.RTM_GETROUTE, unix.NLM_F_ACK,
		&nl.RtMsg{RtMsg: msg}, nl.NewRtAttr(unix.RTA_DST, addr.AsSlice()), nl.NewRtAttr(unix.RTA_OIF, nl.Uint32Attr(uint32(link))))
	err := c.do(req, func(body []byte) { found, ok = parseRoute(body) })
	return found, ok && err == nil
}

func parseRoute(body []byte) (route, bool) {
	if len(body) < unix.SizeofRtMsg {
		return route{}, false
	}
	msg := nl.DeserializeRtMsg(body)
	attrs, err := nl.ParseRouteAttr(body[unix.SizeofRtMsg:])
	if err != nil {
		return route{}, false
	}
	r := route{table: uint32(msg.Table), protocol: msg.Protocol, unicast: msg.Type == unix.RTN_UNICAST}
	destination := netip.IPv6Unspecified()
	if msg.Family == unix.AF_INET {
		destination = netip.IPv4Unspecified()
	}
	for _, attr := range attrs {
		switch attr.Attr.Type {
		case unix.RTA_DST:
			destination, _ = netip.AddrFromSlice(attr.Value)
		case unix.RTA_TABLE:
			r.table = nl.NativeEndian().Uint32(attr.Value)
		case unix.RTA_PRIORITY:
			r.metric = nl.NativeEndian().Uint32(attr.Value)
		case unix.RTA_OIF:
			r.hops = append(r.hops, nextHop{int(nl.NativeEndian().Uint32(attr.Value)), gatewayIn(attrs)})
		case unix.RTA_MULTIPATH:
			r.hops = append(r.hops, parseHops(attr.Value)...)
		}
	}
	r.prefix = netip.PrefixFrom(destination, int(msg.Dst_len))
	return r, r.prefix.IsValid()
}

// parseHops reads the next hops of a multipath route. Each is a header and its own attributes.
func parseHops(data []byte) (hops []nextHop) {
	for len(data) >= unix.SizeofRtNexthop {
		header := nl.DeserializeRtNexthop(data)
		length := int(header.RtNexthop.Len)
		if length < unix.SizeofRtNexthop || length > len(data) {
			break
		}
		attrs, _ := nl.ParseRouteAttr(data[unix.SizeofRtNexthop:length]) // A hop without them has no gateway.
		hops = append(hops, nextHop{int(header.Ifindex), gatewayIn(attrs)})
		data = data[length:]
	}
	return hops
}

func gatewayIn(attrs []syscall.NetlinkRouteAttr) (gateway netip.Addr) {
	for _, attr := range attrs {
		switch attr.Attr.Type {
		case unix.RTA_GATEWAY:
			gateway, _ = netip.AddrFromSlice(attr.Value)
		case unix.RTA_VIA: // A gateway of the other family follows that family's number.
			gateway, _ = netip.AddrFromSlice(attr.Value[2:])
		}
	}
	return gateway
}
