package model

import (
	"net/netip"
	"slices"
)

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
