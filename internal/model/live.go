package model

import (
	"slices"
	"sync"
	"sync/atomic"

	"purelb/internal/base/wake"
)

// Live holds the current Config, and wakes the loops that read it when it changes.
type Live struct {
	current atomic.Pointer[Config]
	ready   chan struct{}

	mu        sync.Mutex
	listeners []wake.Signal
}

// NewLive returns a Live that has no Config yet.
func NewLive() *Live { return &Live{ready: make(chan struct{})} }

// Current returns the model. It is nil until every kind has been read once: unknown, not empty.
func (l *Live) Current() *Config { return l.current.Load() }

// Ready is closed once Current is not nil.
func (l *Live) Ready() <-chan struct{} { return l.ready }

// Notify notifies s whenever Current changes, and at once if there is a model already.
func (l *Live) Notify(s wake.Signal) (cancel func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listeners = append(l.listeners, s)
	if l.Current() != nil {
		s.Notify()
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.listeners = slices.DeleteFunc(l.listeners, func(other wake.Signal) bool { return other == s })
	}
}

// Publish makes cfg the current Config.
func (l *Live) Publish(cfg *Config) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current.Swap(cfg) == nil {
		close(l.ready)
	}
	for _, s := range l.listeners {
		s.Notify()
	}
}
