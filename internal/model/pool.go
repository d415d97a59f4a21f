package model

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"purelb/internal/base"
)

// The values of the pool-type annotation.
const (
	TypeLocal  = "local"
	TypeRemote = "remote"
	// TypeNone is for a MetalLB pool that no advertisement covers.
	TypeNone = "none"
	// TypeNodes is for a pool of the nodes' own addresses.
	TypeNodes = "nodeAddresses"
)

// Pool is a named set of addresses, with who may use them and how they are announced.
type Pool struct {
	Name    string
	Object  corev1.ObjectReference
	Created time.Time
	// Stale is set when this is the object's last good version, in place of a bad one.
	Stale bool
	// Type is TypeLocal or TypeRemote, for users to read. The rules below decide what happens.
	Type string

	// Ranges are used in order. They are empty if NetBox or DHCP is set.
	Ranges []Range
	NetBox *NetBox
	DHCP   *DHCP
	// OnNodes is set, in place of those, for a pool of the nodes' own addresses.
	OnNodes *OnNodes
	// MultiPool takes one address from every range. Balance takes it from the least used.
	MultiPool, Balance bool
	// SkipEdgeOctets leaves out IPv4 addresses that end in .0 or .255.
	SkipEdgeOctets bool
	// LooseSharing lets a sharing key span several addresses. Otherwise it is bound to one in each family.
	LooseSharing bool
	// RecordAs, if set, is another annotation that gets the pool's name, beside purelb.io/allocated-from.
	RecordAs string

	// Default serves the Services that name no pool. Auto pools do too, after it, or before it if they have a Limit.
	Default, Auto bool
	// Namespaces are those whose Services get this pool, and no other, when they name none.
	Namespaces []string
	// NamespaceDefault breaks a tie between pools that list one namespace. EnforceNamespaces keeps the
	// listed namespaces to pools that list them, and other namespaces out of this one.
	NamespaceDefault, EnforceNamespaces bool
	// Limit is nil if any Service may use the pool.
	Limit *Limit

	// Every rule in Local and Routes that selects a Service applies. A pool with neither is announced by nobody.
	Local  []LocalRule
	Routes []RouteRule
	// BySubnet makes a node follow Local if one of its subnets contains the address, and Routes if not.
	BySubnet bool
	// SkipDAD skips the wait for another host that has the IPv6 address.
	SkipDAD bool
	// NeedsEndpoint announces an address only while its Service has a usable endpoint somewhere.
	NeedsEndpoint bool
}

// Limit says which Services may use a pool, as in MetalLB's serviceAllocation.
type Limit struct {
	// Priority orders Auto pools: the lowest positive number first, and 0 last.
	Priority int
	// Namespaces is nil to allow all.
	Namespaces map[string]bool
	Services   Selectors
}

// NetBox is a pool's source of addresses.
type NetBox struct {
	URL, Tenant, VRF string
	// Prefixes has at most one of each family. Without any, the tenant's reserved records are used.
	Prefixes []netip.Prefix
	// TokenSecret and TokenKey are empty if the token comes from the environment.
	TokenSecret, TokenKey string
	CABundle              string
	// Bits is the prefix length of a routed address, or 0 for a host route. RecordMask uses the record's own instead.
	Bits       int
	RecordMask bool
}

// DHCP is a pool's source of leased addresses.
type DHCP struct {
	// Interface and ClusterName are empty for their defaults.
	Interface, ClusterName string
	UseNodeMAC             bool
}

// Link names the pool's link for users.
func (d *DHCP) Link() string { return cmp.Or(d.Interface, "the default link") }

// OnNodes describes a pool of the nodes' own addresses.
type OnNodes struct {
	Nodes labels.Selector
	// AllowPorts may go to a Service even if nodes usually need them.
	AllowPorts []uint16
}

// LocalRule lets some nodes answer ARP and NDP for an address.
type LocalRule struct {
	Nodes, Services Selectors
	// Interfaces are exact names. Without any, the node's own settings choose.
	Interfaces []string
	// AnySubnet lets a node announce an address that none of its subnets contains.
	AnySubnet bool
	// Preferred weights add up for each node, and the heaviest ranks first.
	Preferred []Preference
}

// Preference favours some nodes.
type Preference struct {
	Nodes  labels.Selector
	Weight int
}

// RouteRule makes some nodes advertise a route to an address.
type RouteRule struct {
	Nodes, Services Selectors
	// Bits4 and Bits6 are prefix lengths. 0 leaves it to the range.
	Bits4, Bits6 int
	// Peers are the names of the peers to tell. Without any, all are told.
	Peers []string
	// Communities holds standard and large ones, as A:B and A:B:C.
	Communities []string
	// LocalPref is 0 if unset.
	LocalPref uint32
}

// Selectors match what any of them matches. An empty list matches everything.
type Selectors []labels.Selector

// Match reports whether an object with these labels is selected.
func (s Selectors) Match(set map[string]string) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(sel labels.Selector) bool { return sel.Matches(labels.Set(set)) })
}

// String shows the selectors as alternatives.
func (s Selectors) String() string {
	return strings.Join(base.Map(s, labels.Selector.String), " or ")
}

// External reports whether the pool's addresses come from another system, and not from Ranges.
func (p *Pool) External() bool { return p.NetBox != nil || p.DHCP != nil }

// InExternalPrefix reports whether the pool is external, and is set to take addresses from a prefix that contains addr.
func (p *Pool) InExternalPrefix(addr netip.Addr) bool {
	return p.NetBox != nil && slices.ContainsFunc(p.NetBox.Prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// HasFamily reports whether the pool may have addresses of a family. A NetBox pool without prefixes may have any.
func (p *Pool) HasFamily(family corev1.IPFamily) bool {
	if p.DHCP != nil {
		return family == corev1.IPv4Protocol
	}
	if p.NetBox != nil {
		return len(p.NetBox.Prefixes) == 0 || slices.ContainsFunc(p.NetBox.Prefixes, func(x netip.Prefix) bool { return FamilyOf(x.Addr()) == family })
	}
	return slices.ContainsFunc(p.Ranges, func(r Range) bool { return FamilyOf(r.First) == family })
}

// FamilyOf returns an address's family.
func FamilyOf(addr netip.Addr) corev1.IPFamily {
	if addr.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

// RouteBits returns the length of the route to addr. mask is that of its record, or less than 1 if unknown.
// A mask never widens a route beyond the group's prefix.
func (n *NetBox) RouteBits(addr netip.Addr, mask int) int {
	switch {
	case n.RecordMask && mask >= 8:
		for _, prefix := range n.Prefixes {
			if prefix.Contains(addr) {
				return max(mask, prefix.Bits())
			}
		}
		return mask
	case n.RecordMask || n.Bits == 0 || addr.Is4() != (n.Bits <= 32):
		// One length serves both families only where it makes sense for each.
		return addr.BitLen()
	}
	return n.Bits
}
