// Package allocator decides which addresses each Service gets. It has no clock, client or goroutine:
// internal/controller tells the Ledger of every Service, and writes the Ledger's decisions to the API.
//
// Service status is the only database, and the Ledger is a view of it. Addresses come from a pool's own
// ranges, or from a Source such as NetBox, or from DHCP through the Lessor.
//
// Two rules keep an address from going to two Services. The address is booked from the moment that a
// write is planned until the API shows that the write cannot land any more. And every write carries the
// resourceVersion that it was planned on, so any later version of the Service shows whether it landed.
//
// A former leader's write can outlive its term in the network or the API server. If that write brings a
// Service an address that is taken, the address never counts as that Service's, and is taken off again.
package allocator

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// restPeriod is how long a freed address is reused last, so that stale DNS and ARP entries reach nobody else.
const restPeriod = 5 * time.Minute

// Ledger knows who has which address. It is not safe for concurrent use.
type Ledger struct {
	// Endpoints returns a Service's usable endpoints, or false while they are unknown. It is called only for
	// Services with the Local policy on the nodes' addresses. Decide again when its answer changes.
	Endpoints func(service string) ([]base.Endpoint, bool)

	cfg *model.Config
	net Network
	// sources has the Source of each external pool, by the pool's name.
	sources map[string]Source
	lessor  Lessor

	accounts map[string]*Account
	holders  map[netip.Addr][]*Account
	// sharers lists the accounts with each sharing key, oldest first.
	sharers map[string][]*Account
	// busy has the accounts that have a claim on a Source, or are giving addresses back to one.
	busy map[*Account]bool
	// externalIPs lists the accounts that name each address in spec.externalIPs.
	externalIPs map[netip.Addr][]*Account
	// unserved has the addresses that this Ledger chose, until a node is seen to serve them. foreign has those
	// of them that turned out to be another host's.
	unserved map[netip.Addr]bool
	foreign  map[netip.Addr]foreignHost
	// promised says which Service is to get each address of an exchange.
	promised map[netip.Addr]*Account
	// portHolders lists the accounts that have each port on the nodes' addresses.
	portHolders map[marks.HostPort][]*Account

	taken, takenOrResting addrSet
	// resting says when each address was freed, for restPeriod.
	resting map[netip.Addr]time.Time
	// restOrder lists freed addresses, oldest first. An entry counts only if resting agrees with it.
	restOrder []freed
	frees     uint64
}

type freed struct {
	addr netip.Addr
	at   time.Time
}

// Account is one Service's entry in the Ledger.
type Account struct {
	// Key is "namespace/name".
	Key string
	// Service is the latest version.
	Service    *corev1.Service
	sharingKey string
	// shown are the addresses in the Service's status, whoever wrote them.
	shown []netip.Addr
	// ours are the addresses that we gave the Service, even if someone has since wiped its status or annotations.
	ours []netip.Addr
	// planned are the addresses of writes that were planned on version plannedOn.
	planned   []netip.Addr
	plannedOn string
	// record is the last one that the Service carried. `kubectl replace` drops it in the very edit that asks for a move.
	record *marks.Allocation
	// routes are those that we last recorded, or that the Service had when we first saw it.
	routes []netip.Prefix
	claims []*Claim
	// release is set while the Service gives its addresses back to their Sources.
	release *release
	// grant is set if the status says that the Service is on the nodes' addresses. Those are not among shown.
	grant *marks.NodeGrant
	// ports are booked for it there, and listed is the last list of nodes' addresses that it rightly had.
	ports  []marks.HostPort
	listed []netip.Addr
}

func (a *Account) booked() []netip.Addr { return union(a.shown, a.ours, a.planned, a.granted()) }

// New returns an empty Ledger.
func New(cfg *model.Config, net Network) *Ledger {
	return &Ledger{
		cfg: cfg, net: net, sources: map[string]Source{}, lessor: noLessor{},
		accounts: map[string]*Account{}, holders: map[netip.Addr][]*Account{}, sharers: map[string][]*Account{},
		busy: map[*Account]bool{}, resting: map[netip.Addr]time.Time{}, externalIPs: map[netip.Addr][]*Account{},
		unserved: map[netip.Addr]bool{}, foreign: map[netip.Addr]foreignHost{}, promised: map[netip.Addr]*Account{},
		portHolders: map[marks.HostPort][]*Account{},
	}
}

