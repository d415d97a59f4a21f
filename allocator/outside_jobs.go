package allocator

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
	"purelb/netbox"
)

// retiredAttempts is how often a group that is gone tries to give a record back.
const retiredAttempts = 8

// job is one operation on NetBox. It is planned and finished under the term's lock, and its request runs outside it.
type job struct {
	name    string
	request func(context.Context) error
	done    func(now time.Time, err error)
}

// agenda learns, from the jobs that are not due yet, when to look again.
type agenda struct{ now, next time.Time }

func (g *agenda) due(r *retry) bool {
	if r.due.After(g.now) && r.due.Before(g.next) {
		g.next = r.due
	}
	return !r.due.After(g.now)
}

// nextJob returns the most urgent job that is due, or else the time at which one may be.
func (w *outsideWorker) nextJob(now time.Time) (*job, time.Time) {
	if w.tokenChanged {
		w.tokenChanged = false
		w.check.by(now)
		w.ledger.retryAll(w.source)
	}
	g := &agenda{now, now.Add(checkEvery)}
	// Releases come before claims, which may be waiting for those addresses.
	kinds := []func(*agenda) *job{w.checkJob, w.releaseJob, w.departureJob, w.claimJob, w.sweepJob, w.holdJob}
	switch {
	case w.retired:
		kinds = []func(*agenda) *job{w.releaseJob, w.departureJob}
	case w.down():
		kinds = kinds[:1]
	}
	for _, kind := range kinds {
		if j := kind(g); j != nil {
			return j, now
		}
	}
	return nil, g.next
}

// locked wraps a question to the ledger for use during a request.
func locked[T any](t *term, ask func(T) bool) func(T) bool {
	return func(v T) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return ask(v)
	}
}

func (w *outsideWorker) usable(addr netip.Addr) bool { return w.ledger.usableOutside(w.pool, addr) }

// claimants returns the group's accounts that have a claim, in turn.
func (w *outsideWorker) claimants() []*account {
	return w.ledger.inTurn(func(yield func(string) bool) {
		for a := range w.ledger.outside.busy {
			if slices.ContainsFunc(a.claims, func(c *claim) bool { return c.pool == w.name }) && !yield(a.key) {
				return
			}
		}
	})
}

func (w *outsideWorker) requeue(accounts []*account) {
	for _, a := range accounts {
		w.queue.Add(a.key)
	}
}

func (w *outsideWorker) checkJob(g *agenda) *job {
	if !g.due(&w.check) {
		return nil
	}
	request := func(ctx context.Context) error { return w.api.Check(ctx, locked(w.term, w.usable)) }
	return &job{"check", request, func(now time.Time, err error) {
		before := w.check.err
		if err == nil || netbox.ReasonOf(err) == netbox.PoolEmpty {
			w.check = retry{due: now.Add(checkEvery), err: err}
		} else {
			w.check.settle(now, err, probeEvery)
		}
		if before != nil && (err == nil || isOutage(before) && !isOutage(err)) {
			w.ledger.retryAll(w.source)
		}
		if isOutage(before) || isOutage(err) {
			w.requeue(w.claimants())
		}
	}}
}

// recheckSoon follows a claim or a release, either of which may change whether the pool is empty.
func (w *outsideWorker) recheckSoon(now time.Time) { w.check.by(now.Add(time.Second)) }

func (w *outsideWorker) claimJob(g *agenda) *job {
	open := func(c *claim) bool { return c.pool == w.name && !c.granted.IsValid() && g.due(&c.retry) }
	var first *account
	for a := range w.ledger.outside.busy {
		if a.finalized() && slices.ContainsFunc(a.claims, open) && (first == nil || compareTurns(a, first) < 0) {
			first = a
		}
	}
	if first == nil {
		return nil
	}
	// Another Service with its sharing key may have got an address since it asked.
	if first.sharingKey != "" {
		w.ledger.decide(g.now, first)
		if w.queue.Add(first.key); !slices.ContainsFunc(first.claims, open) {
			return w.claimJob(g)
		}
	}
	return w.newClaimJob(first, first.claims[slices.IndexFunc(first.claims, open)])
}

