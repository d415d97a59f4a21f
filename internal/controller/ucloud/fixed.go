package ucloud

import (
	"cmp"
	"fmt"

	"purelb/internal/model/marks"
)

// noteUnreported records the fixed settings of our resources that the cloud does not report, so that
// a change shows. For what the plugin bought, the annotations as first seen are all there is to go by.
func (p *pass) noteUnreported(lb *balancer) {
	s, rec := p.spec, &p.rec
	if rec.EIP.ID != "" {
		rec.EIP.Quantity = cmp.Or(rec.EIP.Quantity, periods(s.eip.chargeType, s.eip.quantity))
	}
	if rec.Origin != marks.OriginMade {
		return
	}
	if lb.subnet == "" {
		rec.LB.Subnet = cmp.Or(rec.LB.Subnet, s.subnet, p.cloud.subnet)
	}
	if rec.Kind == marks.ALB {
		rec.LB.Quantity = cmp.Or(rec.LB.Quantity, periods(lb.chargeType, s.quantity))
	}
}

// checkFixed reports each annotation that the load balancer can no longer follow.
func (p *pass) checkFixed(lb *balancer) {
	s := p.spec
	// Where the load balancer may be a user's, an absent annotation asks for nothing.
	asks := func(name string) bool { return s.has(name) || p.rec.Origin == marks.OriginMade }
	if asks(annListenType) && s.impliedKind() != p.rec.Kind {
		p.immutable(annListenType, lb.id, string(p.rec.Kind))
	}
	if asks(annType) && s.internal != p.rec.Internal {
		p.immutable(annType, lb.id, modeName(p.rec.Internal))
	}
	if subnet := cmp.Or(lb.subnet, p.rec.LB.Subnet); subnet != "" {
		p.compareFixed(annSubnet, s.subnet, lb.id, subnet)
	} else {
		p.ignore(s, lb.id+" is yours, and stays in its subnet", annSubnet)
	}
	if p.rec.Kind == marks.ALB {
		p.compareFixed(annPayMode, s.chargeType, lb.id, lb.chargeType)
		if s.chargeType != chargeHourly {
			p.compareQuantity(annQuantity, s.quantity, p.rec.LB)
		}
	}
}

func modeName(internal bool) string {
	if internal {
		return "inner"
	}
	return "outer"
}

func (p *pass) immutable(name, id, actual string) {
	p.warn(reasonImmutable, "%s cannot change after creation: %s stays %s; set it back, or recreate the Service for a new address",
		p.spec.quote(name), id, actual)
}

// compareFixed says nothing where either side is unknown.
func (p *pass) compareFixed(name, want, id, actual string) {
	if want != "" && actual != "" && want != actual {
		p.immutable(name, id, actual)
	}
}

func (p *pass) compareQuantity(name string, want int, t marks.CloudResource) {
	if want != 0 && t.Quantity != 0 && want != t.Quantity {
		p.immutable(name, t.ID, fmt.Sprintf("at %d periods", t.Quantity))
	}
}
