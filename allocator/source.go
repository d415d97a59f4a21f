package allocator

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// A Source supplies the addresses of an external pool: one whose addresses belong to another system, such
// as NetBox. The Ledger calls these methods while it decides, so none of them may block.
//
// The Source does the slow work in its own time. It finds that work in Ledger.Claims and Ledger.Releasing,
// and reports back with Ledger.Grant and Ledger.Released. It also gives back any address of its own that
// has no Ledger.Holders.
type Source interface {
	// Pending says why c has not been granted: see ErrPending.
	Pending(c *Claim) error
	// Track says that a Service has addr from this pool. After a change of leader, that is news to the Source.
	Track(a *Account, addr netip.Addr)
	// Has reports whether the Source has granted or tracked addr, and has not given it back.
	Has(addr netip.Addr) bool
	// Describe adds to a Service's record what the agents and a later leader must know of addr. It returns the
	// length of the address's route, or 0 until the other system has confirmed the address; and what is wrong with the address.
	Describe(addr netip.Addr, record *marks.Allocation) (routeBits int, warnings []model.Problem)
	// Trouble says why the Source does not work. Its Reason is empty if the Source works.
	Trouble() model.Problem
}

// ReasonUnchecked is the Trouble of a Source that does not know yet whether it works.
const ReasonUnchecked = "Unchecked"

// Claim is a Service's wish for one address from a Source. It lasts for as long as each decision repeats it.
type Claim struct {
	Account *Account
	Family  corev1.IPFamily
	// Want is invalid if any address will do.
	Want netip.Addr
	// Required is false if the Service is served without this address.
	Required bool

	pool string
	// granted is booked for the Service, once the Source has answered.
	granted netip.Addr
	// repeated and refused are set by the current decision.
	repeated, refused bool
}

// Open reports whether the Source may act on c. The finalizer comes first, so that no address is lost
// if the Service is deleted meanwhile.
func (c *Claim) Open() bool {
	return !c.granted.IsValid() && c.Account.hasFinalizer() && slices.Contains(c.Account.claims, c)
}

// accepts reports whether c may yet be answered with addr.
func (c *Claim) accepts(addr netip.Addr) bool {
	return !c.granted.IsValid() && c.Family == model.FamilyOf(addr) && (!c.Want.IsValid() || c.Want == addr)
}

// Preferred returns the address to try first, if any: the one that a Service had before it was restored from a backup.
func (c *Claim) Preferred() (netip.Addr, bool) {
	previous := c.Account.previous()
	if at := slices.IndexFunc(previous, c.accepts); at >= 0 && len(c.Account.ours) == 0 && !c.Want.IsValid() {
		return previous[at], true
	}
	return netip.Addr{}, false
}

func (a *Account) granted() []netip.Addr {
	var addrs []netip.Addr
	for _, c := range a.claims {
		if c.granted.IsValid() {
			addrs = append(addrs, c.granted)
		}
	}
	return addrs
}

// SetSource gives the pool of this name a Source, and has it track the addresses in use. Nil removes the Source.
func (l *Ledger) SetSource(pool string, s Source) {
	if s == nil {
		delete(l.sources, pool)
		return
	}
	l.sources[pool] = s
	for _, a := range l.accounts {
		l.track(a)
	}
}

// Claims returns the claims on one pool, granted or not, in the order in which to serve them.
func (l *Ledger) Claims(pool string) []*Claim {
	var claims []*Claim
	for _, a := range slices.SortedFunc(maps.Keys(l.busy), compareTurns) {
		claims = append(claims, base.Filter(a.claims, func(c *Claim) bool { return c.pool == pool })...)
	}
	return claims
}

// Grant books the address that a Source got for c. If c has been dropped meanwhile, addr gets no holder.
func (l *Ledger) Grant(now time.Time, c *Claim, addr netip.Addr) {
	l.rebook(now, c.Account, func() { c.granted = addr })
}

// MayTake reports whether pool's Source may take addr, as far as the cluster is concerned. requested says
// that a Service asks for this very address.
func (l *Ledger) MayTake(pool *model.Pool, addr netip.Addr, requested bool) bool {
	inRange, _ := l.cfg.Find(addr)
	source := l.sourceOf(addr)
	return inRange == nil && len(l.holders[addr]) == 0 && (source == "" || source == pool.Name) &&
		l.net.reserved(pool, nil, addr) == "" && (requested || l.usedElsewhere(addr) == "")
}

// Resting reports whether addr was freed so lately that any other address is a better choice.
func (l *Ledger) Resting(now time.Time, addr netip.Addr) bool {
	return now.Sub(l.resting[addr]) < restPeriod
}

// IsNodeAddress reports whether addr is a node's own.
func (l *Ledger) IsNodeAddress(addr netip.Addr) bool { return l.net.owners[addr] != "" }

