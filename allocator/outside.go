package allocator

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/netbox"
)

// outside is the ledger's part for addresses from NetBox. Decisions only note what they need here.
// Each group's worker does the slow work, and writes the outcome back.
type outside struct {
	// records has each address that we have, or may have, marked in NetBox. One that no Service
	// has booked is due for release.
	records map[netip.Addr]*outsideRecord
	// busy has the accounts with a claim or a departure.
	busy map[*account]bool
	// sources has the groups that have a worker, by name.
	sources map[string]*source
}

func newOutside() outside {
	return outside{map[netip.Addr]*outsideRecord{}, map[*account]bool{}, map[string]*source{}}
}

// claim is a Service's wish for one address. It lasts while each decision repeats it.
type claim struct {
	pool   string
	family corev1.IPFamily
	// want is invalid if any address will do.
	want netip.Addr
	// granted is booked for the Service, once NetBox has answered.
	granted netip.Addr
	// repeated is set by the current decision. vital is false if the Service is served without it.
	repeated, vital bool
	retry
}

func (a *account) granted() []netip.Addr {
	var addrs []netip.Addr
	for _, c := range a.claims {
		if c.granted.IsValid() {
			addrs = append(addrs, c.granted)
		}
	}
	return addrs
}

// awaits reports whether c may yet be answered with addr.
func (c *claim) awaits(addr netip.Addr) bool {
	return !c.granted.IsValid() && c.family == model.FamilyOf(addr) && (!c.want.IsValid() || c.want == addr)
}

// pickOutside returns the address that a NetBox pool has set aside for a, or else asks for one. want
// is invalid if any will do.
func (l *ledger) pickOutside(a *account, pool *model.Pool, family corev1.IPFamily, want netip.Addr) (netip.Addr, error) {
	for _, addr := range a.ours {
		if !want.IsValid() && model.FamilyOf(addr) == family && l.poolOf(a, addr) == pool && l.mayJoin(a, "", addr) == nil {
			return addr, nil
		}
	}
	at := slices.IndexFunc(a.claims, func(c *claim) bool { return c.pool == pool.Name && c.family == family && c.want == want })
	if at < 0 {
		at, a.claims = len(a.claims), append(a.claims, &claim{pool: pool.Name, family: family, want: want})
	}
	c := a.claims[at]
	if c.repeated = true; c.granted.IsValid() {
		return c.granted, l.mayJoin(a, pool.Name, c.granted)
	}
	err := c.err
	if s := l.outside.sources[pool.Name]; s != nil && s.down() {
		err = s.check.err
	}
	why := causeUnavailable
	switch netbox.ReasonOf(err) {
	case netbox.PoolEmpty:
		why = causeExhausted
	case netbox.NotFree:
		why = causeReserved
	}
	if err == nil {
		return netip.Addr{}, &refusal{cause: why, pool: pool.Name, message: "waiting for NetBox", quiet: true}
	}
	return netip.Addr{}, refuse(why, pool.Name, "pool %q: %v", pool.Name, err)
}

// grant books what NetBox gave for c. If c has been dropped meanwhile, the record is due for release at once.
func (l *ledger) grant(now time.Time, a *account, c *claim, got netbox.Record) {
	l.outside.records[got.Address.Addr()] = &outsideRecord{pool: c.pool, Record: got, confirmed: true}
	l.rebook(now, a, func() { c.granted = got.Address.Addr() })
}

// awaitsNetBox reports whether err says that NetBox has yet to answer.
func awaitsNetBox(err error) bool { return err != nil && asRefusal(err).cause == causeUnavailable }

// firstChoice returns the pool that a names or gets by default, or nil.
func (l *ledger) firstChoice(a *account) *model.Pool {
	req, _ := marks.ReadRequest(a.svc) // The pool is read even when the addresses are bad.
	if tiers, _ := l.cfg.Choices(a.svc, req); len(tiers) > 0 {
		return tiers[0][0]
	}
	return nil
}

// outsidePoolFor returns the NetBox pool to ask for a requested address that is in no range, or nil.
// The caller checks that it permits the Service.
func (l *ledger) outsidePoolFor(a *account, addr netip.Addr) *model.Pool {
	var candidates []*model.Pool
	if len(l.holders[addr]) > 0 {
		candidates = append(candidates, l.poolOf(l.holders[addr][0], addr))
	}
	candidates = append(candidates, l.firstChoice(a))
	candidates = slices.DeleteFunc(candidates, func(p *model.Pool) bool { return p == nil || p.NetBox == nil })
	for _, pool := range slices.Concat(candidates, l.cfg.Pools) {
		if pool.NetBox != nil && slices.ContainsFunc(pool.NetBox.Prefixes, func(p netip.Prefix) bool { return p.Contains(addr) }) {
			return pool
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	return candidates[0]
}

// usableOutside reports whether pool may take addr from NetBox.
func (l *ledger) usableOutside(pool *model.Pool, addr netip.Addr) bool {
	inRange, _ := l.cfg.Find(addr)
	r := l.outside.records[addr]
	return inRange == nil && len(l.holders[addr]) == 0 && (r == nil || r.pool == pool.Name) && l.net.reserved(pool, nil, addr) == ""
}

// inUse reports whether a record must stay: a Service has its address, or may be about to get it.
func (l *ledger) inUse(r netbox.Record) bool {
	addr := r.Address.Addr()
	if len(l.holders[addr]) > 0 {
		return true
	}
	for a := range l.outside.busy {
		if string(a.svc.UID) == r.ServiceUID && slices.ContainsFunc(a.claims, func(c *claim) bool { return c.awaits(addr) }) {
			return true
		}
	}
	return false
}
