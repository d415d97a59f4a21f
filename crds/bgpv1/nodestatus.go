package bgpv1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BGPNodeStatus reports the BGP speaker of the Node with the same name. A node
// without peers has none.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=bgpnodestatuses,singular=bgpnodestatus,shortName=bgpns,scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.status.nodeName`
// +kubebuilder:printcolumn:name="RouterID",type=string,JSONPath=`.status.routerID`
// +kubebuilder:printcolumn:name="Healthy",type=boolean,JSONPath=`.status.healthy`
// +kubebuilder:printcolumn:name="Neighbors",type=integer,JSONPath=`.status.neighborCount`
// +kubebuilder:printcolumn:name="LastUpdated",type=date,JSONPath=`.status.lastUpdated`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type BGPNodeStatus struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is empty.
	// +optional
	Spec BGPNodeStatusSpec `json:"spec"`
	// Status is the node's report.
	// +optional
	Status NodeStatus `json:"status,omitzero"`
}

// BGPNodeStatusSpec is empty.
type BGPNodeStatusSpec struct{}

// NodeStatus is the state of one node's speaker.
type NodeStatus struct {
	// NodeName is the name of the Node.
	NodeName string `json:"nodeName"`
	// RouterID is the speaker's BGP identifier.
	RouterID string `json:"routerID,omitempty"`
	// RouterIDSource is explicit, template, node-ipv4 or hash-from-node-name.
	RouterIDSource string `json:"routerIDSource,omitempty"`
	// ASN is the local AS number.
	ASN int64 `json:"asn,omitempty"`
	// NeighborCount is the length of neighbors.
	NeighborCount int `json:"neighborCount"`
	// LastUpdated is when the node wrote this status, by its own clock.
	LastUpdated *metav1.Time `json:"lastUpdated,omitempty"`
	// HeartbeatSeconds is the longest gap between writes while the agent runs.
	HeartbeatSeconds int32 `json:"heartbeatSeconds,omitempty"`
	// Healthy is true when every session that should be up is, and all routes
	// are advertised and installed.
	// +optional
	Healthy bool `json:"healthy"`
	// Conditions are Ready, Configured, Listening and Outbidding.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Neighbors are the node's sessions.
	Neighbors []NeighborStatus `json:"neighbors,omitempty"`
	// NetlinkImport lists the addresses that the node advertises.
	NetlinkImport *ImportStatus `json:"netlinkImport,omitempty"`
	// RIB lists the routes that the speaker has.
	RIB *RIBStatus `json:"rib,omitempty"`
	// NetlinkExport lists the learned routes meant for the kernel.
	NetlinkExport *ExportStatus `json:"netlinkExport,omitempty"`
	// VRFs is filled only by k8gobgp.
	VRFs []VRFStatus `json:"vrfs,omitempty"`
}

// StateEstablished is the state of a session that is up.
const StateEstablished = "Established"

// NeighborStatus is the state of one session.
type NeighborStatus struct {
	// Address is the peer's address, or the interface of an unnumbered peer not yet found.
	Address string `json:"address"`
	// Name is what advertisements call the peer. It stays inside the agent.
	Name string `json:"-"`
	// PeerASN is the peer's AS number.
	PeerASN int64 `json:"peerASN"`
	// LocalASN is the AS number shown to the peer.
	LocalASN int64 `json:"localASN"`
	// State is Idle, Connect, Active, OpenSent, OpenConfirm, Established or Unknown.
	State string `json:"state"`
	// PrefixesSent is the number of routes advertised to the peer.
	PrefixesSent int64 `json:"prefixesSent"`
	// PrefixesReceived is the number of routes that the peer sent.
	PrefixesReceived int64 `json:"prefixesReceived"`
	// SessionUpSince is when the session came up.
	SessionUpSince *metav1.Time `json:"sessionUpSince,omitempty"`
	// Description is the neighbor's description.
	Description string `json:"description,omitempty"`
	// Selector is the node selector that chose this node. Empty means all nodes.
	Selector string `json:"selector,omitempty"`
	// AdminDown is true for a session that is shut on purpose.
	AdminDown bool `json:"adminDown,omitempty"`
	// LastError says why the session is down, or why it does not carry every route.
	LastError string `json:"lastError,omitempty"`
	// GracefulRestart is true if the node asks the peer to keep its routes while the agent restarts.
	GracefulRestart bool `json:"gracefulRestart,omitempty"`
	// BFD is set if BFD is on for the peer.
	BFD *BFDStatus `json:"bfd,omitempty"`
}

// BFDUp is the state of a BFD session that works.
const BFDUp = "Up"

// BFDStatus is the state of the BFD session with a peer.
type BFDStatus struct {
	// State is Down, Init or Up.
	State string `json:"state"`
	// Multihop is true for a session on UDP port 4784, and false for one on 3784.
	Multihop bool `json:"multihop,omitempty"`
	// DetectionMilliseconds is how long the peer may be silent while the session is up.
	DetectionMilliseconds int64 `json:"detectionMilliseconds,omitempty"`
	// LastError says why the session is not up.
	LastError string `json:"lastError,omitempty"`
}

