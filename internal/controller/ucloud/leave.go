package ucloud

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
)

// leave ends the cloud's part in a Service. If the Service is being deleted, so
// is what was made for it. If the Service only changed its type, or asked for a pool,
// the load balancer is kept: people change the type to hold on to an address.
func (p *pass) leave(ctx context.Context) error {
	lb, err := p.current(ctx)
	if err != nil {
		return err
	}
	if p.svc.DeletionTimestamp != nil && p.svc.Spec.Type == corev1.ServiceTypeLoadBalancer {
		err = p.vacate(ctx, lb)
	} else {
		err = p.keep(ctx, lb)
	}
	if err != nil {
		return err
	}
	return p.store(ctx, false)
}

// vacate takes the Service off lb, which may be nil, and deletes what was made for it.
func (p *pass) vacate(ctx context.Context, lb *balancer) error {
	var err error
	switch {
	case lb != nil:
		err = p.dismantle(ctx, lb)
	case p.rec.EIP != marks.CloudResource{}:
		err = p.releaseEIP(ctx, "")
	}
	if err != nil {
		return err
	}
	// The status goes first, or a search would find the old load balancer by its address.
	if err := p.unpublish(ctx, lb); err != nil {
		return err
	}
	p.rec = marks.CloudRecord{}
	return nil
}

// unpublish clears the status, unless a pool's address has already replaced ours.
func (p *pass) unpublish(ctx context.Context, lb *balancer) error {
	if p.wants(p.svc) || lb != nil && (p.showsAny(lb, false) || p.showsAny(lb, true)) {
		return p.setIngress(ctx, nil)
	}
	return nil
}

// dismantle removes the Service's listeners, and then lb and its EIP if they were made for the Service alone.
func (p *pass) dismantle(ctx context.Context, lb *balancer) error {
	defer p.lockBalancer(lb.id)()
	others, err := p.removeListeners(ctx, lb)
	switch {
	case err != nil:
		return err
	case p.rec.Origin != marks.OriginMade:
		if p.rec.Origin != marks.OriginNamed {
			p.warn(reasonKept, "%s stays, because it may be yours: delete it and its EIP in the console if you do not need them", lb.id)
		}
		return nil
	case others > 0:
		return p.giveUp(ctx, lb, "it has a listener that is not this Service's")
	}
	ownID := p.rec.EIP.ID
	if !p.rec.Internal {
		if err := p.releaseEIP(ctx, lb.id); err != nil {
			return err
		}
	}
	for _, bound := range lb.public {
		// Deleting an ALB is not known to spare a user's EIP, as deleting a ULB does.
		if lb.kind == marks.ALB && bound.eip != ownID {
			if err := p.cloud.unbindEIP(ctx, bound.eip, lb.id); err != nil {
				return err
			}
		}
	}
	p.rec.LB.Deleting = true
	if err := p.save(ctx); err != nil {
		return err
	}
	if err := lb.remove(ctx); err != nil {
		return err
	}
	if err := confirmRemoved(ctx, p.cloud.listingOf(lb.id), lb.id, "deleted"); err != nil {
		return err
	}
	p.inform(reasonDeleted, "deleted %s %s", p.rec.Kind, lb.id)
	return nil
}

// keep removes only the listeners. They would send to node ports that another Service may get next.
func (p *pass) keep(ctx context.Context, lb *balancer) error {
	if lb == nil {
		if p.rec.EIP != (marks.CloudResource{}) {
			e, err := p.ownEIP(ctx)
			if e != nil && err == nil {
				err = p.giveUpEIP(ctx, e, "the Service left the cloud")
			}
			if err != nil {
				return err
			}
		}
		p.rec = marks.CloudRecord{}
		return nil
	}
	defer p.lockBalancer(lb.id)()
	if _, err := p.removeListeners(ctx, lb); err != nil {
		return err
	}
	if p.rec.Origin == marks.OriginMade {
		if err := p.giveUp(ctx, lb, "the Service left the cloud, and gets it again if it returns"); err != nil {
			return err
		}
	}
	if err := p.unpublish(ctx, lb); err != nil {
		return err
	}
	if p.rec.Origin == marks.OriginNamed {
		p.rec = marks.CloudRecord{}
	} else {
		p.rec.Origin = marks.OriginKept
	}
	return nil
}

// giveUp hands a load balancer of ours, and its EIP, to the user.
func (p *pass) giveUp(ctx context.Context, lb *balancer, why string) error {
	what := lb.id
	if m := keptMarks(p.svc); lb.cloudMarks != m {
		if err := lb.mark(ctx, m); err != nil {
			return err
		}
	}
	if !p.rec.Internal {
		e, err := p.ownEIP(ctx)
		if e != nil && err == nil {
			what += " with " + e.id
			err = p.unmarkEIP(ctx, e)
		}
		if err != nil {
			return err
		}
	}
	p.warn(reasonKept, "%s is now yours to pay for and delete: %s", what, why)
	return nil
}

// reclaim takes back what giveUp handed over, for a Service that returns.
// If the user has since changed the remark, the load balancer stays the user's.
func (p *pass) reclaim(ctx context.Context, lb *balancer) error {
	given := keptMarks(p.svc).remark
	switch {
	case p.rec.Origin == marks.OriginFound, p.rec.Origin == marks.OriginMade && lb.remark != given:
		return nil
	case lb.remark != given:
		p.rec.Origin, p.rec.EIP = marks.OriginFound, marks.CloudResource{}
		return p.save(ctx)
	}
	ours := marksFor(p.svc, p.cloud.cluster)
	if !lb.hasEIP(p.rec.EIP.ID) {
		p.rec.EIP = marks.CloudResource{}
	} else if err := p.cloud.markEIP(ctx, p.rec.EIP.ID, ours); err != nil {
		return err
	}
	p.rec.Origin = marks.OriginMade
	if err := p.save(ctx); err != nil {
		return err
	}
	return lb.mark(ctx, ours)
}
