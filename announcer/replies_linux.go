package announcer

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"purelb/internal/base"
)

// Each ReplyRoute has a routing table and three rules, all with our protocol number:
//
//	32000: fwmark 0x40/0x7f iif eth1 lookup main                  the clients' packets go their usual way
//	32001: fwmark 0x40/0x7f lookup 28736                          replies take the table
//	32001: from 10.5.0.0/24 to 10.5.0.0/24 iif lo lookup 28736    so does rp_filter's test of a client's ARP request
//
// The main table is never changed, so the node's own traffic goes as it did. A client's packets carry the mark
// too, so that rp_filter tests them against the table. The link's src_valid_mark setting makes it heed the mark.
//
// Each NextHop has a permanent neighbour entry, and a host route behind one more rule:
//
//	32001: to 240.0.0.0/5 lookup 28735
const (
	// The rules come after those of network plugins, and before the main table's.
	inboundPriority, replyPriority = 32000, 32001
	firstReplyTable                = ourProto<<8 + ReplyMarkBit
	hopTable                       = firstReplyTable - 1

	devconfSrcValidMark = 24
)

// anchor keeps a link from being without any IPv4 address. With the last one the kernel would delete the link's routes
// and neighbours, and even a loose rp_filter would drop what arrives. No other host can see or reach a loopback address.
var anchor = netip.MustParsePrefix("127.0.0.112/32")

// Replies keeps the routes, rules and neighbours that [ReplyRoute] and [NextHop] stand for. It is for one goroutine.
type Replies struct{ rtSockets }

// OpenReplies connects to the kernel.
func OpenReplies() (*Replies, error) {
	sockets, err := openRTSockets()
	if err != nil {
		return nil, err
	}
	sockets.conn.filterListings()
	return &Replies{sockets}, nil
}

// Sync makes the kernel match routes and hops, and removes all else of ours, whichever process made it.
// It goes on after an error, and reports whether it has changed a rule or a route.
func (r *Replies) Sync(routes []ReplyRoute, hops []NextHop) (changed bool, err error) {
	var errs []error
	for _, route := range routes {
		errs = append(errs, r.prepareLink(route))
	}
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		did, err := r.syncFamily(family, routes, hops)
		changed, errs = changed || did, append(errs, err)
	}
	return changed, errors.Join(append(errs, r.syncHops(hops))...)
}

// without returns the items that are not among the others.
func without[T comparable](items, others []T) []T {
	return base.Filter(items, func(item T) bool { return !slices.Contains(others, item) })
}

