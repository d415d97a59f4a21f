package marks

import (
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"purelb/internal/base/timers"
)

// Heartbeat applies the rule for "is this Lease alive?" to Lease objects.
type Heartbeat struct{ timers.Heartbeat }

// Observe returns h after reading lease at now.
func (h Heartbeat) Observe(now time.Time, lease *coordinationv1.Lease) Heartbeat {
	return Heartbeat{h.Heartbeat.Observe(now, renewTime(lease), duration(lease))}
}

// FoundHeartbeat is for a Lease that was there before the reader looked. Only its timestamps can tell
// that it is dead. If they mislead, observing the next renewal sets that right.
func FoundHeartbeat(now time.Time, lease *coordinationv1.Lease) Heartbeat {
	h := Heartbeat{}.Observe(now, lease)
	written := lastWrite(lease)
	// The API server notes times in whole seconds.
	if !written.IsZero() && now.Sub(written) > h.Duration+time.Second {
		h.RenewedAt = written
	}
	return h
}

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
