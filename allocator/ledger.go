// Package allocator decides which addresses each Service gets. It has no clock, client or goroutine:
// internal/controller tells the Ledger of every Service, and writes the Ledger's decisions to the API.
//
// Service status is the only database, and the Ledger is a view of it. Addresses come from a pool's own
// ranges, or from a Source: NetBox or DHCP.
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
	// sources serve the external pools. The key is a sourceName.
	sources map[string]Source

	accounts map[string]*Account
	holders  map[netip.Addr][]*Account
	// sharers lists the accounts with each sharing key, oldest first.
	sharers map[string][]*Account
	// withSourceWork has the accounts that have a claim on a Source, or are giving addresses back to one.
	withSourceWork map[*Account]bool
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

	// taken has the keys of holders, in a form that is quick to count and to search.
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
	// inStatus are the addresses in the Service's status, whoever wrote them.
	inStatus []netip.Addr
	// ours are the addresses that we gave the Service, even if someone has since wiped its status or annotations.
	ours []netip.Addr
	// planned are the addresses of writes that were planned on version plannedOn.
	planned   []netip.Addr
	plannedOn string
	// recorded is the last version that carried an allocation record, and so nearly always Service itself.
	// `kubectl replace` drops the record in the very edit that asks for a move.
	recorded *corev1.Service
	// routes are those that we last recorded, or that the Service had when we first saw it.
	routes []netip.Prefix
	claims []*Claim
	// release is set while the Service gives its addresses back to their Sources.
	release *release
	// grant is set if the status says that the Service is on the nodes' addresses. Those are not among inStatus.
	grant *marks.NodeGrant
	// ports are booked for it there, and listed is the last list of nodes' addresses that it rightly had.
	ports  []marks.HostPort
	listed []netip.Addr
}

func (a *Account) booked() []netip.Addr { return union(a.inStatus, a.ours, a.planned, a.granted()) }

// lastRecord returns the last allocation record that the Service carried, or nil.
func (a *Account) lastRecord() *marks.Allocation {
	if a.recorded == nil {
		return nil
	}
	return marks.ReadAllocation(a.recorded)
}

// New returns an empty Ledger.
func New(cfg *model.Config, net Network) *Ledger {
	return &Ledger{
		cfg: cfg, net: net, sources: map[string]Source{},
		accounts: map[string]*Account{}, holders: map[netip.Addr][]*Account{}, sharers: map[string][]*Account{},
		withSourceWork: map[*Account]bool{}, resting: map[netip.Addr]time.Time{}, externalIPs: map[netip.Addr][]*Account{},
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
	before, wasUsed := a.booked(), union(a.inStatus, a.ours)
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
			l.unbook(now, a, addr, slices.Contains(wasUsed, addr))
		}
	}
}

// unbook takes a off the holders of addr. An address that was in use, and has no holder left, begins its rest.
func (l *Ledger) unbook(now time.Time, a *Account, addr netip.Addr, wasUsed bool) {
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

// ReserveInOrder books addresses for the Services that have none, so that InAllocationOrder decides and
// not a race between workers. A Service whose status was wiped while no controller ran thus gets its
// address back. It returns every account, in that order.
func (l *Ledger) ReserveInOrder(now time.Time) []*Account {
	accounts := l.InAllocationOrder(maps.Keys(l.accounts))
	for _, a := range accounts {
		if len(a.ours) == 0 {
			l.Decide(now, a)
		}
	}
	return accounts
}

// InAllocationOrder orders Services for allocation: those that had an address first, then the oldest.
func (l *Ledger) InAllocationOrder(keys iter.Seq[string]) []*Account {
	accounts := base.Map(slices.Collect(keys), l.Account)
	slices.SortFunc(accounts, compareAllocationOrder)
	return accounts
}

func compareAllocationOrder(a, b *Account) int {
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

// common returns a new list of the addresses that are in others too.
func common(addrs, others []netip.Addr) []netip.Addr {
	return base.Filter(addrs, func(addr netip.Addr) bool { return slices.Contains(others, addr) })
}
