package ipam

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/allocator"
	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/netbox"
)

const (
	// checkEvery bounds how stale the pool's condition is, and how long a retry waits.
	checkEvery = 30 * time.Second
	// probeEvery is the longest wait between two checks of a NetBox that is down.
	probeEvery = 10 * time.Second
	sweepEvery = 2 * time.Minute
	// sweepGap is the time between the two sweeps that must both find a record unused.
	sweepGap = 10 * time.Second
	// retiredAttempts is how often a pool that is gone tries to give a record back.
	retiredAttempts = 8
)

// job is one operation on NetBox. It is planned and finished under Lock, and its request runs without it.
type job struct {
	name    string
	request func(context.Context) error
	done    func(now time.Time, err error)
}

// nextJob returns the most urgent job that is due, or else the time at which one may be.
func (n *netBoxSource) nextJob(now time.Time) (*job, time.Time) {
	n.readLedger()
	if n.tokenChanged {
		n.tokenChanged = false
		n.check.dueBy(now)
		n.retryAll()
	}
	s := &schedule{now, now.Add(checkEvery)}
	// Releases come before claims, which may be waiting for those addresses.
	jobs := []func(*schedule) *job{n.checkJob, n.releaseJob, n.releaseServiceJob, n.claimJob, n.sweepJob, n.holdJob}
	switch {
	case n.retired:
		jobs = []func(*schedule) *job{n.releaseJob, n.releaseServiceJob}
	case n.down():
		jobs = jobs[:1]
	}
	for _, kind := range jobs {
		if j := kind(s); j != nil {
			return j, now
		}
	}
	return nil, s.next
}

// locked wraps a question to the Ledger for use during a request.
func locked[T any](lock sync.Locker, ask func(T) bool) func(T) bool {
	return func(v T) bool {
		lock.Lock()
		defer lock.Unlock()
		return ask(v)
	}
}

func (n *netBoxSource) inUse(r netbox.Record) bool {
	return n.Ledger.InUse(r.Address.Addr(), r.ServiceUID)
}

func (n *netBoxSource) checkJob(s *schedule) *job {
	if !s.due(&n.check) {
		return nil
	}
	usable := locked(n.Lock, func(addr netip.Addr) bool { return n.Ledger.MayTake(n.pool, addr, false) })
	request := func(ctx context.Context) error { return n.api.Check(ctx, usable) }
	return &job{"check", request, func(now time.Time, err error) {
		before := n.check.err
		if err == nil || netbox.ReasonOf(err) == netbox.PoolEmpty {
			n.check = retry{due: now.Add(checkEvery), err: err}
		} else {
			n.check.record(now, err, probeEvery)
		}
		if before != nil && (err == nil || isOutage(before) && !isOutage(err)) {
			n.retryAll()
		}
		if isOutage(before) || isOutage(err) {
			n.requeueClaims(n.readLedger())
		}
	}}
}

// recheckSoon follows a claim or a release, either of which may change whether the pool is empty.
func (n *netBoxSource) recheckSoon(now time.Time) { n.check.dueBy(now.Add(time.Second)) }

func (n *netBoxSource) claimJob(s *schedule) *job {
	for _, c := range n.readLedger() {
		if !c.Open() || !s.due(n.claims[c]) {
			continue
		}
		// Another Service with its sharing key may have got an address since it asked, which ends the claim.
		if req, _ := marks.ReadRequest(c.Account.Service); req.SharingKey != "" {
			n.Ledger.Decide(s.now, c.Account)
			n.Requeue(c.Account)
		}
		if c.Open() {
			return n.newClaimJob(c, n.claims[c])
		}
	}
	return nil
}

