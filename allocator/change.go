package allocator

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// Change is one atomic write to a Service. What is nil stays as it is.
type Change struct {
	// Version is the resourceVersion that the write must find.
	Version string
	// Annotations has a nil value for each key to remove.
	Annotations map[string]*string
	Finalizers  *[]string
	Ingress     *[]corev1.LoadBalancerIngress
	Conditions  *[]metav1.Condition
}

// change returns the Change of d, and starts one if d has none yet.
func (d *Decision) change() *Change {
	if d.Change == nil {
		d.Change = &Change{Version: d.Service.ResourceVersion, Annotations: map[string]*string{}}
	}
	return d.Change
}

// annotate gives the Service an annotation, unless it has that already. An empty value removes the key.
func (d *Decision) annotate(key, value string) {
	switch old, present := d.Service.Annotations[key]; {
	case value == "" && present:
		d.change().Annotations[key] = nil
	case value != old:
		d.change().Annotations[key] = new(value)
	}
}

// setAddresses replaces the addresses in the status.
func (d *Decision) setAddresses(addrs []netip.Addr) {
	d.change().Ingress = new(base.Map(addrs, func(addr netip.Addr) corev1.LoadBalancerIngress {
		return corev1.LoadBalancerIngress{IP: addr.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)}
	}))
}

// setConditions replaces the conditions in the status. Nil leaves them as they are.
func (d *Decision) setConditions(conditions *[]metav1.Condition) {
	if conditions != nil {
		d.change().Conditions = conditions
	}
}

// setGrant records the Service's ports on the nodes' addresses, on top of any other change to the conditions. Nil removes the record.
func (d *Decision) setGrant(now time.Time, grant *marks.NodeGrant) {
	conditions := d.Service.Status.Conditions
	if d.Change != nil && d.Change.Conditions != nil {
		conditions = *d.Change.Conditions
	}
	d.setConditions(marks.WithNodeGrant(conditions, grant, now))
}

// setFinalizer adds or removes a finalizer.
func (d *Decision) setFinalizer(name string, present bool) {
	c := d.change()
	// The list is never nil, since the patch must carry an empty one.
	finalizers := slices.DeleteFunc(append([]string{}, *cmp.Or(c.Finalizers, &d.Service.Finalizers)...), func(f string) bool { return f == name })
	if present {
		finalizers = append(finalizers, name)
	}
	c.Finalizers = &finalizers
}

// removeAgentMarks takes off the annotations and conditions that only a Service with addresses of its own has.
func (d *Decision) removeAgentMarks() {
	for _, key := range []string{
		marks.AnnotationAllocatedBy, marks.AnnotationSkipDAD, marks.AnnotationMetalLBPool,
		marks.AnnotationAnnouncing + "IPv4", marks.AnnotationAnnouncing + "IPv6",
	} {
		d.annotate(key, "")
	}
	d.setConditions(marks.WithoutAddresses(d.Service))
}

// removeAllMarks is for a Service that is no LoadBalancer any more. The API server has already cleared its addresses.
func (d *Decision) removeAllMarks() {
	if !marks.Served(d.Service) {
		d.setConditions(marks.WithoutAddresses(d.Service)) // A Service that waits for a lease has a condition, and no other mark.
		return
	}
	if record := marks.ReadAllocation(d.Service); record != nil {
		d.Removed = record.Addresses
	}
	d.removeAgentMarks()
	for _, key := range []string{marks.AnnotationAllocatedFrom, marks.AnnotationPoolType, marks.AnnotationAllocation} {
		d.annotate(key, "")
	}
}

// keepsReevaluate reports whether the Service has a re-evaluate annotation that must stay, since removing it
// would make the Service differ from its manifest. Such an annotation acts once.
func (a *Account) keepsReevaluate() bool {
	return a.Service.Annotations[marks.AnnotationReevaluate] == "true" && marks.InManifest(a.Service, marks.AnnotationReevaluate)
}

// consumeReevaluate removes a re-evaluate annotation, unless that must stay.
func (d *Decision) consumeReevaluate(a *Account) {
	if a.Service.Annotations[marks.AnnotationReevaluate] == "true" && !a.keepsReevaluate() {
		d.annotate(marks.AnnotationReevaluate, "")
	}
}

