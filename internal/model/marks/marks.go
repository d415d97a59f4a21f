// Package marks reads and writes what we and our users put on Kubernetes objects: annotations, and the
// nodes' Leases. These formats are stored, and old and new versions read them side by side in an upgrade.
package marks

import "strings"

// Annotations on configuration objects.
const (
	// AnnotationAutoAssign on a ServiceGroup says, with "true" or "false", whether it serves Services that
	// name no group. It carries MetalLB's autoAssign, so that a converted pool can keep its name.
	AnnotationAutoAssign = "purelb.io/auto-assign"
	// AnnotationLastGood holds the newest valid spec of a MetalLB object, as JSON, while its spec has an
	// error. MetalLB's own CRDs have no room for that in status.
	AnnotationLastGood = "purelb.io/last-good-spec"
	// AnnotationPropagatedBy marks a MetalLB object as the propagator's, and holds its MetalLBConfig's
	// namespace/cluster/name. It is not a label, because pool selectors see labels, and a label's value is
	// too short for three names.
	AnnotationPropagatedBy = "purelb.io/metallbconfig"
)

// The labels that a MetalLBConfig must have. Its region label is ignored, as in Container Cloud since 2.26.
const (
	LabelCluster  = "cluster.sigs.k8s.io/cluster-name"
	LabelProvider = "kaas.mirantis.com/provider"
)

// IsServedKey reports whether a Service's annotation or finalizer belongs to an API that we serve.
func IsServedKey(key string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	switch prefix {
	case "metallb.io", "metallb.universe.tf", "kube-vip.io", "service.beta.kubernetes.io", "service.kubernetes.io":
		return true
	}
	return strings.HasSuffix(prefix, "purelb.io")
}