func (w *outsideWorker) newClaimJob(a *account, c *claim) *job {
	req := netbox.Request{
		Service: serviceOf(a), Family: 6, Address: c.want,
		Usable: locked(w.term, w.usable),
		Last:   locked(w.term, func(addr netip.Addr) bool { return time.Since(w.ledger.resting[addr]) < restPeriod }),
	}
	if c.family == corev1.IPv4Protocol {
		req.Family = 4
	}
	tries := []netbox.Request{req}
	// As in any pool, a Service that is restored from a backup gets its address again if it can.
	if at := slices.IndexFunc(a.favourites(), c.awaits); at >= 0 && len(a.ours) == 0 && !c.want.IsValid() {
		req.Address = a.favourites()[at]
		tries = slices.Insert(tries, 0, req)
	}
	var got netbox.Record
	request := func(ctx context.Context) (err error) {
		for _, req := range tries {
			if got, err = w.api.Claim(ctx, req); netbox.ReasonOf(err) != netbox.NotFree {
				break
			}
		}
		return err
	}
	return &job{"claim", request, func(now time.Time, err error) {
		w.queue.Add(a.key)
		if c.settle(now, err, checkEvery); err != nil {
			w.postponeLike(c)
			return
		}
		w.recheckSoon(now)
		// If someone got to the address meanwhile, the claim stays open and the sweep takes the record.
		if w.usable(got.Address.Addr()) {
			w.ledger.grant(now, a, c, got)
		}
	}}
}

// postponeLike spares NetBox the claims that last failed as c just did. They keep their turn behind it.
func (w *outsideWorker) postponeLike(c *claim) {
	for a := range w.ledger.outside.busy {
		for _, other := range a.claims {
			if other.pool == c.pool && other.family == c.family && other.want == c.want && other.err != nil &&
				netbox.ReasonOf(other.err) == netbox.ReasonOf(c.err) {
				other.due, other.failures = c.due, c.failures
			}
		}
	}
}

func (w *outsideWorker) releaseJob(g *agenda) *job {
	for addr, r := range w.ledger.outside.records {
		if r.pool == w.name && len(w.ledger.holders[addr]) == 0 && g.due(&r.release) {
			return w.newReleaseJob(addr, r)
		}
	}
	return nil
}

func (w *outsideWorker) newReleaseJob(addr netip.Addr, r *outsideRecord) *job {
	adopt := w.ledger.adoptable(addr, r) && netbox.ReasonOf(r.hold.err) != netbox.NotOurs
	var adopted netbox.Record
	r.confirmed, r.hold = false, retry{}
	request := func(ctx context.Context) (err error) {
		if adopt {
			// The Service ended before we could adopt the record that PureLB took for it.
			adopted, err = w.api.Hold(ctx, netbox.Holding{Address: addr, Services: []netbox.Service{r.first}, Adopt: true})
			if err != nil && netbox.ReasonOf(err) != netbox.NotOurs {
				return err
			}
		}
		return w.api.Release(ctx, addr, locked(w.term, w.ledger.inUse))
	}
	return &job{"release", request, func(now time.Time, err error) {
		r.Record = cmp.Or(adopted, r.Record)
		r.release.settle(now, err, checkEvery)
		if err == nil || w.retired && r.release.failures >= retiredAttempts {
			delete(w.ledger.outside.records, addr)
			w.requeue(w.ledger.holders[addr]) // A Service that has turned up with it needs it tracked again.
			w.freed(now)
		}
	}}
}

// freed lets the claims that found no address try again.
func (w *outsideWorker) freed(now time.Time) {
	w.recheckSoon(now)
	for a := range w.ledger.outside.busy {
		for _, c := range a.claims {
			if c.pool == w.name && !isOutage(c.err) {
				c.by(now)
			}
		}
	}
}

func (w *outsideWorker) departureJob(g *agenda) *job {
	for a := range w.ledger.outside.busy {
		dep := a.departure
		if dep == nil || dep.owed[w.name] == nil || len(a.ours) > 0 && w.ledger.cfg.Claims(a.svc) || !g.due(dep.owed[w.name]) {
			continue
		}
		uid := string(a.svc.UID)
		request := func(ctx context.Context) error { return w.api.ReleaseService(ctx, uid, locked(w.term, w.ledger.inUse)) }
		return &job{"release", request, func(now time.Time, err error) {
			if dep.owed[w.name].settle(now, err, checkEvery); err == nil {
				delete(dep.owed, w.name)
				w.queue.Add(a.key)
			}
		}}
	}
	return nil
}

