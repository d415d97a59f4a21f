package model

import (
	"fmt"
	"math/big"
	"net/netip"
	"strconv"
	"strings"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/util/intstr"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// Range is the addresses from First to Last, both included, of one family.
type Range struct {
	First, Last netip.Addr
	// Subnet is the network around the range. It is invalid if the dialect has none.
	Subnet netip.Prefix
	// Bits is the prefix length of a routed address, unless a RouteRule sets its own.
	Bits int
	// Field is where the range was written.
	Field string
}

func (r Range) String() string { return r.First.String() + "-" + r.Last.String() }

// Contains reports whether addr is in the range.
func (r Range) Contains(addr netip.Addr) bool { return !addr.Less(r.First) && !r.Last.Less(addr) }

// Overlaps reports whether the ranges share an address.
func (r Range) Overlaps(o Range) bool { return !r.Last.Less(o.First) && !o.Last.Less(r.First) }

// Size counts the addresses. An IPv6 range can exceed every machine integer.
func (r Range) Size() *big.Int {
	n := new(big.Int).SetBytes(r.Last.AsSlice())
	n.Sub(n, new(big.Int).SetBytes(r.First.AsSlice()))
	return n.Add(n, big.NewInt(1))
}

// hostBits says what the host bits of a CIDR mean.
type hostBits bool

const (
	fromAddress hostBits = false // PureLB: the range starts at the address as written.
	wholeBlock  hostBits = true  // MetalLB: the range is the block that contains it.
)

const rangeForms = "write 192.0.2.10-192.0.2.20, 192.0.2.0/28 or one address"

// parseRange reads "first-last", a CIDR, or one address.
func parseRange(text string, cidr hostBits) (Range, error) {
	s := strings.TrimSpace(text)
	if err := base.CheckFilledIn(s); err != nil {
		return Range{}, err
	}
	if strings.Contains(s, ",") {
		return Range{}, base.Errorf("give each its own list entry, as in [{pool: 192.0.2.29, ...}, {pool: 192.0.2.34, ...}] or addresses: [192.0.2.29, 192.0.2.34]",
			"%s holds several entries", safetext.Quote(text))
	}
	r, ok := splitRange(s, cidr)
	switch {
	case !ok:
		return Range{}, base.Errorf(rangeForms, "%s is not an address range", safetext.Quote(text))
	case r.First.BitLen() != r.Last.BitLen():
		return Range{}, base.Errorf("write both ends in one family", "%s mixes IPv4 and IPv6", safetext.Quote(text))
	case r.Last.Less(r.First):
		return Range{}, base.Errorf(fmt.Sprintf("write %s-%s", r.Last, r.First), "%s runs backwards", safetext.Quote(text))
	}
	for _, block := range unusable {
		if r.Overlaps(Range{First: block.Addr(), Last: netipx.PrefixLastIP(block)}) {
			return Range{}, base.Errorf("use unicast addresses that clients can reach", "%s reaches into %s, which cannot carry a Service", safetext.Quote(text), block)
		}
	}
	return r, nil
}

// unusable lists the unspecified, loopback, multicast, broadcast, IPv4-mapped and IPv6 link-local blocks.
var unusable = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("224.0.0.0/4"),
	netip.MustParsePrefix("255.255.255.255/32"), netip.MustParsePrefix("::/127"), netip.MustParsePrefix("::ffff:0:0/96"),
	netip.MustParsePrefix("fe80::/10"), netip.MustParsePrefix("ff00::/8"),
}

func splitRange(s string, cidr hostBits) (Range, bool) {
	if p, err := netip.ParsePrefix(s); err == nil {
		if cidr == wholeBlock {
			p = p.Masked()
		}
		return Range{First: p.Addr(), Last: netipx.PrefixLastIP(p)}, true
	}
	from, to, found := strings.Cut(s, "-")
	if !found {
		to = from
	}
	first, ok1 := base.ParseAddr(from)
	last, ok2 := base.ParseAddr(to)
	return Range{First: first, Last: last}, ok1 && ok2
}

// parseSubnet reads a CIDR and drops its host bits.
func parseSubnet(text string) (netip.Prefix, error) {
	if err := base.CheckFilledIn(text); err != nil {
		return netip.Prefix{}, err
	}
	p, err := netip.ParsePrefix(strings.TrimSpace(text))
	if err != nil || p.Addr().Is4In6() {
		return netip.Prefix{}, base.Errorf("write it as 192.0.2.0/24 or 2001:db8::/64", "%s is not a subnet", safetext.Quote(text))
	}
	return p.Masked(), nil
}

// parseAggregation reads "/N" or N, up to maxBits. It returns 0 for "default" and for no value.
func parseAggregation(value *intstr.IntOrString, maxBits int) (int, error) {
	if value == nil {
		return 0, nil
	}
	s := strings.TrimSpace(value.String())
	if s == "" || s == "default" {
		return 0, nil
	}
	bits, err := strconv.Atoi(strings.TrimPrefix(s, "/"))
	if err != nil || bits < 8 || bits > maxBits {
		return 0, base.Errorf(fmt.Sprintf(`write "default", or "/8" to "/%d"`, maxBits), "%s is not a usable prefix length", safetext.Quote(s))
	}
	return bits, nil
}

// checkDisjoint reports ranges of one object that overlap each other, and keeps them in k.
func (k *checker) checkDisjoint(ranges []Range) {
	k.ranges = ranges
	for i, r := range ranges {
		for _, earlier := range ranges[:i] {
			if r.Overlaps(earlier) {
				k.fail(r.Field, "list each address once", "%s overlaps %s in %s", r, earlier, earlier.Field)
				break
			}
		}
	}
}

// ParsePool reads the pool field of a ServiceGroup, of either API version.
func ParsePool(text string) (Range, error) { return parseRange(text, fromAddress) }
