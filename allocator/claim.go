package allocator

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// Claim is a Service's wish for one address from a Source. It lasts for as long as each decision repeats it.
type Claim struct {
	Account *Account
	// Pool is as it was at the latest decision.
	Pool   *model.Pool
	Family corev1.IPFamily
	// Want is invalid if any address will do.
	Want netip.Addr
	// Required is false if the Service is served without this address.
	Required bool

	// granted is booked for the Service, once the Source has answered.
	granted netip.Addr
	// repeated and refused are set by the current decision.
	repeated, refused bool
}

// Open reports whether a Source that needs the finalizer may act on c. The finalizer comes first, so that no address is lost
// if the Service is deleted meanwhile.
func (c *Claim) Open() bool {
	return !c.granted.IsValid() && c.Account.hasFinalizer() && slices.Contains(c.Account.claims, c)
}

// accepts reports whether c may yet be answered with addr.
func (c *Claim) accepts(addr netip.Addr) bool {
	return !c.granted.IsValid() && c.Family == model.FamilyOf(addr) && (!c.Want.IsValid() || c.Want == addr)
}

// Preferred returns the address to try first, which is invalid if there is none: the one that a Service had before it was restored from a backup.
func (c *Claim) Preferred() netip.Addr {
	if len(c.Account.ours) > 0 || c.Want.IsValid() {
		return netip.Addr{}
	}
	return base.Find(c.Account.previous(), c.accepts)
}

func (a *Account) granted() []netip.Addr {
	return base.Filter(base.Map(a.claims, func(c *Claim) netip.Addr { return c.granted }), netip.Addr.IsValid)
}

// Claims returns the claims on one Source, granted or not, in the order in which to serve them.
func (l *Ledger) Claims(source string) []*Claim {
	var claims []*Claim
	for _, a := range slices.SortedFunc(maps.Keys(l.withSourceWork), compareAllocationOrder) {
		claims = append(claims, base.Filter(a.claims, func(c *Claim) bool { return sourceName(c.Pool) == source })...)
	}
	return claims
}

// Unanswered returns the Claims that need an address of their own. The others have been granted, or will
// join a sharer's address at their next decision.
func (l *Ledger) Unanswered(source string) []*Claim {
	return slices.DeleteFunc(l.Claims(source), func(c *Claim) bool {
		return c.granted.IsValid() || c.Account.SharingKey() != "" && slices.ContainsFunc(l.sharersAddresses(c.Account, l.cfg.Pool(c.Pool.Name), c.Family), c.accepts)
	})
}

// Grant books the address that a Source got for c. If c has been dropped meanwhile, addr gets no holder.
func (l *Ledger) Grant(now time.Time, c *Claim, addr netip.Addr) {
	l.rebook(now, c.Account, func() { c.granted = addr })
}

// pickFromSource returns the address that an external pool has set aside for a, or else claims one. want
// is invalid if any will do.
func (l *Ledger) pickFromSource(a *Account, pool *model.Pool, family corev1.IPFamily, want netip.Addr) (netip.Addr, error) {
	for _, addr := range a.ours {
		if !want.IsValid() && model.FamilyOf(addr) == family && l.poolOf(a, addr) == pool && l.mayJoin(a, "", addr) == nil && !l.isForeign(addr) {
			return addr, nil
		}
	}
	c := base.Find(a.claims, func(c *Claim) bool { return c.Pool.Name == pool.Name && c.Family == family && c.Want == want })
	if c == nil {
		c = &Claim{Account: a, Family: family, Want: want}
		a.claims = append(a.claims, c)
	}
	c.Pool, c.repeated = pool, true
	if c.granted.IsValid() {
		return c.granted, l.mayJoin(a, pool.Name, c.granted)
	}
	if s := l.sources[sourceName(pool)]; s != nil {
		if cause, err := s.Pending(c); err != nil {
			c.refused = cause != CauseUnavailable
			return netip.Addr{}, refuse(cause, pool.Name, "pool %q: %v", pool.Name, err)
		}
	}
	return netip.Addr{}, &Refusal{Cause: CauseUnavailable, Pool: pool.Name, Message: fmt.Sprintf("pool %q: waiting for the pool's IPAM", pool.Name), Quiet: true}
}

// settleClaims drops the claims that decision d did not repeat, and adds or removes our finalizer.
func (l *Ledger) settleClaims(now time.Time, a *Account, d *Decision) {
	// A Service that is refused anyway must not sit on addresses. Only a claim that is the cause stays, to be tried again.
	refused := d.Refusal != nil && !awaitsSource(d.Refusal)
	l.keepClaims(now, a, func(c *Claim) bool { return c.repeated && (!refused || c.refused) })
	for _, c := range a.claims {
		c.repeated, c.refused, c.Required = false, false, d.Refusal != nil
	}
	needed := d.hasSourceMarks || slices.ContainsFunc(a.claims, func(c *Claim) bool { return needsFinalizer(sourceName(c.Pool)) }) ||
		slices.ContainsFunc(d.addrs, func(addr netip.Addr) bool { return needsFinalizer(l.originOf(addr).source) })
	if needed != a.hasFinalizer() {
		d.setFinalizer(marks.SourceFinalizer, needed)
	}
}

// keepClaims drops a's other claims, and with them the booking of what they were granted.
func (l *Ledger) keepClaims(now time.Time, a *Account, keep func(*Claim) bool) {
	if len(a.claims) > 0 {
		l.rebook(now, a, func() { a.claims = slices.DeleteFunc(a.claims, func(c *Claim) bool { return !keep(c) }) })
	}
	if len(a.claims) > 0 || a.release != nil {
		l.withSourceWork[a] = true
	} else {
		delete(l.withSourceWork, a)
	}
}

// leaveSources ends all that a has under way with any Source.
func (l *Ledger) leaveSources(now time.Time, a *Account) {
	a.release = nil
	l.keepClaims(now, a, func(*Claim) bool { return false })
}