// Configure replaces the configuration and the network, and reports whether either has changed.
func (l *Ledger) Configure(now time.Time, cfg *model.Config, net Network) bool {
	changed := cfg != l.cfg || !reflect.DeepEqual(net, l.net)
	l.cfg, l.net = cfg, net
	l.readConflicts(now)
	return changed
}

// Config returns the configuration in force.
func (l *Ledger) Config() *model.Config { return l.cfg }

// Account returns nil for a Service that is unknown or deleted.
func (l *Ledger) Account(key string) *Account { return l.accounts[key] }

// Holders returns the Services that have addr booked.
func (l *Ledger) Holders(addr netip.Addr) []*Account { return l.holders[addr] }

// Frees counts the changes that may let a waiting Service have an address.
func (l *Ledger) Frees() uint64 { return l.frees }

// Observe records a Service as the API shows it, or its deletion if svc is nil. Versions must come in order.
func (l *Ledger) Observe(now time.Time, key string, svc *corev1.Service) {
	a := l.accounts[key]
	if a != nil && (svc == nil || svc.UID != a.Service.UID) {
		l.rebook(now, a, func() { a.shown, a.ours, a.planned = nil, nil, nil })
		l.leaveSources(now, a)
		l.setSharingKey(a, "")
		l.bookPorts(a, nil)
		l.indexExternalIPs(a, a.Service, nil)
		delete(l.accounts, key)
		a = nil
	}
	if svc == nil {
		return
	}
	known := a != nil
	if !known {
		a = &Account{Key: key}
		l.accounts[key] = a
	} else if a.sharingKey != "" && !sameTerms(a.Service, svc) {
		l.frees++
	}
	l.indexExternalIPs(a, a.Service, svc)
	a.Service = svc
	req, _ := marks.ReadRequest(svc) // The key is read even when the addresses are bad.
	l.setSharingKey(a, req.SharingKey)
	a.grant = marks.ReadNodeGrant(svc)
	if a.grant == nil && slices.ContainsFunc(marks.StatusAddresses(svc), l.IsNodeAddress) {
		a.grant = marks.LastNodeGrant(svc) // No pool gives out a node's address, whatever an annotation says.
	}
	l.observePorts(a)
	l.rebook(now, a, func() {
		if svc.Spec.Type != corev1.ServiceTypeLoadBalancer {
			a.shown, a.ours, a.planned, a.record = nil, nil, nil, nil
			return
		}
		a.shown = marks.StatusAddresses(svc)
		if a.grant != nil {
			a.shown = nil
		}
		record := marks.ReadAllocation(svc)
		ours := stillOurs(a, record)
		unplanned := without(ours, union(a.ours, a.planned))
		// A former leader's late write may bring an address that has since gone to another.
		if known && slices.ContainsFunc(unplanned, func(addr netip.Addr) bool { return l.contested(a, addr) }) {
			return
		}
		a.ours, a.record = ours, cmp.Or(record, a.record)
	})
	for _, holder := range marks.Holders(svc) {
		if slices.Contains(a.ours, holder.Addr) {
			l.markServed(holder.Addr)
		}
	}
	if !known {
		for _, addr := range a.ours {
			a.routes = append(a.routes, l.routeOf(a, addr))
		}
	}
}

// contested reports whether addr belongs to a node, or to a Service that a cannot share it with.
func (l *Ledger) contested(a *Account, addr netip.Addr) bool {
	_, isNode := l.net.owners[addr]
	return isNode || l.mayJoin(a, "", addr) != nil
}

