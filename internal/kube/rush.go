package kube

import (
	"sync"
	"time"
)

const (
	// A rush is more than rushSize arrivals, each within rushGap of the one before.
	rushSize = 20
	rushGap  = 500 * time.Millisecond
	// rushLimit bounds how long one rush may hold writes back.
	rushLimit = 15 * time.Second
	// RushPoll is how often to ask whether a rush is over.
	RushPoll = 100 * time.Millisecond
)

// Rush notices many Services arriving at once. Writes that only inform users, such as Events, can
// then wait, so that the API server is free for the writes that assign addresses. The zero value is ready to use.
type Rush struct {
	mu          sync.Mutex
	first, last time.Time
	count       int
}

// Add counts an arrival.
func (r *Rush) Add(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.last) > rushGap {
		r.first, r.count = now, 0
	}
	r.last = now
	r.count++
}

// On reports whether writes should wait.
func (r *Rush) On(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.count > rushSize && now.Sub(r.last) <= rushGap && now.Sub(r.first) < rushLimit
}