// writeAddresses makes the Change that gives a Service the addresses of d. request is the Fingerprint that they answer.
func (l *Ledger) writeAddresses(now time.Time, a *Account, d *Decision, request string) {
	switch {
	case len(d.addrs) > 0:
		d.annotate(marks.AnnotationAllocatedBy, marks.Brand)
		d.annotate(marks.AnnotationAllocation, l.newRecord(a, d, request).String())
		l.namePools(a, d)
		d.setConditions(marks.WithRoutes(a.Service, a.routes, now))
		if len(a.Service.Status.LoadBalancer.Ingress) != len(d.addrs) || len(without(d.addrs, a.inStatus)) > 0 {
			d.setAddresses(d.addrs)
		}
	case len(d.Removed) > 0:
		d.annotate(marks.AnnotationAllocation, marks.Allocation{Request: request, Reevaluated: a.keepsReevaluate()}.String())
		d.setAddresses(nil)
	case marks.ReadAllocation(a.Service) != nil && len(l.cfg.Announced(a.Service)) > 0:
		// Agents would announce the address in the status, which is not the Service's to have.
		d.annotate(marks.AnnotationAllocation, "")
		d.setAddresses(nil)
	case len(a.Service.Status.LoadBalancer.Ingress) > 0:
		return // Keep re-evaluate: it is what lets us replace another controller's address once one of ours is free.
	}
	d.consumeReevaluate(a)
}

// namePools sets the annotations that name the pools. While an address is in no pool they stay
// as they are, since agents go by them.
func (l *Ledger) namePools(a *Account, d *Decision) {
	pools := base.Map(d.addrs, func(addr netip.Addr) *model.Pool { return l.poolOf(a, addr) })
	if slices.Contains(pools, nil) {
		return
	}
	// PureLB repeats the name for each requested address, and only then.
	if req, _ := marks.ReadRequest(a.Service); len(req.Addresses) == 0 {
		pools = slices.Compact(pools)
	}
	first := pools[0]
	d.annotate(marks.AnnotationAllocatedFrom, strings.Join(base.Map(pools, func(p *model.Pool) string { return p.Name }), ", "))
	d.annotate(marks.AnnotationPoolType, first.Type)
	var skipDAD, metalLBPool string
	if first.SkipDAD {
		skipDAD = "true"
	}
	if first.RecordAs == marks.AnnotationMetalLBPool {
		metalLBPool = first.Name
	}
	d.annotate(marks.AnnotationSkipDAD, skipDAD)
	d.annotate(marks.AnnotationMetalLBPool, metalLBPool)
}

// newRecord returns the allocation record for the addresses of d, and adds their Sources' warnings to d.
// An address keeps the route that it had, unless a pool's range or a Source vouches for another.
func (l *Ledger) newRecord(a *Account, d *Decision, request string) marks.Allocation {
	record := marks.Allocation{Addresses: d.addrs, Request: request, Reevaluated: a.keepsReevaluate()}
	record.KeepSourceMarks(marks.ReadAllocation(a.Service))
	for _, addr := range d.addrs {
		route := netip.PrefixFrom(addr, addr.BitLen())
		if inRange, _ := l.cfg.Find(addr); inRange != nil {
			route = l.routeOf(a, addr)
		} else if at := slices.IndexFunc(a.routes, func(p netip.Prefix) bool { return p.Addr() == addr }); at >= 0 {
			route = a.routes[at]
		}
		if source := l.sources[l.originOf(addr).source]; source != nil {
			bits, warnings := source.Describe(addr, &record)
			d.Warnings = append(d.Warnings, warnings...)
			if pool := l.poolOf(a, addr); bits > 0 && pool != nil && pool.External() {
				route = netip.PrefixFrom(addr, bits)
			}
		}
		if !route.IsSingleIP() {
			record.Routes = append(record.Routes, route)
		}
	}
	a.routes = record.Routes
	d.hasSourceMarks = record.HasSourceMarks()
	return record
}

// routeOf returns the widest route that agents now advertise for addr, or a host route if they advertise none.
func (l *Ledger) routeOf(a *Account, addr netip.Addr) netip.Prefix {
	bits := addr.BitLen()
	for _, route := range l.cfg.Placement(a.Service, addr).Routes {
		bits = min(bits, route.Prefix.Bits())
	}
	return netip.PrefixFrom(addr, bits)
}
