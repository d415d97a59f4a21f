package allocator

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// reevaluating stands in the record for a re-evaluate whose move is still to be made.
const reevaluating = "re-evaluate"

// decision is what should happen to one Service.
type decision struct {
	svc *corev1.Service
	// patch is nil if the Service is as it should be.
	patch *kube.ServicePatch
	// choice is what the Service has once the patch is in.
	choice
	added, removed []netip.Addr
	// restores marks a patch that undoes someone else's change to the status.
	restores bool
	// refusal says why the Service lacks something that it asked for.
	refusal *refusal
	// notes are lasting warnings. advice goes out with a new address.
	notes, advice []note
}

type note struct{ reason, message string }

// waits reports whether a freed address might change the decision.
func (d *decision) waits() bool { return d.refusal != nil || d.short }

func (d *decision) warn(reason, format string, args ...any) {
	d.notes = append(d.notes, note{reason, fmt.Sprintf(format, args...)})
}

// decide works out one Service's addresses, and books them.
func (l *ledger) decide(now time.Time, a *account) decision {
	l.wake(now)
	d := decision{svc: a.svc}
	switch {
	case a.departs():
		l.depart(now, a, &d)
	case a.svc.Spec.Type != corev1.ServiceTypeLoadBalancer:
		l.forgetOutside(now, a)
		d.patch, d.removed = releasePatch(a.svc)
	case l.cfg.Claims(a.svc) && a.svc.DeletionTimestamp == nil:
		l.serveOutside(now, a, &d)
	default:
		l.forgetOutside(now, a)
	}
	if d.patch == nil {
		l.book(now, a, nil)
	} else {
		l.book(now, a, d.addrs)
	}
	return d
}

func (l *ledger) serve(a *account, d *decision) {
	req, reqErr := marks.ReadRequest(a.svc)
	have, record := l.holdings(a), marks.ReadAllocation(a.svc)
	if len(have) == 0 && len(a.svc.Status.LoadBalancer.Ingress) > 0 && record == nil && !req.Reevaluate {
		d.warn(reasonForeign, "its status has an address from another load balancer, which is left as it is: "+
			"stop that one (in k3s, --disable=servicelb), and then set %s to \"true\" to get an address from a pool", marks.AnnotationReevaluate)
		return
	}
	// A request that was there when we first met the Service is not an edit, so it moves nothing.
	settled := req.Fingerprint()
	if a.record != nil {
		settled = a.record.Request
	}
	if req.Reevaluate {
		settled = reevaluating
	}

	d.addrs = withoutDroppedFamilies(a.svc, req, have)
	err, move := reqErr, len(have) == 0 || l.mustMove(a, req, settled, d.addrs)
	if err == nil && move {
		var c choice
		if c, err = l.choose(a, req); err == nil {
			d.choice = c
		}
	}
	if err == nil {
		settled = req.Fingerprint()
	}
	if err == nil && !move {
		err = l.topUp(a, req, d)
	}
	if err != nil {
		d.refusal = asRefusal(err)
	}

	d.added, d.removed = without(d.addrs, have), without(have, d.addrs)
	d.patch = l.servePatch(a, d.addrs, settled)
	// Entries are counted too, since another controller's may be a host name.
	d.restores = d.patch != nil && d.patch.Status != nil && (len(without(a.ours, a.shown)) > 0 ||
		len(without(a.shown, have)) > 0 || len(a.svc.Status.LoadBalancer.Ingress) > len(a.shown))
	l.inspect(a, req, d)
}

// holdings returns the addresses that a Service has from us, and those in its status that we adopt.
// Adoption takes the whole status or none of it, so that a takeover drops nothing.
func (l *ledger) holdings(a *account) []netip.Addr {
	others := without(a.shown, a.ours)
	if len(others) == 0 || len(without(a.ours, a.shown)) > 0 {
		return a.ours
	}
	// Sharers that another load balancer admitted stay together, even on terms that we would refuse.
	pooled, takeover := false, marks.ReadAllocation(a.svc) == nil
	for _, addr := range others {
		if !takeover && l.contested(a, addr) {
			return a.ours
		}
		rival := func(other *account) bool {
			return other != a && (a.sharingKey == "" || other.sharingKey != a.sharingKey)
		}
		if _, isNode := l.net.owners[addr]; isNode || slices.ContainsFunc(l.holders[addr], rival) {
			return a.ours
		}
		pool, _ := l.cfg.Find(addr)
		pooled = pooled || pool != nil || l.outside.records[addr] != nil
	}
	if !pooled {
		return a.ours
	}
	return a.shown
}

