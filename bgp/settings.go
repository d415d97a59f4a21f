package bgp

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"purelb/bgp/bfd"
)

// Config is the BGP configuration of one node, with nothing left to look up.
// The agent stores it as JSON for its successor, so the names in the tags must stay.
type Config struct {
	Global
	RouterID netip.Addr `json:"RouterID"`
	// RouterIDSource says where RouterID came from.
	RouterIDSource string    `json:"RouterIDSource"`
	Sessions       []Session `json:"Sessions"`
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
	Identity Identity `json:"Identity"`
	// Multipath exports every equal-cost next hop to the kernel.
	Multipath bool `json:"Multipath"`
	// Policy applies to every session, before the session's own.
	Policy Policy `json:"Policy"`
	// Import holds globs for the interfaces whose addresses are advertised.
	Import []string `json:"Import"`
	// ImportRemote advertises our remote addresses, whatever Import says.
	ImportRemote bool `json:"ImportRemote"`
	// Export is nil unless learned routes go to the kernel.
	Export *Export `json:"Export"`
	// Heartbeat is the longest gap between writes of a node's status. With 0,
	// none is written.
	Heartbeat time.Duration `json:"Heartbeat"`
}

// Identity holds the settings whose change restarts every session.
type Identity struct {
	// ASN is 0 if only the sessions have one.
	ASN uint32 `json:"ASN"`
	// ListenPort is 0 if the speaker only dials out.
	ListenPort       uint16       `json:"ListenPort"`
	ListenAddresses  []netip.Addr `json:"ListenAddresses"`
	ListenDevice     string       `json:"ListenDevice"`
	AlwaysCompareMED bool         `json:"AlwaysCompareMED"`
	// Confederation is the confederation's AS number, or 0.
	Confederation        uint32   `json:"Confederation"`
	ConfederationMembers []uint32 `json:"ConfederationMembers"`
}

// Session describes a session with one peer, or with any peer in a range.
type Session struct {
	// Name is what Offer.Peers refers to.
	Name        string `json:"Name"`
	Description string `json:"Description"`
	// Selector shows what chose this node.
	Selector string `json:"Selector"`
	Policy   Policy `json:"Policy"`
	// OwnRoutesOnly accepts no route from the peer and passes no learned one on to it.
	OwnRoutesOnly bool `json:"OwnRoutesOnly"`
	// DefaultRestart says that the user has left graceful restart to us. It is then on if BFD or outbidding
	// would clear this node's routes after its death, and Params.GracefulRestart does not count.
	DefaultRestart bool `json:"DefaultRestart,omitzero"`
	// BFD is nil if BFD is off.
	BFD *bfd.Settings `json:"BFD,omitzero"`

	Params
}

// Params holds the settings of a session whose change restarts it. Zero
// values mean the defaults.
type Params struct {
	// Exactly one of Address, Interface, Range and Gateway is set. A link-local Address
	// has a zone. Interface is a link to an unnumbered peer. Range accepts
	// sessions from any address in it. Gateway is the node's default gateway.
	Address   netip.Addr   `json:"Address"`
	Interface string       `json:"Interface"`
	Range     netip.Prefix `json:"Range"`
	Gateway   bool         `json:"Gateway,omitzero"`

	// Port is the peer's port; the default is 179.
	Port uint16 `json:"Port"`
	// PeerASN is 0 to accept any AS.
	PeerASN uint32 `json:"PeerASN"`
	// ExternalOnly makes that any AS but our own.
	ExternalOnly bool `json:"ExternalOnly"`
	// LocalASN defaults to Identity.ASN; one of the two is set.
	LocalASN uint32 `json:"LocalASN"`
	// Password is the TCP MD5 key.
	Password string `json:"Password"`
	// Blocked, if set, says why the session must not be made.
	Blocked string `json:"Blocked"`
	// Families is never empty.
	Families []Family `json:"Families"`

	// The defaults are 90 s, a third of HoldTime, and 5 s.
	HoldTime     time.Duration `json:"HoldTime"`
	Keepalive    time.Duration `json:"Keepalive"`
	ConnectRetry time.Duration `json:"ConnectRetry"`

	Source     netip.Addr `json:"Source"`
	BindDevice string     `json:"BindDevice"`
	Passive    bool       `json:"Passive"`
	AdminDown  bool       `json:"AdminDown"`
	// MultihopTTL is 0 if an external peer must be on a link of the node.
	MultihopTTL uint8 `json:"MultihopTTL"`

	GracefulRestart bool `json:"GracefulRestart"`
	// RestartTime defaults to the hold time.
	RestartTime time.Duration `json:"RestartTime"`
	HelperOnly  bool          `json:"HelperOnly"`

	ReflectorClient bool `json:"ReflectorClient"`
	// ClusterID defaults to the router ID.
	ClusterID netip.Addr `json:"ClusterID"`
}

