package ucloud

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
)

// cluster is what passes need of Kubernetes. Keys are "namespace/name".
type cluster interface {
	// services, nodes and endpoints read caches. Nodes come in the order of their names.
	services() []*corev1.Service
	nodes() []*corev1.Node
	endpoints(service string) []*podSlice
	// pooled reports whether the Service gets its address from a pool.
	pooled(svc *corev1.Service) bool

	// service reads from the API server. It returns nil if there is none.
	service(ctx context.Context, key string) (*corev1.Service, error)
	listServices(ctx context.Context) ([]*corev1.Service, error)
	// patch fails with a conflict if svc is out of date.
	patch(ctx context.Context, svc *corev1.Service, patch kube.ServicePatch) (*corev1.Service, error)
	// secret and configMap return nil if there is none.
	secret(ctx context.Context, key string) (values, error)
	configMap(ctx context.Context, key string) (values, error)
	// record drops a repeated warning, until resolve is called for it.
	record(svc *corev1.Service, eventType string, e event) (news bool)
	resolve(svc *corev1.Service, e event)
}

// Lead serves cloud Services until ctx ends. Only the leader may call it.
func (c *Controller) Lead(ctx context.Context, k *kube.Cluster, live *model.Live) {
	// The shared cache of endpoints drops the pods' addresses, which an ALB can send to.
	slices := kube.Watch(ctx, kube.SlicesOfServices(k.Client), podsOf)
	c.cluster = &apiCluster{Cluster: k, live: live, slices: kube.NewIndex(slices, func(s *podSlice) string { return s.service })}
	// An empty cache would read as "no backends".
	if !wake.Await(ctx, k.Services().Ready(), k.Nodes().Ready(), slices.Ready(), live.Ready()) {
		return
	}
	l := newLoop(c)
	defer k.Services().Subscribe(func(_ string, before, after *corev1.Service) { l.serviceChanged(before, after) })()
	defer k.Nodes().Subscribe(func(_ string, before, after *corev1.Node) { l.nodeChanged(before, after) })()
	defer slices.Subscribe(func(_ string, before, after *podSlice) {
		for _, slice := range []*podSlice{before, after} {
			if slice != nil {
				l.endpointsChanged(slice.service)
			}
		}
	})()
	defer live.Notify(l.poolsChanged)()
	l.run(ctx)
}

// apiCluster is the cluster behind an API server.
type apiCluster struct {
	*kube.Cluster
	live   *model.Live
	slices *kube.Index[podSlice]
}

func (a *apiCluster) services() []*corev1.Service          { return a.Services().List() }
func (a *apiCluster) nodes() []*corev1.Node                { return a.Nodes().List() }
func (a *apiCluster) pooled(svc *corev1.Service) bool      { return a.live.Current().Claims(svc) }
func (a *apiCluster) endpoints(service string) []*podSlice { return a.slices.Of(service) }

// get returns nil if there is no such object.
func get[T any](ctx context.Context, c *kube.Client, kind kube.Kind[T], key string) (*T, error) {
	namespace, name, _ := strings.Cut(key, "/")
	obj, err := kind.In(c, namespace).Get(ctx, name)
	return obj, kube.IgnoreNotFound(err)
}

func (a *apiCluster) service(ctx context.Context, key string) (*corev1.Service, error) {
	return get(ctx, a.Client, kube.Services, key)
}

func (a *apiCluster) listServices(ctx context.Context) ([]*corev1.Service, error) {
	return kube.Services.In(a.Client, "").List(ctx)
}

func (a *apiCluster) patch(ctx context.Context, svc *corev1.Service, patch kube.ServicePatch) (*corev1.Service, error) {
	patch.Metadata.ResourceVersion = svc.ResourceVersion
	return kube.Services.In(a.Client, svc.Namespace).PatchStatus(ctx, svc.Name, patch)
}

func (a *apiCluster) secret(ctx context.Context, key string) (values, error) {
	secret, err := get(ctx, a.Client, kube.Secrets, key)
	if secret == nil {
		return nil, err
	}
	v := values{}
	v.fill(func(key string) string { return string(secret.Data[key]) })
	return v, nil
}

func (a *apiCluster) configMap(ctx context.Context, key string) (values, error) {
	configMap, err := get(ctx, a.Client, kube.ConfigMaps, key)
	if configMap == nil {
		return nil, err
	}
	return configMap.Data, nil
}

func (a *apiCluster) record(svc *corev1.Service, eventType string, e event) (news bool) {
	if eventType == corev1.EventTypeNormal {
		a.Events.Normal(kube.FromController, kube.Services.Ref(svc), e.reason, e.message)
		return true
	}
	// Each message is a topic of its own, since one reason may have several at once.
	return a.Events.WarnAbout(e.message, kube.FromController, kube.Services.Ref(svc), e.reason, e.message)
}

func (a *apiCluster) resolve(svc *corev1.Service, e event) {
	a.Events.ResolvedAbout(e.message, kube.Services.Ref(svc), e.reason)
}
