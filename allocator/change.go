package allocator

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// annotationChange returns the Change that gives svc these annotations, where "" means absent.
func annotationChange(svc *corev1.Service, want map[string]string) *Change {
	c := &Change{Version: svc.ResourceVersion, Annotations: map[string]*string{}}
	for key, value := range want {
		switch old, present := svc.Annotations[key]; {
		case value == "" && present:
			c.Annotations[key] = nil
		case value != old:
			c.Annotations[key] = &value
		}
	}
	return c
}

// withAddresses makes c replace the addresses in the status.
func (c *Change) withAddresses(addrs []netip.Addr) *Change {
	c.Ingress = new([]corev1.LoadBalancerIngress)
	for _, addr := range addrs {
		*c.Ingress = append(*c.Ingress, corev1.LoadBalancerIngress{IP: addr.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)})
	}
	return c
}

// withFinalizer adds or removes a finalizer, along with the rest of c, which may be nil.
func (c *Change) withFinalizer(svc *corev1.Service, name string, present bool) *Change {
	c = cmp.Or(c, annotationChange(svc, nil))
	finalizers := slices.DeleteFunc(append([]string{}, *cmp.Or(c.Finalizers, &svc.Finalizers)...), func(f string) bool { return f == name })
	if present {
		finalizers = append(finalizers, name)
	}
	c.Finalizers = &finalizers
	return c
}

func (c *Change) unlessEmpty() *Change {
	if c.Ingress == nil && c.Conditions == nil && len(c.Annotations) == 0 {
		return nil
	}
	return c
}

// withoutOurAnnotations returns the argument of annotationChange that removes all that we write on a Service.
func withoutOurAnnotations() map[string]string {
	return map[string]string{
		marks.AnnotationAllocatedBy: "", marks.AnnotationAllocatedFrom: "", marks.AnnotationAllocation: "",
		marks.AnnotationPoolType: "", marks.AnnotationSkipDAD: "", marks.AnnotationMetalLBPool: "",
		marks.AnnotationAnnouncing + "IPv4": "", marks.AnnotationAnnouncing + "IPv6": "",
	}
}

// releaseChange takes our marks off a Service that is no LoadBalancer any more. The API server has
// already cleared its status.
func releaseChange(svc *corev1.Service) (change *Change, released []netip.Addr) {
	if !marks.Served(svc) {
		return nil, nil
	}
	if record := marks.ReadAllocation(svc); record != nil {
		released = record.Addresses
	}
	change = annotationChange(svc, withoutOurAnnotations())
	change.Conditions = marks.WithoutAddresses(svc)
	return change, released
}

// serveChange returns what gives a Service the addresses of d, or nil if it has them.
func (l *Ledger) serveChange(now time.Time, a *Account, d *Decision, request string) *Change {
	want := map[string]string{}
	a.consumeReevaluate(want)
	if len(d.addrs) == 0 {
		if len(d.Removed) == 0 {
			return l.unservedChange(a, want)
		}
		want[marks.AnnotationAllocation] = marks.Allocation{Request: request, Reevaluated: a.keepsReevaluate()}.String()
		return annotationChange(a.Service, want).withAddresses(nil)
	}
	want[marks.AnnotationAllocatedBy] = marks.Brand
	want[marks.AnnotationAllocation] = l.newRecord(a, d, request).String()
	l.describePools(a, d.addrs, want)

	change := annotationChange(a.Service, want)
	change.Conditions = marks.WithRoutes(a.Service, a.routes, now)
	if len(a.Service.Status.LoadBalancer.Ingress) != len(d.addrs) || len(without(d.addrs, a.shown)) > 0 {
		return change.withAddresses(d.addrs)
	}
	return change.unlessEmpty()
}

// keepsReevaluate reports whether the Service has a re-evaluate annotation that must stay, since removing it
// would make the Service differ from its manifest. Such an annotation acts once.
func (a *Account) keepsReevaluate() bool {
	return a.Service.Annotations[marks.AnnotationReevaluate] == "true" && marks.InManifest(a.Service, marks.AnnotationReevaluate)
}

// consumeReevaluate adds to want the removal of a re-evaluate annotation, unless that must stay.
func (a *Account) consumeReevaluate(want map[string]string) {
	if a.Service.Annotations[marks.AnnotationReevaluate] == "true" && !a.keepsReevaluate() {
		want[marks.AnnotationReevaluate] = ""
	}
}

// unservedChange is serveChange for a Service that gets no address.
func (l *Ledger) unservedChange(a *Account, want map[string]string) *Change {
	if marks.ReadAllocation(a.Service) != nil && len(l.cfg.Announced(a.Service)) > 0 {
		// Agents would announce the address in its status, which is not the Service's to have.
		want[marks.AnnotationAllocation] = ""
		return annotationChange(a.Service, want).withAddresses(nil)
	}
	if len(a.Service.Status.LoadBalancer.Ingress) > 0 {
		return nil // Keep re-evaluate: it is what lets us replace another controller's address once one of ours is free.
	}
	return annotationChange(a.Service, want).unlessEmpty()
}

// describePools adds the annotations that name the pools. While an address is in no pool they stay
// as they are, since agents go by them.
func (l *Ledger) describePools(a *Account, addrs []netip.Addr, want map[string]string) {
	var names []string
	for _, addr := range addrs {
		pool := l.poolOf(a, addr)
		if pool == nil {
			return
		}
		names = append(names, pool.Name)
	}
	// PureLB repeats the name for each requested address, and only then.
	if req, _ := marks.ReadRequest(a.Service); len(req.Addresses) == 0 {
		names = slices.Compact(names)
	}
	first := l.poolOf(a, addrs[0])
	want[marks.AnnotationAllocatedFrom] = strings.Join(names, ", ")
	want[marks.AnnotationPoolType] = first.Type
	want[marks.AnnotationSkipDAD], want[marks.AnnotationMetalLBPool] = "", ""
	if first.SkipDAD {
		want[marks.AnnotationSkipDAD] = "true"
	}
	if first.RecordAs != "" {
		want[first.RecordAs] = first.Name
	}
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
