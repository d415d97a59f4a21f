package ipam

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"purelb/allocator"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/netbox"
)

const (
	reasonNoClusterID    = "NoClusterID"
	reasonUnguarded      = "UnguardedWrites"
	reasonSwept          = "RecordSwept"
	reasonRecordConflict = "NetBoxRecordConflict"
)

// netBoxSource is the allocator.Source of one NetBox pool. Its worker does one job at a time.
type netBoxSource struct {
	*Sources
	name string
	spec *model.NetBox
	wake wake.Signal
	stop context.CancelFunc

	// Only the worker uses these. api is nil until the cluster's ID is known.
	api    *netbox.Pool
	secret *kube.Cache[string]

	// Lock guards the rest. pool is the latest version of the pool.
	pool *model.Pool
	// retired is set if the pool is gone. The source then stays only to give back what Services still have.
	retired      bool
	tokenChanged bool
	// records has each address that we have, or may have, marked in NetBox. One that no Service
	// has booked is due for release.
	records map[netip.Addr]*record
	// check asks whether NetBox works and has a free address. sweep frees the records that no Service has.
	check, sweep retry
	claims       map[*allocator.Claim]*retry
	releases     map[*allocator.Account]*retry
	// lateWriteBy is when to look for a write that NetBox may still carry out. An earlier sweep does not count.
	lateWriteBy time.Time
}

// record is what we know of one address's record in NetBox.
type record struct {
	// Record is zero if we have never seen it marked, as with an address that PureLB took.
	netbox.Record
	// confirmed is set while NetBox is known to show the address as ours.
	confirmed bool
	// firstUser is a Service that had the address before we knew its record.
	firstUser     netbox.Service
	hold, release retry
}

// replaceNetBox gives pool a new Source, which inherits the records of the old one, if any. A request that
// the old one had in flight counts as a lost reply.
func (s *Sources) replaceNetBox(pool *model.Pool, stop context.CancelFunc) *netBoxSource {
	n := &netBoxSource{Sources: s, name: pool.Name, spec: pool.NetBox, wake: wake.NewSignal(), stop: stop, pool: pool, records: map[netip.Addr]*record{}}
	if old := s.netBoxes[pool.Name]; old != nil {
		old.stop()
		n.records = old.records
		n.eachRetry(func(r *retry) { *r = retry{} })
	}
	s.netBoxes[pool.Name] = n
	s.Ledger.SetSource(pool.Name, n)
	return n
}

func serviceOf(a *allocator.Account) netbox.Service {
	return netbox.Service{UID: string(a.Service.UID), Namespace: a.Service.Namespace, Name: a.Service.Name}
}

func (n *netBoxSource) Pending(c *allocator.Claim) (allocator.Cause, error) {
	err := cmp.Or(n.claims[c], &retry{}).err
	switch {
	case n.down():
		return allocator.CauseUnavailable, n.check.err
	case netbox.ReasonOf(err) == netbox.PoolEmpty:
		return allocator.CauseExhausted, err
	case netbox.ReasonOf(err) == netbox.NotFree:
		return allocator.CauseReserved, err
	}
	return allocator.CauseUnavailable, err
}

func (n *netBoxSource) Track(a *allocator.Account, addr netip.Addr) {
	r := n.records[addr]
	if r == nil {
		r = &record{firstUser: serviceOf(a)}
		n.records[addr] = r
	}
	if saved := marks.ReadAllocation(a.Service); saved != nil && r.ID == 0 {
		r.Address, r.ID = saved.NetBoxRecord(addr)
	}
}

func (n *netBoxSource) Origin(addr netip.Addr) (pool, lost string) {
	if n.records[addr] == nil {
		return "", ""
	}
	return n.name, ""
}

