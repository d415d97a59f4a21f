package base

import (
	"net/netip"

	"go4.org/netipx"
)

// Edges returns a subnet's network and broadcast addresses, which no host may have. IPv6 has only the first, as its
// routers' anycast address. A point-to-point subnet and a single address have neither.
func Edges(subnet netip.Prefix) []netip.Addr {
	switch first := subnet.Masked().Addr(); {
	case subnet.Bits() >= first.BitLen()-1:
		return nil
	case first.Is4():
		return []netip.Addr{first, netipx.PrefixLastIP(subnet)}
	default:
		return []netip.Addr{first}
	}
}
