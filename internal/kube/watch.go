package kube

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"purelb/internal/base/wake"
)

// reconnect is much quicker than client-go's default, which suits clusters with thousands of clients.
var reconnect = wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.3, Cap: 2 * time.Second, Steps: math.MaxInt32}

// Watch keeps a cache of r until ctx ends. trim may change or keep its argument, and returns what to
// cache, or nil for an object of no interest.
//
// A custom kind that discovery does not list counts as empty, and is picked up when its CRD appears.
func Watch[T, V any](ctx context.Context, r Resource[T], trim func(*T) *V) *Cache[V] {
	w := &watcher[T, V]{resource: r.at, trim: trim, cache: newCache[V]()}
	go w.run(ctx)
	return w.cache
}

// Whole is a trim function that drops only the bookkeeping of kubectl and the server.
func Whole[T any](obj *T) *T {
	m := metaOf(obj)
	m.SetManagedFields(nil)
	delete(m.GetAnnotations(), "kubectl.kubernetes.io/last-applied-configuration")
	return obj
}

// watcher is both the source and the store of a client-go reflector.
type watcher[T, V any] struct {
	resource *location
	trim     func(*T) *V
	cache    *Cache[V]
	// waiting holds the Refresh calls that the next full list answers.
	waiting []chan struct{}
	// listedIn is the client's count of outages at the last full list.
	listedIn uint64
}

var errListAgain = errors.New("the API server was away, so the watch is not resumed")

func (w *watcher[T, V]) run(ctx context.Context) {
	ctx = klog.NewContext(ctx, logr.Discard()) // We log the failures that matter ourselves, once.
	for ctx.Err() == nil {
		round, stop := context.WithCancel(ctx)
		var wg sync.WaitGroup
		wg.Go(func() { w.runReflectors(round) })
		select {
		case done := <-w.cache.refresh:
			stop()
			wg.Wait()
			w.waiting = append(w.waiting, done)
		case <-ctx.Done():
			stop()
		}
	}
}

func (w *watcher[T, V]) runReflectors(ctx context.Context) {
	backoff, lastErr := reconnect, ""
	for ctx.Err() == nil {
		// A new reflector starts with a consistent read, so the cache never goes back in time.
		source := &cache.ListWatch{ListWithContextFunc: w.list, WatchFuncWithContext: w.watch}
		quick, began := reconnect, time.Now()
		reflector := cache.NewReflectorWithOptions(source, nil, w, cache.ReflectorOptions{Name: w.resource.kind, Backoff: &quick})
		err := reflector.ListAndWatchWithContext(ctx)
		if time.Since(began) > 10*time.Second {
			backoff = reconnect
		}
		switch {
		case apierrors.IsNotFound(err):
			// A 404 alone proves nothing: it also comes while a server starts, or a CRD changes. So it
			// never empties a cache that has been filled, and discovery must confirm it.
			if !w.cache.Synced() && w.kindIsAbsent(ctx) {
				_ = w.Replace(nil, "")
			}
		case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
			_ = w.resource.explain(err, "list, watch")
		case Answered(err) && err.Error() != lastErr:
			lastErr = err.Error()
			w.resource.client.log.Warn("cannot watch; trying again", zap.String("kind", w.resource.kind), zap.Error(err))
		}
		wake.Sleep(ctx, backoff.Step())
	}
}

func (w *watcher[T, V]) kindIsAbsent(ctx context.Context) bool {
	if w.resource.protobuf {
		return false // Every cluster has the built-in kinds.
	}
	served, err := w.resource.client.serves(ctx, w.resource.gvr)
	return err == nil && !served
}

func (w *watcher[T, V]) list(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	r := w.resource
	opts.ResourceVersion = "" // The reflector's "0" would accept a stale copy.
	if r.protobuf {
		return r.listRequest(opts).Timeout(requestTimeout).Do(ctx).Get()
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return r.client.dynamic.Resource(r.gvr).Namespace(r.namespace).List(ctx, r.selecting(opts))
}

func (w *watcher[T, V]) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	r := w.resource
	opts.Watch = true
	// A server that was away may be back with a restored etcd. It would accept a watch from a
	// resourceVersion that it has not reached, and send nothing. So list again.
	if opts.SendInitialEvents == nil && r.client.outages.Load() != w.listedIn {
		return nil, errListAgain
	}
	if r.protobuf {
		return r.listRequest(opts).Watch(ctx)
	}
	return r.client.dynamic.Resource(r.gvr).Namespace(r.namespace).Watch(ctx, r.selecting(opts))
}

// entry is an object after trimming.
type entry[V any] struct {
	key   string
	value *V
}

func (w *watcher[T, V]) entry(obj any) entry[V] {
	if e, ok := obj.(entry[V]); ok {
		return e
	}
	key := Key(obj.(metav1.Object))
	if typed, ok := obj.(*T); ok {
		return entry[V]{key, w.trim(typed)}
	}
	typed, err := fromUnstructured[T](obj.(*unstructured.Unstructured))
	if err != nil {
		w.resource.client.log.Error("cannot read an object; its last good version stays in force",
			zap.String("kind", w.resource.kind), zap.String("object", key), zap.Error(err))
		return entry[V]{key, w.cache.Get(key)}
	}
	return entry[V]{key, w.trim(typed)}
}

func fromUnstructured[T any](u *unstructured.Unstructured) (*T, error) {
	u.SetManagedFields(nil)
	raw, err := u.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return decode[T](raw)
}

// Transformer trims each object as it streams in, so a large list is never held whole.
func (w *watcher[T, V]) Transformer() cache.TransformFunc {
	return func(obj any) (any, error) { return w.entry(obj), nil }
}

func (w *watcher[T, V]) Add(obj any) error {
	e := w.entry(obj)
	w.cache.set(e.key, e.value)
	return nil
}

func (w *watcher[T, V]) Update(obj any) error { return w.Add(obj) }

func (w *watcher[T, V]) Delete(obj any) error {
	w.cache.set(Key(obj.(metav1.Object)), nil)
	return nil
}

func (w *watcher[T, V]) Replace(objs []any, _ string) error {
	all := make(map[string]*V, len(objs))
	for _, obj := range objs {
		if e := w.entry(obj); e.value != nil {
			all[e.key] = e.value
		}
	}
	w.listedIn = w.resource.client.outages.Load()
	w.cache.replace(all)
	for _, done := range w.waiting {
		close(done)
	}
	w.waiting = nil
	return nil
}

func (w *watcher[T, V]) Resync() error { return nil }
