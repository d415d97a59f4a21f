package allocator

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// choice is a full set of addresses for one Service.
type choice struct {
	addrs []netip.Addr
	// Pool is where the first address is from.
	Pool *model.Pool
	// MultiPool is set if the Service takes one address from each range. Partial is set if it got fewer than it could use.
	MultiPool, Partial bool
}

// onNodes reports whether the choice is the nodes' own addresses, which addrs never lists.
func (c choice) onNodes() bool { return c.Pool != nil && c.Pool.OnNodes != nil }

// familiesOf returns the families that a Service can use. The API server always fills them in.
func familiesOf(svc *corev1.Service) []corev1.IPFamily {
	if len(svc.Spec.IPFamilies) == 0 {
		return []corev1.IPFamily{corev1.IPv4Protocol}
	}
	return svc.Spec.IPFamilies
}

func needsBoth(svc *corev1.Service) bool {
	return ptr.Deref(svc.Spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyRequireDualStack
}

func missingFamilies(svc *corev1.Service, addrs []netip.Addr) []corev1.IPFamily {
	return slices.DeleteFunc(slices.Clone(familiesOf(svc)), func(family corev1.IPFamily) bool {
		return slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return model.FamilyOf(addr) == family })
	})
}

// choose finds addresses for a Service as if it had none. It books nothing.
func (l *Ledger) choose(a *Account, req marks.Request) (choice, error) {
	if len(req.Addresses) > 0 {
		return l.chooseRequested(a, req)
	}
	tiers, err := l.cfg.Choices(a.Service, req)
	if err != nil {
		return choice{}, err
	}
	var firstErr error
	for _, tier := range tiers {
		// Within a tier: a pool with every family, else one with the first, else one with the other.
		var best choice
		for _, pool := range tier {
			c, err := l.complete(a, req, pool, nil)
			switch {
			case awaitsSource(err):
				return choice{}, err
			case err != nil:
				firstErr = cmp.Or(firstErr, err)
			case c.onNodes() || len(missingFamilies(a.Service, c.addrs)) == 0:
				return c, nil
			case best.Pool == nil || (hasFirstFamily(a.Service, c) && !hasFirstFamily(a.Service, best)):
				best = c
			}
		}
		if best.Pool != nil {
			return best, nil
		}
	}
	return choice{}, firstErr
}

func hasFirstFamily(svc *corev1.Service, c choice) bool {
	return model.FamilyOf(c.addrs[0]) == familiesOf(svc)[0]
}

// complete adds what the Service still lacks, from pool, to the addresses in have. With an error it adds none.
func (l *Ledger) complete(a *Account, req marks.Request, pool *model.Pool, have []netip.Addr) (choice, error) {
	c := choice{addrs: slices.Clone(have), Pool: pool}
	if c.onNodes() {
		return c, l.mayUseNodes(a, pool)
	}
	exact := len(req.Addresses) > 0
	if !exact && *cmp.Or(req.MultiPool, &pool.MultiPool) {
		var err error
		c.addrs, c.Partial, err = l.pickEverywhere(a, pool, have)
		c.MultiPool = true
		return c, err
	}
	if exact && !needsBoth(a.Service) {
		return c, nil
	}
	var firstErr, awaited error
	for _, family := range missingFamilies(a.Service, have) {
		addr, err := l.pick(a, pool, family)
		if err == nil {
			c.addrs = append(c.addrs, addr)
		} else if awaitsSource(err) {
			awaited = err
		} else if firstErr == nil || asRefusal(firstErr).Cause == CauseFamily {
			firstErr = err // "The pool is full" helps more than "it lacks the other family".
		}
	}
	// A Service that could do with one family waits for every answer too, so that its first addresses come together.
	if awaited != nil && len(have) == 0 && !needsBoth(a.Service) {
		return choice{Pool: pool}, awaited
	}
	err := cmp.Or(firstErr, awaited)
	if err != nil && (len(c.addrs) == 0 || needsBoth(a.Service)) {
		return choice{addrs: have, Pool: pool}, err
	}
	c.Partial = err != nil && asRefusal(err).Cause != CauseFamily
	return c, nil
}

