// Package metallbv1alpha1 declares the oldest version of MetalLB's AddressPool,
// so that the API server accepts files that still use it.
//
// +groupName=metallb.io
// +versionName=v1alpha1
package metallbv1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/metallbv1beta1"
)

// AddressPool is a pool that announces itself. It has the fields of v1beta1.
//
// +kubebuilder:object:root=true
type AddressPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which addresses the pool has and how they are announced.
	Spec metallbv1beta1.AddressPoolSpec `json:"spec"`
	// Status is always empty.
	// +optional
	Status metallbv1beta1.NoStatus `json:"status,omitzero"`
}
