package metallbv1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Coverage says which addresses an advertisement is about, and which nodes
// act on it. With neither pool field set it covers every IPAddressPool.
type Coverage struct {
	// IPAddressPools names the pools to announce.
	// +optional
	IPAddressPools []string `json:"ipAddressPools,omitempty"`
	// IPAddressPoolSelectors adds the pools whose labels match any of these.
	// +optional
	IPAddressPoolSelectors []metav1.LabelSelector `json:"ipAddressPoolSelectors,omitempty"`
	// NodeSelectors lets only the nodes that match any of these announce.
	// +optional
	NodeSelectors []metav1.LabelSelector `json:"nodeSelectors,omitempty"`
	// ServiceSelectors covers only the Services that match any of these.
	// +optional
	ServiceSelectors []metav1.LabelSelector `json:"serviceSelectors,omitempty"`
}

// L2Advertisement has one node answer ARP or NDP for each address in use in
// the pools that it covers. Without a spec it covers them all.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="IPAddressPools",type=string,JSONPath=`.spec.ipAddressPools`
// +kubebuilder:printcolumn:name="IPAddressPool Selectors",type=string,JSONPath=`.spec.ipAddressPoolSelectors`
// +kubebuilder:printcolumn:name="Interfaces",type=string,JSONPath=`.spec.interfaces`
type L2Advertisement struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what is announced, and where.
	// +optional
	Spec L2AdvertisementSpec `json:"spec,omitzero"`
	// Status is always empty.
	// +optional
	Status NoStatus `json:"status,omitzero"`
}

// L2AdvertisementSpec says what is announced by ARP and NDP, and where.
type L2AdvertisementSpec struct {
	Coverage `json:",inline"`

	// Interfaces limits the announcement to links with exactly these names.
	// +optional
	Interfaces []string `json:"interfaces,omitempty"`
	// PreferredNodeSelectors ranks the eligible nodes: the one whose matching
	// weights have the highest sum goes first.
	// +optional
	PreferredNodeSelectors []PreferredNodeSelector `json:"preferredNodeSelectors,omitempty"`
}

// PreferredNodeSelector gives some nodes a better rank.
type PreferredNodeSelector struct {
	// Weight is added to the score of each matching node.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Weight int64 `json:"weight"`
	// Preference selects the nodes.
	Preference metav1.LabelSelector `json:"preference"`
}

// BGPAdvertisement sends a route to BGP peers for each address in use in the
// pools that it covers. Without a spec it covers them all.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="IPAddressPools",type=string,JSONPath=`.spec.ipAddressPools`
// +kubebuilder:printcolumn:name="IPAddressPool Selectors",type=string,JSONPath=`.spec.ipAddressPoolSelectors`
// +kubebuilder:printcolumn:name="Peers",type=string,JSONPath=`.spec.peers`
type BGPAdvertisement struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which routes are sent, and to whom.
	// +optional
	Spec BGPAdvertisementSpec `json:"spec,omitzero"`
	// Status is always empty.
	// +optional
	Status NoStatus `json:"status,omitzero"`
}

// BGPAdvertisementSpec says which routes are sent, and to whom.
type BGPAdvertisementSpec struct {
	Coverage        `json:",inline"`
	RouteAttributes `json:",inline"`

	// Peers names the BGPPeers that get the routes. With none, all do.
	// +optional
	Peers []string `json:"peers,omitempty"`
}

// RouteAttributes describes the route that stands for an address.
type RouteAttributes struct {
	// AggregationLength is the prefix length of IPv4 routes; 32 if absent.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=32
	// +optional
	AggregationLength *int64 `json:"aggregationLength,omitempty"`
	// AggregationLengthV6 is the prefix length of IPv6 routes; 128 if absent.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=128
	// +optional
	AggregationLengthV6 *int64 `json:"aggregationLengthV6,omitempty"`
	// LocalPref is the LOCAL_PREF that iBGP peers see.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4294967295
	// +optional
	LocalPref int64 `json:"localPref,omitempty"`
	// Communities tags the route. Each is A:B, large:A:B:C, or an alias that a
	// Community object defines.
	// +optional
	Communities []string `json:"communities,omitempty"`
}
