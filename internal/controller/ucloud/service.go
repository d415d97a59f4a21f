package ucloud

import (
	"cmp"
	"context"
	"encoding/json"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// patch writes to the Service, and keeps the result for the pass's next write.
func (p *pass) patch(ctx context.Context, what string, patch kube.ServicePatch) error {
	saved, err := p.cluster.patch(ctx, p.svc, patch)
	if err == nil {
		p.svc = saved
	}
	return wrap(err, "%s", what)
}

// save stores the record, the ID and the finalizer on the Service, if they
// changed. It fails if anyone else wrote the Service since it was read, which
// is what stops two controllers from both creating.
func (p *pass) save(ctx context.Context) error {
	return p.store(ctx, p.svc.DeletionTimestamp == nil || slices.Contains(p.svc.Finalizers, finalizer))
}

// store is save with the choice of whether the Service has our finalizer.
func (p *pass) store(ctx context.Context, finalize bool) error {
	var text []byte
	if p.rec != (marks.CloudRecord{}) {
		p.rec.Version, p.rec.UID, p.rec.Scope = recordVersion, p.svc.UID, p.cloud.scope()
		text, _ = json.Marshal(sealed{p.rec, p.cloud.seal(p.rec)}) // A record always encodes.
	}
	old := p.svc.Annotations
	var provisioned string
	switch {
	case p.rec.Origin == marks.OriginMade && p.rec.LB.ID != "":
		provisioned = p.rec.LB.ID
	case !p.rec.LB.Missing.IsZero(): // The annotation may be all that names the missing load balancer.
		provisioned = old[provisionedAnnotation]
	}
	hasFinalizer := slices.Contains(p.svc.Finalizers, finalizer)
	if string(text) == old[recordAnnotation] && provisioned == old[provisionedAnnotation] && finalize == hasFinalizer {
		return nil
	}
	var patch kube.ServicePatch
	patch.Metadata.Annotations = map[string]*string{recordAnnotation: nonZero(string(text)), provisionedAnnotation: nonZero(provisioned)}
	if !finalize {
		patch.Metadata.Finalizers = new(base.Filter(p.svc.Finalizers, func(f string) bool { return f != finalizer }))
		// No pass follows this write, so it must also remove the fault's condition.
		patch.Status = p.faultStatus(event{})
	} else if !hasFinalizer {
		patch.Metadata.Finalizers = new(append(slices.Clone(p.svc.Finalizers), finalizer))
	}
	return p.patch(ctx, "save the record on the Service", patch)
}

func (p *pass) published() []netip.Addr { return marks.StatusAddresses(p.svc) }

// publish writes the status. Addresses that it has already keep their place.
func (p *pass) publish(ctx context.Context, addrs []netip.Addr) error {
	old := p.published()
	position := func(a netip.Addr) uint { return uint(slices.Index(old, a)) } // -1 wraps, to sort last.
	slices.SortFunc(addrs, func(a, b netip.Addr) int { return cmp.Or(cmp.Compare(position(a), position(b)), a.Compare(b)) })

	// A ULB4 delivers packets still addressed to it, which kube-proxy takes only
	// in VIP mode. In that mode pods would bypass a proxy, and its TLS.
	mode := corev1.LoadBalancerIPModeProxy
	if p.rec.Kind == marks.ULB4 {
		mode = corev1.LoadBalancerIPModeVIP
	}
	ingress := base.Map(addrs, func(addr netip.Addr) corev1.LoadBalancerIngress {
		return corev1.LoadBalancerIngress{IP: addr.String(), IPMode: &mode}
	})
	if err := p.setIngress(ctx, ingress); err != nil {
		return err
	}
	if !slices.Equal(old, addrs) {
		p.inform(reasonReady, "%s %s serves this Service at %v", p.rec.Kind, p.rec.LB.ID, addrs)
	}
	return nil
}

func (p *pass) setIngress(ctx context.Context, ingress []corev1.LoadBalancerIngress) error {
	// An API server that predates ipMode drops it, and would be written to for ever.
	same := func(have, want corev1.LoadBalancerIngress) bool {
		return have.IP == want.IP && have.Hostname == "" &&
			(ptr.Equal(have.IPMode, want.IPMode) || have.IPMode == nil && p.noIPMode.Load())
	}
	if slices.EqualFunc(p.svc.Status.LoadBalancer.Ingress, ingress, same) {
		return nil
	}
	var status kube.IngressPatch
	status.LoadBalancer.Ingress = ingress
	err := p.patch(ctx, "write the Service's status", kube.ServicePatch{Status: &status})
	if got := p.svc.Status.LoadBalancer.Ingress; err == nil && len(got) > 0 {
		p.noIPMode.Store(got[0].IPMode == nil)
	}
	return err
}

// saveFault puts the gravest of the pass's faults in the status of a Service that has an address, which would
// otherwise look served. A pass that stopped early, and found no fault, leaves the last one there.
func (p *pass) saveFault(ctx context.Context, finished bool) error {
	var fault event
	for _, reason := range faultReasons {
		fault = cmp.Or(fault, base.Find(p.warnings, func(e event) bool { return e.reason == reason }))
	}
	if len(p.svc.Status.LoadBalancer.Ingress) == 0 {
		fault = event{}
	} else if fault == (event{}) && !finished {
		return nil
	}
	status := p.faultStatus(fault)
	if status == nil {
		return nil
	}
	return kube.IgnoreNotFound(p.patch(ctx, "write the Service's condition", kube.ServicePatch{Status: status}))
}

// faultStatus returns the status with this fault, or with none for the zero event. It returns nil if nothing would change.
func (p *pass) faultStatus(fault event) *kube.IngressPatch {
	status := &kube.IngressPatch{Conditions: marks.WithCloudFault(p.svc, fault.reason, fault.message, p.now())}
	if status.Conditions == nil {
		return nil
	}
	status.LoadBalancer.Ingress = p.svc.Status.LoadBalancer.Ingress
	return status
}
