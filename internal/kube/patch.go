package kube

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MetaPatch is a merge patch of metadata.
type MetaPatch struct {
	Metadata Meta `json:"metadata"`
}

// Meta is the metadata that patches change.
type Meta struct {
	// ResourceVersion, if set, makes the patch fail with a conflict when the object has changed since.
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// A nil value removes its key.
	Annotations map[string]*string `json:"annotations,omitempty"`
	Labels      map[string]*string `json:"labels,omitempty"`
	// Finalizers replaces the whole list, so set ResourceVersion with it.
	Finalizers *[]string `json:"finalizers,omitempty"`
}

// ServicePatch goes to the status subresource, which sets addresses and metadata in one atomic write.
type ServicePatch struct {
	MetaPatch
	// Status is nil to leave the addresses as they are.
	Status *IngressPatch `json:"status,omitempty"`
}

// IngressPatch replaces a Service's addresses. The zero value removes them.
type IngressPatch struct {
	LoadBalancer struct {
		Ingress []corev1.LoadBalancerIngress `json:"ingress"`
	} `json:"loadBalancer"`
	// Conditions, if set, replaces the whole list.
	Conditions *[]metav1.Condition `json:"conditions,omitempty"`
}

// SetConditions replaces the conditions of a Service, unless that is gone. It fails with a conflict if svc is not the latest version.
func SetConditions(ctx context.Context, c *Client, svc *corev1.Service, conditions []metav1.Condition) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	patch := ServicePatch{Status: &IngressPatch{Conditions: &conditions}}
	patch.Metadata.ResourceVersion, patch.Status.LoadBalancer.Ingress = svc.ResourceVersion, svc.Status.LoadBalancer.Ingress
	_, err := Services.In(c, svc.Namespace).PatchStatus(ctx, svc.Name, patch)
	return IgnoreNotFound(err)
}