// GatewayPeer is how a user writes the node's default gateway in place of an address.
const GatewayPeer = "${GATEWAY}"

// Peer names the other end. No two sessions of a node have the same.
func (p *Params) Peer() string {
	switch {
	case p.Address.IsValid():
		return p.Address.String()
	case p.Range.IsValid():
		return p.Range.String()
	case p.Gateway:
		return GatewayPeer
	}
	return p.Interface
}

const defaultHoldTime = 90 * time.Second

// RouteLife is the longest that the peer keeps our routes after we have died: for the hold time, and then for a restart.
func (p *Params) RouteLife() time.Duration {
	hold := cmp.Or(p.HoldTime, defaultHoldTime)
	return hold + cmp.Or(p.RestartTime, hold)
}

// FamilyOf names the unicast family that carries routes to an address.
func FamilyOf(a netip.Addr) string {
	if a.Is4() {
		return IPv4Unicast
	}
	return IPv6Unicast
}

// Carries reports whether the session is set up for a family.
func (p *Params) Carries(name string) bool {
	return slices.ContainsFunc(p.Families, func(f Family) bool { return f.Name == name })
}

// DefaultFamilies returns the family of the peer's address, or both if only the node knows that address.
func (p *Params) DefaultFamilies() []Family {
	switch peer := cmp.Or(p.Address, p.Range.Addr()); {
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
	Name string `json:"Name"`
	// MaxPrefixes is 0 for no limit. A warning is logged at WarnPercent of it.
	MaxPrefixes uint32 `json:"MaxPrefixes"`
	WarnPercent uint32 `json:"WarnPercent"`
	// ReceivePaths and SendPaths configure ADD-PATH.
	ReceivePaths bool  `json:"ReceivePaths"`
	SendPaths    uint8 `json:"SendPaths"`
}

// Policy holds a filter for each direction.
type Policy struct {
	In  Filter `json:"In"`
	Out Filter `json:"Out"`
}

// Filter is a list of statements, of which the first with a verdict decides.
// The zero value accepts everything.
type Filter struct {
	Statements      []Statement `json:"Statements"`
	RejectByDefault bool        `json:"RejectByDefault"`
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
	Prefixes  *Match[PrefixRange]  `json:"Prefixes"`
	Neighbors *Match[netip.Prefix] `json:"Neighbors"`
	// ASPaths and Communities hold regular expressions.
	ASPaths     *Match[string] `json:"ASPaths"`
	Communities *Match[string] `json:"Communities"`

	Verdict Verdict `json:"Verdict"`
	// CommunityOp is add, remove, replace or empty, and acts with CommunityArgs.
	CommunityOp   string   `json:"CommunityOp"`
	CommunityArgs []string `json:"CommunityArgs"`
	// MED, if set, replaces the route's, or with AddMED is added to it.
	MED    *int64 `json:"MED"`
	AddMED bool   `json:"AddMED"`
	// PrependASN is put before the AS path PrependCount times.
	PrependASN   uint32 `json:"PrependASN"`
	PrependCount uint8  `json:"PrependCount"`
	// LocalPref is 0 to leave it unchanged.
	LocalPref uint32 `json:"LocalPref"`
}

// Match passes a route that matches any member, or with All every member, or
// with Invert none. It has at least one member.
type Match[T any] struct {
	Members []T  `json:"Members"`
	All     bool `json:"All"`
	Invert  bool `json:"Invert"`
}

// PrefixRange matches the routes inside Prefix with a length from Min to Max.
type PrefixRange struct {
	Prefix netip.Prefix `json:"Prefix"`
	Min    int          `json:"Min"`
	Max    int          `json:"Max"`
}

// Export says which learned routes go to the kernel.
type Export struct {
	Dampening time.Duration `json:"Dampening"`
	Protocol  int           `json:"Protocol"`
	Rules     []ExportRule  `json:"Rules"`
}

// ExportRule installs the routes that have any of Communities, or all
// routes if there are none.
type ExportRule struct {
	Name string `json:"Name"`
	// Communities holds standard and large ones, as A:B and A:B:C.
	Communities     []string `json:"Communities"`
	Table           int      `json:"Table"`
	Metric          uint32   `json:"Metric"`
	ValidateNextHop bool     `json:"ValidateNextHop"`
}

// SetsMED reports whether the filter changes the MED of any route.
func (f Filter) SetsMED() bool {
	return slices.ContainsFunc(f.Statements, func(s Statement) bool { return s.MED != nil })
}

// Outbidding is the node's part in outbidding: when a node dies, the others advertise their routes again with
// a lower MED, so that the routers prefer them to the dead node's.
type Outbidding struct {
	// MED goes on our own routes, unless it is 0.
	MED uint32
	// Reason and Message explain the state, in the status. Reason is empty while the state is not known.
	Reason, Message string
	// Uncovered says that no node would outbid this one, though other nodes could serve in its place.
	Uncovered bool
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