// ImportStatus lists the addresses that a node advertises.
type ImportStatus struct {
	// Enabled is false when netlinkImport turns advertising off.
	Enabled bool `json:"enabled"`
	// Vrf is filled only by k8gobgp.
	Vrf string `json:"vrf,omitempty"`
	// TotalImported is the number of addresses.
	TotalImported int `json:"totalImported"`
	// Truncated is true when importedAddresses leaves some out.
	Truncated bool `json:"truncated,omitempty"`
	// Interfaces are the interfaces imported from.
	Interfaces []InterfaceStatus `json:"interfaces,omitempty"`
	// ImportedAddresses holds at most 500 addresses.
	ImportedAddresses []ImportedAddress `json:"importedAddresses,omitempty"`
}

// InterfaceStatus describes an interface that addresses are imported from.
type InterfaceStatus struct {
	// Name is the interface, or a pattern that matches none.
	Name string `json:"name"`
	// Exists says whether the node has the interface.
	Exists bool `json:"exists"`
	// OperState is up or down.
	OperState string `json:"operState"`
}

// ImportedAddress is an address that should be advertised.
type ImportedAddress struct {
	// Address is the address with its prefix length.
	Address string `json:"address"`
	// Interface is where the address is.
	Interface string `json:"interface"`
	// InRIB says whether the speaker has a route for it.
	InRIB bool `json:"inRIB"`
}

// RIBStatus lists the routes that a speaker has.
type RIBStatus struct {
	// LocalRouteCount is the number of routes that the node originates.
	LocalRouteCount int `json:"localRouteCount"`
	// ReceivedRouteCount is the number of prefixes whose best route is a learned one.
	ReceivedRouteCount int `json:"receivedRouteCount"`
	// Truncated is true when a list leaves some routes out.
	Truncated bool `json:"truncated,omitempty"`
	// LocalRoutes holds at most 500 routes.
	LocalRoutes []Route `json:"localRoutes,omitempty"`
	// ReceivedRoutes holds at most 100 best routes.
	ReceivedRoutes []Route `json:"receivedRoutes,omitempty"`
}

// Route is one BGP route.
type Route struct {
	// Prefix is the destination.
	Prefix string `json:"prefix"`
	// NextHop is the next hop; 0.0.0.0 or :: for a local route.
	NextHop string `json:"nextHop"`
	// FromPeer is the peer that sent a received route.
	FromPeer string `json:"fromPeer,omitempty"`
	// AdvertisedTo holds the peers that a local route is sent to.
	AdvertisedTo []string `json:"advertisedTo,omitempty"`
	// Communities are the route's communities, before any export policy.
	Communities []string `json:"communities,omitempty"`
}

// ExportStatus lists the learned routes meant for the kernel.
type ExportStatus struct {
	// Enabled says whether netlinkExport is on.
	Enabled bool `json:"enabled"`
	// Protocol is the kernel's protocol number for the routes.
	Protocol int32 `json:"protocol"`
	// TotalExported is the number of routes installed.
	TotalExported int `json:"totalExported"`
	// Truncated is true when exportedRoutes leaves some out.
	Truncated bool `json:"truncated,omitempty"`
	// Rules are the export rules in force.
	Rules []ExportRuleStatus `json:"rules,omitempty"`
	// ExportedRoutes holds at most 500 routes, failed ones first.
	ExportedRoutes []ExportedRoute `json:"exportedRoutes,omitempty"`
}

// ExportRuleStatus is an export rule in force.
type ExportRuleStatus struct {
	// Name is the rule's name.
	Name string `json:"name"`
	// Metric is the priority of its routes.
	Metric int64 `json:"metric"`
	// TableID is the kernel table of its routes.
	TableID int32 `json:"tableID"`
}

// ExportedRoute is a learned route meant for the kernel.
type ExportedRoute struct {
	// Prefix is the destination.
	Prefix string `json:"prefix"`
	// Table is main, default, local or a number.
	Table string `json:"table"`
	// Metric is the route's priority.
	Metric int64 `json:"metric"`
	// Installed says whether the kernel has the route.
	Installed bool `json:"installed"`
	// Reason says why it does not.
	Reason string `json:"reason,omitempty"`
}

// VRFStatus describes a VRF of k8gobgp.
type VRFStatus struct {
	// Name is the name of the VRF.
	Name string `json:"name"`
	// Rd is its route distinguisher.
	Rd string `json:"rd"`
	// ImportedRouteCount is the number of routes imported into it.
	ImportedRouteCount int `json:"importedRouteCount"`
	// ExportedRouteCount is the number of routes exported from it.
	ExportedRouteCount int `json:"exportedRouteCount"`
}
