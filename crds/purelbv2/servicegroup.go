package purelbv2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ServiceGroup is a pool of addresses for LoadBalancer Services. A Service picks one with the
// purelb.io/service-group annotation, and gets the pool named "default" without it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=sg;sgs
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Announce",type=string,JSONPath=`.status.announce`
// +kubebuilder:printcolumn:name="IPAM",type=string,JSONPath=`.status.ipam`
// +kubebuilder:printcolumn:name="Allocated-V4",type=integer,JSONPath=`.status.allocatedIPv4`
// +kubebuilder:printcolumn:name="Allocated-V6",type=integer,JSONPath=`.status.allocatedIPv6`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Addresses",type=string,priority=1,JSONPath=`.status.addresses`
// +kubebuilder:printcolumn:name="Available-V4",type=integer,priority=1,JSONPath=`.status.availableIPv4`
// +kubebuilder:printcolumn:name="Available-V6",type=integer,priority=1,JSONPath=`.status.availableIPv6`
// +kubebuilder:printcolumn:name="Namespaces",type=string,priority=1,JSONPath=`.spec.namespaces`
// +kubebuilder:printcolumn:name="Enforced",type=boolean,priority=1,JSONPath=`.spec.enforceNamespaces`
// +kubebuilder:printcolumn:name="Bound",type=string,priority=1,JSONPath=`.status.boundNamespaces`
type ServiceGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec says where the addresses come from and how they are announced.
	Spec ServiceGroupSpec `json:"spec"`
	// Status is written by the controller.
	// +optional
	Status ServiceGroupStatus `json:"status,omitzero"`
}

// ServiceGroupSpec has exactly one of local, remote, netbox, dhcp and nodeAddresses.
//
// +kubebuilder:validation:XValidation:rule="[has(self.local), has(self.remote), has(self.netbox), has(self.dhcp), has(self.nodeAddresses)].filter(x, x).size() == 1",message="set exactly one of local, remote, netbox, dhcp and nodeAddresses"
// +kubebuilder:validation:XValidation:rule="!has(self.namespaceDefault) || !self.namespaceDefault || (has(self.namespaces) && self.namespaces.size() > 0)",message="namespaceDefault needs a list in namespaces"
// +kubebuilder:validation:XValidation:rule="!has(self.enforceNamespaces) || !self.enforceNamespaces || (has(self.namespaces) && self.namespaces.size() > 0)",message="enforceNamespaces needs a list in namespaces"
type ServiceGroupSpec struct {
	// Local holds addresses in a subnet of the nodes. One node answers ARP and NDP for each.
	Local *LocalSpec `json:"local,omitempty"`
	// Remote holds routed addresses. Every eligible node puts them on its dummy interface, for BGP to advertise.
	Remote *PoolsSpec `json:"remote,omitempty"`
	// Netbox takes addresses from a NetBox server. It counts only in the install namespace.
	Netbox *NetboxSpec `json:"netbox,omitempty"`
	// DHCP leases an IPv4 address for each Service from the LAN's DHCP server. It counts only in the install namespace.
	DHCP *DHCPSpec `json:"dhcp,omitempty"`
	// NodeAddresses serves Services on the nodes' own addresses, and announces nothing. It counts only in the install namespace.
	NodeAddresses *NodeAddressesSpec `json:"nodeAddresses,omitempty"`

	// Namespaces makes this the pool of the Services in these namespaces that name no pool.
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces []string `json:"namespaces,omitempty"`
	// NamespaceDefault picks this pool where several list the same namespace.
	NamespaceDefault bool `json:"namespaceDefault,omitempty"`
	// EnforceNamespaces keeps the listed namespaces to pools that list them, and keeps all others
	// out of this pool. Addresses that Services already hold stay.
	EnforceNamespaces bool `json:"enforceNamespaces,omitempty"`
}

// PoolsSpec lists address ranges and how to choose among them.
type PoolsSpec struct {
	// V4Pools lists IPv4 ranges, used in order.
	// +kubebuilder:validation:MaxItems=1024
	V4Pools []AddressPool `json:"v4pools,omitempty"`
	// V4Pool is one IPv4 range, used after those in v4pools.
	V4Pool *AddressPool `json:"v4pool,omitempty"`
	// V6Pools lists IPv6 ranges, used in order.
	// +kubebuilder:validation:MaxItems=1024
	V6Pools []AddressPool `json:"v6pools,omitempty"`
	// V6Pool is one IPv6 range, used after those in v6pools.
	V6Pool *AddressPool `json:"v6pool,omitempty"`
	// MultiPool gives each Service one address from every range. It cannot be combined with balancePools.
	MultiPool bool `json:"multiPool,omitempty"`
	// BalancePools takes each address from the range with the fewest in use.
	BalancePools bool `json:"balancePools,omitempty"`
}

// LocalSpec lists ranges that lie in the nodes' own subnets.
type LocalSpec struct {
	PoolsSpec `json:",inline"`

	// SkipIPv6DAD adds an IPv6 address without first waiting to hear whether another host has it.
	SkipIPv6DAD bool `json:"skipIPv6DAD,omitempty"`
}

