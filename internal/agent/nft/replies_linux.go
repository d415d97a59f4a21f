package nft

import (
	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"purelb/announcer"
)

// repliesPriority is after the rings, and before any DNAT.
const repliesPriority = -140

// replyChains marks the packets that an [announcer.ReplyRoute] is for. While a reply is routed its source is still the
// pod's address, so only conntrack can tell where it belongs. For one range they read:
//
//	chain prerouting {
//		ct original ip daddr RANGE iif eth1 ct direction original ct mark set ct mark | 0x40
//		ct original ip daddr RANGE ct mark & 0x40 != 0 meta mark set meta mark & ~0x7f | MARK
//	}
//	chain output {
//		the second rule again, for endpoints on the node itself
//	}
//	chain postrouting {
//		ct original ip daddr RANGE ct mark & 0x40 != 0 meta mark set meta mark & ~0x7f
//	}
//
// The last rule keeps a tunnel of the pod network from routing its own packets by the mark.
func replyChains(routes []announcer.ReplyRoute) []chain {
	var arriving, marking, clearing []rule
	for i, route := range routes {
		f := families[familyOf(route.Subnet.Addr())]
		for _, addrs := range route.Ranges {
			ours := join(f.matches(), f.originalDaddr(), between(addrs))
			for _, client := range f.clientsOf(route) {
				arriving = append(arriving, join(iif(route.Link), ours, ct(expr.CtKeyDIRECTION), is(0), client,
					ct(expr.CtKeyMARK), withBits(announcer.ReplyMarkBit, announcer.ReplyMarkBit), setCtMark))
			}
			arrived := join(ct(expr.CtKeyMARK), hasAny(hostOrder(announcer.ReplyMarkBit)...), ours, meta(expr.MetaKeyMARK))
			marking = append(marking, join(arrived, withBits(announcer.ReplyMarkMask, announcer.ReplyMark(i)), setMark))
			clearing = append(clearing, join(arrived, withBits(announcer.ReplyMarkMask, 0), setMark))
		}
	}
	if len(routes) == 0 {
		return nil
	}
	return []chain{
		{"prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, repliesPriority, append(arriving, marking...)},
		{"output", nftables.ChainTypeRoute, nftables.ChainHookOutput, repliesPriority, marking},
		{"postrouting", nftables.ChainTypeFilter, nftables.ChainHookPostrouting, repliesPriority, clearing},
	}
}

// arpChains lets a node find its clients on a link where it has no IPv4 address at all, as an old holder must for the
// connections that it keeps. The kernel would ask in the name of another link's address, which routers ignore.
//
//	chain output {
//		oif eth1 arp saddr ip RANGE accept
//		oif eth1 arp operation request arp saddr ip set 0.0.0.0
//	}
func arpChains(routes []announcer.ReplyRoute) []chain {
	const (
		arpOutput                     = 1
		operationOffset, senderOffset = 6, 14
	)
	var held, others []rule
	for _, route := range routes {
		if !route.Anchor {
			continue
		}
		leaves := join(meta(expr.MetaKeyOIF), isNumber(uint32(route.Link)))
		for _, addrs := range route.Ranges {
			held = append(held, join(leaves, networkHeader(senderOffset, 4), between(addrs), accept))
		}
		others = append(others, join(leaves, networkHeader(operationOffset, 2), is(0, 1), constant(0, 0, 0, 0),
			setField(unix.NFT_PAYLOAD_NETWORK_HEADER, senderOffset, 4, nil)))
	}
	if len(others) == 0 {
		return nil
	}
	return []chain{{"output", nftables.ChainTypeFilter, nftables.ChainHookRef(arpOutput), *nftables.ChainPriorityFilter, append(held, others...)}}
}

// clientsOf returns the tests of which a client must pass one. Where the subnet is a guess, a packet that still has one
// of the TTLs with which hosts start has crossed no router, so its sender is on the link too.
func (f family) clientsOf(route announcer.ReplyRoute) []rule {
	if !route.Guessed {
		return []rule{nil}
	}
	tests := []rule{join(f.saddr(), between(netipx.RangeOfPrefix(route.Subnet)))}
	for _, ttl := range []byte{64, 128, 255} {
		tests = append(tests, join(f.ttl(), is(ttl)))
	}
	return tests
}

// between is "first-last", for a loaded address.
func between(addrs netipx.IPRange) rule {
	return inRange(expr.CmpOpEq, addrs.From().AsSlice(), addrs.To().AsSlice())
}
