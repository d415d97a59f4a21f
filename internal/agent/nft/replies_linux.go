package nft

import (
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"go4.org/netipx"

	"purelb/announcer"
)

// repliesPriority is after the rings, and before any DNAT.
const repliesPriority = -140

// SetReplyRoutes has the connections of these routes marked. Until the first call, the last process's rules stay. It never blocks.
func (r *Rules) SetReplyRoutes(routes []announcer.ReplyRoute) {
	r.give(func(in *input) { in.replyRoutes = &routes })
}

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
			ours := join(f.matches(), f.loadOriginalAddress(), between(addrs.From(), addrs.To()))
			for _, client := range f.clientsOf(route) {
				arriving = append(arriving, join(arrivesOn(route.Link), ours, fromClient, client,
					loadConnectionMark, setBits(announcer.ReplyMarkBit, announcer.ReplyMarkBit), storeConnectionMark))
			}
			arrived := join(loadConnectionMark, bitsAre(expr.CmpOpNeq, hostOrder(announcer.ReplyMarkBit)...), ours, loadMeta(expr.MetaKeyMARK))
			marking = append(marking, join(arrived, setBits(announcer.ReplyMarkMask, announcer.ReplyMark(i)), storeMark))
			clearing = append(clearing, join(arrived, setBits(announcer.ReplyMarkMask, 0), storeMark))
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

// askerChains lets a node find its clients on a link where it has no IPv4 address at all, as an old holder must for the
// connections that it keeps. The kernel would ask in the name of another link's address, which routers ignore.
//
//	chain output {
//		oif eth1 arp saddr ip RANGE accept
//		oif eth1 arp operation request arp saddr ip set 0.0.0.0
//	}
func askerChains(routes []announcer.ReplyRoute) []chain {
	const (
		arpOutput                     = 1
		operationOffset, senderOffset = 6, 14
	)
	var held, others []rule
	for _, route := range routes {
		if !route.Anchor {
			continue
		}
		leaves := join(loadMeta(expr.MetaKeyOIF), equals(hostOrder(uint32(route.Link))...))
		for _, addrs := range route.Ranges {
			held = append(held, join(leaves, families[0].loadHeader(senderOffset, 4), between(addrs.From(), addrs.To()), accept))
		}
		others = append(others, join(leaves, families[0].loadHeader(operationOffset, 2), equals(0, 1), loadValue(0, 0, 0, 0), rule{&expr.Payload{
			OperationType: expr.PayloadWrite, SourceRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: senderOffset, Len: 4,
		}}))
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
	size := f.addressType.Bytes
	tests := []rule{join(f.loadHeader(f.destinationOffset-size, size), between(route.Subnet.Addr(), netipx.PrefixLastIP(route.Subnet)))}
	for _, ttl := range []byte{64, 128, 255} {
		tests = append(tests, join(f.loadHeader(f.ttlOffset, 1), equals(ttl)))
	}
	return tests
}

var (
	// fromClient is "ct direction original".
	fromClient          = join(rule{&expr.Ct{Key: expr.CtKeyDIRECTION, Register: register}}, equals(0))
	loadConnectionMark  = rule{&expr.Ct{Key: expr.CtKeyMARK, Register: register}}
	storeConnectionMark = rule{&expr.Ct{Key: expr.CtKeyMARK, Register: register, SourceRegister: true}}
	storeMark           = rule{&expr.Meta{Key: expr.MetaKeyMARK, Register: register, SourceRegister: true}}
)

// between is "first-last", for a loaded address.
func between(first, last netip.Addr) rule {
	return rule{&expr.Range{Op: expr.CmpOpEq, Register: register, FromData: first.AsSlice(), ToData: last.AsSlice()}}
}

// setBits is "& ~mask | value", for a loaded mark.
func setBits(mask, value uint32) rule {
	return rule{&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: 4, Mask: hostOrder(^mask), Xor: hostOrder(value)}}
}
