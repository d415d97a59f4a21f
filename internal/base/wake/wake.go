// Package wake lets loops sleep, and be woken.
package wake

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Await waits to receive from each channel in turn, and reports false if ctx ended first.
func Await(ctx context.Context, channels ...<-chan struct{}) bool {
	for _, c := range channels {
		select {
		case <-c:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// Signal wakes one loop. Any number of Notify calls before it wakes count as one.
type Signal chan struct{}

// NewSignal returns a Signal that has not been notified.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns once s is notified, limit has passed or ctx has ended.
func (s Signal) Wait(ctx context.Context, limit time.Duration) {
	select {
	case <-s:
	case <-time.After(limit):
	case <-ctx.Done():
	}
}

// WaitUntil returns once s is notified or the deadline has come; a zero deadline never comes.
// It reports false if ctx has ended.
func (s Signal) WaitUntil(ctx context.Context, deadline time.Time) bool {
	if deadline.IsZero() {
		Await(ctx, s)
	} else {
		s.Wait(ctx, time.Until(deadline))
	}
	return ctx.Err() == nil
}
