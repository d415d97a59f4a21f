package purelbv2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// LBNodeAgent sets how nodes announce addresses. It counts only in the install namespace. A node
// that none selects uses the defaults.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=lbna;lbnas
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.activeLeases`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type LBNodeAgent struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec holds the settings and the nodes that they apply to.
	// +optional
	Spec LBNodeAgentSpec `json:"spec"`
	// Status is written by the controller.
	// +optional
	Status LBNodeAgentStatus `json:"status,omitzero"`
}

// LBNodeAgentSpec holds the settings of some or all nodes.
type LBNodeAgentSpec struct {
	// NodeSelector limits the settings to some nodes. An object with a selector beats one
	// without; after that, the first by name wins.
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// Local holds the settings.
	Local *AgentSettings `json:"local,omitempty"`
}

// AgentSettings chooses interfaces and tunes announcements.
type AgentSettings struct {
	// LocalInterface is "default" for the interfaces with a default route, or a Go regular
	// expression that may match any part of an interface's name.
	// +kubebuilder:default=default
	// +kubebuilder:validation:MaxLength=1024
	LocalInterface string `json:"localInterface,omitempty"`
	// DummyInterface names the interface for remote addresses. It is created if missing.
	// +kubebuilder:default=kube-lb0
	// +kubebuilder:validation:MaxLength=15
	DummyInterface string `json:"dummyInterface,omitempty"`
	// Interfaces lists more interfaces for local addresses, by exact name.
	// +kubebuilder:validation:MaxItems=256
	Interfaces []string `json:"interfaces,omitempty"`
	// GARPConfig tunes gratuitous ARP and unsolicited neighbour advertisements, which are on without it.
	GARPConfig *GARPConfig `json:"garpConfig,omitempty"`
	// AddressConfig sets the lifetimes and flags of the addresses.
	AddressConfig *AddressConfig `json:"addressConfig,omitempty"`
	// Failover tunes how a dead node is noticed.
	Failover *FailoverConfig `json:"failover,omitempty"`
	// KeepConnections lets TCP connections survive a move, by passing their packets on to the node
	// that first took them. The default is true.
	KeepConnections *bool `json:"keepConnections,omitempty"`
}

// GARPConfig tunes the announcements that follow when a node takes an address.
type GARPConfig struct {
	// Enabled turns the announcements on. The default is true.
	Enabled *bool `json:"enabled,omitempty"`
	// InitialDelay is the wait before the first round, such as "100ms". Without it there is none.
	// +kubebuilder:validation:Pattern=`^(0|([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))*)$`
	InitialDelay string `json:"initialDelay,omitempty"`
	// Count is the number of rounds. The default is 3.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10
	Count *int32 `json:"count,omitempty"`
	// Interval is the gap between rounds. The default is "500ms".
	// +kubebuilder:validation:Pattern=`^(0|([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))*)$`
	Interval string `json:"interval,omitempty"`
	// VerifyBeforeSend stops the rounds once the node has lost the address. They always do, so false
	// has no effect, and gets a warning.
	VerifyBeforeSend *bool `json:"verifyBeforeSend,omitempty"`
}

// AddressConfig holds address options for each kind of interface.
type AddressConfig struct {
	// LocalInterface applies to local addresses. The defaults are 300 seconds and no prefix route.
	LocalInterface *AddressOptions `json:"localInterface,omitempty"`
	// DummyInterface applies to remote addresses. The defaults are permanent, with a prefix route.
	DummyInterface *AddressOptions `json:"dummyInterface,omitempty"`
}

// AddressOptions sets an address's lifetimes and flags.
type AddressOptions struct {
	// ValidLifetime is how many seconds an address outlives its agent. 0 is permanent, and 1 to 59 count as 60.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	ValidLifetime *int64 `json:"validLifetime,omitempty"`
	// PreferredLifetime is in seconds, and at most validLifetime. The default is 0 for local addresses, which
	// keeps other programs from taking one for the node's own, and validLifetime for remote ones. Local IPv6
	// addresses always get 0.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	PreferredLifetime *int64 `json:"preferredLifetime,omitempty"`
	// NoPrefixRoute keeps the kernel from adding a route for the address.
	NoPrefixRoute *bool `json:"noPrefixRoute,omitempty"`
}

// FailoverConfig tunes the probes between nodes.
type FailoverConfig struct {
	// ProbeInterval is how often a node probes each peer, from "10ms" to "10s". By default it is 60ms
	// where connections are kept through a move, and otherwise 100ms. With 0 there are no probes, and the nodes' Leases alone decide.
	ProbeInterval *intstr.IntOrString `json:"probeInterval,omitempty"`
	// MaxARPRate caps the ARP and neighbour discovery frames that a node sends on each link in a second.
	// Without it a node stays under 15, except for one frame for each address in a failover of more than eight.
	// +kubebuilder:validation:Minimum=3
	MaxARPRate *int32 `json:"maxARPRate,omitempty"`
}

// LBNodeAgentStatus reports whether the settings are in force.
type LBNodeAgentStatus struct {
	// ActiveLeases is the number of nodes with a live Lease that use these settings.
	// +optional
	ActiveLeases int32 `json:"activeLeases"`
	// LastGoodSpec is the newest valid spec. It stays in force, also across restarts, while spec has an error.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	LastGoodSpec *LBNodeAgentSpec `json:"lastGoodSpec,omitempty"`
	// Conditions holds Ready, whose message names the field and the fix when it is False, and
	// FastFailover, which is False while a node goes by Leases alone.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