func (n *netBoxSource) newClaimJob(c *allocator.Claim, attempts *retry) *job {
	usable := func(addr netip.Addr) bool { return n.Ledger.MayTake(n.pool, addr, c.Want.IsValid()) }
	req := netbox.Request{
		Service: serviceOf(c.Account), Family: 6, Address: c.Want,
		Usable: locked(n.Lock, usable),
		Last:   locked(n.Lock, func(addr netip.Addr) bool { return n.Ledger.Resting(time.Now(), addr) }),
	}
	if c.Family == corev1.IPv4Protocol {
		req.Family = 4
	}
	first, preferred := req, c.Preferred()
	first.Address = cmp.Or(preferred, c.Want)
	var got netbox.Record
	request := func(ctx context.Context) (err error) {
		got, err = n.api.Claim(ctx, first)
		if preferred.IsValid() && netbox.ReasonOf(err) == netbox.NotFree {
			got, err = n.api.Claim(ctx, req)
		}
		return err
	}
	return &job{"claim", request, func(now time.Time, err error) {
		n.Requeue(c.Account)
		attempts.record(now, err, checkEvery)
		if err != nil {
			n.postponeLike(c, attempts)
			return
		}
		n.recheckSoon(now)
		// If someone got to the address meanwhile, the claim stays open and the sweep takes the record.
		if addr := got.Address.Addr(); usable(addr) {
			n.records[addr] = &record{Record: got, confirmed: true}
			n.Ledger.Grant(now, c, addr)
		}
	}}
}

// postponeLike spares NetBox the claims that last failed as c just did: they wait as long as c does.
func (n *netBoxSource) postponeLike(c *allocator.Claim, failed *retry) {
	for other, r := range n.claims {
		if other.Family == c.Family && other.Want == c.Want && r.err != nil && netbox.ReasonOf(r.err) == netbox.ReasonOf(failed.err) {
			r.due, r.failures = failed.due, failed.failures
		}
	}
}

// releaseJob gives back one address that no Service has.
func (n *netBoxSource) releaseJob(s *schedule) *job {
	for addr, r := range n.records {
		if len(n.Ledger.Holders(addr)) == 0 && s.due(&r.release) {
			return n.newReleaseJob(addr, r)
		}
	}
	return nil
}

func (n *netBoxSource) newReleaseJob(addr netip.Addr, r *record) *job {
	adopt := n.adoptable(addr) && netbox.ReasonOf(r.hold.err) != netbox.NotOurs
	var adopted netbox.Record
	r.confirmed, r.hold = false, retry{}
	request := func(ctx context.Context) (err error) {
		if adopt {
			// The Service ended before we could adopt the record that PureLB took for it.
			adopted, err = n.api.Hold(ctx, netbox.Holding{Address: addr, Services: []netbox.Service{r.firstUser}, Adopt: true})
			if err != nil && netbox.ReasonOf(err) != netbox.NotOurs {
				return err
			}
		}
		return n.api.Release(ctx, addr, locked(n.Lock, n.inUse))
	}
	return &job{"release", request, func(now time.Time, err error) {
		r.Record = cmp.Or(adopted, r.Record)
		r.release.record(now, err, checkEvery)
		if err == nil || n.retired && r.release.failures >= retiredAttempts {
			delete(n.records, addr)
			n.Requeue(n.Ledger.Holders(addr)...) // A Service that has turned up with it needs it tracked again.
			n.retryClaims(now)
		}
	}}
}

// retryClaims follows a release: the claims that found no address may find one now.
func (n *netBoxSource) retryClaims(now time.Time) {
	n.recheckSoon(now)
	for _, r := range n.claims {
		if !isOutage(r.err) {
			r.dueBy(now)
		}
	}
}

// releaseServiceJob gives back all records that name a Service that is going, even those that we never learnt of.
func (n *netBoxSource) releaseServiceJob(s *schedule) *job {
	for a, attempts := range n.releases {
		if !n.Ledger.Withdrawn(a) || !s.due(attempts) {
			continue
		}
		uid := string(a.Service.UID)
		request := func(ctx context.Context) error { return n.api.ReleaseService(ctx, uid, locked(n.Lock, n.inUse)) }
		return &job{"release", request, func(now time.Time, err error) {
			attempts.record(now, err, checkEvery)
			if err == nil {
				n.Ledger.Released(a, n.name)
				n.Requeue(a)
			}
		}}
	}
	return nil
}