func (w *outsideWorker) sweepJob(g *agenda) *job {
	if !g.due(&w.sweep) {
		return nil
	}
	var found *netbox.SweepResult
	request := func(ctx context.Context) (err error) {
		found, err = w.api.Sweep(ctx, locked(w.term, w.ledger.inUse))
		return err
	}
	return &job{"sweep", request, func(now time.Time, err error) {
		if w.sweep.settle(now, err, sweepEvery); found == nil {
			return
		}
		if w.sweep.due = now.Add(sweepEvery); found.Suspects > 0 && err == nil {
			w.sweep.by(now.Add(sweepGap))
		}
		if g.now.Before(w.lateWriteBy) { // The listing may be as old as the sweep's start.
			w.sweep.by(w.lateWriteBy)
		}
		w.takeStock(found.Held)
		for _, r := range found.Freed {
			w.log.Info("freed a NetBox record that no Service has", zap.String("pool", w.name), zap.Stringer("address", r.Address))
			w.cluster.Events.Normal(kube.FromController, w.pool.Object, reasonSwept, fmt.Sprintf("Freed %s (record %d), which no Service has", r.Address.Addr(), r.ID))
			w.freed(now)
		}
	}}
}

// takeStock confirms the group's records that NetBox shows as ours, and doubts the rest.
func (w *outsideWorker) takeStock(held []netbox.Record) {
	shown := map[netip.Addr]netbox.Record{}
	for _, r := range held {
		shown[r.Address.Addr()] = r
		w.recognise(r)
	}
	for addr, r := range w.ledger.outside.records {
		if got, ok := shown[addr]; ok && r.pool == w.name {
			w.confirm(addr, r, got)
		} else if r.pool == w.name {
			r.confirmed = false
		}
	}
}

// recognise finds the pool again of a Service that lost our annotations while no controller ran.
func (w *outsideWorker) recognise(r netbox.Record) {
	l, addr := w.ledger, r.Address.Addr()
	for _, a := range l.holders[addr] {
		if l.outside.records[addr] == nil && string(a.svc.UID) == r.ServiceUID && l.cfg.Claims(a.svc) && l.poolOf(a, addr) == nil && l.firstChoice(a) == w.pool {
			l.outside.records[addr] = &outsideRecord{pool: w.name, first: serviceOf(a)}
		}
	}
}

func (w *outsideWorker) confirm(addr netip.Addr, r *outsideRecord, got netbox.Record) {
	if r.ID != got.ID || r.Address != got.Address {
		w.requeue(w.ledger.holders[addr])
	}
	if netbox.ReasonOf(r.hold.err) == netbox.NotOurs {
		for _, a := range w.ledger.holders[addr] {
			w.cluster.Events.Resolved(kube.Services.Ref(a.svc), reasonRecordConflict)
		}
	}
	r.Record, r.confirmed = got, true
	if w.named(addr, r) {
		r.hold = retry{}
	}
}

// named reports whether the record names one of the Services that have its address.
func (w *outsideWorker) named(addr netip.Addr, r *outsideRecord) bool {
	return slices.ContainsFunc(w.ledger.holders[addr], func(a *account) bool { return string(a.svc.UID) == r.ServiceUID })
}

// holdJob adopts a record, claims it again, or names another of its sharers in it.
func (w *outsideWorker) holdJob(g *agenda) *job {
	for addr, r := range w.ledger.outside.records {
		if r.pool != w.name || r.confirmed && w.named(addr, r) || !g.due(&r.hold) {
			continue
		}
		holding := netbox.Holding{Address: addr, Adopt: w.ledger.adoptable(addr, r)}
		for _, a := range w.ledger.holders[addr] {
			if w.ledger.cfg.Claims(a.svc) {
				holding.Services = append(holding.Services, serviceOf(a))
			}
		}
		if len(holding.Services) == 0 {
			continue
		}
		var got netbox.Record
		request := func(ctx context.Context) (err error) {
			got, err = w.api.Hold(ctx, holding)
			return err
		}
		return &job{"hold", request, func(now time.Time, err error) {
			if err == nil {
				w.confirm(addr, r, got)
			} else if netbox.ReasonOf(err) == netbox.NotOurs {
				w.requeue(w.ledger.holders[addr])
			}
			r.hold.settle(now, err, sweepEvery)
		}}
	}
	return nil
}
