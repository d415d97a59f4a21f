package kube

import (
	"slices"
	"sync"
)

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
