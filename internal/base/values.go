package base

import (
	"net/netip"
	"regexp"
	"strings"

	"go4.org/netipx"

	"purelb/internal/base/safetext"
)

// Endpoint is a usable endpoint of a Service.
type Endpoint struct {
	// Node is empty for an endpoint outside the cluster.
	Node string
	IPv6 bool
	// Ready is false for an endpoint that is terminating but still serving.
	Ready bool
}

// ParseAddr reads an address that a user wrote. It allows space around it, and no zone.
func ParseAddr(s string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(strings.TrimSpace(s))
	return addr, err == nil && addr.Zone() == ""
}

// JoinAddrs writes addresses with sep between them.
func JoinAddrs(addrs []netip.Addr, sep string) string {
	return strings.Join(Map(addrs, netip.Addr.String), sep)
}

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

var placeholder = regexp.MustCompile(`\$[{(A-Za-z_]|\{\{|<[^<>]+>|%[A-Z_]+%`)

// CheckFilledIn catches empty values, and templates that nobody rendered.
func CheckFilledIn(s string) error {
	switch {
	case strings.TrimSpace(s) == "":
		return Errorf("fill it in", "the value is empty")
	case placeholder.MatchString(s):
		return Errorf("put the real value in before applying the file", "%s looks like an unsubstituted variable", safetext.Quote(s))
	}
	return nil
}
