// Package health tracks whether the process's loops are turning and have started. Neither answer
// depends on the API server staying reachable: restarting us during an outage would help nobody.
package health

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Monitor collects the loops of one process. The zero value is ready to use.
type Monitor struct {
	mu    sync.Mutex
	loops []*Loop
}

// Loop is one loop's report.
type Loop struct {
	name     string
	patience time.Duration
	lastBeat atomic.Pointer[time.Time]
	ready    atomic.Bool
	stopped  atomic.Bool
	obstacle atomic.Pointer[error]
}

// Loop registers a loop that counts as stuck when it has not called Beat for patience.
func (m *Monitor) Loop(name string, patience time.Duration) *Loop {
	l := &Loop{name: name, patience: patience}
	l.Beat()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loops = append(slices.DeleteFunc(m.loops, func(other *Loop) bool { return other.stopped.Load() }), l)
	return l
}

// Beat says that the loop has just turned.
func (l *Loop) Beat() { l.lastBeat.Store(new(time.Now())) }

// Ready says that the loop has started up. It is never taken back.
func (l *Loop) Ready() { l.ready.Store(true) }

// SetObstacle says what keeps a loop that has started from doing its work; nil for nothing.
func (l *Loop) SetObstacle(err error) { l.obstacle.Store(&err) }

// Stop says that the loop has ended on purpose.
func (l *Loop) Stop() { l.stopped.Store(true) }

// Live names the loops that are stuck.
func (m *Monitor) Live() error {
	return m.check(func(l *Loop) error {
		if silent := time.Since(*l.lastBeat.Load()); silent > l.patience {
			return fmt.Errorf("the %s loop has been stuck for %s", l.name, silent.Round(time.Second))
		}
		return nil
	})
}

// Ready names the loops that are stuck, still starting, or unable to work.
func (m *Monitor) Ready() error {
	return errors.Join(m.Live(), m.check(func(l *Loop) error {
		if obstacle := l.obstacle.Load(); obstacle != nil && *obstacle != nil {
			return *obstacle
		}
		if !l.ready.Load() {
			return fmt.Errorf("the %s loop is starting", l.name)
		}
		return nil
	}))
}

func (m *Monitor) check(problem func(*Loop) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var errs []error
	for _, l := range m.loops {
		if !l.stopped.Load() {
			errs = append(errs, problem(l))
		}
	}
	return errors.Join(errs...)
}
