package marks

import (
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// Heartbeat answers "is this Lease alive?": it is for one duration after its last renewal. A renewal is
// dated by the reader's own clock where possible, since the writer's may be wrong. The zero value has
// seen no Lease, and is not alive.
//
// Only the election ages Leases itself: it knows no Kubernetes type, and must allow for its own outages.
type Heartbeat struct {
	renewTime time.Time // As written in the Lease.
	renewedAt time.Time // By the reader's clock.
	duration  time.Duration
}

// Observe returns h after reading lease at now. A Lease that is new, or has a new renewTime, was renewed now.
func (h Heartbeat) Observe(now time.Time, lease *coordinationv1.Lease) Heartbeat {
	if h.renewedAt.IsZero() || !h.renewTime.Equal(renewTime(lease)) {
		h.renewTime, h.renewedAt = renewTime(lease), now
	}
	h.duration = duration(lease)
	return h
}

// FoundHeartbeat is for a Lease that was there before the reader looked. Only its timestamps can tell
// that it is dead. If they mislead, observing the next renewal sets that right.
func FoundHeartbeat(now time.Time, lease *coordinationv1.Lease) Heartbeat {
	h := Heartbeat{}.Observe(now, lease)
	written := lastWrite(lease)
	// The API server notes times in whole seconds.
	if !written.IsZero() && now.Sub(written) > h.duration+time.Second {
		h.renewedAt = written
	}
	return h
}

// Alive reports whether the Lease has not run out by now.
func (h Heartbeat) Alive(now time.Time) bool { return now.Before(h.Expiry()) }

// Expiry returns when the Lease runs out, unless it is renewed.
func (h Heartbeat) Expiry() time.Time { return h.renewedAt.Add(h.duration) }

// LeaseAge returns the time since the last renewal by the Lease's timestamps, for display.
func LeaseAge(now time.Time, lease *coordinationv1.Lease) time.Duration {
	return max(now.Sub(lastWrite(lease)), 0)
}

// lastWrite prefers the API server's note of the last renewal to the writer's.
func lastWrite(lease *coordinationv1.Lease) (last time.Time) {
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.Time.After(last) && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), "renewTime") {
			last = entry.Time.Time
		}
	}
	if last.IsZero() {
		return renewTime(lease)
	}
	return last
}

func renewTime(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Time
}

func duration(lease *coordinationv1.Lease) time.Duration {
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil && *seconds > 0 {
		return time.Duration(*seconds) * time.Second
	}
	return 10 * time.Second
}
