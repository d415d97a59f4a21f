package bgp

import (
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestScopeArithmetic(t *testing.T) {
	prefixes := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) netip.Prefix {
		addr := netip.AddrFrom4([4]byte{10, 0, 0, rapid.Byte().Draw(t, "host")})
		return netip.PrefixFrom(addr, rapid.IntRange(23, 32).Draw(t, "bits")).Masked()
	}), 0, 4)
	rapid.Check(t, func(t *rapid.T) {
		a, b := prefixes.Draw(t, "a"), prefixes.Draw(t, "b")
		both, only := intersect(a, b), subtract(a, b)
		for n := range 256 {
			addr := netip.AddrFrom4([4]byte{10, 0, 0, byte(n)})
			in := func(set []netip.Prefix) bool {
				return slices.ContainsFunc(set, func(p netip.Prefix) bool { return p.Contains(addr) })
			}
			if in(both) != (in(a) && in(b)) || in(only) != (in(a) && !in(b)) {
				t.Fatalf("%s is misplaced: intersection %v, difference %v", addr, both, only)
			}
		}
	})
}
