package agent

import (
	"container/heap"
	"net/netip"
	"time"
)

// schedule says when each address is next due for one kind of work. Every
// operation costs the logarithm of its size at most. The zero value is empty.
type schedule struct {
	queue  dueQueue
	byAddr map[netip.Addr]*due
}

type due struct {
	addr  netip.Addr
	at    time.Time
	index int
}

// set makes addr due at that time, instead of any other.
func (s *schedule) set(addr netip.Addr, at time.Time) {
	s.cancel(addr)
	if s.byAddr == nil {
		s.byAddr = map[netip.Addr]*due{}
	}
	s.byAddr[addr] = &due{addr: addr, at: at}
	heap.Push(&s.queue, s.byAddr[addr])
}

func (s *schedule) cancel(addr netip.Addr) {
	if d := s.byAddr[addr]; d != nil {
		heap.Remove(&s.queue, d.index)
		delete(s.byAddr, addr)
	}
}

// next returns the earliest time, or zero if nothing is scheduled.
func (s *schedule) next() time.Time {
	if len(s.queue) == 0 {
		return time.Time{}
	}
	return s.queue[0].at
}

// take removes and returns an address that is due by now.
func (s *schedule) take(now time.Time) (netip.Addr, bool) {
	if len(s.queue) == 0 || s.next().After(now) {
		return netip.Addr{}, false
	}
	addr := s.queue[0].addr
	s.cancel(addr)
	return addr, true
}

// dueQueue implements heap.Interface.
type dueQueue []*due

func (q dueQueue) Len() int           { return len(q) }
func (q dueQueue) Less(i, j int) bool { return q[i].at.Before(q[j].at) }

func (q dueQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *dueQueue) Push(x any) {
	d := x.(*due)
	d.index = len(*q)
	*q = append(*q, d)
}

func (q *dueQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

// earliest returns the first of the times that are set, or zero.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}
