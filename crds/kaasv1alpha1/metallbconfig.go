// Package kaasv1alpha1 declares Mirantis Container Cloud's MetalLBConfig: an
// object in a management cluster that holds another cluster's MetalLB objects.
//
// +groupName=kaas.mirantis.com
// +versionName=v1alpha1
package kaasv1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"purelb/crds/metallbv1beta1"
)

// The API group and version of this package's kind.
const (
	Group   = "kaas.mirantis.com"
	Version = "v1alpha1"
)

// MetalLBConfig holds the MetalLB objects of the cluster that its label
// cluster.sigs.k8s.io/cluster-name names. It also needs the label
// kaas.mirantis.com/provider. Deleting it leaves those objects in place.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.metadata.labels.cluster\.sigs\.k8s\.io/cluster-name`
// +kubebuilder:printcolumn:name="Updated",type=boolean,JSONPath=`.status.updateResult.success`
// +kubebuilder:printcolumn:name="Propagated",type=boolean,JSONPath=`.status.propagateResult.success`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type MetalLBConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec lists the objects that the target cluster should have.
	// +optional
	Spec MetalLBConfigSpec `json:"spec,omitzero"`
	// Status says whether it has them.
	// +optional
	Status MetalLBConfigStatus `json:"status,omitzero"`
}

// MetalLBConfigSpec lists the objects that a cluster should have. The fields of
// the bare-metal provider are declared so that they can be refused by name.
type MetalLBConfigSpec struct {
	Objects `json:",inline"`

	// BGPPeers is not propagated: a config that sets it is refused.
	// +optional
	BGPPeers []runtime.RawExtension `json:"bgpPeers,omitempty"`
	// BGPAdvertisements is not propagated: a config that sets it is refused.
	// +optional
	BGPAdvertisements []runtime.RawExtension `json:"bgpAdvertisements,omitempty"`
	// Communities is not propagated: a config that sets it is refused.
	// +optional
	Communities []runtime.RawExtension `json:"communities,omitempty"`
	// BFDProfiles is not propagated: a config that sets it is refused.
	// +optional
	BFDProfiles []runtime.RawExtension `json:"bfdProfiles,omitempty"`
	// TemplateName is not supported: a config that sets it is refused.
	// +optional
	TemplateName string `json:"templateName,omitempty"`
}

// Objects holds templates of objects for the target's namespace metallb-system.
type Objects struct {
	// AddressPools become AddressPool objects.
	// +optional
	AddressPools []MetalLBAddressPool `json:"addressPools,omitempty"`
	// IPAddressPools become IPAddressPool objects.
	// +optional
	IPAddressPools []MetalLBIPAddressPool `json:"ipAddressPools,omitempty"`
	// L2Advertisements become L2Advertisement objects.
	// +optional
	L2Advertisements []MetalLBL2Advertisement `json:"l2Advertisements,omitempty"`
}

// TemplateMeta is the metadata of the object that a template becomes.
type TemplateMeta struct {
	// Name is the object's name.
	Name string `json:"name"`
	// Labels are the object's labels.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
}

// MetalLBAddressPool is the template of an AddressPool.
type MetalLBAddressPool struct {
	TemplateMeta `json:",inline"`

	// Spec is the object's spec.
	Spec metallbv1beta1.AddressPoolSpec `json:"spec"`
}

// MetalLBIPAddressPool is the template of an IPAddressPool.
type MetalLBIPAddressPool struct {
	TemplateMeta `json:",inline"`

	// Spec is the object's spec.
	Spec metallbv1beta1.IPAddressPoolSpec `json:"spec"`
}

// MetalLBL2Advertisement is the template of an L2Advertisement.
type MetalLBL2Advertisement struct {
	TemplateMeta `json:",inline"`

	// Spec is the object's spec. Without one, the object covers every pool.
	// +optional
	Spec *metallbv1beta1.L2AdvertisementSpec `json:"spec,omitempty"`
}

// MetalLBConfigStatus reports the two stages: the spec is rendered into
// objects, and those are propagated.
type MetalLBConfigStatus struct {
	// Objects is the last spec that was valid.
	// +optional
	Objects Objects `json:"objects,omitzero"`
	// UpdateResult says whether objects matches the current spec.
	// +optional
	UpdateResult *Result `json:"updateResult,omitempty"`
	// PropagateResult says whether the target cluster matches objects.
	// +optional
	PropagateResult *Result `json:"propagateResult,omitempty"`
}

// Result is the outcome of one stage.
type Result struct {
	// Success is true if the stage did its work.
	Success bool `json:"success"`
	// Message gives the cause of a failure.
	// +optional
	Message string `json:"message,omitempty"`
	// Time is when the stage last changed something or had a new outcome.
	// +optional
	Time metav1.Time `json:"time,omitzero"`
}
