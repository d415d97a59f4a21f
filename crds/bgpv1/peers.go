package bgpv1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Neighbor is one router to peer with.
type Neighbor struct {
	// Config identifies the peer.
	Config NeighborConfig `json:"config"`

	PeerSettings `json:",inline"`

	// GracefulRestart replaces global.gracefulRestart for this peer.
	GracefulRestart *GracefulRestart `json:"gracefulRestart,omitempty"`
	// RouteReflector makes the node a route reflector for this peer.
	RouteReflector *RouteReflector `json:"routeReflector,omitempty"`
	// EbgpMultihop allows an external peer that is not on a link of the node.
	EbgpMultihop *EbgpMultihop `json:"ebgpMultihop,omitempty"`
}

// PeerSettings are the settings that a neighbor can take from its group.
type PeerSettings struct {
	// NodeSelector chooses the nodes that use this peer. The default is all.
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// AfiSafis are the address families to carry. The default is the family of
	// the peer's address, or both for an unnumbered peer.
	AfiSafis []AfiSafi `json:"afiSafis,omitempty"`
	// ApplyPolicy filters and changes the routes of this peer, after the global policy.
	ApplyPolicy *ApplyPolicy `json:"applyPolicy,omitempty"`
	// Timers are the session's timers.
	Timers *Timers `json:"timers,omitempty"`
	// Transport sets how the TCP connection is made.
	Transport *Transport `json:"transport,omitempty"`
	// BFD lets both ends notice a dead path within a fraction of a second. A neighbor's replaces its group's.
	BFD *BFD `json:"bfd,omitempty"`
}

// BFD configures Bidirectional Forwarding Detection (RFC 5880). The router needs it too.
type BFD struct {
	// Enabled turns BFD on.
	Enabled bool `json:"enabled,omitempty"`
	// DesiredMinimumTxInterval is the shortest gap between our packets, in microseconds. The default is 300000.
	DesiredMinimumTxInterval int64 `json:"desiredMinimumTxInterval,omitempty"`
	// RequiredMinimumReceive is the shortest gap between the peer's packets, in microseconds. The default is 300000.
	RequiredMinimumReceive int64 `json:"requiredMinimumReceive,omitempty"`
	// DetectionMultiplier is how many of our packets the peer may miss. The default is 3.
	DetectionMultiplier int64 `json:"detectionMultiplier,omitempty"`
	// PassiveMode leaves the first packet to the peer.
	PassiveMode bool `json:"passiveMode,omitempty"`
	// MinimumTTL is the lowest TTL that a multihop session accepts. The default is any.
	MinimumTTL int64 `json:"minimumTtl,omitempty"`
}

// NeighborConfig identifies a peer.
type NeighborConfig struct {
	// NeighborAddress is the peer's address. A link-local one needs its
	// interface, as in fe80::1%eth0. ${GATEWAY} is the node's default gateway.
	NeighborAddress string `json:"neighborAddress,omitempty"`
	// NeighborInterface names a point-to-point link whose other end is the
	// peer, in place of an address (BGP unnumbered).
	NeighborInterface string `json:"neighborInterface,omitempty"`
	// PeerAsn is the peer's AS number. 0 takes the group's, or else accepts any.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4294967295
	PeerAsn int64 `json:"peerAsn"`

	PeerConfig `json:",inline"`

	// PeerGroup names the group that fills in the settings left out here.
	PeerGroup string `json:"peerGroup,omitempty"`
	// Vrf is not supported: a neighbor that sets it is left out.
	Vrf string `json:"vrf,omitempty"`
	// AdminDown keeps the session shut.
	AdminDown bool `json:"adminDown,omitempty"`
}

// PeerConfig holds what the configs of a neighbor and a group have in common.
type PeerConfig struct {
	// LocalAsn is the AS number shown to the peer. The default is global.asn.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4294967295
	LocalAsn int64 `json:"localAsn,omitempty"`
	// Description is free text, shown in BGPNodeStatus.
	Description string `json:"description,omitempty"`
	// AuthPassword is the TCP MD5 password in clear. Prefer authPasswordSecretRef.
	AuthPassword string `json:"authPassword,omitempty"`
	// AuthPasswordSecretRef takes the TCP MD5 password from a Secret in this
	// object's namespace. It beats authPassword.
	AuthPasswordSecretRef *SecretKeySelector `json:"authPasswordSecretRef,omitempty"`
}

// SecretKeySelector names one value in a Secret.
type SecretKeySelector struct {
	// Name is the name of the Secret.
	Name string `json:"name,omitempty"`
	// Key is the key that holds the password.
	Key string `json:"key"`
	// Optional has no effect: a session never starts unsigned for want of its Secret.
	Optional *bool `json:"optional,omitempty"`
}

