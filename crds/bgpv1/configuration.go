// Package bgpv1 holds the bgp.purelb.io/v1 API: BGPConfiguration, which says
// whom the nodes peer with, and BGPNodeStatus, in which each node reports.
//
// The schema accepts every object that k8gobgp accepts, so it has no
// enumerations. Values are checked when they are read, and the result is
// reported in the object's conditions.
//
// +groupName=bgp.purelb.io
// +versionName=v1
package bgpv1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The group and version of this API.
const (
	Group      = "bgp.purelb.io"
	Version    = "v1"
	APIVersion = Group + "/" + Version
)

// BGPConfiguration configures the BGP speaker of every node. Only the oldest
// one in the install namespace counts.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=configs,singular=config,shortName=bgpconfig;bgpconfiguration;bgpconfigurations
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="ASN",type=integer,JSONPath=`.spec.global.asn`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Sessions",type=integer,JSONPath=`.status.neighborCount`
// +kubebuilder:printcolumn:name="Established",type=integer,JSONPath=`.status.establishedNeighbors`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type BGPConfiguration struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the wanted configuration.
	// +optional
	Spec BGPConfigurationSpec `json:"spec,omitzero"`
	// Status says whether the configuration is in force. The controller writes it.
	// +optional
	Status BGPConfigurationStatus `json:"status,omitzero"`
}

// BGPConfigurationSpec is the configuration of the speakers.
type BGPConfigurationSpec struct {
	// Global holds the settings of the speaker itself.
	Global Global `json:"global"`
	// Neighbors are the routers to peer with.
	Neighbors []Neighbor `json:"neighbors,omitempty"`
	// PeerGroups hold settings that neighbors and dynamic neighbors share.
	PeerGroups []PeerGroup `json:"peerGroups,omitempty"`
	// DynamicNeighbors are ranges from which sessions are accepted.
	DynamicNeighbors []DynamicNeighbor `json:"dynamicNeighbors,omitempty"`
	// DefinedSets are named lists for policies to match.
	DefinedSets []DefinedSet `json:"definedSets,omitempty"`
	// PolicyDefinitions are named policies. They act only where an applyPolicy lists them.
	PolicyDefinitions []PolicyDefinition `json:"policyDefinitions,omitempty"`
	// NetlinkImport chooses the addresses to advertise. Without it, the
	// addresses of remote pools are advertised.
	NetlinkImport *NetlinkImport `json:"netlinkImport,omitempty"`
	// NetlinkExport installs learned routes in the kernel.
	NetlinkExport *NetlinkExport `json:"netlinkExport,omitempty"`
	// VRFs are not supported, and are named in the Supported condition.
	VRFs []VRF `json:"vrfs,omitempty"`
}

// Global holds the settings of a node's speaker.
type Global struct {
	// ASN is the local autonomous system number.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4294967295
	ASN int64 `json:"asn"`
	// RouterID is an IPv4 address, ${NODE_IP}, ${NODE_IPV4}, ${NODE_EXTERNAL_IP}
	// or ${node.annotations['KEY']}. Empty means the Node's IPv4 InternalIP, or
	// else an address from routerIDPool.
	RouterID string `json:"routerID,omitempty"`
	// RouterIDPool is the IPv4 range, /24 or larger, into which the names of
	// nodes without an IPv4 address are hashed. The default is 10.255.0.0/16.
	RouterIDPool string `json:"routerIDPool,omitempty"`
	// ListenPort is the port for incoming sessions, 179 by default. A negative
	// port means that the speaker only dials out.
	ListenPort int32 `json:"listenPort,omitempty"`
	// ListenAddresses are the addresses to listen on. The default is all.
	ListenAddresses []string `json:"listenAddresses,omitempty"`
	// Families limits every session to these address families. The default is all.
	Families []string `json:"families,omitempty"`
	// UseMultiplePaths makes netlinkExport install every equal-cost next hop.
	UseMultiplePaths bool `json:"useMultiplePaths,omitempty"`
	// RouteSelectionOptions tune the choice between learned routes.
	RouteSelectionOptions *RouteSelectionOptions `json:"routeSelectionOptions,omitempty"`
	// DefaultRouteDistance has no effect, and is named in the Supported condition.
	DefaultRouteDistance *DefaultRouteDistance `json:"defaultRouteDistance,omitempty"`
	// Confederation makes the local AS a member of a BGP confederation.
	Confederation *Confederation `json:"confederation,omitempty"`
	// GracefulRestart applies to every peer that has no setting of its own.
	GracefulRestart *GracefulRestart `json:"gracefulRestart,omitempty"`
	// Outbidding makes the nodes advertise a MED, and lower it when one of them dies, so that
	// the router stops using that node at once. The default is true. Turn it off if anything
	// outside this cluster advertises the same addresses from the same AS.
	Outbidding *bool `json:"outbidding,omitempty"`
	// ApplyPolicy applies to every peer, before the peer's own policy.
	ApplyPolicy *ApplyPolicy `json:"applyPolicy,omitempty"`
	// BindToDevice accepts incoming sessions on this interface only.
	BindToDevice string `json:"bindToDevice,omitempty"`
	// NodeStatus controls the BGPNodeStatus objects.
	NodeStatus *NodeStatusConfig `json:"nodeStatus,omitempty"`
}

