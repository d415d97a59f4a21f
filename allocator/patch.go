package allocator

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// annotationPatch returns the patch that gives svc these annotations, where "" means absent.
func annotationPatch(svc *corev1.Service, want map[string]string) *kube.ServicePatch {
	changes := map[string]*string{}
	for key, value := range want {
		switch old, present := svc.Annotations[key]; {
		case value == "" && present:
			changes[key] = nil
		case value != old:
			changes[key] = &value
		}
	}
	return &kube.ServicePatch{MetaPatch: kube.MetaPatch{Metadata: kube.Meta{ResourceVersion: svc.ResourceVersion, Annotations: changes}}}
}

func unlessEmpty(p *kube.ServicePatch) *kube.ServicePatch {
	if p.Status == nil && len(p.Metadata.Annotations) == 0 {
		return nil
	}
	return p
}

// releasePatch takes our marks off a Service that is no LoadBalancer any more. The API server has
// already cleared its status.
func releasePatch(svc *corev1.Service) (patch *kube.ServicePatch, released []netip.Addr) {
	if !marks.Marked(svc) {
		return nil, nil
	}
	if record := marks.ReadAllocation(svc); record != nil {
		released = record.Addresses
	}
	return annotationPatch(svc, map[string]string{
		marks.AnnotationAllocatedBy: "", marks.AnnotationAllocatedFrom: "", marks.AnnotationAllocation: "",
		marks.AnnotationPoolType: "", marks.AnnotationSkipDAD: "", marks.AnnotationMetalLBPool: "",
		marks.AnnotationAnnouncing + "IPv4": "", marks.AnnotationAnnouncing + "IPv6": "",
	}), released
}

// servePatch returns what gives a Service these addresses, or nil if it has them.
func (l *ledger) servePatch(a *account, addrs []netip.Addr, request string) *kube.ServicePatch {
	want := map[string]string{}
	if a.svc.Annotations[marks.AnnotationReevaluate] == "true" {
		want[marks.AnnotationReevaluate] = ""
	}
	if len(addrs) == 0 {
		return l.emptyPatch(a, want)
	}
	want[marks.AnnotationAllocatedBy] = marks.Brand
	want[marks.AnnotationAllocation] = marks.Allocation{Addresses: addrs, Request: request, Routes: l.routes(a, addrs), NetBox: l.netBoxRecords(a, addrs)}.String()
	l.describePools(a, addrs, want)

	patch := annotationPatch(a.svc, want)
	if len(a.svc.Status.LoadBalancer.Ingress) != len(addrs) || len(without(addrs, a.shown)) > 0 {
		patch.Status = &kube.IngressPatch{}
		for _, addr := range addrs {
			entry := corev1.LoadBalancerIngress{IP: addr.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)}
			patch.Status.LoadBalancer.Ingress = append(patch.Status.LoadBalancer.Ingress, entry)
		}
	}
	return unlessEmpty(patch)
}

// emptyPatch is servePatch for a Service that gets no address.
func (l *ledger) emptyPatch(a *account, want map[string]string) *kube.ServicePatch {
	if marks.ReadAllocation(a.svc) != nil && len(l.cfg.Announced(a.svc)) > 0 {
		// It shows a contested address as ours.
		want[marks.AnnotationAllocation] = ""
		patch := annotationPatch(a.svc, want)
		patch.Status = &kube.IngressPatch{}
		return patch
	}
	if len(a.svc.Status.LoadBalancer.Ingress) > 0 {
		return nil // Until there is an address, re-evaluate is our only leave to replace another's.
	}
	return unlessEmpty(annotationPatch(a.svc, want))
}

// describePools adds the annotations that name the pools. While an address is in no pool they stay
// as they are, since agents go by them.
func (l *ledger) describePools(a *account, addrs []netip.Addr, want map[string]string) {
	var names []string
	for _, addr := range addrs {
		pool := l.poolOf(a, addr)
		if pool == nil {
			return
		}
		names = append(names, pool.Name)
	}
	// PureLB repeats the name for each requested address, and only then.
	if req, _ := marks.ReadRequest(a.svc); len(req.Addresses) == 0 {
		names = slices.Compact(names)
	}
	first := l.poolOf(a, addrs[0])
	want[marks.AnnotationAllocatedFrom] = strings.Join(names, ", ")
	want[marks.AnnotationPoolType] = first.Type
	if want[marks.AnnotationSkipDAD] = ""; first.SkipDAD {
		want[marks.AnnotationSkipDAD] = "true"
	}
	if want[marks.AnnotationMetalLBPool] = ""; first.RecordAs != "" {
		want[first.RecordAs] = first.Name
	}
}

// routes returns the prefix of each address whose route is wider than itself. One that has outlived
// its pool keeps the route that it had, whatever its annotation has been edited to say.
func (l *ledger) routes(a *account, addrs []netip.Addr) []netip.Prefix {
	wide := []netip.Prefix{}
	for _, addr := range addrs {
		if pool, r := l.poolOf(a, addr), l.outside.records[addr]; r != nil && pool != nil && pool.NetBox != nil {
			if bits := pool.NetBox.RouteBits(addr, r.Address.Bits()); bits < addr.BitLen() {
				wide = append(wide, netip.PrefixFrom(addr, bits))
			}
		} else if pool == nil && a.routes != nil {
			wide = append(wide, slices.DeleteFunc(slices.Clone(a.routes), func(p netip.Prefix) bool { return p.Addr() != addr })...)
		} else if routes := l.cfg.Placement(a.svc, addr).Routes; len(routes) == 1 && !routes[0].Prefix.IsSingleIP() {
			wide = append(wide, routes[0].Prefix)
		}
	}
	a.routes = wide
	return wide
}