// PeerGroup holds settings that several peers share.
type PeerGroup struct {
	// Config names the group.
	Config PeerGroupConfig `json:"config"`

	PeerSettings `json:",inline"`
}

// PeerGroupConfig names a group.
type PeerGroupConfig struct {
	// PeerGroupName is the name that peers refer to.
	PeerGroupName string `json:"peerGroupName"`
	// PeerAsn is the AS number of the members. 0 accepts any.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4294967295
	PeerAsn int64 `json:"peerAsn,omitempty"`

	PeerConfig `json:",inline"`
}

// DynamicNeighbor accepts sessions from a range of addresses.
type DynamicNeighbor struct {
	// Prefix is the range, in CIDR form.
	Prefix string `json:"prefix"`
	// PeerGroup names the group whose settings these sessions get.
	PeerGroup string `json:"peerGroup"`
}

// AfiSafi configures one address family of a session.
type AfiSafi struct {
	// Family is ipv4-unicast, ipv6-unicast or l2vpn-evpn.
	Family string `json:"family"`
	// Enabled says whether the session carries the family.
	Enabled bool `json:"enabled"`
	// PrefixLimit caps the prefixes that the peer may send.
	PrefixLimit *PrefixLimit `json:"prefixLimit,omitempty"`
	// AddPaths allows several paths for one prefix (RFC 7911).
	AddPaths *AddPaths `json:"addPaths,omitempty"`
}

// PrefixLimit caps the prefixes that a peer may send.
type PrefixLimit struct {
	// MaxPrefixes is the number beyond which the session is closed.
	MaxPrefixes int64 `json:"maxPrefixes"`
	// ShutdownThresholdPct is the percentage of the limit at which a warning is logged.
	ShutdownThresholdPct int64 `json:"shutdownThresholdPct,omitempty"`
}

// AddPaths configures ADD-PATH.
type AddPaths struct {
	// Receive accepts several paths for one prefix.
	Receive bool `json:"receive,omitempty"`
	// SendMax is the most paths to send for one prefix, up to 255.
	SendMax int64 `json:"sendMax,omitempty"`
}

// Timers wraps a session's timers.
type Timers struct {
	// Config holds the timers.
	Config TimersConfig `json:"config"`
}

// TimersConfig holds a session's timers, in seconds.
type TimersConfig struct {
	// ConnectRetry is the wait between attempts to connect. The default is 5.
	ConnectRetry int64 `json:"connectRetry,omitempty"`
	// HoldTime is the silence after which the peer counts as dead. The default is 90.
	HoldTime int64 `json:"holdTime,omitempty"`
	// KeepaliveInterval is the gap between keepalives. The default is a third of holdTime.
	KeepaliveInterval int64 `json:"keepaliveInterval,omitempty"`
	// MinimumAdvertisementInterval has no effect, and is named in the Supported condition.
	MinimumAdvertisementInterval int64 `json:"minimumAdvertisementInterval,omitempty"`
}

// Transport sets how a session's TCP connection is made.
type Transport struct {
	// LocalAddress is the source address.
	LocalAddress string `json:"localAddress,omitempty"`
	// PassiveMode waits for the peer to connect.
	PassiveMode bool `json:"passiveMode,omitempty"`
	// BindInterface dials out through this interface only.
	BindInterface string `json:"bindInterface,omitempty"`
}

// GracefulRestart configures graceful restart (RFC 4724).
type GracefulRestart struct {
	// Enabled asks the peer to keep our routes while the agent restarts. The default
	// is true wherever outbidding or BFD would clear the routes of a node that has died.
	Enabled *bool `json:"enabled,omitempty"`
	// RestartTime is how many seconds the peer keeps them, up to 4095. The default is the hold time.
	RestartTime int64 `json:"restartTime,omitempty"`
	// HelperOnly keeps the peer's routes while it restarts, and asks nothing in return.
	HelperOnly bool `json:"helperOnly,omitempty"`
}

// RouteReflector configures route reflection (RFC 4456).
type RouteReflector struct {
	// RouteReflectorClient makes the peer a client of this node.
	RouteReflectorClient bool `json:"routeReflectorClient"`
	// RouteReflectorClusterID is an IPv4 address or a number. Empty means the router ID.
	RouteReflectorClusterID string `json:"routeReflectorClusterId"`
}

// EbgpMultihop allows an external peer several hops away.
type EbgpMultihop struct {
	// Enabled turns multihop on.
	Enabled bool `json:"enabled"`
	// MultihopTTL is the TTL of the session's packets. The default is 255.
	MultihopTTL int64 `json:"multihopTtl,omitempty"`
}
