package kube

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// CRD is the part of a CustomResourceDefinition that we read.
type CRD struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Versions []struct {
			Name   string `json:"name"`
			Served bool   `json:"served"`
		} `json:"versions"`
		Conversion struct {
			Strategy string `json:"strategy"`
		} `json:"conversion"`
	} `json:"spec"`
	Status struct {
		Conditions     []metav1.Condition `json:"conditions"`
		StoredVersions []string           `json:"storedVersions"`
	} `json:"status"`
}

// CustomResourceDefinitions in part, for reading, and whole, for writing.
var (
	CRDs      = Custom[CRD]("apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition")
	WholeCRDs = Custom[unstructured.Unstructured]("apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition")
)

// Established reports whether the server has accepted the definition.
func (c *CRD) Established() bool {
	return meta.IsStatusConditionTrue(c.Status.Conditions, "Established")
}

// Serves reports whether the server offers the kind. It asks discovery, which needs no RBAC rule.
func (k kindInfo) Serves(ctx context.Context, c *Client) (bool, error) {
	req := c.rest.Get().AbsPath("/apis", k.gvr.Group, k.gvr.Version).SetHeader("Accept", "application/json")
	var list metav1.APIResourceList
	if err := IgnoreNotFound(readJSON(req.Timeout(requestTimeout).Do(ctx), &list)); err != nil {
		return false, c.explain(err, "get", "API discovery")
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == k.gvr.Resource }), nil
}
