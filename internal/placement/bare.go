package placement

import (
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"purelb/announcer"
	"purelb/internal/base"
	"purelb/internal/model"
)

// A range that names its link needs no address of the node's own there. Its subnet is then bare, as package
// election calls it, and replies need routes of ours to find the link.

// addNamedRanges gives the usable links their bare subnets and gateways, and works out the routes for replies.
func (s Settings) addNamedRanges(ls *Links) {
	for _, r := range s.Named {
		var named []*Link
		for _, name := range r.Interfaces {
			if i := slices.IndexFunc(ls.Usable, func(l Link) bool { return l.Name == name }); i >= 0 {
				ls.Usable[i].Named, named = true, append(named, &ls.Usable[i])
			}
		}
		// With MetalLB, any address of the family will do: the node's own routes then carry the replies.
		addressed := func(l *Link) bool {
			return slices.ContainsFunc(l.Own, func(own netip.Prefix) bool {
				return own.Contains(r.First) || !r.Subnet.IsValid() && own.Addr().Is4() == r.First.Is4()
			})
		}
		switch {
		case len(named) == 0:
		case !slices.ContainsFunc(named, addressed):
			s.addBareSubnet(ls, named[0], r)
		case r.Gateway.IsValid():
			ls.routeReplies(named[0], r, r.Subnet)
		}
	}
}

func (s Settings) addBareSubnet(ls *Links, l *Link, r model.NamedRange) {
	subnet, clients := r.Subnet, r.Subnet
	if !subnet.IsValid() {
		subnet, clients = r.Range().Enclosing(r.First.BitLen()), r.Range().GuessSubnet()
	}
	for _, other := range ls.All {
		for _, own := range s.ownOn(&other) {
			if own.Overlaps(subnet) {
				ls.Problems = append(ls.Problems, base.Problemf("name that interface, or correct the range",
					"the range %s names %s, but the node is in its subnet on %s, so it holds none of those addresses", r.Range(), l.Name, other.Name))
				return
			}
			for clients.Overlaps(own) { // A guess must not take in the node's own traffic.
				clients = r.Range().Enclosing(clients.Bits() + 1)
			}
		}
	}
	if ls.routeReplies(l, r, clients) && !slices.Contains(l.Bare, subnet) {
		l.Bare = append(l.Bare, subnet)
	}
}

// routeReplies adds a range to the route of its subnet and gateway, and returns false if there are too many routes.
func (ls *Links) routeReplies(l *Link, r model.NamedRange, clients netip.Prefix) bool {
	route := announcer.ReplyRoute{
		Link: l.Index, Name: l.Name, Subnet: clients, Guessed: !r.Subnet.IsValid(), Gateway: r.Gateway,
		Anchor: r.First.Is4() && !slices.ContainsFunc(l.Own, func(own netip.Prefix) bool { return own.Addr().Is4() }),
	}
	i := slices.IndexFunc(ls.Replies, func(o announcer.ReplyRoute) bool {
		return o.Link == route.Link && o.Subnet == route.Subnet && o.Guessed == route.Guessed && o.Gateway == route.Gateway
	})
	switch {
	case i >= 0:
	case len(ls.Replies) == announcer.MaxReplyRoutes:
		ls.Problems = append(ls.Problems, base.Problemf("give the node an address on some of those interfaces, and leave out their gateways",
			"the range %s is not served on %s, since a node routes replies for at most %d subnets", r.Range(), l.Name, announcer.MaxReplyRoutes))
		return false
	default:
		i, ls.Replies = len(ls.Replies), append(ls.Replies, route)
	}
	ls.Replies[i].Ranges = append(ls.Replies[i].Ranges, netipx.IPRangeFrom(r.First, r.Last))
	if !l.Gateway.IsValid() || r.Gateway.Is4() {
		l.Gateway = r.Gateway
	}
	return true
}

// Idle names the cabled links on which the node has no address, and which no pool asks for.
func (ls Links) Idle() (names []string) {
	for _, l := range ls.All {
		usable, _ := ls.Find(l.Index)
		if l.Carrier && l.Neighbours && l.External() && !usable.Named && len(l.Own(func(netip.Addr) bool { return false })) == 0 {
			names = append(names, l.Name)
		}
	}
	return names
}

// LinkUnknown describes the doubt about an address with [Local.LinkGuessed], on a node that has idle links.
func LinkUnknown(addr netip.Addr, node, link string, idle []string) base.Problem {
	return base.Problemf("name the right one in the L2Advertisement's spec.interfaces",
		"%s is in no node's subnet and its advertisement names no interface, so %s has put it on %s, where clients on %s cannot reach it",
		addr, node, link, strings.Join(idle, " or "))
}

// LinkGuessed reports whether nothing says on which link an address belongs.
func (t *Table) LinkGuessed(addr netip.Addr) bool {
	l := t.VIP(addr).Local
	return l != nil && l.LinkGuessed
}