// InUse reports whether a Service has addr, or the one with this UID may be about to get it.
func (l *Ledger) InUse(addr netip.Addr, uid string) bool {
	if len(l.holders[addr]) > 0 {
		return true
	}
	for a := range l.busy {
		if string(a.Service.UID) == uid && slices.ContainsFunc(a.claims, func(c *Claim) bool { return c.accepts(addr) }) {
			return true
		}
	}
	return false
}

// ForgotPool reports whether a has addr without a known pool, and would get a new address from this one.
// That is the state of a Service that lost our annotations while no controller ran.
func (l *Ledger) ForgotPool(a *Account, addr netip.Addr, pool *model.Pool) bool {
	return l.sourceOf(addr) == "" && l.cfg.Claims(a.Service) && l.poolOf(a, addr) == nil && l.firstChoice(a) == pool
}

// sourceOf returns the name of the pool whose Source has addr, or "".
func (l *Ledger) sourceOf(addr netip.Addr) string {
	for name, s := range l.sources {
		if s.Has(addr) {
			return name
		}
	}
	return ""
}

// track tells the Sources of the addresses that a has from them.
func (l *Ledger) track(a *Account) {
	for _, addr := range a.ours {
		name := l.sourceOf(addr)
		if pool := l.poolOf(a, addr); pool != nil && pool.NetBox != nil && l.cfg.Claims(a.Service) {
			name = pool.Name
		}
		if s := l.sources[name]; s != nil {
			s.Track(a, addr)
		}
	}
}

// pickFromSource returns the address that an external pool has set aside for a, or else claims one. want
// is invalid if any will do.
func (l *Ledger) pickFromSource(a *Account, pool *model.Pool, family corev1.IPFamily, want netip.Addr) (netip.Addr, error) {
	for _, addr := range a.ours {
		if !want.IsValid() && model.FamilyOf(addr) == family && l.poolOf(a, addr) == pool && l.mayJoin(a, "", addr) == nil && !l.isForeign(addr) {
			return addr, nil
		}
	}
	at := slices.IndexFunc(a.claims, func(c *Claim) bool { return c.pool == pool.Name && c.Family == family && c.Want == want })
	if at < 0 {
		at, a.claims = len(a.claims), append(a.claims, &Claim{Account: a, Family: family, Want: want, pool: pool.Name})
	}
	c := a.claims[at]
	c.repeated = true
	if c.granted.IsValid() {
		return c.granted, l.mayJoin(a, pool.Name, c.granted)
	}
	err := ErrPending
	if pool.DHCP != nil {
		err = l.lessor.Pending(c)
	} else if s := l.sources[pool.Name]; s != nil {
		err = s.Pending(c)
	}
	refusal := sourceRefusal(pool.Name, err)
	c.refused = !awaitsSource(refusal)
	return netip.Addr{}, refusal
}

// settleClaims drops the claims that decision d did not repeat, and adds or removes our finalizer.
func (l *Ledger) settleClaims(now time.Time, a *Account, d *Decision) {
	// A Service that is refused anyway must not sit on addresses. Only a claim that is the cause stays, to be tried again.
	refused := d.Refusal != nil && !awaitsSource(d.Refusal)
	l.keepClaims(now, a, func(c *Claim) bool { return c.repeated && (!refused || c.refused) })
	for _, c := range a.claims {
		c.repeated, c.refused, c.Required = false, false, d.Refusal != nil
	}
	needed := d.needsFinalizer || slices.ContainsFunc(a.claims, func(c *Claim) bool { return !l.isDHCP(c.pool) }) ||
		slices.ContainsFunc(d.addrs, func(addr netip.Addr) bool { return l.sourceOf(addr) != "" })
	if needed != a.hasFinalizer() {
		d.Change = d.Change.withFinalizer(a.Service, finalizer, needed)
	}
}

// keepClaims drops a's other claims, and with them the booking of what they were granted.
func (l *Ledger) keepClaims(now time.Time, a *Account, keep func(*Claim) bool) {
	if len(a.claims) > 0 {
		l.rebook(now, a, func() { a.claims = slices.DeleteFunc(a.claims, func(c *Claim) bool { return !keep(c) }) })
	}
	if len(a.claims) > 0 || a.release != nil {
		l.busy[a] = true
	} else {
		delete(l.busy, a)
	}
}

// leaveSources ends all that a has under way with any Source.
func (l *Ledger) leaveSources(now time.Time, a *Account) {
	a.release = nil
	l.keepClaims(now, a, func(*Claim) bool { return false })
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
	var candidates []*model.Pool
	if len(l.holders[addr]) > 0 {
		candidates = append(candidates, l.poolOf(l.holders[addr][0], addr))
	}
	candidates = append(candidates, l.firstChoice(a))
	candidates = slices.DeleteFunc(candidates, func(p *model.Pool) bool { return p == nil || !p.External() })
	for _, pool := range slices.Concat(candidates, l.cfg.Pools) {
		if pool.InExternalPrefix(addr) {
			return pool
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	return candidates[0]
}
