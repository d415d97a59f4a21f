package wake

import "sync"

// Mailbox collects what other goroutines have to tell one loop. Only its Signal needs setting.
type Mailbox[T any] struct {
	Signal
	mu      sync.Mutex
	pending T
}

// Post lets add change what is pending, and wakes the loop. It never waits for the loop.
func (m *Mailbox[T]) Post(add func(pending *T)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	add(&m.pending)
	m.Notify()
}

// Take returns what is pending, and leaves the zero value.
func (m *Mailbox[T]) Take() (taken T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken, m.pending = m.pending, taken
	return taken
}
