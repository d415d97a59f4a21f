package timers

import "time"

// Backoff returns the wait after n failures: first, doubled n times, and at most limit.
func Backoff(first time.Duration, n int, limit time.Duration) time.Duration {
	return min(first<<min(max(n, 0), 16), limit)
}
