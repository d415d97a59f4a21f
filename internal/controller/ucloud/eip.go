package ucloud

import (
	"cmp"
	"context"
	"slices"
	"time"

	"purelb/internal/base"
	"purelb/internal/model/marks"
)

const defaultBandwidth = 2 // Mbps

// ensureAddress gives an external load balancer of ours an EIP if it has none,
// and returns the load balancer as it then is.
func (p *pass) ensureAddress(ctx context.Context, lb *balancer) (*balancer, error) {
	switch {
	case len(lb.addresses(p.rec.Internal)) > 0:
		return lb, nil
	case p.rec.Origin != marks.OriginMade:
		return nil, p.noAddress(lb)
	case p.rec.Internal:
		return nil, wait("%s has no address yet", lb.id)
	}
	e, err := p.usableEIP(ctx, lb.id)
	if err == nil && e == nil {
		err = p.allocateEIP(ctx)
	}
	if err != nil {
		return nil, err
	}
	if e == nil || e.boundTo == "" {
		if err := p.cloud.bindEIP(ctx, p.rec.EIP.ID, lb.id); err != nil {
			return nil, err
		}
	}
	lb, err = p.reread(ctx, lb.id)
	if err == nil && len(lb.public) == 0 {
		return nil, wait("%s is not bound to %s yet", p.rec.EIP.ID, lb.id)
	}
	return lb, err
}

func (p *pass) noAddress(lb *balancer) error {
	if lb.kind == marks.ALB {
		return refuse("%s has no EIP: bind one in the console, or set %s to inner", lb.id, annotationPrefix+annType)
	}
	return refuse("%s has no address: bind an EIP to it in the console", lb.id)
}

// ownEIP returns the EIP that is ours to bind and release, and records it.
// It returns nil only once it is certain that there is none.
func (p *pass) ownEIP(ctx context.Context) (*eip, error) {
	t := &p.rec.EIP
	if t.ID != "" {
		e, err := p.cloud.eip(ctx, t.ID)
		switch {
		case err != nil:
			return nil, err
		case e == nil:
			if err := p.confirmGone(ctx, t, t.ID); err != nil {
				return nil, err
			}
		case !e.ofAnother(p.svc.UID):
			t.Missing = time.Time{}
			return e, p.save(ctx)
		}
		*t = marks.CloudResource{}
	}
	all, err := p.cloud.eips(ctx, "")
	if err != nil {
		return nil, err
	}
	e := base.Find(all, func(e *eip) bool { return e.of(p.svc.UID) })
	switch {
	case e != nil:
		*t = marks.CloudResource{ID: e.id, Quantity: t.Quantity}
	case p.mayBePending(t.Creating):
		return nil, wait("an allocation had no clear answer; looking for its EIP for up to %s", settleTime)
	default:
		*t = marks.CloudResource{}
	}
	return e, p.save(ctx)
}

// usableEIP is ownEIP, but gives up an EIP that the user has bound to something other than this load balancer.
func (p *pass) usableEIP(ctx context.Context, lbID string) (*eip, error) {
	e, err := p.ownEIP(ctx)
	if err == nil && e != nil && e.boundTo != "" && e.boundTo != lbID {
		return nil, p.giveUpEIP(ctx, e, "it is bound to "+e.boundTo)
	}
	return e, err
}

func (p *pass) allocateEIP(ctx context.Context) error {
	s := p.spec.eip
	s.payMode = cmp.Or(s.payMode, payBandwidth)
	s.chargeType = cmp.Or(s.chargeType, chargeMonth)
	s.operator = cmp.Or(s.operator, p.cloud.defaultOperator())
	s.quantity = periods(s.chargeType, s.quantity)
	if s.payMode == payShared {
		s.bandwidth = 0
	} else {
		s.bandwidth, s.share = cmp.Or(s.bandwidth, defaultBandwidth), ""
	}
	p.rec.EIP = marks.CloudResource{Quantity: s.quantity}
	return p.createOnce(ctx, &p.rec.EIP, "EIP", func(ctx context.Context) (string, error) {
		return p.cloud.allocateEIP(ctx, marksFor(p.svc, p.cloud.cluster), s)
	})
}

// syncEIP applies the EIP annotations. An absent one leaves the EIP as it is.
func (p *pass) syncEIP(ctx context.Context, lb *balancer) error {
	if p.rec.Internal || !slices.ContainsFunc(eipAnnotations, p.spec.has) {
		return nil
	}
	if !lb.hasEIP(p.rec.EIP.ID) {
		p.ignore(p.spec, "the EIP of "+lb.id+" is yours, so change it in the console", eipAnnotations...)
		return nil
	}
	e, err := p.ownEIP(ctx)
	if e == nil || err != nil {
		return err
	}
	want := p.spec.eip
	p.compareFixed(annEIPChargeType, want.chargeType, e.id, e.chargeType)
	p.compareFixed(annEIPOperator, want.operator, e.id, e.operator)
	if want.chargeType != chargeHourly && e.chargeType != chargeHourly {
		p.compareQuantity(annEIPQuantity, want.quantity, p.rec.EIP)
	}
	switch {
	case e.payMode == payShared || want.payMode == payShared:
		p.compareFixed(annEIPPayMode, want.payMode, e.id, e.payMode)
		p.compareFixed(annEIPShare, want.share, e.id, e.share)
		if want.payMode != payShared && want.bandwidth != 0 {
			p.ignore(p.spec, e.id+" has the bandwidth of its pool", annEIPBandwidth)
		}
	case want.payMode != "" && want.payMode != e.payMode:
		return p.cloud.setEIPPayMode(ctx, e.id, want.payMode, cmp.Or(want.bandwidth, e.bandwidth))
	case want.bandwidth != 0 && want.bandwidth != e.bandwidth:
		return p.cloud.resizeEIP(ctx, e.id, want.bandwidth)
	}
	return nil
}

// giveUpEIP hands an EIP to the user. Without our marks, no sweep will release it.
func (p *pass) giveUpEIP(ctx context.Context, e *eip, why string) error {
	if err := p.unmarkEIP(ctx, e); err != nil {
		return err
	}
	p.warn(reasonKept, "%s (%s) is now yours to pay for and release: %s", e.id, e.addr, why)
	p.rec.EIP = marks.CloudResource{}
	return p.save(ctx)
}

func (p *pass) unmarkEIP(ctx context.Context, e *eip) error {
	if !e.of(p.svc.UID) {
		return nil
	}
	return p.cloud.markEIP(ctx, e.id, keptMarks(p.svc))
}

// releaseEIP returns nil once a read shows that our EIP is gone, or is the user's.
func (p *pass) releaseEIP(ctx context.Context, lbID string) error {
	e, err := p.usableEIP(ctx, lbID)
	if e == nil || err != nil {
		return err
	}
	p.rec.EIP.Deleting = true
	if err := p.save(ctx); err != nil {
		return err
	}
	if e.boundTo != "" {
		if err := p.cloud.unbindEIP(ctx, e.id, lbID); err != nil {
			return err
		}
	}
	if err := p.cloud.releaseEIP(ctx, e.id); err != nil {
		return err
	}
	if err := confirmRemoved(ctx, p.cloud.eips, e.id, "released"); err != nil {
		return err
	}
	p.inform(reasonDeleted, "released EIP %s (%s)", e.id, e.addr)
	p.rec.EIP = marks.CloudResource{}
	return p.save(ctx)
}
