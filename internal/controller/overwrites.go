package controller

import (
	"time"

	"purelb/internal/base/timers"
)

const (
	// quickRestores is how often we put a Service's addresses back at once. One wiped status is an
	// accident; more in a row is another controller, and answering it would only load the API server.
	quickRestores  = 3
	firstBackoff   = 30 * time.Second
	longestBackoff = 15 * time.Minute
)

// overwrites counts how often we have restored one Service's status after someone else rewrote it.
type overwrites struct {
	restores int
	last     time.Time
}

// wait returns how long to leave the Service alone before the next restore.
func (o overwrites) wait(now time.Time) time.Duration {
	if o.restores < quickRestores {
		return 0
	}
	return o.backoff() - now.Sub(o.last)
}

func (o overwrites) backoff() time.Duration {
	return timers.Backoff(firstBackoff, o.restores-quickRestores, longestBackoff)
}

// restored counts a restore. If nobody rewrote the status for a good while, the count starts again.
func (o overwrites) restored(now time.Time) overwrites {
	if now.Sub(o.last) > o.backoff()+time.Minute {
		o.restores = 0
	}
	return overwrites{o.restores + 1, now}
}
