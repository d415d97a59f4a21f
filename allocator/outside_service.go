package allocator

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/netbox"
)

const (
	// finalizer is on a Service from before its first claim until its records are given back.
	finalizer = "purelb.io/netbox"
	// departureLimit is how long NetBox may hold up a deletion: time for two requests to time out.
	departureLimit = 20 * time.Second

	reasonReleaseFailed  = "ReleaseFailed"
	reasonRecordConflict = "NetBoxRecordConflict"
)

// outsideRecord is what we know of one address's record in NetBox.
type outsideRecord struct {
	pool string
	// Record is zero if we have never seen it marked, as with an address that PureLB took.
	netbox.Record
	// confirmed is set while NetBox is known to show the address as ours.
	confirmed bool
	// first is a Service that had the address before we knew its record.
	first         netbox.Service
	hold, release retry
}

// departure is the state of a Service that has our finalizer and needs no address any more.
type departure struct {
	since time.Time
	// owed has the groups that have yet to look for its records.
	owed map[string]*retry
	// lost names a group that is gone, and so cannot.
	lost string
}

func (d *departure) overdue(now time.Time) bool { return now.Sub(d.since) >= departureLimit }

func serviceOf(a *account) netbox.Service {
	return netbox.Service{UID: string(a.svc.UID), Namespace: a.svc.Namespace, Name: a.svc.Name}
}

func (a *account) finalized() bool { return slices.Contains(a.svc.Finalizers, finalizer) }

func (a *account) departs() bool {
	return a.finalized() && (a.svc.DeletionTimestamp != nil || a.svc.Spec.Type != corev1.ServiceTypeLoadBalancer)
}

// savedRecord returns what the Service's annotation says of the record of addr, or zero.
func (a *account) savedRecord(addr netip.Addr) netbox.Record {
	if saved := marks.ReadAllocation(a.svc); saved != nil {
		for address, id := range saved.NetBox {
			if address.Addr() == addr {
				return netbox.Record{ID: id, Address: address}
			}
		}
	}
	return netbox.Record{}
}

// track notes the addresses that a got from NetBox before this term.
func (l *ledger) track(a *account) {
	for _, addr := range a.ours {
		r := l.outside.records[addr]
		if r == nil {
			pool := l.poolOf(a, addr)
			if pool == nil || pool.NetBox == nil || !l.cfg.Claims(a.svc) {
				continue
			}
			r = &outsideRecord{pool: pool.Name, first: serviceOf(a)}
			l.outside.records[addr] = r
		}
		if r.ID == 0 {
			r.Record = a.savedRecord(addr)
		}
	}
}

// adoptable reports whether an active record of addr without a marker may be one that PureLB took. Only
// annotations say so, and another load balancer may have put a node's address in the status beside them.
func (l *ledger) adoptable(addr netip.Addr, r *outsideRecord) bool {
	_, isNodes := l.net.owners[addr]
	return r.ID == 0 && !isNodes
}

// netBoxRecords returns the IDs of the known records of addrs, by address and mask.
func (l *ledger) netBoxRecords(a *account, addrs []netip.Addr) map[netip.Prefix]int64 {
	ids := map[netip.Prefix]int64{}
	for _, addr := range addrs {
		if r := l.outside.records[addr]; r != nil && r.ID != 0 {
			ids[r.Address] = r.ID
		} else if saved := a.savedRecord(addr); saved.ID != 0 {
			ids[saved.Address] = saved.ID
		}
	}
	return ids
}

// serveOutside is serve, with the claims and the finalizer that follow from its decision.
func (l *ledger) serveOutside(now time.Time, a *account, d *decision) {
	a.departure = nil
	l.track(a)
	l.serve(a, d)
	// A Service that is refused anyway must not sit on addresses. Only the claim that failed stays.
	refused := d.refusal != nil && !awaitsNetBox(d.refusal)
	l.keepClaims(now, a, func(c *claim) bool { return c.repeated && (!refused || c.err != nil) })
	for _, c := range a.claims {
		c.repeated, c.vital = false, d.refusal != nil
	}

	needed := len(a.claims) > 0
	for _, addr := range d.addrs {
		r := l.outside.records[addr]
		needed = needed || r != nil || a.savedRecord(addr).ID != 0
		if r != nil && netbox.ReasonOf(r.hold.err) == netbox.NotOurs {
			d.warn(reasonRecordConflict, "the address is kept, but %v", r.hold.err)
		}
	}
	if needed != a.finalized() {
		d.patch = withFinalizer(d.patch, a.svc, needed)
	}
}

