package kube

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind says where objects of type T live in the API.
type Kind[T any] struct{ kindInfo }

type kindInfo struct {
	gvr  schema.GroupVersionResource
	kind string
	// newObject returns a pointer to an empty object of the kind's Go type.
	newObject func() any
	// protobuf is set for the kinds in our scheme. All others travel as JSON.
	protobuf bool
}

// Kubernetes' own kinds that most packages need.
var (
	Services       = builtin[corev1.Service](corev1.SchemeGroupVersion, "services", "Service")
	Nodes          = builtin[corev1.Node](corev1.SchemeGroupVersion, "nodes", "Node")
	Namespaces     = builtin[corev1.Namespace](corev1.SchemeGroupVersion, "namespaces", "Namespace")
	Secrets        = builtin[corev1.Secret](corev1.SchemeGroupVersion, "secrets", "Secret")
	ConfigMaps     = builtin[corev1.ConfigMap](corev1.SchemeGroupVersion, "configmaps", "ConfigMap")
	Events         = builtin[corev1.Event](corev1.SchemeGroupVersion, "events", "Event")
	EndpointSlices = builtin[discoveryv1.EndpointSlice](discoveryv1.SchemeGroupVersion, "endpointslices", "EndpointSlice")
	Leases         = builtin[coordinationv1.Lease](coordinationv1.SchemeGroupVersion, "leases", "Lease")
)

func builtin[T any](gv schema.GroupVersion, plural, kind string) Kind[T] {
	k := Custom[T](gv.Group, gv.Version, plural, kind)
	k.protobuf = true
	return k
}

// Custom describes any other kind, built in or not. T is a struct with JSON tags, and needs only the
// fields that the caller reads; to be written, it embeds metav1.TypeMeta and metav1.ObjectMeta.
// unstructured.Unstructured works too.
func Custom[T any](group, version, plural, kind string) Kind[T] {
	gvr := schema.GroupVersionResource{Group: group, Version: version, Resource: plural}
	return Kind[T]{kindInfo{gvr: gvr, kind: kind, newObject: func() any { return new(T) }}}
}

// Named is Custom for a kind whose plural follows the usual rules of English.
func Named[T any](group, version, kind string) Kind[T] {
	gvr, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Group: group, Version: version, Kind: kind})
	return Custom[T](group, version, gvr.Resource, kind)
}

// Plural returns the kind's name in URLs.
func (k kindInfo) Plural() string { return k.gvr.Resource }

// In binds the kind to a client and a namespace. An empty namespace means all of them, or none for a
// cluster-scoped kind.
func (k Kind[T]) In(c *Client, namespace string) Resource[T] {
	return Resource[T]{&location{kindInfo: k.kindInfo, client: c, namespace: namespace}}
}

// Ref returns a reference to obj, for Events and messages.
func (k Kind[T]) Ref(obj *T) corev1.ObjectReference { return k.ref(metaOf(obj)) }

func (k kindInfo) ref(m metav1.Object) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: k.gvr.GroupVersion().String(), Kind: k.kind,
		Namespace: m.GetNamespace(), Name: m.GetName(), UID: m.GetUID(),
	}
}
