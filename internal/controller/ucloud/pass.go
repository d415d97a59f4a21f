package ucloud

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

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
	rec marks.CloudRecord
	// audit asks for a search for duplicates, which costs full listings.
	audit bool
	// warnings become Events when the pass ends.
	warnings
}

func (p *pass) inform(reason, format string, args ...any) {
	p.report(p.svc, corev1.EventTypeNormal, event{reason, fmt.Sprintf(format, args...)})
}

func (p *pass) run(ctx context.Context) error {
	p.rec, _ = marks.ReadCloudRecord(p.svc)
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
	switch onNLB := p.rec == (marks.CloudRecord{}) && p.spec.onNLB(); {
	case onNLB && leaving:
		p.warn(reasonKept, "NLB is not supported: if this Service has one, delete it and its EIP in the console")
		return p.store(ctx, false)
	case onNLB: // No listing of ours would show an NLB, and that must not read as "gone".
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
	p.warnings = append(p.warnings, want.warnings...)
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
	return errors.Join(settingsErr, err, p.syncEIP(ctx, lb), p.removeDuplicates(ctx))
}

// keepServing lets the backends of a refused Service follow the cluster, and changes nothing else.
func (p *pass) keepServing(ctx context.Context, lb *balancer) error {
	if p.spec.invalid[annDirect] {
		p.spec.direct = p.rec.Direct
	}
	if p.spec.invalid[annRemoveCordoned] {
		p.spec.removeCordoned = p.rec.RemoveCordoned
	}
	defer p.lockBalancer(lb.id)()
	all, err := lb.listeners(ctx)
	if err != nil {
		return err
	}
	return p.syncBackends(ctx, lb, all)
}

func (p *pass) syncFirewall(ctx context.Context, lb *balancer) error {
	switch firewall := p.spec.firewall; {
	case firewall == "" || slices.Contains(lb.firewalls, firewall):
	case p.rec.Origin == marks.OriginMade:
		return p.cloud.grantFirewall(ctx, firewall, lb.id)
	default:
		p.ignore(p.spec, lb.id+" is yours, so set its firewall in the console", annFirewall)
	}
	return nil
}

// timestamp is the time as the record holds it.
func (p *pass) timestamp() time.Time { return p.now().UTC().Truncate(time.Second) }

// mayBePending reports whether a call that was made at t may still take effect.
func (p *pass) mayBePending(t time.Time) bool { return !t.IsZero() && p.now().Sub(t) < settleTime }
