package metallb

import (
	"net/netip"
	"slices"
	"testing"

	"go4.org/netipx"
	"pgregory.net/rapid"

	"purelb/internal/model"
	"purelb/internal/ops/convert"
)

func TestRangeArithmetic(t *testing.T) {
	addr := func(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)}) }
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.IntRange(0, 1023).Draw(t, "first")
		last, bits := rapid.IntRange(first, 1023).Draw(t, "last"), rapid.IntRange(22, 32).Draw(t, "bits")
		r := model.Range{First: addr(first), Last: addr(last)}
		prefixes := coveringPrefixes(r, bits)
		cut, _ := convert.WithoutEdgeOctets([]model.Range{r})
		for n := range 1024 {
			a := addr(n)
			route := netip.PrefixFrom(a, bits).Masked()
			covered := slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(a) && p.Bits() <= bits })
			if want := r.Overlaps(model.Range{First: route.Addr(), Last: netipx.PrefixLastIP(route)}); covered != want {
				t.Fatalf("%v covers %s: %t, want %t", prefixes, route, covered, want)
			}
			kept := slices.ContainsFunc(cut, func(r model.Range) bool { return r.Contains(a) })
			if want := r.Contains(a) && n%256 != 0 && n%256 != 255; kept != want {
				t.Fatalf("%v has %s: %t, want %t", cut, a, kept, want)
			}
		}
	})
}
