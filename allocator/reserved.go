package allocator

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
)

// foreignPeriod is how long an address is not chosen again, after a host that is no node was last seen to have it.
const foreignPeriod = time.Hour

// foreignHost is a host that answered for an address which we had chosen and never served.
type foreignHost struct {
	mac  string
	seen time.Time
}

// forbidden says why a may not even keep addr, or returns "": the address has lost its lease, or is part of the
// infrastructure. A Service that is how the nodes reach that infrastructure (its front) may, and so may its sharers.
func (l *Ledger) forbidden(a *Account, addr netip.Addr) string {
	if l.originOf(addr).lost != "" {
		return "no longer leased"
	}
	role, ok := l.net.infrastructure[addr]
	isFront := func(holder *Account) bool {
		return role.Admits(holder.Service) && (role.Virtual || slices.Contains(holder.inStatus, addr) || slices.Contains(holder.ours, addr))
	}
	if !ok || isFront(a) || !role.Floating() && slices.ContainsFunc(l.holders[addr], isFront) {
		return ""
	}
	return role.Name
}

// usedElsewhere says why addr is not chosen for a Service that does not ask for it, or returns "".
func (l *Ledger) usedElsewhere(addr netip.Addr) string {
	if users := l.externalIPs[addr]; len(users) > 0 {
		return "in spec.externalIPs of Service " + users[0].Key
	}
	if host, ok := l.foreign[addr]; ok {
		return "in use by the host with MAC " + host.mac
	}
	return ""
}

func (l *Ledger) isForeign(addr netip.Addr) bool { return !l.foreign[addr].seen.IsZero() }

// externalIPClash returns an error if kube-proxy might send a's clients on addr to a Service that has it in spec.externalIPs.
func (l *Ledger) externalIPClash(a *Account, pool string, addr netip.Addr) error {
	for _, other := range l.externalIPs[addr] {
		if port, clash := commonPort(a.Service, other.Service); clash && other != a {
			return refuse(CausePorts, pool, "%s is in spec.externalIPs of Service %s, which also uses port %s: remove it there, or use another address", addr, other.Key, port)
		}
	}
	return nil
}

// indexExternalIPs moves a from the externalIPs of one version of its Service to those of the next. Either may be nil.
func (l *Ledger) indexExternalIPs(a *Account, before, after *corev1.Service) {
	for _, addr := range marks.ExternalIPs(before) {
		removeFrom(l.externalIPs, addr, a)
		l.frees++
	}
	for _, addr := range marks.ExternalIPs(after) {
		l.externalIPs[addr] = append(l.externalIPs[addr], a)
	}
}

// noteUnserved remembers the addresses that we are choosing for a Service, and that nobody can be using yet.
// Only this leader knows them: the next one treats them as served, and so moves nothing.
func (l *Ledger) noteUnserved(a *Account, req marks.Request, d *Decision) {
	for _, addr := range d.Added {
		record := a.lastRecord()
		restored := record != nil && slices.Contains(record.Addresses, addr)
		if !restored && !slices.ContainsFunc(l.holders[addr], func(other *Account) bool { return other != a }) {
			l.unserved[addr] = true
		}
	}
	for _, addr := range d.addrs {
		if slices.Contains(req.Addresses, addr) {
			l.markServed(addr) // The owner wants this one, whoever else answers for it.
		}
	}
}

func (l *Ledger) markServed(addr netip.Addr) {
	delete(l.unserved, addr)
	delete(l.foreign, addr)
}

// readConflicts finds the unserved addresses that have turned out to be a foreign host's, and forgets old ones.
func (l *Ledger) readConflicts(now time.Time) {
	for addr, conflict := range l.net.conflicts {
		if conflict.Served {
			l.markServed(addr)
		} else if l.unserved[addr] {
			l.foreign[addr] = foreignHost{conflict.MAC.String(), now}
		}
	}
	maps.DeleteFunc(l.foreign, func(_ netip.Addr, host foreignHost) bool { return now.Sub(host.seen) > foreignPeriod })
}

// withoutForbidden returns the addresses that a may keep, and warns of the others.
func (l *Ledger) withoutForbidden(a *Account, d *Decision, addrs []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool {
		what := l.forbidden(a, addr)
		if lost := l.originOf(addr).lost; lost != "" {
			d.warn(marks.ReasonLeaseLost, "%s, so the Service asks for a new address", lost)
		} else if what != "" {
			d.warn(reasonTaken, "%s is %s, so the Service cannot keep it: leave it out of the pool", addr, what)
		}
		return what != ""
	})
}

// replaceForeign gives a other addresses for those that a foreign host has turned out to own, if there are any to be had.
func (l *Ledger) replaceForeign(a *Account, req marks.Request, d *Decision) {
	for _, addr := range d.addrs {
		_, stillThere := l.net.conflicts[addr]
		pool := l.poolOf(a, addr)
		if !stillThere || !l.isForeign(addr) || pool == nil || len(req.Addresses) > 0 {
			continue
		}
		c, err := l.complete(a, req, pool, without(d.addrs, []netip.Addr{addr}))
		if err != nil || len(c.addrs) < len(d.addrs) {
			d.Partial = true // Try again when an address is freed.
			continue
		}
		d.choice = c
		d.warn(reasonTaken, "%s is %s, so the Service gets another address: leave it out of the pool", addr, l.usedElsewhere(addr))
	}
}
