package election

import (
	"container/heap"
	"time"
)

// timers orders the VIPs that need a review by when, so that a Step visits only
// those. A VIP is in it exactly while its due time is set.
type timers []*vip

func (t *timers) Len() int           { return len(*t) }
func (t *timers) Less(i, j int) bool { return (*t)[i].due.Before((*t)[j].due) }

func (t *timers) Swap(i, j int) {
	s := *t
	s[i], s[j] = s[j], s[i]
	s[i].timerSlot, s[j].timerSlot = i, j
}

func (t *timers) Push(x any) {
	if v, ok := x.(*vip); ok {
		v.timerSlot = len(*t)
		*t = append(*t, v)
	}
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	v := (*t)[last]
	(*t)[last] = nil
	*t = (*t)[:last]
	return v
}

// by has v reviewed no later than at. A zero time asks for nothing.
func (t *timers) by(v *vip, at time.Time) {
	switch {
	case at.IsZero():
	case v.due.IsZero():
		v.due = at
		heap.Push(t, v)
	case at.Before(v.due):
		v.due = at
		heap.Fix(t, v.timerSlot)
	}
}

func (t *timers) cancel(v *vip) {
	if !v.due.IsZero() {
		heap.Remove(t, v.timerSlot)
		v.due = time.Time{}
	}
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
