package ipam

import (
	"cmp"
	"time"

	"purelb/internal/base/timers"
)

const firstRetry = 500 * time.Millisecond

// retry paces one recurring or failing job. The zero value is due at once.
type retry struct {
	due      time.Time
	failures int
	err      error
}

// record notes an attempt. A failure is tried again after a wait that doubles up to longest.
func (r *retry) record(now time.Time, err error, longest time.Duration) {
	if err == nil {
		*r = retry{}
		return
	}
	*r = retry{now.Add(timers.Backoff(firstRetry, r.failures, longest)), r.failures + 1, err}
}

// dueBy makes the job due at t, unless it is due sooner.
func (r *retry) dueBy(t time.Time) {
	if t.Before(r.due) {
		r.due = t
	}
}

// retriesFor returns one retry for each key: the one that old has, or a new one.
func retriesFor[K comparable](keys []K, old map[K]*retry) map[K]*retry {
	retries := make(map[K]*retry, len(keys))
	for _, key := range keys {
		retries[key] = cmp.Or(old[key], &retry{})
	}
	return retries
}

// schedule finds the jobs that are due now, and learns from the others when to look again.
type schedule struct{ now, next time.Time }

func (s *schedule) due(r *retry) bool {
	if r.due.After(s.now) && r.due.Before(s.next) {
		s.next = r.due
	}
	return !r.due.After(s.now)
}
