// Package allocator gives Services their addresses.
//
// Service status is the only database. The ledger is a pure view of it: it is told of every Service,
// and decides for one Service at a time. The Controller is the thin loop that writes those decisions.
//
// Two rules keep an address from going to two Services. It is booked from the moment that a write is
// planned until the API shows that the write cannot land any more. And every write carries the
// resourceVersion that it was planned on, so a later version settles its fate.
//
// A former leader's write can outlive its term in the network or the API server. If it then brings a
// Service an address that is taken, the address never counts as that Service's, and is taken off again.
package allocator

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// restPeriod is how long a freed address is reused last, so that stale DNS and ARP entries reach nobody else.
const restPeriod = 5 * time.Minute

// ledger knows who has which address.
type ledger struct {
	cfg *model.Config
	net network

	accounts map[string]*account
	holders  map[netip.Addr][]*account
	// sharers lists the accounts with each sharing key, oldest first.
	sharers map[string][]*account
	taken   addrSet
	// shunned is taken plus the resting addresses.
	shunned addrSet
	resting map[netip.Addr]time.Time
	// restOrder lists freed addresses, oldest first. An entry counts only if resting agrees with it.
	restOrder []freed
	// frees counts changes that may let a waiting Service in.
	frees uint64

	outside outside
}

type freed struct {
	addr netip.Addr
	at   time.Time
}

// account is one Service's entry.
type account struct {
	key        string
	svc        *corev1.Service
	sharingKey string
	// shown are the addresses in its status, whoever wrote them.
	shown []netip.Addr
	// ours are the addresses that we gave it, even if someone has since wiped its status or annotations.
	ours []netip.Addr
	// planned are the addresses of writes that were planned on version plannedOn.
	planned   []netip.Addr
	plannedOn string
	// record is the last one that it carried. `kubectl replace` drops it in the very edit that asks for a move.
	record *marks.Allocation
	// routes are the wide ones that we last recorded, and nil before that.
	routes []netip.Prefix
	// claims and departure are what it has under way with NetBox.
	claims    []*claim
	departure *departure
}

func (a *account) booked() []netip.Addr { return union(a.shown, a.ours, a.planned, a.granted()) }

func newLedger(cfg *model.Config, net network) *ledger {
	return &ledger{
		cfg: cfg, net: net, outside: newOutside(),
		accounts: map[string]*account{},
		holders:  map[netip.Addr][]*account{},
		sharers:  map[string][]*account{},
		resting:  map[netip.Addr]time.Time{},
	}
}

// observe records a Service as the API shows it, or its deletion if svc is nil. Versions must come in order.
func (l *ledger) observe(now time.Time, key string, svc *corev1.Service) {
	a := l.accounts[key]
	if a != nil && (svc == nil || svc.UID != a.svc.UID) {
		l.rebook(now, a, func() { a.shown, a.ours, a.planned = nil, nil, nil })
		l.forgetOutside(now, a)
		l.setSharingKey(a, "")
		delete(l.accounts, key)
		a = nil
	}
	if svc == nil {
		return
	}
	known := a != nil
	if !known {
		a = &account{key: key}
		l.accounts[key] = a
	} else if a.sharingKey != "" && !sameTerms(a.svc, svc) {
		l.frees++
	}
	a.svc = svc
	req, _ := marks.ReadRequest(svc) // The key is read even when the addresses are bad.
	l.setSharingKey(a, req.SharingKey)
	l.rebook(now, a, func() {
		if svc.Spec.Type != corev1.ServiceTypeLoadBalancer {
			a.shown, a.ours, a.planned, a.record = nil, nil, nil, nil
			return
		}
		a.shown = marks.StatusAddresses(svc)
		record := marks.ReadAllocation(svc)
		ours := stillOurs(a, record)
		unplanned := without(ours, union(a.ours, a.planned))
		if known && slices.ContainsFunc(unplanned, func(addr netip.Addr) bool { return l.contested(a, addr) }) {
			return
		}
		a.ours, a.record = ours, cmp.Or(record, a.record)
	})
}

// contested reports whether addr belongs to a node, or to a Service that a cannot share it with.
func (l *ledger) contested(a *account, addr netip.Addr) bool {
	_, isNode := l.net.owners[addr]
	return isNode || l.mayJoin(a, "", addr) != nil
}