func familyOf(addr netip.Addr) int {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func (r *Replies) prepareLink(route ReplyRoute) (err error) {
	switch {
	case route.Subnet.Addr().Is6():
		return nil
	case route.Anchor:
		err = r.conn.put(route.Link, anchor, Options{}, unix.NLM_F_EXCL)
		if errors.Is(err, unix.EEXIST) {
			err = nil
		}
	default:
		err = r.conn.remove(route.Link, anchor)
	}
	if err == nil && readSetting("ipv4", route.Name, "src_valid_mark") != "1" {
		err = r.conn.setIPv4(route.Link, devconfSrcValidMark, 1)
	}
	if err != nil {
		return fmt.Errorf("prepare %s: %w", route.Name, err)
	}
	return nil
}

// restoreLink undoes prepareLink.
func (r *Replies) restoreLink(name string) error {
	link, err := r.handle.LinkByName(name)
	if errors.As(err, new(netlink.LinkNotFoundError)) {
		return nil
	} else if err != nil {
		return err
	}
	err = r.conn.remove(link.Attrs().Index, anchor)
	if err == nil && readSetting("ipv4", "default", "src_valid_mark") != "1" {
		err = r.conn.setIPv4(link.Attrs().Index, devconfSrcValidMark, 0)
	}
	return err
}

// policyRule is what varies among our rules.
type policyRule struct {
	priority, table int
	mark            uint32
	link            string
	from, to        netip.Prefix
}

func (p policyRule) forKernel(family int) *netlink.Rule {
	rule := netlink.NewRule()
	rule.Family, rule.Protocol, rule.Priority, rule.Table, rule.IifName = family, ourProto, p.priority, p.table, p.link
	if p.mark != 0 {
		rule.Mark, rule.Mask = p.mark, new(uint32(ReplyMarkMask))
	}
	if p.from.IsValid() {
		rule.Src = netipx.PrefixIPNet(p.from)
	}
	if p.to.IsValid() {
		rule.Dst = netipx.PrefixIPNet(p.to)
	}
	return rule
}

func (r *Replies) ourRules(family int) (ours []policyRule, err error) {
	rules, err := consistent(func() ([]netlink.Rule, error) { return r.handle.RuleList(family) })
	for _, rule := range rules {
		if rule.Protocol != ourProto || rule.Priority != inboundPriority && rule.Priority != replyPriority {
			continue
		}
		found := policyRule{priority: rule.Priority, table: rule.Table, mark: rule.Mark, link: rule.IifName}
		if rule.Src != nil {
			found.from, _ = netipx.FromStdIPNet(rule.Src)
		}
		if rule.Dst != nil {
			found.to, _ = netipx.FromStdIPNet(rule.Dst)
		}
		ours = append(ours, found)
	}
	if errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EOPNOTSUPP) {
		return nil, nil // This kernel has no rules at all, which adding one will report.
	}
	return ours, err
}

func (r *Replies) syncFamily(family int, routes []ReplyRoute, hops []NextHop) (changed bool, err error) {
	have, err := r.ourRules(family)
	if err != nil {
		return false, fmt.Errorf("list routing rules: %w", err)
	}
	tables := map[int][]tableRoute{}
	for _, rule := range have {
		if rule.priority == replyPriority {
			tables[rule.table] = nil
		}
	}
	var want []policyRule
	for i, route := range routes {
		if table, mark := firstReplyTable+i, ReplyMark(i); familyOf(route.Subnet.Addr()) == family {
			tables[table] = route.table()
			want = append(want,
				policyRule{priority: inboundPriority, table: unix.RT_TABLE_MAIN, mark: mark, link: route.Name},
				policyRule{priority: replyPriority, table: table, mark: mark},
				policyRule{priority: replyPriority, table: table, link: "lo", from: route.Subnet, to: route.Subnet})
		}
	}
	if family == unix.AF_INET && len(hops) > 0 {
		want = append(want, policyRule{priority: replyPriority, table: hopTable, to: hopBlock})
		for _, hop := range hops {
			tables[hopTable] = append(tables[hopTable], tableRoute{netip.PrefixFrom(hop.Addr(), 32), nextHop{link: hop.Link}})
		}
	}
	var errs []error
	for table, wanted := range tables {
		did, err := r.syncTable(family, table, wanted)
		changed, errs = changed || did, append(errs, err)
	}
	for _, rule := range without(have, want) {
		sameLink := func(o policyRule) bool { return o.link == rule.link }
		if family == unix.AF_INET && rule.priority == inboundPriority && !slices.ContainsFunc(want, sameLink) {
			errs = append(errs, r.restoreLink(rule.link))
		}
		changed, errs = true, append(errs, r.handle.RuleDel(rule.forKernel(family)))
	}
	for _, rule := range without(want, have) {
		changed = true
		if err := r.handle.RuleAdd(rule.forKernel(family)); err != nil {
			errs = append(errs, fmt.Errorf("add a routing rule: %w", err))
		}
	}
	return changed, errors.Join(errs...)
}

// tableRoute is a route in one of our tables.
type tableRoute struct {
	prefix netip.Prefix
	nextHop
}