// withoutDroppedFamilies releases the address of a family that the owner took off the Service.
func withoutDroppedFamilies(svc *corev1.Service, req marks.Request, have []netip.Addr) []netip.Addr {
	kept := slices.DeleteFunc(slices.Clone(have), func(addr netip.Addr) bool {
		return !slices.Contains(familiesOf(svc), model.FamilyOf(addr)) && !slices.Contains(req.Addresses, addr)
	})
	if len(kept) == 0 {
		return have
	}
	return kept
}

// mustMove reports whether the owner has asked for something that the Service's addresses are not.
func (l *ledger) mustMove(a *account, req marks.Request, settled string, have []netip.Addr) bool {
	if settled != reevaluating {
		asked := req.Fingerprint()
		return asked != "" && asked != settled && !l.agrees(a, req, have)
	}
	return !l.agrees(a, req, have) || slices.ContainsFunc(have, func(addr netip.Addr) bool {
		return l.poolOf(a, addr) == nil || l.mayJoin(a, "", addr) != nil
	})
}

func (l *ledger) agrees(a *account, req marks.Request, have []netip.Addr) bool {
	if len(req.Addresses) == 0 {
		return req.Pool == "" || !slices.ContainsFunc(have, func(addr netip.Addr) bool {
			pool := l.poolOf(a, addr)
			return pool == nil || pool.Name != req.Pool
		})
	}
	// An address of a family that the request leaves open is no disagreement.
	open := missingFamilies(a.svc, req.Addresses)
	return len(without(req.Addresses, have)) == 0 && !slices.ContainsFunc(without(have, req.Addresses), func(addr netip.Addr) bool {
		return !slices.Contains(open, model.FamilyOf(addr))
	})
}

// topUp adds a family or a range that the Service lacks, from the pool that it is in.
func (l *ledger) topUp(a *account, req marks.Request, d *decision) error {
	for _, addr := range d.addrs {
		if pool := l.poolOf(a, addr); pool != nil && l.cfg.Permits(pool, a.svc) == nil {
			var err error
			d.choice, err = l.complete(a, req, pool, d.addrs)
			return err
		}
	}
	return nil
}

// inspect notes what is amiss with addresses that the Service keeps all the same.
func (l *ledger) inspect(a *account, req marks.Request, d *decision) {
	const move = "set " + marks.AnnotationReevaluate + " to \"true\" to move the Service"
	orphaned := false
	for _, addr := range d.addrs {
		pool := l.poolOf(a, addr)
		if pool == nil {
			orphaned = true
			d.warn(reasonOutsidePool, "%s is in no pool any more, and stays with the Service: put it back in one, or %s", addr, move)
		} else if l.net.stranded(pool, addr) {
			d.warn(reasonStranded, "no node has a subnet that contains %s, so nobody announces it: correct pool %q, or add the interface to the LBNodeAgent", addr, pool.Name)
		}
		if err := l.mayJoin(a, "", addr); err != nil {
			d.warn(reasonSharing, "the address is kept, but: %v; or %s", err, move)
		}
	}
	if len(d.addrs) > 0 && d.refusal == nil && !orphaned && !l.agrees(a, req, d.addrs) {
		d.warn(reasonMismatch, "the Service keeps %s, although it asks for %s: %s", base.JoinAddrs(d.addrs, ", "), req.Fingerprint(), move)
	}
	if req.FromSpec {
		d.advice = append(d.advice, note{reasonDeprecation, "spec.loadBalancerIP is deprecated: use the annotation " + marks.AnnotationAddresses})
	}
	if len(req.Addresses) > 0 && req.Pool != "" && !req.PoolBindsAddresses && d.pool != nil && d.pool.NetBox == nil {
		d.advice = append(d.advice, note{reasonConfiguration, req.AddressField + " overrides " + req.PoolField + ": remove one of them"})
	}
}
