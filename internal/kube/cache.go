package kube

import (
	"maps"
	"reflect"
	"slices"
	"sync"

	"purelb/internal/base"
	"purelb/internal/base/wake"
)

// Cache holds the trimmed objects of one watch, by Key. Values are shared: never change them.
// While the API server is away it keeps what it has.
type Cache[V any] struct {
	*watcher
	// deliver orders changes and their notifications, and guards subscribers.
	deliver     sync.Mutex
	subscribers []*func(string, *V, *V)

	mu    sync.RWMutex
	items map[string]*V
}

// Get returns one value, or nil.
func (c *Cache[V]) Get(key string) *V {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.items[key]
}

// List returns all values, in the order of their keys.
func (c *Cache[V]) List() []*V {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return base.Map(slices.Sorted(maps.Keys(c.items)), func(key string) *V { return c.items[key] })
}

// Subscribe calls changed for every value now present and then for every change, in order; before is
// nil for an addition and after for a removal. changed must not block, subscribe or cancel.
func (c *Cache[V]) Subscribe(changed func(key string, before, after *V)) (cancel func()) {
	c.deliver.Lock()
	defer c.deliver.Unlock()
	for key, v := range c.items {
		changed(key, nil, v)
	}
	c.subscribers = append(c.subscribers, &changed)
	return func() {
		c.deliver.Lock()
		defer c.deliver.Unlock()
		c.subscribers = slices.DeleteFunc(c.subscribers, func(f *func(string, *V, *V)) bool { return f == &changed })
	}
}

// set stores v, or removes the key if v is nil. Subscribers hear only of real changes.
func (c *Cache[V]) set(key string, v *V) {
	c.deliver.Lock()
	defer c.deliver.Unlock()
	before := c.items[key]
	if reflect.DeepEqual(before, v) {
		return
	}
	c.mu.Lock()
	if v == nil {
		delete(c.items, key)
	} else {
		c.items[key] = v
	}
	c.mu.Unlock()
	for _, changed := range c.subscribers {
		(*changed)(key, before, v)
	}
}

// replace is called only by the goroutine that calls set, so it reads items without the lock.
func (c *Cache[V]) replace(all map[string]*V) {
	for key, v := range all {
		c.set(key, v)
	}
	for key := range c.items {
		if all[key] == nil {
			c.set(key, nil)
		}
	}
}

// NotifyOn notifies s of every change in c.
func NotifyOn[V any](s wake.Signal, c *Cache[V]) (cancel func()) {
	return c.Subscribe(func(string, *V, *V) { s.Notify() })
}

// Index groups the values of a Cache, so that reading one group costs the same however many others there are.
type Index[V any] struct {
	mu     sync.Mutex
	groups map[string][]*V
}

// NewIndex follows c for as long as c lives. Those who subscribe to c later read a current index.
func NewIndex[V any](c *Cache[V], groupOf func(*V) string) *Index[V] {
	x := &Index[V]{groups: map[string][]*V{}}
	c.Subscribe(func(_ string, before, after *V) {
		x.mu.Lock()
		defer x.mu.Unlock()
		if before != nil {
			group := groupOf(before)
			x.groups[group] = slices.DeleteFunc(x.groups[group], func(v *V) bool { return v == before })
			if len(x.groups[group]) == 0 {
				delete(x.groups, group)
			}
		}
		if after != nil {
			group := groupOf(after)
			x.groups[group] = append(x.groups[group], after)
		}
	})
	return x
}

// Of returns the values of one group, in no particular order.
func (x *Index[V]) Of(group string) []*V {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Clone(x.groups[group])
}