func (route ReplyRoute) table() []tableRoute {
	everyone := netip.PrefixFrom(route.Subnet.Addr(), 0).Masked()
	switch onLink := (nextHop{link: route.Link}); {
	case route.Guessed: // Only the connections of clients on the link get the mark.
		return []tableRoute{{everyone, onLink}}
	case route.Gateway.IsValid():
		return []tableRoute{{route.Subnet, onLink}, {everyone, nextHop{route.Link, route.Gateway}}}
	default:
		return []tableRoute{{route.Subnet, onLink}}
	}
}

func (t tableRoute) forKernel(table int) *netlink.Route {
	route := &netlink.Route{Table: table, Protocol: ourProto, Dst: netipx.PrefixIPNet(t.prefix), LinkIndex: t.link, Scope: netlink.SCOPE_LINK}
	if t.gateway.IsValid() {
		route.Gw, route.Scope, route.Flags = t.gateway.AsSlice(), netlink.SCOPE_UNIVERSE, unix.RTNH_F_ONLINK
	}
	return route
}

func (r *Replies) syncTable(family, table int, want []tableRoute) (changed bool, err error) {
	have, err := r.conn.ourRoutes(family, table)
	if err != nil {
		return false, fmt.Errorf("list routing table %d: %w", table, err)
	}
	for _, route := range without(have, want) {
		changed, err = true, errors.Join(err, r.handle.RouteDel(route.forKernel(table)))
	}
	for _, route := range without(want, have) {
		switch refusal := r.handle.RouteAdd(route.forKernel(table)); {
		case refusal == nil:
			changed = true
		case errors.Is(refusal, unix.ENETDOWN), errors.Is(refusal, unix.ENODEV), errors.Is(refusal, unix.EACCES):
			// The link is down or gone, or IPv6 is off there. So the link can have no address that needs the route.
		default:
			err = errors.Join(err, fmt.Errorf("add a route to %s in table %d: %w", route.prefix, table, explain(refusal, route.prefix.Addr())))
		}
	}
	return changed, err
}

func (c *rtConn) ourRoutes(family, table int) (ours []tableRoute, err error) {
	req := request(unix.RTM_GETROUTE, unix.NLM_F_DUMP,
		&nl.RtMsg{RtMsg: unix.RtMsg{Family: uint8(family)}}, nl.NewRtAttr(unix.RTA_TABLE, nl.Uint32Attr(uint32(table))))
	err = c.do(req, func(body []byte) {
		if r, ok := parseRoute(body); ok && r.table == uint32(table) && r.protocol == ourProto && len(r.hops) == 1 {
			ours = append(ours, tableRoute{r.prefix, r.hops[0]})
		}
	})
	if errors.Is(err, unix.ENOENT) { // A table exists from its first route on.
		return nil, nil
	}
	return ours, err
}

// syncHops knows our entries by their addresses, which follow from their MACs.
func (r *Replies) syncHops(want []NextHop) error {
	entries, err := consistent(func() ([]netlink.Neigh, error) { return r.handle.NeighList(0, unix.AF_INET) })
	var have []NextHop
	for _, entry := range entries {
		if len(entry.HardwareAddr) != len(NextHop{}.MAC) || entry.State != netlink.NUD_PERMANENT {
			continue
		}
		switch hop := (NextHop{entry.LinkIndex, [6]byte(entry.HardwareAddr)}); {
		case !entry.IP.Equal(hop.Addr().AsSlice()):
		case slices.Contains(want, hop):
			have = append(have, hop)
		default:
			err = errors.Join(err, r.handle.NeighDel(&entry))
		}
	}
	for _, hop := range without(want, have) {
		entry := netlink.Neigh{LinkIndex: hop.Link, State: netlink.NUD_PERMANENT, IP: hop.Addr().AsSlice(), HardwareAddr: net.HardwareAddr(hop.MAC[:])}
		if refusal := r.handle.NeighSet(&entry); !errors.Is(refusal, unix.ENODEV) {
			err = errors.Join(err, refusal)
		}
	}
	if err != nil {
		return fmt.Errorf("keep the other nodes in the neighbour table: %w", err)
	}
	return nil
}
