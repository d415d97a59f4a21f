package ucloud

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// current returns the load balancer that the Service is on, and records it.
// It returns nil only once it is certain that there is none.
func (p *pass) current(ctx context.Context) (*balancer, error) {
	if p.rec.LB.ID == "" {
		return p.search(ctx)
	}
	lb, err := p.cloud.balancer(ctx, p.rec.LB.ID)
	switch {
	case err != nil:
		return nil, err
	case lb != nil:
		if p.rec.Origin == marks.OriginMade && lb.ofAnother(p.svc.UID) { // Marks that name another Service outrank the record.
			p.rec.Origin = marks.OriginFound
		}
		p.rec.LB.Missing = time.Time{}
		return lb, p.save(ctx)
	}
	if err := p.confirmGone(ctx, &p.rec.LB, p.rec.LB.ID); err != nil {
		return nil, err
	}
	if p.rec.Origin == marks.OriginKept {
		p.rec.EIP = marks.CloudResource{}
	}
	return nil, p.forgetBalancer(ctx)
}

// forgetBalancer drops every trace of a load balancer that is gone. Its EIP
// stays on record, so a replacement has the same address.
func (p *pass) forgetBalancer(ctx context.Context) error {
	if p.wants(p.svc) {
		if err := p.setIngress(ctx, nil); err != nil {
			return err
		}
	}
	p.rec = marks.CloudRecord{EIP: p.rec.EIP}
	return p.save(ctx)
}

// confirmGone returns nil once a known resource has been absent long enough:
// a new one may be missing from every listing for minutes.
func (p *pass) confirmGone(ctx context.Context, t *marks.CloudResource, what string) error {
	if t.Deleting {
		return nil
	}
	if t.Missing.IsZero() {
		t.Missing = p.timestamp()
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	if p.mayBePending(t.Missing) {
		return wait("the cloud does not list %s; looking for it for up to %s", what, settleTime)
	}
	p.warn(reasonLost, "%s no longer exists", what)
	return nil
}

// search finds the load balancer of a Service whose record names none: one that
// UK8S's plugin served, or whose create had no reply. A name alone never matches.
func (p *pass) search(ctx context.Context) (*balancer, error) {
	var lost string
	for _, id := range []string{p.spec.id, p.spec.provisioned} {
		if id == "" {
			continue
		}
		lb, err := p.cloud.balancer(ctx, id)
		if err != nil {
			return nil, err
		}
		if lb == nil {
			if id == p.spec.provisioned {
				lost = id
			}
			continue
		}
		// Annotations get copied with manifests, so the cloud or the status must confirm them.
		if on, err := p.isOn(ctx, lb); err != nil {
			return nil, err
		} else if on {
			return lb, p.adopt(ctx, lb)
		}
	}

	all, err := p.cloud.balancers(ctx)
	if err != nil {
		return nil, err
	}
	marked := func(b *balancer) bool { return b.of(p.svc.UID) }
	lb := cmp.Or(
		base.Find(all, func(b *balancer) bool { return marked(b) && p.showsAddressOf(b) }),
		base.Find(all, marked),
		base.Find(all, p.showsAddressOf))
	if lb != nil {
		return lb, p.adopt(ctx, lb)
	}

	if p.mayBePending(p.rec.LB.Creating) {
		return nil, wait("a create had no clear answer; looking for its load balancer for up to %s", settleTime)
	}
	if addrs := p.published(); lost == "" && len(addrs) > 0 && p.wants(p.svc) {
		lost = "a load balancer at " + addrs[0].String()
	}
	if lost == "" {
		return nil, nil
	}
	if err := p.confirmGone(ctx, &p.rec.LB, lost); err != nil {
		return nil, err
	}
	return nil, p.forgetBalancer(ctx)
}

// isOn reports whether the cloud or the status shows the Service to be on lb.
func (p *pass) isOn(ctx context.Context, lb *balancer) (bool, error) {
	if lb.of(p.svc.UID) || p.showsAddressOf(lb) {
		return true, nil
	}
	all, err := lb.listeners(ctx)
	return len(p.own(all)) > 0, err
}

// showsAddressOf reports whether the status has an address of lb, and no other Service owns lb.
func (p *pass) showsAddressOf(lb *balancer) bool {
	return !lb.ofAnother(p.svc.UID) && (p.showsAny(lb, false) || lb.vpc == p.cloud.vpc && p.showsAny(lb, true))
}

func (p *pass) showsAny(lb *balancer, internal bool) bool {
	return slices.ContainsFunc(lb.addresses(internal), func(addr netip.Addr) bool { return slices.Contains(p.published(), addr) })
}

// adopt records a load balancer that search found.
func (p *pass) adopt(ctx context.Context, lb *balancer) error {
	ours := lb.of(p.svc.UID)
	// If our own create made lb, the record still has the settings that were stored before that call.
	intended := ours && !p.rec.LB.Creating.IsZero()
	rec := marks.CloudRecord{Kind: cmp.Or(lb.kind, p.spec.impliedKind()), Internal: lb.internal, Origin: marks.OriginFound, LB: marks.CloudResource{ID: lb.id}, EIP: p.rec.EIP}
	switch {
	case ours, lb.id == p.spec.provisioned && lb.id != p.spec.id && lb.inCluster(p.cloud.cluster) && !lb.ofAnother(p.svc.UID):
		rec.Origin = marks.OriginMade
	case lb.id == p.spec.id:
		rec.Origin = marks.OriginNamed
	}
	if intended {
		rec.Internal, rec.LB.Quantity = p.rec.Internal, p.rec.LB.Quantity
	} else if lb.kind == marks.ALB {
		rec.Internal = p.showsAny(lb, true) || p.spec.internal && !p.showsAny(lb, false)
	}
	if rec.Origin == marks.OriginMade && rec.EIP.ID == "" && !rec.Internal {
		id, err := p.adoptedEIP(ctx, lb)
		if err != nil {
			return err
		}
		rec.EIP.ID = id
	}
	p.rec = rec
	if err := p.save(ctx); err != nil {
		return err
	}
	if rec.Origin == marks.OriginFound {
		p.inform(reasonAdopted, "found %s %s by its address; it may be yours, so it will never be deleted", rec.Kind, lb.id)
	} else {
		p.inform(reasonAdopted, "found %s %s", rec.Kind, lb.id)
	}
	return nil
}

// adoptedEIP returns the EIP that was made with lb. The plugin marks none, so
// on its load balancers that is the one in the status, or else the only one.
// The exception is a Service that names its own load balancer, which is how
// the plugin is told that the user has swapped the EIP.
func (p *pass) adoptedEIP(ctx context.Context, lb *balancer) (string, error) {
	var unmarked string
	for _, bound := range lb.public {
		e, err := p.cloud.eip(ctx, bound.eip)
		switch {
		case err != nil:
			return "", err
		case e == nil:
			return "", wait("the cloud does not list %s, which %s has", bound.eip, lb.id)
		case e.of(p.svc.UID):
			return e.id, nil
		case unmarked == "" && e.owner() == "" && (slices.Contains(p.published(), e.addr) || len(p.published()) == 0 && len(lb.public) == 1):
			unmarked = e.id
		}
	}
	if !lb.ofPlugin(p.svc.UID) || p.spec.id == lb.id {
		return "", nil
	}
	return unmarked, nil
}