func (n *netBoxSource) sweepJob(s *schedule) *job {
	if !s.due(&n.sweep) {
		return nil
	}
	var found *netbox.SweepResult
	request := func(ctx context.Context) (err error) {
		found, err = n.api.Sweep(ctx, locked(n.Lock, n.inUse))
		return err
	}
	return &job{"sweep", request, func(now time.Time, err error) {
		n.sweep.record(now, err, sweepEvery)
		if found == nil {
			return
		}
		n.sweep.due = now.Add(sweepEvery)
		if found.Suspects > 0 && err == nil {
			n.sweep.dueBy(now.Add(sweepGap))
		}
		if s.now.Before(n.lateWriteBy) { // The listing may be as old as the sweep's start.
			n.sweep.dueBy(n.lateWriteBy)
		}
		n.confirmListed(found.Held)
		for _, r := range found.Freed {
			n.Log.Info("freed a NetBox record that no Service has", zap.String("pool", n.name), zap.Stringer("address", r.Address))
			n.Cluster.Events.Normal(kube.FromController, n.pool.Object, reasonSwept, fmt.Sprintf("Freed %s (record %d), which no Service has", r.Address.Addr(), r.ID))
			n.retryClaims(now)
		}
	}}
}

// confirmListed confirms the records that NetBox lists as ours, and doubts the rest.
func (n *netBoxSource) confirmListed(held []netbox.Record) {
	listed := map[netip.Addr]netbox.Record{}
	for _, r := range held {
		addr := r.Address.Addr()
		listed[addr] = r
		for _, a := range n.Ledger.Holders(addr) {
			if string(a.Service.UID) == r.ServiceUID && n.Ledger.ForgotPool(a, addr, n.pool) {
				n.records[addr] = &record{firstUser: serviceOf(a)}
			}
		}
	}
	for addr, r := range n.records {
		if got, ok := listed[addr]; ok {
			n.confirm(addr, r, got)
		} else {
			r.confirmed = false
		}
	}
}

func (n *netBoxSource) confirm(addr netip.Addr, r *record, got netbox.Record) {
	if !r.confirmed || r.ID != got.ID || r.Address != got.Address {
		n.Requeue(n.Ledger.Holders(addr)...)
	}
	for _, p := range r.warnings() {
		for _, a := range n.Ledger.Holders(addr) {
			n.Cluster.Events.ResolvedAbout(p.Message, kube.Services.Ref(a.Service), p.Reason)
		}
	}
	r.Record, r.confirmed = got, true
	if n.named(addr, r) {
		r.hold = retry{}
	}
}

// named reports whether the record names one of the Services that have its address.
func (n *netBoxSource) named(addr netip.Addr, r *record) bool {
	return slices.ContainsFunc(n.Ledger.Holders(addr), func(a *allocator.Account) bool { return string(a.Service.UID) == r.ServiceUID })
}

// holdJob adopts a record, claims it again, or names another of its sharers in it.
func (n *netBoxSource) holdJob(s *schedule) *job {
	for addr, r := range n.records {
		if r.confirmed && n.named(addr, r) || !s.due(&r.hold) {
			continue
		}
		holding := netbox.Holding{Address: addr, Services: base.Map(n.servedHolders(addr), serviceOf), Adopt: n.adoptable(addr)}
		if len(holding.Services) == 0 {
			continue
		}
		var got netbox.Record
		request := func(ctx context.Context) (err error) {
			got, err = n.api.Hold(ctx, holding)
			return err
		}
		return &job{"hold", request, func(now time.Time, err error) {
			if err == nil {
				n.confirm(addr, r, got)
			} else if netbox.ReasonOf(err) == netbox.NotOurs {
				n.Requeue(n.Ledger.Holders(addr)...)
			}
			r.hold.record(now, err, sweepEvery)
		}}
	}
	return nil
}