// stillOurs returns the addresses that count as given by us. It never trusts an annotation alone,
// since whoever can edit a Service can write one.
func stillOurs(a *Account, record *marks.Allocation) []netip.Addr {
	if record == nil {
		if len(a.ours) == 0 && marks.Marked(a.Service) {
			return a.shown // The original PureLB leaves its mark, but no record.
		}
		return a.ours
	}
	return slices.DeleteFunc(union(a.shown, a.ours), func(addr netip.Addr) bool {
		return !slices.Contains(record.Addresses, addr) && (!slices.Contains(a.ours, addr) || !slices.Contains(a.shown, addr))
	})
}

// book keeps addrs for a write that is about to be made on the account's current version.
func (l *Ledger) book(now time.Time, a *Account, addrs []netip.Addr) {
	l.rebook(now, a, func() {
		if a.plannedOn != a.Service.ResourceVersion {
			a.planned, a.plannedOn = nil, a.Service.ResourceVersion
		}
		a.planned = union(a.planned, addrs)
	})
}

// rebook applies a change to an account's lists, and brings the indexes in step.
func (l *Ledger) rebook(now time.Time, a *Account, change func()) {
	before, wasUsed := a.booked(), union(a.shown, a.ours)
	change()
	after := a.booked()
	for _, addr := range after {
		if !slices.Contains(before, addr) {
			l.holders[addr] = append(l.holders[addr], a)
			l.taken.add(addr)
			l.takenOrResting.add(addr)
			delete(l.resting, addr)
		}
	}
	for _, addr := range before {
		if !slices.Contains(after, addr) {
			l.drop(now, a, addr, slices.Contains(wasUsed, addr))
		}
	}
}

func (l *Ledger) drop(now time.Time, a *Account, addr netip.Addr, wasUsed bool) {
	l.frees++
	if removeFrom(l.holders, addr, a) {
		return
	}
	l.taken.remove(addr)
	delete(l.unserved, addr)
	if wasUsed {
		l.resting[addr] = now
		l.restOrder = append(l.restOrder, freed{addr, now})
	} else {
		l.takenOrResting.remove(addr)
	}
}

// endRests ends the rest of addresses that were freed long enough ago.
func (l *Ledger) endRests(now time.Time) {
	for len(l.restOrder) > 0 && now.Sub(l.restOrder[0].at) >= restPeriod {
		f := l.restOrder[0]
		if l.resting[f.addr].Equal(f.at) {
			delete(l.resting, f.addr)
			l.takenOrResting.remove(f.addr)
		}
		l.restOrder = l.restOrder[1:]
	}
}

func (l *Ledger) setSharingKey(a *Account, key string) {
	if a.sharingKey == key {
		return
	}
	removeFrom(l.sharers, a.sharingKey, a)
	a.sharingKey = key
	if key != "" {
		l.sharers[key] = append(l.sharers[key], a)
	}
	if len(a.booked()) > 0 {
		l.frees++
	}
}

// ReserveInTurn books addresses for the Services that have none, so that the order of InTurn decides and
// not a race between workers. A Service whose status was wiped while no controller ran thus gets its
// address back. It returns every account, in that order.
func (l *Ledger) ReserveInTurn(now time.Time) []*Account {
	accounts := l.InTurn(maps.Keys(l.accounts))
	for _, a := range accounts {
		if len(a.ours) == 0 {
			l.Decide(now, a)
		}
	}
	return accounts
}

// InTurn orders Services for allocation: those that had an address first, then the oldest.
func (l *Ledger) InTurn(keys iter.Seq[string]) []*Account {
	var accounts []*Account
	for key := range keys {
		accounts = append(accounts, l.accounts[key])
	}
	slices.SortFunc(accounts, compareTurns)
	return accounts
}

func compareTurns(a, b *Account) int {
	record := func(a *Account) int { return min(len(a.Service.Annotations[marks.AnnotationAllocation]), 1) }
	return cmp.Or(record(b)-record(a), a.Service.CreationTimestamp.Compare(b.Service.CreationTimestamp.Time), strings.Compare(a.Key, b.Key))
}

// removeFrom takes a off one list of an index, and reports whether others remain on it.
func removeFrom[K comparable](index map[K][]*Account, key K, a *Account) bool {
	index[key] = slices.DeleteFunc(index[key], func(other *Account) bool { return other == a })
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