// stillOurs never trusts an annotation alone, since whoever can edit a Service can write one.
func stillOurs(a *account, record *marks.Allocation) []netip.Addr {
	if record == nil {
		if len(a.ours) == 0 && marks.Marked(a.svc) {
			return a.shown // PureLB's work.
		}
		return a.ours
	}
	return slices.DeleteFunc(union(a.shown, a.ours), func(addr netip.Addr) bool {
		return !slices.Contains(record.Addresses, addr) && (!slices.Contains(a.ours, addr) || !slices.Contains(a.shown, addr))
	})
}

// book keeps addrs for a write that is about to be made on the account's current version.
func (l *ledger) book(now time.Time, a *account, addrs []netip.Addr) {
	l.rebook(now, a, func() {
		if a.plannedOn != a.svc.ResourceVersion {
			a.planned, a.plannedOn = nil, a.svc.ResourceVersion
		}
		a.planned = union(a.planned, addrs)
	})
}

// rebook applies a change to an account's lists, and brings the indexes in step.
func (l *ledger) rebook(now time.Time, a *account, change func()) {
	before, wasUsed := a.booked(), union(a.shown, a.ours)
	change()
	after := a.booked()
	for _, addr := range after {
		if !slices.Contains(before, addr) {
			l.holders[addr] = append(l.holders[addr], a)
			l.taken.add(addr)
			l.shunned.add(addr)
			delete(l.resting, addr)
		}
	}
	for _, addr := range before {
		if !slices.Contains(after, addr) {
			l.drop(now, a, addr, slices.Contains(wasUsed, addr))
		}
	}
}

func (l *ledger) drop(now time.Time, a *account, addr netip.Addr, wasUsed bool) {
	l.frees++
	if removeFrom(l.holders, addr, a) {
		return
	}
	l.taken.remove(addr)
	if wasUsed {
		l.resting[addr] = now
		l.restOrder = append(l.restOrder, freed{addr, now})
	} else {
		l.shunned.remove(addr)
	}
}

// wake ends the rest of addresses that were freed long enough ago.
func (l *ledger) wake(now time.Time) {
	for len(l.restOrder) > 0 && now.Sub(l.restOrder[0].at) >= restPeriod {
		if f := l.restOrder[0]; l.resting[f.addr].Equal(f.at) {
			delete(l.resting, f.addr)
			l.shunned.remove(f.addr)
		}
		l.restOrder = l.restOrder[1:]
	}
}

func (l *ledger) setSharingKey(a *account, key string) {
	if a.sharingKey == key {
		return
	}
	removeFrom(l.sharers, a.sharingKey, a)
	if a.sharingKey = key; key != "" {
		l.sharers[key] = append(l.sharers[key], a)
	}
	if len(a.booked()) > 0 {
		l.frees++
	}
}

// reserveInTurn books, fairly, what the workers would race for, and returns every account in that order.
// It covers the Services whose status was wiped or overwritten while no controller ran.
func (l *ledger) reserveInTurn(now time.Time) []*account {
	accounts := l.inTurn(maps.Keys(l.accounts))
	for _, a := range accounts {
		if len(a.ours) == 0 {
			l.decide(now, a)
		}
	}
	return accounts
}

// inTurn orders Services for allocation: those that had an address first, then the oldest.
func (l *ledger) inTurn(keys iter.Seq[string]) []*account {
	var accounts []*account
	for key := range keys {
		accounts = append(accounts, l.accounts[key])
	}
	slices.SortFunc(accounts, compareTurns)
	return accounts
}

func compareTurns(a, b *account) int {
	record := func(a *account) int { return min(len(a.svc.Annotations[marks.AnnotationAllocation]), 1) }
	return cmp.Or(record(b)-record(a), a.svc.CreationTimestamp.Compare(b.svc.CreationTimestamp.Time), strings.Compare(a.key, b.key))
}

// removeFrom takes a off one list of an index, and reports whether others remain on it.
func removeFrom[K comparable](index map[K][]*account, key K, a *account) bool {
	index[key] = slices.DeleteFunc(index[key], func(other *account) bool { return other == a })
	if len(index[key]) > 0 {
		return true
	}
	delete(index, key)
	return false
}

// union returns a new list with each address once, in the order first met.
func union(lists ...[]netip.Addr) []netip.Addr {
	var all []netip.Addr
	for _, list := range lists {
		for _, addr := range list {
			if !slices.Contains(all, addr) {
				all = append(all, addr)
			}
		}
	}
	return all
}

// without returns a new list of the addresses that are not in others.
func without(addrs, others []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool { return slices.Contains(others, addr) })
}
