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

// watcher runs client-go's reflectors for one Cache. Like location, it has no type parameter.
type watcher struct {
	resource *location
	synced   chan struct{}
	refresh  chan chan struct{}
	// waiting holds the Refresh calls that the next full list answers.
	waiting []chan struct{}
	// listedIn is the client's count of outages at the last full list.
	listedIn uint64
}

// Ready is closed once the first full list is in and subscribers have seen it. Until then a missing
// key means "unknown".
func (w *watcher) Ready() <-chan struct{} { return w.synced }

// Synced reports whether Ready is closed.
func (w *watcher) Synced() bool {
	select {
	case <-w.synced:
		return true
	default:
		return false
	}
}

// Wait blocks until Ready, or until ctx ends.
func (w *watcher) Wait(ctx context.Context) error {
	if !wake.Await(ctx, w.synced) {
		return ctx.Err()
	}
	return nil
}

// Refresh reads everything again, and returns once the cache is no older than the call.
func (w *watcher) Refresh(ctx context.Context) error {
	done := make(chan struct{})
	select {
	case w.refresh <- done:
		if wake.Await(ctx, done) {
			return nil
		}
	case <-ctx.Done():
	}
	return ctx.Err()
}

var errListAgain = errors.New("the API server was away, so the watch is not resumed")

func (w *watcher) run(ctx context.Context, store cache.ReflectorStore) {
	ctx = klog.NewContext(ctx, logr.Discard()) // We log the failures that matter ourselves, once.
	for ctx.Err() == nil {
		round, stop := context.WithCancel(ctx)
		var wg sync.WaitGroup
		wg.Go(func() { w.runReflectors(round, store) })
		select {
		case done := <-w.refresh:
			stop()
			wg.Wait()
			w.waiting = append(w.waiting, done)
		case <-ctx.Done():
			stop()
		}
	}
}

func (w *watcher) runReflectors(ctx context.Context, store cache.ReflectorStore) {
	backoff, lastErr := reconnect, ""
	for ctx.Err() == nil {
		// A new reflector starts with a consistent read, so the cache never goes back in time.
		source := &cache.ListWatch{ListWithContextFunc: w.list, WatchFuncWithContext: w.watch}
		quick, began := reconnect, time.Now()
		reflector := cache.NewReflectorWithOptions(source, nil, store, cache.ReflectorOptions{Name: w.resource.kind, Backoff: &quick})
		err := reflector.ListAndWatchWithContext(ctx)
		if time.Since(began) > 10*time.Second {
			backoff = reconnect
		}
		switch {
		case apierrors.IsNotFound(err):
			// A 404 alone proves nothing: it also comes while a server starts, or a CRD changes. So it
			// never empties a cache that has been filled, and discovery must confirm it.
			if !w.Synced() && w.kindIsAbsent(ctx) {
				_ = store.Replace(nil, "")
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

func (w *watcher) kindIsAbsent(ctx context.Context) bool {
	if w.resource.protobuf {
		return false // Every cluster has the built-in kinds.
	}
	served, err := w.resource.Serves(ctx, w.resource.client)
	return err == nil && !served
}

func (w *watcher) list(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	r := w.resource
	opts.ResourceVersion = "" // The reflector's "0" would accept a stale copy.
	if r.protobuf {
		return r.listRequest(opts).Timeout(requestTimeout).Do(ctx).Get()
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return r.client.dynamic.Resource(r.gvr).Namespace(r.namespace).List(ctx, r.selecting(opts))
}

func (w *watcher) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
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

// listed notes that a full list has reached the cache and its subscribers.
func (w *watcher) listed() {
	w.listedIn = w.resource.client.outages.Load()
	if !w.Synced() {
		close(w.synced)
	}
	for _, done := range w.waiting {
		close(done)
	}
	w.waiting = nil
}

// typed returns an object from a reflector as the kind's Go type, or nil if it cannot be read.
func (w *watcher) typed(obj metav1.Object) any {
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return obj
	}
	u.SetManagedFields(nil)
	raw, _ := u.MarshalJSON() // Decoded JSON always encodes.
	typed, err := decode(raw, w.resource.newObject)
	if err != nil {
		w.resource.client.log.Error("cannot read an object; its last good version stays in force",
			zap.String("kind", w.resource.kind), zap.String("object", Key(obj)), zap.Error(err))
	}
	return typed
}
