package model

import (
	"math/big"
	"net/netip"
	"slices"
)

// Range is the addresses from First to Last, both included, of one family.
type Range struct {
	First, Last netip.Addr
	// Subnet is the network around the range. It is invalid if the dialect has none.
	Subnet netip.Prefix
	// Bits is the prefix length of a routed address, unless a RouteRule sets its own.
	Bits int
	// Interface, if set, names the link that carries a local range. Gateway, if valid, is a router there.
	Interface string
	Gateway   netip.Addr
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

// Enclosing returns the narrowest prefix, of at most maxBits, that holds the range.
func (r Range) Enclosing(maxBits int) netip.Prefix {
	p := netip.PrefixFrom(r.First, maxBits).Masked()
	for !p.Contains(r.Last) {
		p = netip.PrefixFrom(r.First, p.Bits()-1).Masked()
	}
	return p
}

// UsualBits is the length that most subnets of the range's family have.
func (r Range) UsualBits() int {
	if r.First.Is4() {
		return 24
	}
	return 64
}

// GuessSubnet returns the subnet of the usual length around the range, or a wider one that holds it.
func (r Range) GuessSubnet() netip.Prefix { return r.Enclosing(r.UsualBits()) }

// NamedRange is a range of local addresses whose configuration names the link that carries it.
type NamedRange struct {
	// Interfaces has several names only for MetalLB, where a node needs one of them.
	Interfaces  []string
	First, Last netip.Addr
	// Subnet is invalid for MetalLB, whose pools have none.
	Subnet  netip.Prefix
	Gateway netip.Addr
}

// NamedRanges returns the ranges that name a link of a node with these labels.
func (c *Config) NamedRanges(labels map[string]string) (named []NamedRange) {
	for _, pool := range c.Pools {
		var advertised []string
		for _, rule := range pool.Local {
			if rule.Nodes.Match(labels) {
				advertised = slices.Concat(advertised, rule.Interfaces)
			}
		}
		for _, r := range pool.Ranges {
			switch {
			case r.Interface != "":
				named = append(named, NamedRange{[]string{r.Interface}, r.First, r.Last, r.Subnet, r.Gateway})
			case len(advertised) > 0:
				named = append(named, NamedRange{Interfaces: advertised, First: r.First, Last: r.Last})
			}
		}
	}
	return named
}

// Range returns the addresses alone.
func (n NamedRange) Range() Range { return Range{First: n.First, Last: n.Last} }
