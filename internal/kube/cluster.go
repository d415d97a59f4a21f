package kube

import (
	"context"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Cluster is one process's view of its cluster. Controller and agent share its caches, and each
// cache starts when it is first asked for.
type Cluster struct {
	Client *Client
	Events *Recorder
	// Namespace is the install namespace.
	Namespace string
	// Stamp holds annotations for each Lease that this process writes. Set it before the first write.
	Stamp map[string]string

	// Services holds LoadBalancer Services, and others that still carry a mark of ours.
	Services func() *Cache[corev1.Service]
	// Nodes holds labels, annotations, addresses and condition values, without timestamps.
	Nodes func() *Cache[corev1.Node]
	// Leases holds every Lease in the install namespace.
	Leases func() *Cache[coordinationv1.Lease]
	// Namespaces holds names and labels.
	Namespaces func() *Cache[corev1.Namespace]
	// Endpoints says on which nodes each Service has endpoints.
	Endpoints func() *Endpoints
}

// NewCluster returns a view whose watches and Events run until ctx ends. host names this machine in Events.
func NewCluster(ctx context.Context, c *Client, namespace, host string) *Cluster {
	return &Cluster{
		Client:     c,
		Events:     NewRecorder(ctx, c, host),
		Namespace:  namespace,
		Services:   lazily(ctx, Services.In(c, ""), TrimService),
		Nodes:      lazily(ctx, Nodes.In(c, ""), trimNode),
		Leases:     lazily(ctx, Leases.In(c, namespace), Whole),
		Namespaces: lazily(ctx, Namespaces.In(c, ""), trimNamespace),
		Endpoints:  sync.OnceValue(func() *Endpoints { return watchEndpoints(ctx, c) }),
	}
}

// Sign puts the annotations in Stamp on a Lease.
func (c *Cluster) Sign(lease *coordinationv1.Lease) {
	for key, value := range c.Stamp {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, key, value)
	}
}

func lazily[T any](ctx context.Context, r Resource[T], trim func(*T) *T) func() *Cache[T] {
	return sync.OnceValue(func() *Cache[T] { return Watch(ctx, r, trim) })
}
