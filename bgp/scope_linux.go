package bgp

import (
	"net/netip"

	"go4.org/netipx"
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

func intersect(as, bs []netip.Prefix) []netip.Prefix { return subtract(as, subtract(as, bs)) }

// subtract returns prefixes that hold what is in from and in none of holes.
func subtract(from, holes []netip.Prefix) []netip.Prefix {
	var b netipx.IPSetBuilder
	for _, p := range from {
		b.AddPrefix(p)
	}
	for _, p := range holes {
		b.RemovePrefix(p)
	}
	set, _ := b.IPSet() // It fails only for an invalid prefix.
	return set.Prefixes()
}
