package allocator

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// poolOf returns the pool in force that one of a's addresses belongs to, or nil.
func (l *Ledger) poolOf(a *Account, addr netip.Addr) *model.Pool {
	// The Service's annotation does not yet name the pool of an address that is new from a Source.
	if name := l.originOf(addr).pool; name != "" {
		return l.cfg.PoolAmong(name, addr)
	}
	return l.cfg.PoolOf(a.Service, addr)
}

// grantable says why a cannot have this address of pool, or returns nil.
func (l *Ledger) grantable(a *Account, pool *model.Pool, addr netip.Addr) error {
	if slices.Contains(a.ours, addr) {
		return l.mayJoin(a, pool.Name, addr)
	}
	_, r := l.cfg.Find(addr)
	// mayJoin judges the infrastructure's addresses, since their fronts may have them.
	if why := l.net.reserved(pool, r, addr); why != "" && (why != l.net.infrastructure[addr].Name || l.IsNodeAddress(addr)) {
		return refuse(CauseReserved, pool.Name, "%s is %s: ask for another address", addr, why)
	}
	return cmp.Or(l.externalIPClash(a, pool.Name, addr), l.mayJoin(a, pool.Name, addr))
}

// neverChosen says why addr goes to no Service that does not ask for it, or returns "".
func (l *Ledger) neverChosen(pool *model.Pool, r *model.Range, addr netip.Addr) string {
	return cmp.Or(l.net.reserved(pool, r, addr), l.usedElsewhere(addr))
}

// pick chooses one address of a family from pool. It books nothing.
func (l *Ledger) pick(a *Account, pool *model.Pool, family corev1.IPFamily) (netip.Addr, error) {
	if pool.DHCP != nil && !pool.HasFamily(family) {
		return netip.Addr{}, onlyIPv4(pool)
	}
	if !pool.HasFamily(family) {
		return netip.Addr{}, refuse(CauseFamily, pool.Name, "pool %q has no %s addresses: add an %s range to it, or change the Service's ipFamilies or ipFamilyPolicy", pool.Name, family, family)
	}
	shared := l.sharersAddresses(a, pool, family)
	if a.SharingKey() == "" {
		shared = nil
	}
	if len(shared) > 0 && !pool.LooseSharing {
		return l.join(a, pool, shared)
	}
	if pool.External() {
		return l.pickFromSource(a, pool, family, netip.Addr{})
	}
	ranges := rangesOf(pool, family)
	if pool.Balance && a.sharingKey == "" {
		slices.SortStableFunc(ranges, func(x, y *model.Range) int { return cmp.Compare(l.taken.count(*x), l.taken.count(*y)) })
	}
	if addr, ok := l.pickFrom(a, pool, ranges, shared); ok {
		return addr, nil
	}
	if p := l.useless(pool, family); p != nil {
		return netip.Addr{}, refuse(CauseReserved, pool.Name, "%s", p)
	}
	return netip.Addr{}, refuse(CauseExhausted, pool.Name, "pool %q is exhausted: it has no free %s address; add a range to it, or delete a Service that has one", pool.Name, family)
}

func onlyIPv4(pool *model.Pool) error {
	return refuse(CauseFamily, pool.Name, "pool %q leases only IPv4 addresses: change the Service's ipFamilies or ipFamilyPolicy, or use another pool", pool.Name)
}

// join returns the first of addrs that a can share, or the first refusal.
func (l *Ledger) join(a *Account, pool *model.Pool, addrs []netip.Addr) (netip.Addr, error) {
	var first error
	for _, addr := range addrs {
		err := l.mayJoin(a, pool.Name, addr)
		if err == nil {
			return addr, nil
		}
		first = cmp.Or(first, err)
	}
	return netip.Addr{}, first
}

func rangesOf(pool *model.Pool, family corev1.IPFamily) []*model.Range {
	var ranges []*model.Range
	for i := range pool.Ranges {
		if r := &pool.Ranges[i]; model.FamilyOf(r.First) == family {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

// pickFrom takes an address that the Service had before or was about to get; else the lowest of the
// first range that has a free or shareable one; else the one that has rested longest.
func (l *Ledger) pickFrom(a *Account, pool *model.Pool, ranges []*model.Range, shareable []netip.Addr) (netip.Addr, bool) {
	fits := func(addr netip.Addr) bool {
		return slices.ContainsFunc(ranges, func(r *model.Range) bool { return r.Contains(addr) }) && l.grantable(a, pool, addr) == nil && !l.isForeign(addr)
	}
	if addr := base.Find(a.previous(), fits); addr.IsValid() {
		return addr, true
	}
	for _, r := range ranges {
		best, found := l.lowestFree(pool, r)
		for _, addr := range shareable {
			if r.Contains(addr) && (!found || addr.Less(best)) && fits(addr) {
				best, found = addr, true
			}
		}
		if found {
			return best, true
		}
	}
	for _, f := range l.restOrder {
		if l.resting[f.addr].Equal(f.at) && l.neverChosen(pool, nil, f.addr) == "" && fits(f.addr) {
			return f.addr, true
		}
	}
	return netip.Addr{}, false
}

// previous returns the addresses that the Service has, had or was about to get. Those of its record bring it
// back to its address after a restore from backup, or when its status was wiped while no controller ran.
func (a *Account) previous() []netip.Addr {
	if record := marks.ReadAllocation(a.Service); record != nil {
		return slices.Concat(a.planned, a.ours, record.Addresses)
	}
	return slices.Concat(a.planned, a.ours)
}

func (l *Ledger) lowestFree(pool *model.Pool, r *model.Range) (netip.Addr, bool) {
	for addr := l.takenOrResting.firstAbsent(r.First); r.Contains(addr); addr = l.takenOrResting.firstAbsent(addr.Next()) {
		if l.neverChosen(pool, r, addr) == "" && l.promisedTo(addr) == nil {
			return addr, true
		}
	}
	return netip.Addr{}, false
}

// pickEverywhere adds to have one address from each range that has none yet. It also reports whether a
// range was full. A local range counts only while a live node is in its subnet.
func (l *Ledger) pickEverywhere(a *Account, pool *model.Pool, have []netip.Addr) (addrs []netip.Addr, partial bool, err error) {
	switch {
	case a.sharingKey != "":
		return have, false, refuse(CauseBadRequest, pool.Name, "a multi-pool Service cannot share: remove %s, or set %s to \"false\"", marks.AnnotationSharing, marks.AnnotationMultiPool)
	case pool.Balance || pool.External():
		return have, false, refuse(CauseBadRequest, pool.Name, "pool %q balances its ranges or uses an IPAM such as NetBox, so it cannot give one address from each range: remove %s", pool.Name, marks.AnnotationMultiPool)
	}
	addrs = slices.Clone(have)
	for _, family := range familiesOf(a.Service) {
		for _, r := range rangesOf(pool, family) {
			_, live := l.net.covers(r.First)
			if slices.ContainsFunc(addrs, r.Contains) || (pool.Type == model.TypeLocal && r.Subnet.IsValid() && !live) {
				continue
			}
			if addr, ok := l.pickFrom(a, pool, []*model.Range{r}, nil); ok {
				addrs = append(addrs, addr)
			} else {
				partial = true
			}
		}
	}
	if missing := missingFamilies(a.Service, addrs); len(addrs) == 0 || (len(missing) > 0 && needsBoth(a.Service)) {
		return have, partial, refuse(CauseExhausted, pool.Name, "pool %q has no %s range with a free address in a subnet of a live node: add a range, or start an agent there", pool.Name, missing[0])
	}
	return addrs, partial, nil
}
