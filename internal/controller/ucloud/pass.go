package ucloud

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model/marks"
)

// pass brings the cloud in line with one Service, once.
type pass struct {
	*Controller
	cloud *cloud
	svc   *corev1.Service
	spec  *spec
	// rec is written to the Service by save.
	rec record
	// audit asks for a search for twins, which costs full listings.
	audit bool
	// warnings become Events when the pass ends.
	warnings []event
}

type event struct{ reason, message string }

func (p *pass) warn(reason, format string, args ...any) {
	if w := (event{reason, fmt.Sprintf(format, args...)}); !slices.Contains(p.warnings, w) {
		p.warnings = append(p.warnings, w)
	}
}

func (p *pass) inform(reason, format string, args ...any) {
	p.report(p.svc, corev1.EventTypeNormal, event{reason, fmt.Sprintf(format, args...)})
}

func (p *pass) run(ctx context.Context) error {
	p.rec, _ = readRecord(p.svc)
	if p.rec.Version > recordVersion {
		return refuse("annotation %s has version %d and this release reads %d: upgrade purelb, or remove the annotation", recordAnnotation, p.rec.Version, recordVersion)
	}
	if p.rec.Scope != "" && p.rec.Scope != p.cloud.scope() {
		return refuse("the load balancer is in %s but %s and %s say %q: set them back, or remove the annotation %s to start afresh",
			safetext.Quote(p.rec.Scope), keyRegion, keyProject, p.cloud.scope(), recordAnnotation)
	}
	var invalid error
	p.spec, invalid = parseSpec(p.svc)
	if err := p.verifyRecord(ctx); err != nil {
		return err
	}
	leaving := p.svc.DeletionTimestamp != nil || !p.wants(p.svc)
	switch foreign := p.rec == (record{}) && p.spec.onNLB(); {
	case foreign && leaving:
		p.warn(reasonKept, "NLB is not supported: if this Service has one, delete it and its EIP in the console")
		return p.store(ctx, false)
	case foreign: // No listing of ours would show it, and that must not read as "gone".
		return invalid
	case leaving:
		return p.leave(ctx)
	}
	lb, err := p.current(ctx)
	if err != nil {
		return err
	}
	err = invalid
	if err == nil {
		err = p.serve(ctx, lb)
	}
	if is[refusal](err) && lb != nil && lb.id == p.rec.LB.ID {
		return errors.Join(err, p.keepServing(ctx, lb))
	}
	return err
}

// serve makes the Service's load balancer match it. lb is the one that it is on now, if any.
func (p *pass) serve(ctx context.Context, lb *balancer) error {
	lb, err := p.choose(ctx, lb)
	if err != nil {
		return err
	}
	p.rec.LB.Deleting, p.rec.EIP.Deleting = false, false // A move may have been called off.
	p.rec.Direct, p.rec.RemoveCordoned = p.spec.direct, p.spec.removeCordoned
	p.noteUnreported(lb)
	if err := p.save(ctx); err != nil {
		return err
	}
	p.checkFixed(lb)
	want, err := p.spec.planFor(p.svc, p.rec.Kind, p.rec.Internal)
	if err != nil {
		return err
	}
	for _, text := range want.ignored {
		p.warn(reasonIgnored, "%s", text)
	}
	if want.exposed != "" {
		p.warn(reasonExposed, "%s", want.exposed)
	}
	// The firewall comes before the address, and the address before listeners.
	settingsErr := p.syncFirewall(ctx, lb)
	if settingsErr != nil && len(p.svc.Status.LoadBalancer.Ingress) == 0 {
		return settingsErr
	}
	lb, err = p.ensureAddress(ctx, lb)
	if err != nil {
		return err
	}
	err = p.syncListeners(ctx, lb, want.frontends)
	if is[refusal](err) {
		return err
	}
	return errors.Join(settingsErr, err, p.syncEIP(ctx, lb), p.removeTwins(ctx))
}

// choose returns the load balancer that the Service is to be on, and moves it there.
func (p *pass) choose(ctx context.Context, lb *balancer) (*balancer, error) {
	id := p.spec.id
	switch {
	case lb != nil && id == lb.id:
		if p.rec.Tenure != made {
			p.rec.Tenure, p.rec.EIP = named, tracked{}
		}
		return lb, nil
	case id != "":
		return p.moveTo(ctx, lb, id)
	case lb != nil && p.rec.Tenure != named:
		return lb, p.reclaim(ctx, lb)
	}
	if _, err := p.spec.planFor(p.svc, p.spec.impliedKind(), p.spec.internal); err != nil {
		return nil, err
	}
	if lb != nil {
		if err := p.vacate(ctx, lb); err != nil {
			return nil, err
		}
	}
	return p.create(ctx)
}

