package allocator

import (
	"net/netip"
	"slices"
	"time"

	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// A Source supplies the addresses of external pools, whose addresses belong to another system such as NetBox or a
// DHCP server. The Ledger calls these methods while it decides, so none of them may block.
//
// The Source does the slow work in its own time. It finds that work in Ledger.Claims and Ledger.Releasing,
// and reports back with Ledger.Grant and Ledger.Released. It also gives back any address of its own that
// has no Ledger.Holders.
type Source interface {
	// Pending says why c has not been granted. The error is nil if nothing is wrong, and the answer is still to come.
	Pending(c *Claim) (Cause, error)
	// Origin names the pool for which the Source has addr, or returns "". If the other system has taken the
	// address back, lost says so, and the Services must give the address up.
	Origin(addr netip.Addr) (pool, lost string)
	// Track says that a Service has addr from this Source, or may have. After a change of leader, that may be news to the Source.
	Track(a *Account, addr netip.Addr)
	// Describe adds to a Service's record what the agents and a later leader must know of addr. It returns the
	// length of the address's route, or 0 until the other system has confirmed the address; and what is wrong with the address.
	Describe(addr netip.Addr, record *marks.Allocation) (routeBits int, warnings []model.Problem)
	// Trouble says why a pool does not work. Its Reason is empty if the pool works.
	Trouble(pool *model.Pool) model.Problem
}

// DHCPSource is the name of the one Source that serves every DHCP pool. Any other Source has the name of its pool.
const DHCPSource = "all DHCP pools"

func sourceName(pool *model.Pool) string {
	if pool.DHCP != nil {
		return DHCPSource
	}
	return pool.Name
}

// needsFinalizer reports whether the named Source must be told when a Service goes. A lease that is forgotten ends by itself.
func needsFinalizer(source string) bool { return source != "" && source != DHCPSource }

// ReasonUnchecked is the Trouble of a Source that does not know yet whether it works.
const ReasonUnchecked = "Unchecked"

// SetSource adds or replaces a Source, and has it track the addresses in use. Nil removes the Source.
func (l *Ledger) SetSource(name string, s Source) {
	if s == nil {
		delete(l.sources, name)
		return
	}
	l.sources[name] = s
	for _, a := range l.accounts {
		l.track(a)
	}
}

// MayTake reports whether pool's Source may take addr, as far as the cluster is concerned. requested says
// that a Service asks for this very address.
func (l *Ledger) MayTake(pool *model.Pool, addr netip.Addr, requested bool) bool {
	inRange, _ := l.cfg.Find(addr)
	source := l.originOf(addr).source
	return inRange == nil && len(l.holders[addr]) == 0 && (source == "" || source == sourceName(pool)) &&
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
	for a := range l.withSourceWork {
		if string(a.Service.UID) == uid && slices.ContainsFunc(a.claims, func(c *Claim) bool { return c.accepts(addr) }) {
			return true
		}
	}
	return false
}

// ForgotPool reports whether a has addr without a known pool, and would get a new address from this one.
// That is the state of a Service that lost our annotations while no controller ran.
func (l *Ledger) ForgotPool(a *Account, addr netip.Addr, pool *model.Pool) bool {
	return l.originOf(addr).source == "" && l.cfg.Claims(a.Service) && l.poolOf(a, addr) == nil && l.firstChoice(a) == pool
}

// origin is an answer of Source.Origin, with the name of that Source. It is zero for an address that no Source has.
type origin struct{ source, pool, lost string }

func (l *Ledger) originOf(addr netip.Addr) origin {
	for name, s := range l.sources {
		if pool, lost := s.Origin(addr); pool != "" {
			return origin{name, pool, lost}
		}
	}
	return origin{}
}

// track tells the Sources of the addresses that a has from them.
func (l *Ledger) track(a *Account) {
	for _, addr := range a.ours {
		name := l.originOf(addr).source
		switch pool := l.poolOf(a, addr); {
		case name != "" || !l.cfg.Claims(a.Service):
		case pool == nil:
			name = DHCPSource // It may be a lease whose record is lost.
		case pool.External():
			name = sourceName(pool)
		}
		if s := l.sources[name]; s != nil {
			s.Track(a, addr)
		}
	}
}
