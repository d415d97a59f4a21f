package timers

import "time"

// Heartbeat is the one rule for "is this Lease alive?": a Lease lives for one duration after its last renewal.
// The reader dates each renewal by its own clock, since the writer's may be wrong. The zero value has seen
// no Lease, and is not alive.
type Heartbeat struct {
	// RenewedAt is by the reader's clock. A reader that may have missed renewals moves it forward.
	RenewedAt time.Time
	Duration  time.Duration
	stamp     time.Time // The renewal time that the writer put in the Lease.
}

// Observe returns h after reading a Lease at now. A Lease that is new, or has a new stamp, was renewed now.
func (h Heartbeat) Observe(now, stamp time.Time, duration time.Duration) Heartbeat {
	if h.RenewedAt.IsZero() || !h.stamp.Equal(stamp) {
		h.stamp, h.RenewedAt = stamp, now
	}
	h.Duration = duration
	return h
}

// Alive reports whether the Lease has not run out by now.
func (h Heartbeat) Alive(now time.Time) bool { return now.Before(h.Expiry()) }

// Expiry returns when the Lease runs out, unless it is renewed.
func (h Heartbeat) Expiry() time.Time { return h.RenewedAt.Add(h.Duration) }
