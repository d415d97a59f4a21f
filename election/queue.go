package election

import (
	"container/heap"
	"time"
)

// timers orders the VIPs that need a review by when, so that a Step visits only
// those. Checks under way go before all else. In a backlog each claim thus rests
// on fresh probes, and the first claims need not wait for the last.
type timers struct{ checks, rest queue }

// by has v reviewed no later than at. A zero time asks for nothing.
func (t *timers) by(v *vip, at time.Time) {
	if at.IsZero() || v.queue != nil && !at.Before(v.due) {
		return
	}
	t.cancel(v)
	v.due, v.queue = at, &t.rest
	if v.check.running() {
		v.queue = &t.checks
	}
	heap.Push(v.queue, v)
}

func (t *timers) cancel(v *vip) {
	if v.queue != nil {
		heap.Remove(v.queue, v.queueSlot)
		v.queue = nil
	}
}

// take removes and returns a VIP that is due, or nil.
func (t *timers) take(now time.Time) *vip {
	for _, q := range []queue{t.checks, t.rest} {
		if len(q) > 0 && !now.Before(q[0].due) {
			v := q[0]
			t.cancel(v)
			return v
		}
	}
	return nil
}

// next returns when the first VIP is due, or zero.
func (t *timers) next() (at time.Time) {
	for _, q := range []queue{t.checks, t.rest} {
		if len(q) > 0 {
			at = earlier(at, q[0].due)
		}
	}
	return at
}

// queue implements heap.Interface.
type queue []*vip

func (q *queue) Len() int           { return len(*q) }
func (q *queue) Less(i, j int) bool { return (*q)[i].due.Before((*q)[j].due) }

func (q *queue) Swap(i, j int) {
	s := *q
	s[i], s[j] = s[j], s[i]
	s[i].queueSlot, s[j].queueSlot = i, j
}

func (q *queue) Push(x any) {
	if v, ok := x.(*vip); ok {
		v.queueSlot = len(*q)
		*q = append(*q, v)
	}
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	v := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return v
}

// ring is the set of VIPs that one node holds, to be asked for in rotation. A
// VIP is in one ring at most.
type ring struct {
	vips   []*vip
	cursor int
}

func (r *ring) add(v *vip) {
	v.ringSlot = len(r.vips)
	r.vips = append(r.vips, v)
}

func (r *ring) remove(v *vip) {
	last := len(r.vips) - 1
	moved := r.vips[last]
	r.vips[v.ringSlot], moved.ringSlot = moved, v.ringSlot
	r.vips[last] = nil
	r.vips = r.vips[:last]
}

// next returns the next VIP in rotation, or nil if there is none.
func (r *ring) next() *vip {
	if len(r.vips) == 0 {
		return nil
	}
	r.cursor = (r.cursor + 1) % len(r.vips)
	return r.vips[r.cursor]
}
