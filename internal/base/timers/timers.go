// Package timers orders keys by when they are due. It reads no clock, so pure code can use it.
package timers

import (
	"cmp"
	"container/heap"
	"iter"
	"maps"
	"time"
)

// Heap holds at most one due time for each key. Keys with equal times come out in the order in which
// they were set. The zero value is empty. It is not safe for concurrent use.
type Heap[K comparable] struct {
	queue queue[K]
	byKey map[K]*timer[K]
	sets  uint64
}

type timer[K comparable] struct {
	key   K
	at    time.Time
	order uint64 // Breaks a tie in at.
	index int
}

// Set makes key due at that time, instead of any other.
func (h *Heap[K]) Set(key K, at time.Time) {
	h.sets++
	if t := h.byKey[key]; t != nil {
		t.at, t.order = at, h.sets
		heap.Fix(&h.queue, t.index)
		return
	}
	if h.byKey == nil {
		h.byKey = map[K]*timer[K]{}
	}
	t := &timer[K]{key: key, at: at, order: h.sets}
	h.byKey[key] = t
	heap.Push(&h.queue, t)
}

// SetIfEarlier makes key due no later than at. A zero time asks for nothing.
func (h *Heap[K]) SetIfEarlier(key K, at time.Time) {
	if due, set := h.When(key); !at.IsZero() && (!set || at.Before(due)) {
		h.Set(key, at)
	}
}

// Cancel removes key, if it is set.
func (h *Heap[K]) Cancel(key K) {
	if t := h.byKey[key]; t != nil {
		heap.Remove(&h.queue, t.index)
		delete(h.byKey, key)
	}
}

// When returns the time at which key is due, and whether it is set.
func (h *Heap[K]) When(key K) (time.Time, bool) {
	if t := h.byKey[key]; t != nil {
		return t.at, true
	}
	return time.Time{}, false
}

// Keys yields the keys that are set, in no order.
func (h *Heap[K]) Keys() iter.Seq[K] { return maps.Keys(h.byKey) }

// Len counts the keys that are set.
func (h *Heap[K]) Len() int { return len(h.queue) }

// Next returns the earliest due time, or zero if no key is set.
func (h *Heap[K]) Next() time.Time {
	if len(h.queue) == 0 {
		return time.Time{}
	}
	return h.queue[0].at
}

// Take removes and returns the earliest key, if it is due by now.
func (h *Heap[K]) Take(now time.Time) (key K, due bool) {
	if len(h.queue) == 0 || h.Next().After(now) {
		return key, false
	}
	key = h.queue[0].key
	h.Cancel(key)
	return key, true
}

// Earliest returns the first of the times that are not zero, or zero if all are.
func Earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// Backoff returns the wait after n failures: first, doubled n times, and at most limit.
func Backoff(first time.Duration, n int, limit time.Duration) time.Duration {
	return min(first<<min(max(n, 0), 16), limit)
}

// queue implements heap.Interface.
type queue[K comparable] []*timer[K]

func (q *queue[K]) Len() int { return len(*q) }

func (q *queue[K]) Less(i, j int) bool {
	a, b := (*q)[i], (*q)[j]
	return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.order, b.order)) < 0
}

func (q *queue[K]) Swap(i, j int) {
	s := *q
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (q *queue[K]) Push(x any) {
	t := x.(*timer[K])
	t.index = len(*q)
	*q = append(*q, t)
}

func (q *queue[K]) Pop() any {
	s := *q
	last := s[len(s)-1]
	s[len(s)-1] = nil
	*q = s[:len(s)-1]
	return last
}
