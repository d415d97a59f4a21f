package ucloud

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"purelb/internal/base"
	"purelb/internal/kube"
)

// memoryCluster has the API server's rules that passes rely on: versions and
// finalizers. The end-to-end test checks the same code against the real one.
type memoryCluster struct {
	warned sync.Map

	mu      sync.Mutex
	byKey   map[string]*corev1.Service
	nodeSet map[string]*corev1.Node
	slices  map[string][]*discoveryv1.EndpointSlice
	// sources holds Secrets and ConfigMaps.
	sources map[string]values
	events  []string
	writes  int
	version int
	// beforeWrite may fail a write, and afterWrite its reply.
	beforeWrite, afterWrite func() error
	loop                    *loop
}

const poolAnnotation = "purelb.io/service-group"

func (m *memoryCluster) services() []*corev1.Service {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.byKey))
}

func (m *memoryCluster) nodes() []*corev1.Node {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.nodeSet), func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
}

func (m *memoryCluster) endpoints(service string) []*podSlice {
	m.mu.Lock()
	defer m.mu.Unlock()
	return base.Map(m.slices[service], podsOf)
}

func (m *memoryCluster) pooled(svc *corev1.Service) bool {
	return svc.Annotations[poolAnnotation] != "" && len(svc.Status.LoadBalancer.Ingress) == 0
}

func (m *memoryCluster) service(_ context.Context, key string) (*corev1.Service, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byKey[key].DeepCopy(), nil
}

func (m *memoryCluster) listServices(context.Context) ([]*corev1.Service, error) {
	return m.services(), nil
}

func (m *memoryCluster) patch(ctx context.Context, svc *corev1.Service, patch kube.ServicePatch) (*corev1.Service, error) {
	return m.save(ctx, svc, func(stored *corev1.Service) {
		for key, value := range patch.Metadata.Annotations {
			delete(stored.Annotations, key)
			if value != nil {
				metav1.SetMetaDataAnnotation(&stored.ObjectMeta, key, *value)
			}
		}
		stored.Finalizers = ptr.Deref(patch.Metadata.Finalizers, stored.Finalizers)
		if status := patch.Status; status != nil {
			stored.Status.LoadBalancer.Ingress = status.LoadBalancer.Ingress
			stored.Status.Conditions = ptr.Deref(status.Conditions, stored.Status.Conditions)
		}
	})
}

func (m *memoryCluster) save(ctx context.Context, svc *corev1.Service, change func(*corev1.Service)) (*corev1.Service, error) {
	if err := errors.Join(ctx.Err(), m.beforeWrite()); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	next := m.byKey[kube.Key(svc)].DeepCopy()
	if next == nil || next.ResourceVersion != svc.ResourceVersion {
		return nil, apierrors.NewConflict(corev1.Resource("services"), svc.Name, errors.New("out of date"))
	}
	change(next)
	m.writes++
	m.put(next)
	return next.DeepCopy(), m.afterWrite()
}

// put needs the lock.
func (m *memoryCluster) put(svc *corev1.Service) {
	key, before := kube.Key(svc), m.byKey[kube.Key(svc)]
	m.version++
	svc.ResourceVersion = strconv.Itoa(m.version)
	if svc.Spec.Type != corev1.ServiceTypeLoadBalancer {
		svc.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
	m.byKey[key] = svc
	if svc.DeletionTimestamp != nil && len(svc.Finalizers) == 0 {
		delete(m.byKey, key)
	}
	if m.loop != nil {
		m.loop.serviceChanged(before, m.byKey[key])
	}
}

func (m *memoryCluster) secret(ctx context.Context, key string) (values, error) {
	return m.configMap(ctx, key)
}

func (m *memoryCluster) configMap(_ context.Context, key string) (values, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sources[key], nil
}

func (m *memoryCluster) record(svc *corev1.Service, eventType string, e event) bool {
	if _, repeat := m.warned.Swap([2]any{svc.UID, e}, true); repeat && eventType == corev1.EventTypeWarning {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = append(m.events, svc.Name+" "+e.reason+": "+e.message)
	return true
}

func (m *memoryCluster) resolve(svc *corev1.Service, e event) {
	m.warned.Delete([2]any{svc.UID, e})
}