// RouteSelectionOptions tune the choice between learned routes.
type RouteSelectionOptions struct {
	// AlwaysCompareMed compares MED between routes from different ASes.
	AlwaysCompareMed bool `json:"alwaysCompareMed,omitempty"`
	// AdvertiseInactiveRoutes has no effect, and is named in the Supported condition.
	AdvertiseInactiveRoutes bool `json:"advertiseInactiveRoutes,omitempty"`
}

// DefaultRouteDistance holds administrative distances, which have no effect.
type DefaultRouteDistance struct {
	// ExternalRouteDistance has no effect. Use the metric of an export rule.
	ExternalRouteDistance int64 `json:"externalRouteDistance,omitempty"`
	// InternalRouteDistance has no effect. Use the metric of an export rule.
	InternalRouteDistance int64 `json:"internalRouteDistance,omitempty"`
}

// Confederation describes a BGP confederation (RFC 5065).
type Confederation struct {
	// Enabled turns the confederation on.
	Enabled bool `json:"enabled,omitempty"`
	// Identifier is the AS number that peers outside the confederation see.
	Identifier int64 `json:"identifier,omitempty"`
	// MemberAsList holds the other member ASes.
	MemberAsList []int64 `json:"memberAsList,omitempty"`
}

// NodeStatusConfig controls the BGPNodeStatus objects.
type NodeStatusConfig struct {
	// Enabled says whether nodes write a BGPNodeStatus. The default is true.
	Enabled *bool `json:"enabled,omitempty"`
	// HeartbeatSeconds is how often an unchanged status is written. The default is 60.
	// +kubebuilder:validation:Minimum=10
	HeartbeatSeconds int32 `json:"heartbeatSeconds,omitempty"`
}

// Condition types of a BGPConfiguration and a BGPNodeStatus.
const (
	// ConditionReady is true on a BGPConfiguration that is in force, and on a
	// BGPNodeStatus whose sessions, imports and exports all work.
	ConditionReady = "Ready"
	// ConditionRouterIDResolved is true on a BGPConfiguration when every node
	// with a peer has a router ID of its own.
	ConditionRouterIDResolved = "RouterIDResolved"
	// ConditionSupported is false on a BGPConfiguration with fields that have no effect.
	ConditionSupported = "Supported"
	// ConditionOutbidding is true on a BGPNodeStatus whose node's routes the other nodes would outbid.
	ConditionOutbidding = "Outbidding"
	// ConditionConfigured is false on a BGPNodeStatus whose node could not
	// apply all of the configuration.
	ConditionConfigured = "Configured"
	// ConditionListening is false on a BGPNodeStatus whose node could not open the BGP port.
	ConditionListening = "Listening"
)

// BGPConfigurationStatus sums up the configuration's effect on all nodes.
type BGPConfigurationStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// LastReconcileTime is when this status last changed.
	LastReconcileTime *metav1.Time `json:"lastReconcileTime,omitempty"`
	// Message repeats the message of the Ready condition.
	Message string `json:"message,omitempty"`
	// NeighborCount is the number of sessions that all nodes report together.
	NeighborCount int `json:"neighborCount,omitempty"`
	// EstablishedNeighbors is how many of those sessions are up.
	EstablishedNeighbors int `json:"establishedNeighbors,omitempty"`
	// RouterIDSource is explicit, template, node-ipv4 or hash-from-node-name;
	// a list of them if the nodes differ.
	RouterIDSource string `json:"routerIDSource,omitempty"`
	// RouterIDResolutionTime is when RouterIDResolved became true.
	RouterIDResolutionTime *metav1.Time `json:"routerIDResolutionTime,omitempty"`
	// LastGoodSpec is the newest valid spec, without clear passwords. It stays in
	// force, also across restarts, while spec has an error.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	LastGoodSpec *BGPConfigurationSpec `json:"lastGoodSpec,omitempty"`
	// Conditions are Ready, RouterIDResolved and Supported.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
