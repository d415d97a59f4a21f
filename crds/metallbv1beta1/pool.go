// Package metallbv1beta1 declares the metallb.io/v1beta1 objects that purelb
// reads, so that files written for MetalLB apply unchanged.
//
// The cluster may hold MetalLB's own CRDs instead of ours, so a reader cannot
// rely on the schema rules given here. Numbers are int64 and durations are
// text, so that an odd value spoils one object and not the decoding of a list.
//
// +groupName=metallb.io
// +versionName=v1beta1
package metallbv1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The API group and version of this package's kinds.
const (
	Group      = "metallb.io"
	Version    = "v1beta1"
	APIVersion = Group + "/" + Version
)

// IPAddressPool is a set of addresses for LoadBalancer Services. They are
// announced only if an L2Advertisement or a BGPAdvertisement covers the pool.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Auto Assign",type=boolean,JSONPath=`.spec.autoAssign`
// +kubebuilder:printcolumn:name="Avoid Buggy IPs",type=boolean,JSONPath=`.spec.avoidBuggyIPs`
// +kubebuilder:printcolumn:name="Addresses",type=string,JSONPath=`.spec.addresses`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
type IPAddressPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which addresses the pool has and who may use them.
	Spec IPAddressPoolSpec `json:"spec"`
	// Status says how full the pool is.
	// +optional
	Status IPAddressPoolStatus `json:"status,omitzero"`
}

// IPAddressPoolSpec says which addresses a pool has and who may use them.
type IPAddressPoolSpec struct {
	// Addresses lists CIDR blocks and first-last ranges of either family, in
	// the order of use. A block includes its first and last address.
	Addresses []string `json:"addresses"`
	// AutoAssign set to false keeps the pool for Services that name it or one
	// of its addresses.
	// +kubebuilder:default=true
	// +optional
	AutoAssign *bool `json:"autoAssign,omitempty"`
	// AvoidBuggyIPs leaves out the IPv4 addresses that end in .0 or .255.
	// +kubebuilder:default=false
	// +optional
	AvoidBuggyIPs *bool `json:"avoidBuggyIPs,omitempty"`
	// ServiceAllocation limits the pool to some Services, and has it tried
	// before the pools without this field.
	// +optional
	ServiceAllocation *ServiceAllocation `json:"serviceAllocation,omitempty"`
}

// ServiceAllocation limits who may use a pool. A Service must pass both the
// namespace test and the label test; a test with no terms passes everyone.
type ServiceAllocation struct {
	// Priority orders the pools that admit a Service: 1 is tried first, and 0
	// or no value last.
	// +optional
	Priority int64 `json:"priority,omitempty"`
	// Namespaces admits the Services of these namespaces.
	// +optional
	Namespaces []string `json:"namespaces,omitempty"`
	// NamespaceSelectors also admits the namespaces that match any of these.
	// +optional
	NamespaceSelectors []metav1.LabelSelector `json:"namespaceSelectors,omitempty"`
	// ServiceSelectors admits only the Services that match any of these.
	// +optional
	ServiceSelectors []metav1.LabelSelector `json:"serviceSelectors,omitempty"`
}

// IPAddressPoolStatus counts a pool's addresses. A shared address counts once,
// and a count too large for an int64 is given as the largest one.
type IPAddressPoolStatus struct {
	// AssignedIPv4 is the number of IPv4 addresses that Services hold.
	// +optional
	AssignedIPv4 int64 `json:"assignedIPv4"`
	// AssignedIPv6 is the number of IPv6 addresses that Services hold.
	// +optional
	AssignedIPv6 int64 `json:"assignedIPv6"`
	// AvailableIPv4 is the number of free IPv4 addresses.
	// +optional
	AvailableIPv4 int64 `json:"availableIPv4"`
	// AvailableIPv6 is the number of free IPv6 addresses.
	// +optional
	AvailableIPv6 int64 `json:"availableIPv6"`
	// Conditions holds Ready, which says whether the spec is in force.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// The values of AddressPoolSpec.Protocol.
const (
	ProtocolLayer2 = "layer2"
	ProtocolBGP    = "bgp"
)

// AddressPool is MetalLB's older form of a pool. It announces itself from every
// node, and no advertisement object applies to it.
//
// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:printcolumn:name="Protocol",type=string,JSONPath=`.spec.protocol`
// +kubebuilder:printcolumn:name="Addresses",type=string,JSONPath=`.spec.addresses`
type AddressPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which addresses the pool has and how they are announced.
	Spec AddressPoolSpec `json:"spec"`
	// Status is always empty.
	// +optional
	Status NoStatus `json:"status,omitzero"`
}

// AddressPoolSpec is a pool and its advertisement in one.
type AddressPoolSpec struct {
	// Protocol is layer2 (ARP and NDP) or bgp.
	// +kubebuilder:validation:Enum=layer2;bgp
	Protocol string `json:"protocol"`
	// Addresses lists CIDR blocks and first-last ranges of either family.
	Addresses []string `json:"addresses"`
	// AutoAssign set to false keeps the pool for Services that name it or one
	// of its addresses.
	// +kubebuilder:default=true
	// +optional
	AutoAssign *bool `json:"autoAssign,omitempty"`
	// BGPAdvertisements lists the routes to send for each address in use. With
	// none, a bgp pool sends plain host routes.
	// +optional
	BGPAdvertisements []RouteAttributes `json:"bgpAdvertisements,omitempty"`
}

// NoStatus is the status of a kind that reports through Events. The field
// exists because exported files carry "status: {}".
type NoStatus struct{}