func (l *Ledger) chooseRequested(a *Account, req marks.Request) (choice, error) {
	var first *model.Pool
	var awaited error
	for _, addr := range req.Addresses {
		pool, err := l.grantRequested(a, req, addr)
		if awaitsSource(err) {
			awaited = err // Go on, since another address may be refused outright.
		} else if err != nil {
			r := *asRefusal(err)
			r.Message = req.AddressField + ": " + r.Message
			return choice{}, &r
		}
		first = cmp.Or(first, pool)
	}
	if first == nil {
		return choice{addrs: req.Addresses}, nil // The Service has them all already, from pools that are gone.
	}
	c, err := l.complete(a, req, first, req.Addresses)
	return c, cmp.Or(err, awaited)
}

// grantRequested returns the pool of an address that a may have. It is nil for one that a has kept
// from a pool that is gone.
func (l *Ledger) grantRequested(a *Account, req marks.Request, addr netip.Addr) (*model.Pool, error) {
	family := model.FamilyOf(addr)
	if !slices.Contains(familiesOf(a.Service), family) {
		return nil, refuse(CauseFamily, "", "%s is %s, which is not in spec.ipFamilies, so nothing would forward it: add that family, or ask for another address", addr, family)
	}
	pool, _ := l.cfg.Find(addr)
	switch {
	case slices.Contains(a.ours, addr):
		return l.poolOf(a, addr), l.mayJoin(a, "", addr)
	case pool == nil:
		return l.grantFromSource(a, req, addr)
	case req.PoolBindsAddresses && pool.Name != req.Pool:
		return nil, refuse(CauseBadRequest, pool.Name, "%s is in pool %q, but %s names %q: change one of them", addr, pool.Name, req.PoolField, req.Pool)
	}
	if err := l.cfg.Permits(pool, a.Service); err != nil {
		return nil, err
	}
	return pool, l.grantable(a, pool, addr)
}

// grantFromSource asks a Source for an address that is in no range.
func (l *Ledger) grantFromSource(a *Account, req marks.Request, addr netip.Addr) (*model.Pool, error) {
	pool := l.externalPoolFor(a, addr)
	if pool == nil {
		return nil, refuse(CauseBadRequest, "", "%s is in no pool: ask for an address from a pool, or add it to one", addr)
	}
	if req.PoolBindsAddresses && pool.Name != req.Pool {
		return nil, refuse(CauseBadRequest, pool.Name, "%s is not in pool %q, which %s names: change one of them", addr, req.Pool, req.PoolField)
	}
	if pool.DHCP != nil && !addr.Is4() {
		return nil, onlyIPv4(pool)
	}
	err := cmp.Or(l.cfg.Permits(pool, a.Service), l.grantable(a, pool, addr))
	if err == nil && !slices.Contains(l.sharersAddresses(a, pool, model.FamilyOf(addr)), addr) {
		_, err = l.pickFromSource(a, pool, model.FamilyOf(addr), addr)
	}
	return pool, err
}

// firstChoice returns the pool that a names or gets by default, or nil.
func (l *Ledger) firstChoice(a *Account) *model.Pool {
	req, _ := marks.ReadRequest(a.Service) // The pool is read even when the addresses are bad.
	if tiers, _ := l.cfg.Choices(a.Service, req); len(tiers) > 0 {
		return tiers[0][0]
	}
	return nil
}

// externalPoolFor returns the external pool to ask for a requested address that is in no range, or nil.
// The caller checks that the pool permits the Service.
func (l *Ledger) externalPoolFor(a *Account, addr netip.Addr) *model.Pool {
	var holderPool *model.Pool
	if holders := l.holders[addr]; len(holders) > 0 {
		holderPool = l.poolOf(holders[0], addr)
	}
	likely := base.Filter([]*model.Pool{holderPool, l.firstChoice(a)}, func(p *model.Pool) bool { return p != nil && p.External() })
	byPrefix := base.Find(slices.Concat(likely, l.cfg.Pools), func(p *model.Pool) bool { return p.InExternalPrefix(addr) })
	if byPrefix == nil && len(likely) > 0 {
		return likely[0]
	}
	return byPrefix
}
