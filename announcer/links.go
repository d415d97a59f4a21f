package announcer

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"purelb/internal/base"
)

// Address is one address on a link.
type Address struct {
	// Prefix is the address with the length that the kernel has for it.
	Prefix netip.Prefix
	// Expires is when the kernel will remove it; zero for a permanent address.
	Expires time.Time
	// Ours is set if this program added or adopted it.
	Ours bool
	// Deprecated is set once its preferred lifetime is over.
	Deprecated bool
	// Failed is set if the kernel's duplicate address detection rejected it.
	Failed bool
	// noPrefixRoute is set if the kernel adds no route for it.
	noPrefixRoute bool
	// secondary is set for an IPv4 address that is not the first in its subnet.
	secondary bool
}

// Options says how the kernel is to keep an address.
type Options struct {
	// Valid is the lifetime; 0 is permanent.
	Valid time.Duration
	// Preferred is the preferred lifetime; 0, or more than Valid, means Valid.
	Preferred time.Duration
	// Deprecated makes the preferred lifetime 0, so that the node never picks
	// an IPv6 address as the source of its own traffic.
	Deprecated bool
	// NoPrefixRoute keeps the kernel from adding a route to the prefix.
	NoPrefixRoute bool
}

// Link is a network interface as it was when read.
type Link struct {
	Index int
	Name  string
	MAC   [6]byte
	// Carrier is set if the link is up and can pass packets.
	Carrier bool
	// Neighbours is set if the link finds its neighbours by ARP and NDP. A
	// tunnel, a dummy, and a member of a bond or bridge do not.
	Neighbours bool
	// Created is set for a link that [Host.EnsureDummy] made.
	Created bool
	// Default is set if the link has the best default route of either family.
	Default bool
	// Gateways are the next hops of the link's default routes.
	Gateways []netip.Addr
	// Addresses are in the kernel's order.
	Addresses []Address
	// RoutesReplies is for the caller of [Links.Check] to set, on a link that has an IPv4 [ReplyRoute] for a known subnet.
	RoutesReplies bool

	// onLink holds the prefixes that cover the link's host addresses and are routed straight to it.
	onLink []netip.Prefix
}

// Own returns the node's own addresses on the link, one for each subnet, with
// the subnet's length. Ours never count, nor do those for which isVIP is true.
// Of several it picks the oldest, since floating and temporary ones come later.
func (l *Link) Own(isVIP func(netip.Addr) bool) []netip.Prefix {
	var v4, v6 []Address
	for _, a := range l.Addresses {
		switch ip := a.Prefix.Addr(); {
		case a.Ours || a.Failed || isVIP(ip):
		case ip.Is4() && (ip.IsGlobalUnicast() || ip.IsLinkLocalUnicast()):
			v4 = append(v4, a)
		case ip.IsGlobalUnicast():
			v6 = append(v6, a)
		}
	}
	slices.Reverse(v6) // The kernel lists the newest first.
	candidates := slices.Concat(v4, v6)
	base.Sort(candidates, func(a, b Address) int { return cmp.Compare(a.transience(), b.transience()) })
	var own []netip.Prefix
	for _, a := range candidates {
		p := l.widen(a.Prefix)
		if !slices.ContainsFunc(own, func(o netip.Prefix) bool { return o.Masked() == p.Masked() }) && !p.IsSingleIP() {
			own = append(own, p)
		}
	}
	return own
}

// transience ranks the signs that an address is not there to stay: temporary ones
// end deprecated, and floating ones are often host addresses.
func (a Address) transience() int {
	switch {
	case a.Deprecated:
		return 2
	case a.Prefix.IsSingleIP():
		return 1
	}
	return 0
}

// widen gives a host address the length of the on-link route that covers it.
// DHCPv6 hands out a /128 and leaves the subnet to router advertisements.
func (l *Link) widen(p netip.Prefix) netip.Prefix {
	if p.IsSingleIP() {
		for _, route := range l.onLink {
			if route.Contains(p.Addr()) {
				return netip.PrefixFrom(p.Addr(), route.Bits())
			}
		}
	}
	return p
}

// LinkLocal returns the link's IPv6 link-local address, if it has one.
func (l *Link) LinkLocal() netip.Addr {
	if source := l.Port().source; source.IsLinkLocalUnicast() {
		return source
	}
	return netip.Addr{}
}

// Port returns what [Wire] needs to send on the link.
func (l *Link) Port() Port {
	port := Port{index: l.Index, MAC: l.MAC}
	for _, a := range l.Addresses {
		ip := a.Prefix.Addr()
		if ip.Is6() && !a.Ours && !a.Failed && (ip.IsLinkLocalUnicast() || !port.source.IsValid()) {
			port.source = ip
		}
	}
	return port
}

// Port is our end of a link.
type Port struct {
	index int
	MAC   [6]byte
	// source is where neighbour solicitations come from: the link-local
	// address, or any other of the node's own. One from "::" is not answered.
	source netip.Addr
}

// Links is every link of the node, in order of index.
type Links []Link

// Named returns the link of that name, or nil.
func (ls Links) Named(name string) *Link {
	for i := range ls {
		if ls[i].Name == name {
			return &ls[i]
		}
	}
	return nil
}

// Choice says which links may carry local addresses.
type Choice struct {
	// Pattern selects links by name. Nil selects the default routes' links.
	Pattern *regexp.Regexp
	// Names are further links, by exact name.
	Names []string
	// NodeAddresses stand in for a default route: without one, and without a
	// Pattern, the links that have these addresses are chosen.
	NodeAddresses []netip.Addr
}

// Choose returns the links that c selects and that can announce an address.
func (ls Links) Choose(c Choice) Links {
	routed := slices.ContainsFunc(ls, func(l Link) bool { return l.Default && l.Neighbours })
	return base.Filter(ls, func(l Link) bool {
		var match bool
		switch {
		case c.Pattern != nil:
			match = c.Pattern.MatchString(l.Name)
		case routed:
			match = l.Default
		default:
			match = slices.ContainsFunc(l.Addresses, func(a Address) bool { return slices.Contains(c.NodeAddresses, a.Prefix.Addr()) })
		}
		return l.Neighbours && (match || slices.Contains(c.Names, l.Name))
	})
}

// internalNames matches what container runtimes and network plugins call the
// links that they make.
var internalNames = regexp.MustCompile(`^(veth|cali|lxc|cilium_|cni|flannel|docker|kube-|vxlan|tunl|weave|virbr|nodelocaldns|antrea-|ovn-k8s-|genev|tap|vnet|eni[0-9a-f]{11}$|br-[0-9a-f]{12}$)`)

// External reports whether this is an Ethernet link that seems to lead out of
// the node, rather than to its pods or containers.
func (l *Link) External() bool {
	return l.MAC != [6]byte{} && !l.Created && !internalNames.MatchString(l.Name)
}