// keepClaims drops a's other claims. What they were granted is then due for release, unless it is booked otherwise.
func (l *ledger) keepClaims(now time.Time, a *account, keep func(*claim) bool) {
	if len(a.claims) > 0 {
		l.rebook(now, a, func() { a.claims = slices.DeleteFunc(a.claims, func(c *claim) bool { return !keep(c) }) })
	}
	if delete(l.outside.busy, a); len(a.claims) > 0 || a.departure != nil {
		l.outside.busy[a] = true
	}
}

// forgetOutside ends all that is under way for a.
func (l *ledger) forgetOutside(now time.Time, a *account) {
	a.departure = nil
	l.keepClaims(now, a, func(*claim) bool { return false })
}

// depart first takes the addresses off the Service, so that nobody announces one that NetBox may hand
// out again. It removes the finalizer once NetBox has them back, or has had its time.
func (l *ledger) depart(now time.Time, a *account, d *decision) {
	if a.departure == nil {
		l.track(a)
		a.departure = l.newDeparture(now, a)
		l.keepClaims(now, a, func(*claim) bool { return false })
	}
	switch overdue := a.departure.overdue(now); {
	case len(a.ours) > 0 && l.cfg.Claims(a.svc) && !overdue:
		d.patch, d.removed = annotationPatch(a.svc, map[string]string{marks.AnnotationAllocation: marks.Allocation{}.String()}), a.ours
		d.patch.Status = &kube.IngressPatch{}
		return
	case len(a.departure.owed) > 0 && !overdue:
		return
	case len(a.departure.owed) > 0:
		d.warn(reasonReleaseFailed, "the NetBox of pool %q has not taken the Service's addresses back within %v: the controller keeps trying, and the group's condition says what is wrong",
			slices.Min(slices.Collect(maps.Keys(a.departure.owed))), departureLimit)
	case a.departure.lost != "":
		d.warn(reasonReleaseFailed, "pool %q is gone, so the Service's records stay in NetBox: they are freed once a ServiceGroup names that NetBox again", a.departure.lost)
	}
	if a.svc.Spec.Type != corev1.ServiceTypeLoadBalancer {
		d.patch, d.removed = releasePatch(a.svc)
	}
	d.patch = withFinalizer(d.patch, a.svc, false)
}

// newDeparture finds the groups in which a may have records. Asking every group instead would let one
// dead NetBox hold up the Services of the others. The sweep makes up for a miss.
func (l *ledger) newDeparture(now time.Time, a *account) *departure {
	dep := &departure{since: now, owed: map[string]*retry{}}
	names := strings.Fields(strings.ReplaceAll(a.svc.Annotations[marks.AnnotationAllocatedFrom], ",", " "))
	for _, c := range a.claims {
		names = append(names, c.pool)
	}
	// An earlier leader may have claimed an address and not lived to write it.
	if pool := l.firstChoice(a); pool != nil {
		names = append(names, pool.Name)
	}
	for _, name := range names {
		if l.outside.sources[name] != nil {
			dep.owed[name] = &retry{}
		} else if l.cfg.Pool(name) == nil {
			dep.lost = name
		}
	}
	return dep
}

// withFinalizer adds the change of our finalizer to patch, which may be nil.
func withFinalizer(patch *kube.ServicePatch, svc *corev1.Service, present bool) *kube.ServicePatch {
	patch = cmp.Or(patch, annotationPatch(svc, nil))
	finalizers := slices.DeleteFunc(append([]string{}, svc.Finalizers...), func(f string) bool { return f == finalizer })
	if present {
		finalizers = append(finalizers, finalizer)
	}
	patch.Metadata.Finalizers = &finalizers
	return patch
}
