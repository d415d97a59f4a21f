package read

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/util/intstr"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model"
)

// hostBits says what the host bits of a CIDR mean.
type hostBits bool

const (
	fromAddress hostBits = false // PureLB: the range starts at the address as written.
	wholeBlock  hostBits = true  // MetalLB: the range is the block that contains it.
)

const rangeForms = "write 192.0.2.10-192.0.2.20, 192.0.2.0/28 or one address"

// parseRange reads "first-last", a CIDR, or one address.
func parseRange(text string, cidr hostBits) (model.Range, error) {
	s := strings.TrimSpace(text)
	if err := base.CheckFilledIn(s); err != nil {
		return model.Range{}, err
	}
	if strings.Contains(s, ",") {
		return model.Range{}, base.Errorf("give each its own list entry, as in [{pool: 192.0.2.29, ...}, {pool: 192.0.2.34, ...}] or addresses: [192.0.2.29, 192.0.2.34]",
			"%s holds several entries", safetext.Quote(text))
	}
	r, ok := splitRange(s, cidr)
	switch {
	case !ok:
		return model.Range{}, base.Errorf(rangeForms, "%s is not an address range", safetext.Quote(text))
	case r.First.BitLen() != r.Last.BitLen():
		return model.Range{}, base.Errorf("write both ends in one family", "%s mixes IPv4 and IPv6", safetext.Quote(text))
	case r.Last.Less(r.First):
		return model.Range{}, base.Errorf(fmt.Sprintf("write %s-%s", r.Last, r.First), "%s runs backwards", safetext.Quote(text))
	}
	for _, block := range unusable {
		if r.Overlaps(rangeOf(block)) {
			return model.Range{}, base.Errorf("use unicast addresses that clients can reach", "%s reaches into %s, which cannot carry a Service", safetext.Quote(text), block)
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

// rangeOf returns the addresses from that of p, with its host bits, to the end of p.
func rangeOf(p netip.Prefix) model.Range {
	return model.Range{First: p.Addr(), Last: netipx.PrefixLastIP(p)}
}

func splitRange(s string, cidr hostBits) (model.Range, bool) {
	if p, err := netip.ParsePrefix(s); err == nil {
		if cidr == wholeBlock {
			p = p.Masked()
		}
		return rangeOf(p), true
	}
	from, to, found := strings.Cut(s, "-")
	if !found {
		to = from
	}
	first, ok1 := base.ParseAddr(from)
	last, ok2 := base.ParseAddr(to)
	return model.Range{First: first, Last: last}, ok1 && ok2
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
func (k *checker) checkDisjoint(ranges []model.Range) {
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
func ParsePool(text string) (model.Range, error) { return parseRange(text, fromAddress) }