// keepServing lets the backends of a refused Service follow the cluster, and changes nothing else.
func (p *pass) keepServing(ctx context.Context, lb *balancer) error {
	if p.spec.invalid[annDirect] {
		p.spec.direct = p.rec.Direct
	}
	if p.spec.invalid[annRemoveCordoned] {
		p.spec.removeCordoned = p.rec.RemoveCordoned
	}
	defer p.writers.lock(lb.id)()
	all, err := lb.listeners(ctx)
	if err != nil {
		return err
	}
	return p.syncBackends(ctx, lb, all)
}

func (p *pass) syncFirewall(ctx context.Context, lb *balancer) error {
	switch firewall := p.spec.firewall; {
	case firewall == "" || slices.Contains(lb.firewalls, firewall):
	case p.rec.Tenure == made:
		return p.cloud.grantFirewall(ctx, firewall, lb.id)
	default:
		p.warn(reasonIgnored, "%s has no effect: %s is yours, so set its firewall in the console", p.spec.quote(annFirewall), lb.id)
	}
	return nil
}

// save stores the record, the ID and the finalizer on the Service, if they
// changed. It fails if anyone else wrote the Service since it was read, which
// is what stops two controllers from both creating.
func (p *pass) save(ctx context.Context) error {
	return p.store(ctx, p.svc.DeletionTimestamp == nil || slices.Contains(p.svc.Finalizers, finalizer))
}

func (p *pass) store(ctx context.Context, finalize bool) error {
	next := p.svc.DeepCopy()
	if next.Annotations == nil {
		next.Annotations = map[string]string{}
	}
	delete(next.Annotations, recordAnnotation)
	if p.rec != (record{}) {
		p.rec.Version, p.rec.UID, p.rec.Scope = recordVersion, p.svc.UID, p.cloud.scope()
		text, err := json.Marshal(sealed{p.rec, p.cloud.seal(p.rec)})
		if err != nil {
			return fmt.Errorf("encode the record: %w", err)
		}
		next.Annotations[recordAnnotation] = string(text)
	}
	switch {
	case p.rec.Tenure == made && p.rec.LB.ID != "":
		next.Annotations[annotationPrefix+annProvisioned] = p.rec.LB.ID
	case p.rec.LB.Missing.IsZero(): // While it is missing, the annotation may be all that names it.
		delete(next.Annotations, annotationPrefix+annProvisioned)
	}
	if !finalize {
		next.Finalizers = slices.DeleteFunc(next.Finalizers, func(f string) bool { return f == finalizer })
	} else if !slices.Contains(next.Finalizers, finalizer) {
		next.Finalizers = append(next.Finalizers, finalizer)
	}
	if equality.Semantic.DeepEqual(next.ObjectMeta, p.svc.ObjectMeta) {
		return nil
	}
	saved, err := p.cluster.saveMetadata(ctx, next)
	if err != nil {
		return fmt.Errorf("save the record on the Service: %w", err)
	}
	p.svc = saved
	return nil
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
	if p.rec.Kind == ULB4 {
		mode = corev1.LoadBalancerIPModeVIP
	}
	var ingress []corev1.LoadBalancerIngress
	for _, addr := range addrs {
		ingress = append(ingress, corev1.LoadBalancerIngress{IP: addr.String(), IPMode: &mode})
	}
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
			(equality.Semantic.DeepEqual(have.IPMode, want.IPMode) || have.IPMode == nil && p.noIPMode.Load())
	}
	if slices.EqualFunc(p.svc.Status.LoadBalancer.Ingress, ingress, same) {
		return nil
	}
	next := p.svc.DeepCopy()
	next.Status.LoadBalancer.Ingress = ingress
	saved, err := p.cluster.saveStatus(ctx, next)
	if err != nil {
		return fmt.Errorf("write the Service's status: %w", err)
	}
	if got := saved.Status.LoadBalancer.Ingress; len(got) > 0 {
		p.noIPMode.Store(got[0].IPMode == nil)
	}
	p.svc = saved
	return nil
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
	conditions := marks.WithCloudFault(p.svc, fault.reason, fault.message, p.now())
	if conditions == nil {
		return nil
	}
	return p.cluster.saveConditions(ctx, p.svc, *conditions)
}

// stamp is the time as the record holds it.
func (p *pass) stamp() time.Time { return p.now().UTC().Truncate(time.Second) }

// unsettled reports whether something begun at t may still be under way.
func (p *pass) unsettled(t time.Time) bool { return !t.IsZero() && p.now().Sub(t) < settleTime }
