package allocator

import "time"

const (
	// quickRestores is how often we put a Service's addresses back at once. One wiped status is an
	// accident; more in a row is another controller, and answering it would only load the API server.
	quickRestores = 3
	firstTruce    = 30 * time.Second
	longestTruce  = 15 * time.Minute
)

// rivalry counts how often someone else has rewritten one Service's status.
type rivalry struct {
	restores int
	last     time.Time
}

// truce returns how long to leave the Service alone before the next restore.
func (r rivalry) truce(now time.Time) time.Duration {
	if r.restores < quickRestores {
		return 0
	}
	return r.pause() - now.Sub(r.last)
}

func (r rivalry) pause() time.Duration {
	return min(firstTruce<<min(max(r.restores-quickRestores, 0), 10), longestTruce)
}

// restored counts a restore. A status that was left in peace for a good while starts the count again.
func (r rivalry) restored(now time.Time) rivalry {
	if now.Sub(r.last) > r.pause()+time.Minute {
		r.restores = 0
	}
	return rivalry{r.restores + 1, now}
}
