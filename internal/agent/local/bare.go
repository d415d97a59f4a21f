//go:build linux

package local

import (
	"time"

	"purelb/election"
	"purelb/internal/placement"
)

// linkLocalWait is how long after its carrier a link may get its link-local address.
const linkLocalWait = 3 * time.Second

// addNamedRanges tells the election what the ranges that name a link say of it.
func (l *Loop) addNamedRanges(told *election.Link, link placement.Link) {
	if !link.Named {
		return
	}
	told.Bare, told.LinkLocal = link.Bare, link.LinkLocal()
	if !told.Gateway.IsValid() {
		told.Gateway = link.Gateway
	}
	// Without the address Leases would decide for a moment, on every node, and move addresses.
	if until := l.links.carrierSince[link.Index].Add(linkLocalWait); !told.LinkLocal.IsValid() && time.Now().Before(until) {
		told.Bare = nil
		l.keeper.ReadBy(until)
	}
}

// noteCarriers notes since when each link has had its carrier.
func (k *links) noteCarriers() {
	before := k.carrierSince
	k.carrierSince = map[int]time.Time{}
	for _, link := range k.All {
		since, had := before[link.Index]
		if !had && before != nil {
			since = time.Now()
		}
		if link.Carrier {
			k.carrierSince[link.Index] = since
		}
	}
}
