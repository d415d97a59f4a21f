package bgp

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Config is the BGP configuration of one node, with nothing left to look up.
type Config struct {
	Global
	RouterID netip.Addr
	// RouterIDSource says where RouterID came from.
	RouterIDSource string
	Sessions       []Session
}

// Session returns the session with a peer, or nil. c may be nil.
func (c *Config) Session(peer string) *Session {
	for i := 0; c != nil && i < len(c.Sessions); i++ {
		if c.Sessions[i].Peer() == peer {
			return &c.Sessions[i]
		}
	}
	return nil
}

// Global holds the BGP settings that are not a peer's.
type Global struct {
	Identity Identity
	// Multipath exports every equal-cost next hop to the kernel.
	Multipath bool
	// Policy applies to every session, before the session's own.
	Policy Policy
	// Import holds globs for the interfaces whose addresses are advertised.
	Import []string
	// ImportRemote advertises our remote addresses, whatever Import says.
	ImportRemote bool
	// Export is nil unless learned routes go to the kernel.
	Export *Export
	// Heartbeat is the longest gap between writes of a node's status. With 0,
	// none is written.
	Heartbeat time.Duration
}

// Identity holds the settings whose change restarts every session.
type Identity struct {
	// ASN is 0 if only the sessions have one.
	ASN uint32
	// ListenPort is 0 if the speaker only dials out.
	ListenPort       uint16
	ListenAddresses  []netip.Addr
	ListenDevice     string
	AlwaysCompareMED bool
	// Confederation is the confederation's AS number, or 0.
	Confederation        uint32
	ConfederationMembers []uint32
}

// Session describes a session with one peer, or with any peer in a range.
type Session struct {
	// Name is what Offer.Peers refers to.
	Name        string
	Description string
	// Selector shows what chose this node.
	Selector string
	Policy   Policy
	// OwnRoutesOnly accepts no route from the peer and passes no learned one on to it.
	OwnRoutesOnly bool

	Params
}

// Params holds the settings of a session whose change restarts it. Zero
// values mean the defaults.
type Params struct {
	// Exactly one of Address, Interface and Range is set. A link-local Address
	// has a zone. Interface is a link to an unnumbered peer. Range accepts
	// sessions from any address in it.
	Address   netip.Addr
	Interface string
	Range     netip.Prefix

	// Port is the peer's port; the default is 179.
	Port uint16
	// PeerASN is 0 to accept any AS.
	PeerASN uint32
	// ExternalOnly makes that any AS but our own.
	ExternalOnly bool
	// LocalASN defaults to Identity.ASN; one of the two is set.
	LocalASN uint32
	// Password is the TCP MD5 key.
	Password string
	// Blocked, if set, says why the session must not be made.
	Blocked string
	// Families is never empty.
	Families []Family

	// The defaults are 90 s, a third of HoldTime, and 5 s.
	HoldTime, Keepalive, ConnectRetry time.Duration

	Source     netip.Addr
	BindDevice string
	Passive    bool
	AdminDown  bool
	// MultihopTTL is 0 if an external peer must be on a link of the node.
	MultihopTTL uint8

	GracefulRestart bool
	// RestartTime defaults to the hold time.
	RestartTime time.Duration
	HelperOnly  bool

	ReflectorClient bool
	// ClusterID defaults to the router ID.
	ClusterID netip.Addr
}

// Peer names the other end. No two sessions of a node have the same.
func (w *Params) Peer() string {
	switch {
	case w.Address.IsValid():
		return w.Address.String()
	case w.Range.IsValid():
		return w.Range.String()
	}
	return w.Interface
}

// Carries reports whether the session is set up for a family.
func (w *Params) Carries(name string) bool {
	return slices.ContainsFunc(w.Families, func(f Family) bool { return f.Name == name })
}

// DefaultFamilies returns the family of the peer's address, or both for an unnumbered peer.
func (w *Params) DefaultFamilies() []Family {
	switch peer := cmp.Or(w.Address, w.Range.Addr()); {
	case peer.Is4():
		return []Family{{Name: IPv4Unicast}}
	case peer.Is6():
		return []Family{{Name: IPv6Unicast}}
	}
	return []Family{{Name: IPv4Unicast}, {Name: IPv6Unicast}}
}

// The names of the address families.
const (
	IPv4Unicast = "ipv4-unicast"
	IPv6Unicast = "ipv6-unicast"
	L2VPNEVPN   = "l2vpn-evpn"
)

// Family is one address family of a session.
type Family struct {
	Name string
	// MaxPrefixes is 0 for no limit. A warning is logged at WarnPercent of it.
	MaxPrefixes, WarnPercent uint32
	// ReceivePaths and SendPaths configure ADD-PATH.
	ReceivePaths bool
	SendPaths    uint8
}

// Policy holds a filter for each direction.
type Policy struct {
	In, Out Filter
}

// Filter is a list of statements, of which the first with a verdict decides.
// The zero value accepts everything.
type Filter struct {
	Statements      []Statement
	RejectByDefault bool
}

// Verdict is what a statement decides.
type Verdict string

// The verdicts. With none, the next statement runs.
const (
	Accept Verdict = "accept"
	Reject Verdict = "reject"
)

// Statement changes the routes that pass all of its tests. A nil test passes.
type Statement struct {
	Prefixes  *Match[PrefixRange]
	Neighbors *Match[netip.Prefix]
	// ASPaths and Communities hold regular expressions.
	ASPaths, Communities *Match[string]

	Verdict Verdict
	// CommunityOp is add, remove, replace or empty, and acts with CommunityArgs.
	CommunityOp   string
	CommunityArgs []string
	// MED, if set, replaces the route's, or with AddMED is added to it.
	MED    *int64
	AddMED bool
	// PrependASN is put before the AS path PrependCount times.
	PrependASN   uint32
	PrependCount uint8
	// LocalPref is 0 to leave it unchanged.
	LocalPref uint32
}

// Match passes a route that matches any member, or with All every member, or
// with Invert none. It has at least one member.
type Match[T any] struct {
	Members     []T
	All, Invert bool
}

// PrefixRange matches the routes inside Prefix with a length from Min to Max.
type PrefixRange struct {
	Prefix   netip.Prefix
	Min, Max int
}

// Export says which learned routes go to the kernel.
type Export struct {
	Dampening time.Duration
	Protocol  int
	Rules     []ExportRule
}

// ExportRule installs the routes that have any of Communities, or all
// routes if there are none.
type ExportRule struct {
	Name string
	// Communities holds standard and large ones, as A:B and A:B:C.
	Communities     []string
	Table           int
	Metric          uint32
	ValidateNextHop bool
}

// ParseCommunity reads a community, A:B, or a large one, A:B:C, and returns its plain spelling.
func ParseCommunity(text string, large bool) (plain string, ok bool) {
	count, bits := 2, 16
	if large {
		count, bits = 3, 32
	}
	parts := strings.Split(strings.TrimSpace(text), ":")
	for i, part := range parts {
		n, err := strconv.ParseUint(part, 10, bits)
		if err != nil {
			return "", false
		}
		parts[i] = strconv.FormatUint(n, 10)
	}
	return strings.Join(parts, ":"), len(parts) == count
}

// IsLargeCommunity tells A:B:C from A:B.
func IsLargeCommunity(community string) bool { return strings.Count(community, ":") == 2 }
