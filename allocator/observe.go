package allocator

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// Observe records a Service as the API shows it, or its deletion if svc is nil. Versions must come in order.
func (l *Ledger) Observe(now time.Time, key string, svc *corev1.Service) {
	a := l.accounts[key]
	if a != nil && (svc == nil || svc.UID != a.Service.UID) {
		l.rebook(now, a, func() { a.inStatus, a.ours, a.planned = nil, nil, nil })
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
	} else if a.sharingKey != "" && !admitSameSharers(a.Service, svc) {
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
	l.rebook(now, a, func() { l.readAddresses(a, known) })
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

// readAddresses sets a's lists from the latest version of its Service. known is false for the first version.
func (l *Ledger) readAddresses(a *Account, known bool) {
	if a.Service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		a.inStatus, a.ours, a.planned, a.recorded = nil, nil, nil, nil
		return
	}
	a.inStatus = marks.StatusAddresses(a.Service)
	if a.grant != nil {
		a.inStatus = nil
	}
	record := marks.ReadAllocation(a.Service)
	ours := stillOurs(a, record)
	unplanned := without(ours, union(a.ours, a.planned))
	// A former leader's late write may bring an address that has since gone to another.
	if known && slices.ContainsFunc(unplanned, func(addr netip.Addr) bool { return l.contested(a, addr) }) {
		return
	}
	a.ours = ours
	if record != nil {
		a.recorded = a.Service
	}
}

// contested reports whether addr belongs to a node, or to a Service that a cannot share it with.
func (l *Ledger) contested(a *Account, addr netip.Addr) bool {
	return l.IsNodeAddress(addr) || l.mayJoin(a, "", addr) != nil
}

// stillOurs returns the addresses that count as given by us. It never trusts an annotation alone,
// since whoever can edit a Service can write one.
func stillOurs(a *Account, record *marks.Allocation) []netip.Addr {
	if record == nil {
		if len(a.ours) == 0 && marks.Marked(a.Service) {
			return a.inStatus // The original PureLB leaves its mark, but no record.
		}
		return a.ours
	}
	return base.Filter(union(a.inStatus, a.ours), func(addr netip.Addr) bool {
		return slices.Contains(record.Addresses, addr) || slices.Contains(a.ours, addr) && slices.Contains(a.inStatus, addr)
	})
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
