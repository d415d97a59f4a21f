package ucloud

import (
	"cmp"
	"context"
	"errors"
	"time"

	"purelb/internal/model/marks"
)

// choose returns the load balancer that the Service is to be on, and moves it there.
func (p *pass) choose(ctx context.Context, lb *balancer) (*balancer, error) {
	id := p.spec.id
	switch {
	case lb != nil && id == lb.id:
		if p.rec.Origin != marks.OriginMade {
			p.rec.Origin, p.rec.EIP = marks.OriginNamed, marks.CloudResource{}
		}
		return lb, nil
	case id != "":
		return p.moveTo(ctx, lb, id)
	case lb != nil && p.rec.Origin != marks.OriginNamed:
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

// create makes the Service's load balancer. The caller has made sure that there is none.
func (p *pass) create(ctx context.Context) (*balancer, error) {
	s := p.spec
	o := order{
		cloudMarks: marksFor(p.svc, p.cloud.cluster), kind: s.impliedKind(), internal: s.internal,
		subnet: cmp.Or(s.subnet, p.cloud.subnet), firewall: s.firewall, chargeType: cmp.Or(s.chargeType, chargeMonth),
	}
	create := p.cloud.createULB
	if o.kind == marks.ALB {
		create, o.quantity = p.cloud.createALB, periods(o.chargeType, s.quantity)
	}
	p.rec = marks.CloudRecord{Kind: o.kind, Internal: o.internal, Origin: marks.OriginMade, LB: marks.CloudResource{Quantity: o.quantity}, EIP: p.rec.EIP}
	err := p.createOnce(ctx, &p.rec.LB, string(o.kind), func(ctx context.Context) (string, error) { return create(ctx, o) })
	if err != nil {
		return nil, err
	}
	return p.reread(ctx, p.rec.LB.ID)
}

// periods returns how many months or years to buy.
func periods(chargeType string, quantity int) int {
	if chargeType == chargeHourly {
		return 0
	}
	return cmp.Or(quantity, 1)
}

// createOnce sends a create that must never be repeated blindly. The attempt is
// recorded on the Service before the call is sent, and stays there unless the outcome is known.
func (p *pass) createOnce(ctx context.Context, t *marks.CloudResource, what string, create func(context.Context) (string, error)) error {
	sendCtx, cancel := context.WithTimeout(ctx, sendTime)
	defer cancel()
	t.Creating = p.timestamp()
	if err := p.save(ctx); err != nil {
		return err
	}
	id, err := create(sendCtx)
	if err != nil && !didNothing(err) {
		return err
	}
	t.ID, t.Creating = id, time.Time{}
	if err == nil {
		p.inform(reasonCreated, "created %s %s", what, id)
	}
	return errors.Join(err, p.save(ctx))
}

// reread returns a load balancer that we have just written to.
func (p *pass) reread(ctx context.Context, id string) (*balancer, error) {
	lb, err := p.cloud.balancer(ctx, id)
	if err == nil && lb == nil {
		return nil, wait("the cloud does not list %s yet", id)
	}
	return lb, err
}

// moveTo puts the Service on the load balancer that the user names. It leaves
// the old one only once the new one is known to fit.
func (p *pass) moveTo(ctx context.Context, old *balancer, id string) (*balancer, error) {
	lb, err := p.cloud.balancer(ctx, id)
	if err != nil {
		return nil, err
	}
	if lb == nil {
		return nil, refuse("%s: no such load balancer in %s; correct the ID, or remove the annotation to have one created", p.spec.quote(annID), p.cloud.scope())
	}
	rec := marks.CloudRecord{Kind: cmp.Or(lb.kind, p.spec.impliedKind()), Internal: lb.internal, Origin: marks.OriginNamed, LB: marks.CloudResource{ID: id}}
	if lb.kind == marks.ALB {
		rec.Internal = len(lb.public) == 0 && p.spec.internal
	}
	if err := p.checkNamed(ctx, lb, rec); err != nil {
		return nil, err
	}
	if err := p.vacate(ctx, old); err != nil {
		return nil, err
	}
	p.rec = rec
	return lb, nil
}

// checkNamed refuses a load balancer that the user names if the Service does not fit on it.
func (p *pass) checkNamed(ctx context.Context, lb *balancer, rec marks.CloudRecord) error {
	s := p.spec
	switch {
	case !lb.of(p.svc.UID) && (lb.managed(p.cloud.cluster) || p.madeForAnother(lb.id)):
		return refuse("%s: a controller made that load balancer for another Service and would delete it; create one in the console and name that", s.quote(annID))
	case lb.vpc != "" && lb.vpc != p.cloud.vpc:
		return refuse("%s: that load balancer is in %s; name one in the cluster's VPC, %s", s.quote(annID), lb.vpc, p.cloud.vpc)
	case s.kind != "" && s.kind != rec.Kind:
		return refuse("%s: %s is of kind %s; remove the annotation, or name another load balancer", s.quote(annListenType), lb.id, rec.Kind)
	case s.has(annType) && s.internal != rec.Internal:
		return refuse("%s: %s is %s; correct the annotation, or name another load balancer", s.quote(annType), lb.id, modeName(rec.Internal))
	case len(lb.addresses(rec.Internal)) == 0:
		return p.noAddress(lb)
	}
	want, err := s.planFor(p.svc, rec.Kind, rec.Internal)
	if err != nil {
		return err
	}
	all, err := lb.listeners(ctx)
	if err != nil {
		return err
	}
	return p.checkPorts(lb, all, want.frontends)
}

// madeForAnother finds the owner of a load balancer whose marks were edited away.
func (p *pass) madeForAnother(id string) bool {
	for _, svc := range p.cluster.services() {
		if r, ok := marks.ReadCloudRecord(svc); ok && r.LB.ID == id && r.Origin == marks.OriginMade && svc.UID != p.svc.UID && p.cloud.wrote(svc) {
			return true
		}
	}
	return false
}
