package kube

import (
	"context"

	"k8s.io/client-go/tools/cache"
)

// Watch keeps a cache of r until ctx ends. trim may change or keep its argument, and returns what to
// cache, or nil for an object of no interest.
//
// A custom kind that discovery does not list counts as empty, and is picked up when its CRD appears.
func Watch[T, V any](ctx context.Context, r Resource[T], trim func(*T) *V) *Cache[V] {
	w := &watcher{resource: r.at, synced: make(chan struct{}), refresh: make(chan chan struct{})}
	c := &Cache[V]{watcher: w, items: map[string]*V{}}
	go w.run(ctx, &store[T, V]{c, trim})
	return c
}

// Whole is a trim function that drops only the bookkeeping of kubectl and the server.
func Whole[T any](obj *T) *T {
	m := metaOf(obj)
	m.SetManagedFields(nil)
	delete(m.GetAnnotations(), "kubectl.kubernetes.io/last-applied-configuration")
	return obj
}

// store trims what a client-go reflector delivers, and puts it in a Cache.
type store[T, V any] struct {
	cache *Cache[V]
	trim  func(*T) *V
}

// entry is an object after trimming.
type entry[V any] struct {
	key   string
	value *V
}

func (s *store[T, V]) entry(obj any) entry[V] {
	if e, ok := obj.(entry[V]); ok {
		return e
	}
	key := Key(metaOf(obj))
	if typed, ok := s.cache.typed(metaOf(obj)).(*T); ok {
		return entry[V]{key, s.trim(typed)}
	}
	return entry[V]{key, s.cache.Get(key)}
}

// Transformer trims each object as it streams in, so a large list is never held whole.
func (s *store[T, V]) Transformer() cache.TransformFunc {
	return func(obj any) (any, error) { return s.entry(obj), nil }
}

func (s *store[T, V]) Add(obj any) error {
	e := s.entry(obj)
	s.cache.set(e.key, e.value)
	return nil
}

func (s *store[T, V]) Update(obj any) error { return s.Add(obj) }

func (s *store[T, V]) Delete(obj any) error {
	s.cache.set(Key(metaOf(obj)), nil)
	return nil
}

func (s *store[T, V]) Replace(objs []any, _ string) error {
	all := make(map[string]*V, len(objs))
	for _, obj := range objs {
		if e := s.entry(obj); e.value != nil {
			all[e.key] = e.value
		}
	}
	s.cache.replace(all)
	s.cache.listed()
	return nil
}

func (s *store[T, V]) Resync() error { return nil }
