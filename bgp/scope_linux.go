package bgp

import (
	"net/netip"
	"slices"
)

// everyone is the scope that holds every peer.
var everyone = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}

// planScopes gives each session the peer addresses that belong to it. A range
// loses those of a narrower session, whether or not that one can run.
func (l *loop) planScopes() {
	sessions := l.sorted()
	for _, s := range sessions {
		switch whole := s.whole(); {
		case s.Range.IsValid():
			var narrower []netip.Prefix
			for _, other := range sessions {
				if p := other.whole(); p.Bits() > whole.Bits() {
					narrower = append(narrower, p)
				}
			}
			l.setRangeScope(s, subtract([]netip.Prefix{whole}, narrower))
		case whole.IsValid():
			s.scope = []netip.Prefix{whole}
		}
	}
}

// whole is the session's range or its peer's address, and invalid while that is unknown.
func (s *session) whole() netip.Prefix {
	if s.Range.IsValid() {
		return s.Range
	}
	return netip.PrefixFrom(s.addr, s.addr.BitLen())
}

func covers(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

func intersect(as, bs []netip.Prefix) (both []netip.Prefix) {
	for _, a := range as {
		for _, b := range bs {
			if covers(a, b) {
				both = append(both, b)
			} else if covers(b, a) {
				both = append(both, a)
			}
		}
	}
	return both
}

// subtract returns prefixes that hold what is in from and in none of holes.
func subtract(from, holes []netip.Prefix) (left []netip.Prefix) {
	for _, p := range from {
		switch {
		case slices.ContainsFunc(holes, func(h netip.Prefix) bool { return covers(h, p) }):
		case slices.ContainsFunc(holes, p.Overlaps):
			upper := p.Addr().AsSlice()
			upper[p.Bits()/8] |= 0x80 >> (p.Bits() % 8)
			upperAddr, _ := netip.AddrFromSlice(upper)
			halves := []netip.Prefix{netip.PrefixFrom(p.Addr(), p.Bits()+1), netip.PrefixFrom(upperAddr, p.Bits()+1)}
			left = append(left, subtract(halves, holes)...)
		default:
			left = append(left, p)
		}
	}
	return left
}
