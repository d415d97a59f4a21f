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

// epoch anchors the times of renewals on the monotonic clock.
var epoch = time.Now()

// renewalAfter returns when to renew an address that was given a lifetime at now. That is within a quarter
// of it, so that an agent that is killed has most of a lifetime to return. All addresses fall due together:
// the kernel walks every address for each renewal, which is many times cheaper with warm caches.
func renewalAfter(now time.Time, lifetime time.Duration) time.Time {
	period := lifetime / 4
	return now.Add(period - now.Sub(epoch)%period)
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
