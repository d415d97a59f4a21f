package allocator

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"purelb/internal/base/wake"
	"purelb/internal/model"
	"purelb/netbox"
)

const (
	firstRetry = 500 * time.Millisecond
	// checkEvery bounds how stale the group's condition is, and how long a retry waits.
	checkEvery = 30 * time.Second
	// probeEvery is the longest wait between two checks of a NetBox that is down.
	probeEvery = 10 * time.Second
	sweepEvery = 2 * time.Minute
	// sweepGap parts the two sweeps that must both find a record unused.
	sweepGap = 10 * time.Second
)

// source is the state of one NetBox group.
type source struct {
	// pool is the group's latest version. If it is retired, the group is gone, and lingers only to
	// give back what its Services still have.
	pool    *model.Pool
	retired bool
	// check asks whether NetBox works and has a free address.
	check, sweep retry
	wake         wake.Signal
	stop         func()
}

// retry paces one recurring or failing job.
type retry struct {
	due      time.Time
	failures int
	err      error
}

// settle records an attempt. A failure is retried after a wait that doubles up to longest.
func (r *retry) settle(now time.Time, err error, longest time.Duration) {
	if err == nil {
		*r = retry{}
		return
	}
	*r = retry{now.Add(min(firstRetry<<min(r.failures, 10), longest)), r.failures + 1, err}
}

// by makes the job due at t, unless it is due sooner.
func (r *retry) by(t time.Time) {
	if t.Before(r.due) {
		r.due = t
	}
}

// isOutage reports whether err is likely to meet every other request too.
func isOutage(err error) bool {
	reason := netbox.ReasonOf(err)
	return err != nil && (reason == netbox.Unreachable || reason == netbox.TokenRefused || reason == "")
}

// down reports whether the check is the only request worth sending.
func (s *source) down() bool { return isOutage(s.check.err) }

// eachRetry visits all of a group's jobs but the check.
func (l *ledger) eachRetry(s *source, visit func(*retry)) {
	visit(&s.sweep)
	for _, r := range l.outside.records {
		if r.pool == s.pool.Name {
			visit(&r.hold)
			visit(&r.release)
		}
	}
	for a := range l.outside.busy {
		for _, c := range a.claims {
			if c.pool == s.pool.Name {
				visit(&c.retry)
			}
		}
		if a.departure != nil && a.departure.owed[s.pool.Name] != nil {
			visit(a.departure.owed[s.pool.Name])
		}
	}
}

// retryAll makes all of a group's jobs due, since what made them fail may have changed.
func (l *ledger) retryAll(s *source) {
	l.eachRetry(s, func(r *retry) { r.due, r.failures = time.Time{}, 0 })
}

// troubles are the reasons that a group's condition can have, gravest first.
var troubles = []netbox.Reason{netbox.Unreachable, netbox.TokenRefused, netbox.UnknownTenant, netbox.UnknownPrefix, netbox.Rejected, netbox.PoolEmpty}

// outsideTrouble says why a NetBox group does not work. It goes by every job that is still failing,
// since a token that may only read passes the check.
func (l *ledger) outsideTrouble(pool *model.Pool) note {
	s := l.outside.sources[pool.Name]
	switch {
	case s == nil || s.check == retry{}:
		return note{reasonUnchecked, "NetBox has not answered yet"}
	case s.down():
		return note{cmp.Or(string(netbox.ReasonOf(s.check.err)), reasonNoClusterID), s.check.err.Error()}
	}
	errs := []error{s.check.err}
	l.eachRetry(s, func(r *retry) {
		if netbox.ReasonOf(r.err) != netbox.PoolEmpty {
			errs = append(errs, r.err)
		}
	})
	for a := range l.outside.busy {
		for _, c := range a.claims {
			if c.pool == pool.Name && c.vital {
				errs = append(errs, c.err)
			}
		}
	}
	rank := func(err error) int { return slices.Index(troubles, netbox.ReasonOf(err)) }
	if errs = slices.DeleteFunc(errs, func(err error) bool { return rank(err) < 0 }); len(errs) == 0 {
		return note{}
	}
	worst := slices.MinFunc(errs, func(a, b error) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.Error(), b.Error())) })
	return note{string(netbox.ReasonOf(worst)), worst.Error()}
}