func (n *netBoxSource) Describe(addr netip.Addr, saved *marks.Allocation) (routeBits int, warnings []model.Problem) {
	r := n.records[addr]
	if r.ID != 0 {
		saved.SetNetBoxRecord(r.Address, r.ID)
	}
	if r.confirmed { // Until then, the mask and the pool itself may be an annotation's.
		routeBits = n.spec.RouteBits(addr, r.Address.Bits())
	}
	return routeBits, r.warnings()
}

func (r *record) warnings() []model.Problem {
	if netbox.ReasonOf(r.hold.err) != netbox.NotOurs {
		return nil
	}
	return []model.Problem{model.Reasonf(reasonRecordConflict, "the address is kept, but %v", r.hold.err)}
}

// troubles are the reasons that a pool's condition can have, gravest first.
var troubles = []netbox.Reason{netbox.Unreachable, netbox.TokenRefused, netbox.UnknownTenant, netbox.UnknownPrefix, netbox.Rejected, netbox.PoolEmpty}

// Trouble goes by every job that is still failing, since a token that may only read passes the check.
func (n *netBoxSource) Trouble(*model.Pool) model.Problem {
	switch {
	case n.check == retry{}:
		return model.Reasonf(allocator.ReasonUnchecked, "NetBox has not answered yet")
	case n.down():
		return model.Reasonf(reasonOf(n.check.err), "%v", n.check.err)
	}
	n.readLedger()
	errs := []error{n.check.err}
	n.eachRetry(func(r *retry) {
		if netbox.ReasonOf(r.err) != netbox.PoolEmpty {
			errs = append(errs, r.err)
		}
	})
	// That one family is used up is trouble only if a Service cannot do without it.
	for c, r := range n.claims {
		if c.Required {
			errs = append(errs, r.err)
		}
	}
	rank := func(err error) int { return slices.Index(troubles, netbox.ReasonOf(err)) }
	errs = slices.DeleteFunc(errs, func(err error) bool { return rank(err) < 0 })
	if len(errs) == 0 {
		return model.Problem{}
	}
	worst := slices.MinFunc(errs, func(a, b error) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.Error(), b.Error())) })
	return model.Reasonf(reasonOf(worst), "%v", worst)
}

// reasonOf classes a job's error. The only error without a netbox.Reason comes from reading the cluster's ID.
func reasonOf(err error) string { return cmp.Or(string(netbox.ReasonOf(err)), reasonNoClusterID) }

// isOutage reports whether err is likely to meet every other request too.
func isOutage(err error) bool {
	reason := netbox.ReasonOf(err)
	return err != nil && (reason == netbox.Unreachable || reason == netbox.TokenRefused || reason == "")
}

// down reports whether the check is the only request worth sending.
func (n *netBoxSource) down() bool { return isOutage(n.check.err) }

// readLedger gives each of the pool's claims and releases a retry, and returns the claims in turn.
func (n *netBoxSource) readLedger() []*allocator.Claim {
	claims := n.Ledger.Claims(n.name)
	n.claims, n.releases = retriesFor(claims, n.claims), retriesFor(n.Ledger.Releasing(n.name), n.releases)
	return claims
}

// eachRetry visits all jobs but the check.
func (n *netBoxSource) eachRetry(visit func(*retry)) {
	visit(&n.sweep)
	for _, r := range n.records {
		visit(&r.hold)
		visit(&r.release)
	}
	for _, r := range n.claims {
		visit(r)
	}
	for _, r := range n.releases {
		visit(r)
	}
}

// retryAll makes all jobs due, since what made them fail may have changed.
func (n *netBoxSource) retryAll() {
	n.eachRetry(func(r *retry) { r.due, r.failures = time.Time{}, 0 })
}

// adoptable reports whether an active record of addr without a marker may be one that PureLB took. Only
// annotations say so, and another load balancer may have put a node's address in the status beside them.
func (n *netBoxSource) adoptable(addr netip.Addr) bool {
	return n.records[addr].ID == 0 && !n.Ledger.IsNodeAddress(addr)
}
