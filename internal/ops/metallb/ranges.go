package metallb

import (
	"net/netip"

	"go4.org/netipx"

	"purelb/internal/model"
)

// maxEntries is the most ranges that a ServiceGroup or a prefix set is given.
const maxEntries = 1000

// lengthFor picks the prefix length of r's family.
func lengthFor(r model.Range, bits4, bits6 int) int {
	if r.First.Is4() {
		return bits4
	}
	return bits6
}

// cover returns the fewest prefixes that hold exactly the routes of that length to r's addresses.
func cover(r model.Range, bits int) []netip.Prefix {
	first, last := netip.PrefixFrom(r.First, bits).Masked().Addr(), netipx.PrefixLastIP(netip.PrefixFrom(r.Last, bits))
	return netipx.IPRangeFrom(first, last).Prefixes()
}

// WithoutEdgeOctets cuts the IPv4 addresses that end in .0 or .255 out of ranges. It reports
// false if that leaves too many ranges, or none.
func WithoutEdgeOctets(ranges []model.Range) (cut []model.Range, ok bool) {
	for _, r := range ranges {
		if r.First.Is6() {
			cut = append(cut, r)
			continue
		}
		for next := r.First; r.Contains(next) && len(cut) <= maxEntries; {
			block := netip.PrefixFrom(next, 24).Masked()
			piece := model.Range{First: block.Addr().Next(), Last: netipx.PrefixLastIP(block).Prev(), Field: r.Field}
			if piece.First.Less(r.First) {
				piece.First = r.First
			}
			if r.Last.Less(piece.Last) {
				piece.Last = r.Last
			}
			if !piece.Last.Less(piece.First) {
				cut = append(cut, piece)
			}
			next = netipx.PrefixLastIP(block).Next()
		}
	}
	return cut, len(cut) > 0 && len(cut) <= maxEntries
}