// AddressPool is one range of addresses.
type AddressPool struct {
	// Pool is "first-last", one address, or a CIDR, which runs from the address as written to the end of its block.
	Pool string `json:"pool"`
	// Subnet is the CIDR of the network that holds the whole pool.
	Subnet string `json:"subnet"`
	// Aggregation is the prefix length of a remote address's route: "/32", "/128" or another
	// length from "/8", or "default" for the length of subnet. Local addresses have no route.
	Aggregation *intstr.IntOrString `json:"aggregation,omitempty"`
	// Interface names the link that carries a local range. Every node that has the link may hold
	// its addresses, even without an address of its own there.
	// +kubebuilder:validation:MaxLength=15
	Interface string `json:"interface,omitempty"`
	// Gateway is a router on that link. Replies to clients outside subnet go through it, and not
	// by the node's default route.
	// +kubebuilder:validation:MaxLength=45
	Gateway string `json:"gateway,omitempty"`
}

// NetboxSpec names the NetBox records to take addresses from.
type NetboxSpec struct {
	// URL is the root of the NetBox site, with or without /api.
	URL string `json:"url"`
	// Tenant is the slug of the tenant whose records are used.
	Tenant string `json:"tenant"`
	// Aggregation is the prefix length of the route for an address outside the nodes' subnets:
	// "/32", "/128" or another length from "/8", or "default" for the mask of its NetBox record.
	// Without it, each address is a host route.
	Aggregation *intstr.IntOrString `json:"aggregation,omitempty"`
	// Prefix is a NetBox prefix in CIDR form, or one of each family joined by a comma. Records are
	// created in it as needed. Without it, the tenant's "reserved" records are used.
	Prefix string `json:"prefix,omitempty"`
	// VRF is the name or route distinguisher of the NetBox VRF that holds the records.
	VRF string `json:"vrf,omitempty"`
	// TokenSecretRef names the API token, which is read again when it changes. Without it, the
	// controller's NETBOX_USER_TOKEN is used.
	TokenSecretRef *SecretKeyRef `json:"tokenSecretRef,omitempty"`
	// CABundle holds the PEM certificates to trust for url, in place of the system's.
	// +kubebuilder:validation:MaxLength=262144
	CABundle string `json:"caBundle,omitempty"`
}

// DHCPSpec says where and as whom to ask for leases.
type DHCPSpec struct {
	// Interface is the link to ask on. The default is the one with the nodes' default route.
	// +kubebuilder:validation:MaxLength=15
	Interface string `json:"interface,omitempty"`
	// ClusterName is part of each new lease's identity, and must differ between the clusters on one LAN.
	// The default is the UID of the namespace kube-system.
	// +kubebuilder:validation:MaxLength=253
	ClusterName string `json:"clusterName,omitempty"`
	// UseNodeMAC asks with the node's MAC in place of the lease's own, as a switch that does DHCP snooping
	// may demand. The server must then tell its clients apart by their identifiers.
	UseNodeMAC bool `json:"useNodeMAC,omitempty"`
}

// NodeAddressesSpec says which nodes' addresses a Service lists, and which ports it may have on them.
type NodeAddressesSpec struct {
	// NodeSelector picks the nodes by their labels. Without it, all count.
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// AllowPorts lets a Service have these ports although nodes usually need them, as they do 22 for SSH.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:Minimum=1
	// +kubebuilder:validation:items:Maximum=65535
	AllowPorts []int32 `json:"allowPorts,omitempty"`
}

// SecretKeyRef names one value of a Secret in the install namespace.
type SecretKeyRef struct {
	// Name is the name of the Secret.
	Name string `json:"name"`
	// Key is the key in the Secret's data. The default is "user-token".
	Key string `json:"key,omitempty"`
}

// ServiceGroupStatus reports the pool's use and health.
type ServiceGroupStatus struct {
	// Announce is Local, Remote, BySubnet for NetBox pools, or None for the nodes' addresses.
	Announce string `json:"announce,omitempty"`
	// IPAM is Cluster, NetBox, DHCP or Nodes.
	IPAM string `json:"ipam,omitempty"`
	// Addresses lists the ranges in force.
	Addresses []string `json:"addresses,omitempty"`
	// AllocatedCount is the number of addresses in use, of both families.
	// +optional
	AllocatedCount int64 `json:"allocatedCount"`
	// AllocatedIPv4 is the number of IPv4 addresses in use. A shared address counts once.
	// +optional
	AllocatedIPv4 int64 `json:"allocatedIPv4"`
	// AllocatedIPv6 is the number of IPv6 addresses in use. A shared address counts once.
	// +optional
	AllocatedIPv6 int64 `json:"allocatedIPv6"`
	// AvailableIPv4 is the number of free IPv4 addresses. It is absent when unknown.
	AvailableIPv4 *int64 `json:"availableIPv4,omitempty"`
	// AvailableIPv6 is the number of free IPv6 addresses, at most 2^63-1. It is absent when unknown.
	AvailableIPv6 *int64 `json:"availableIPv6,omitempty"`
	// BoundNamespaces lists the namespaces whose Services get this pool when they name none.
	BoundNamespaces []string `json:"boundNamespaces,omitempty"`
	// LastGoodSpec is the newest valid spec. It stays in force, also across restarts, while spec has an error.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	LastGoodSpec *ServiceGroupSpec `json:"lastGoodSpec,omitempty"`
	// Conditions holds Ready. When it is False, its message names the field and the fix.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
