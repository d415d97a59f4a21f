package allocator

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// reevaluating stands in the record for a re-evaluate whose move is still to be made.
const reevaluating = "re-evaluate"

// The reasons of a Decision's Problems, which become those of Events. The first three are PureLB's.
const (
	// ReasonFailed is the reason of a Refusal.
	ReasonFailed        = "AllocationFailed"
	reasonConfiguration = "ConfigurationWarning"
	reasonDeprecation   = "DeprecationWarning"
	// ReasonForeign says that another controller writes the Service's status.
	ReasonForeign           = "ForeignController"
	reasonOutsidePool       = "AddressOutsidePool"
	reasonMismatch          = "AddressMismatch"
	reasonSharing           = "SharingConflict"
	reasonNoNodeInSubnet    = "NoNodeInSubnet"
	reasonReleaseFailed     = "ReleaseFailed"
	reasonUnknownAnnotation = "UnknownAnnotation"
	reasonTaken             = "AddressTaken"
)

// Decision is what should happen to one Service.
type Decision struct {
	// Service is the version that was decided on.
	Service *corev1.Service
	// Change is nil if the Service is as it should be.
	Change *Change
	// choice is what the Service has once the Change is written.
	choice
	Added, Removed []netip.Addr
	// Restores marks a Change that undoes someone else's write to the status.
	Restores bool
	// Refusal says why the Service lacks something that it asked for.
	Refusal *Refusal
	// Warnings last until their cause is mended. Advice goes out once, with a new address.
	Warnings, Advice []model.Problem
	// hasSourceMarks is set if the Service's record shows that a Source must be told when the Service goes.
	hasSourceMarks bool
}

// WaitsForAddress reports whether a freed address might change the decision.
func (d *Decision) WaitsForAddress() bool { return d.Refusal != nil || d.Partial }

func (d *Decision) warn(reason, format string, args ...any) {
	d.Warnings = append(d.Warnings, model.Reasonf(reason, format, args...))
}

func (d *Decision) warnOfUnknownAnnotations() {
	for _, mistake := range marks.CheckService(d.Service) {
		d.warn(reasonUnknownAnnotation, "%s", mistake)
	}
}

// Decide works out one Service's addresses, and books them.
func (l *Ledger) Decide(now time.Time, a *Account) Decision {
	l.endRests(now)
	d := Decision{Service: a.Service}
	balancer, deleted := a.Service.Spec.Type == corev1.ServiceTypeLoadBalancer, a.Service.DeletionTimestamp != nil
	switch {
	case a.hasFinalizer() && (deleted || !balancer):
		l.releaseToSources(now, a, &d)
	case !balancer:
		l.leaveSources(now, a)
		d.removeAllMarks()
	case l.cfg.Claims(a.Service) && !deleted:
		a.release = nil
		l.track(a)
		l.serve(now, a, &d)
		l.settleClaims(now, a, &d)
	default:
		l.leaveSources(now, a)
		if a.TakesUngrantedPort() { // Nothing else checks the ports of a Service that is being deleted, or is no longer ours.
			d.setAddresses(nil)
			d.Removed = marks.StatusAddresses(a.Service)
		}
	}
	if !balancer || len(d.addrs) > 0 {
		l.leaveNodes(now, a, &d)
	}
	l.dropDeadFinalizers(a, &d)
	if d.Change == nil {
		l.book(now, a, nil)
	} else {
		l.book(now, a, d.addrs)
	}
	return d
}

// serve decides for a Service that should have addresses from us.
func (l *Ledger) serve(now time.Time, a *Account, d *Decision) {
	req, reqErr := marks.ReadRequest(a.Service)
	if a.grant != nil && l.keepOnNodes(now, a, req, reqErr, d) {
		return
	}
	have := l.keptOrAdopted(a)
	if len(have) == 0 && !req.Reevaluate && l.servedByAnother(a, req) {
		d.warn(ReasonForeign, "its status has an address from another load balancer, which is left as it is: "+
			"stop that one (in k3s, --disable=servicelb), and if the address still stays, set %s to \"true\" to get one from a pool", marks.AnnotationReevaluate)
		return
	}
	settled := a.settledRequest(req)
	d.addrs = withoutDroppedFamilies(a.Service, req, l.withoutForbidden(a, d, have))
	switch {
	case reqErr != nil:
		d.Refusal = asRefusal(reqErr)
	case len(d.addrs) > 0 && !l.mustMove(a, req, settled, d.addrs):
		settled, d.Refusal = req.Fingerprint(), asRefusal(l.addMissing(a, req, d))
		l.replaceForeign(a, req, d)
	default:
		c, err := l.choose(a, req)
		d.Refusal = asRefusal(err)
		switch {
		case err == nil && c.onNodes():
			l.serveOnNodes(now, a, c.Pool, req.Fingerprint(), d)
			return
		case err == nil:
			settled, d.choice = req.Fingerprint(), c
		case d.Refusal.taken:
			d.addrs = without(d.addrs, l.exchange(a))
		}
	}

	d.Added, d.Removed = without(d.addrs, have), without(have, d.addrs)
	l.noteUnserved(a, req, d)
	l.writeAddresses(now, a, d, settled)
	// The status's entries are counted too, since another controller's entry may hold a host name and no address.
	d.Restores = d.Change != nil && d.Change.Ingress != nil && (len(without(a.ours, a.inStatus)) > 0 ||
		len(without(a.inStatus, have)) > 0 || len(a.Service.Status.LoadBalancer.Ingress) > len(a.inStatus))
	l.addWarnings(a, req, d)
}

// settledRequest returns the Fingerprint of the request that the Service's addresses answer, or reevaluating.
func (a *Account) settledRequest(req marks.Request) string {
	switch record := a.lastRecord(); {
	case req.Reevaluate && (record == nil || !record.Reevaluated || !a.keepsReevaluate()):
		return reevaluating
	case record != nil && !req.UnreadByFirstRelease(a.Service):
		return record.Request
	}
	// A request that was there when we first met the Service is not an edit, so it moves nothing.
	return req.Fingerprint()
}

// keptOrAdopted returns the addresses that a Service has from us, and those in its status that we adopt.
// Adoption takes the whole status or none of it, so that a takeover drops nothing.
func (l *Ledger) keptOrAdopted(a *Account) []netip.Addr {
	others := without(a.inStatus, a.ours)
	if len(others) == 0 || len(without(a.ours, a.inStatus)) > 0 {
		return a.ours
	}
	// Sharers that another load balancer admitted stay together, even on terms that we would refuse.
	pooled, takeover := false, marks.ReadAllocation(a.Service) == nil
	for _, addr := range others {
		if !takeover && l.contested(a, addr) {
			return a.ours
		}
		rival := func(other *Account) bool {
			return other != a && (a.sharingKey == "" || other.sharingKey != a.sharingKey)
		}
		if l.IsNodeAddress(addr) || slices.ContainsFunc(l.holders[addr], rival) {
			return a.ours
		}
		pool, _ := l.cfg.Find(addr)
		pooled = pooled || pool != nil || l.originOf(addr).pool != ""
	}
	if !pooled {
		return a.ours
	}
	return a.inStatus
}

// withoutDroppedFamilies releases the address of a family that the owner took off the Service.
func withoutDroppedFamilies(svc *corev1.Service, req marks.Request, have []netip.Addr) []netip.Addr {
	kept := base.Filter(have, func(addr netip.Addr) bool {
		return slices.Contains(familiesOf(svc), model.FamilyOf(addr)) || slices.Contains(req.Addresses, addr)
	})
	if len(kept) == 0 {
		return have
	}
	return kept
}

// isNewRequest reports whether the owner has edited the Service to ask for a pool or for addresses. Removing a request moves nothing.
func isNewRequest(req marks.Request, settled string) bool {
	asked := req.Fingerprint()
	return asked != "" && asked != settled
}

// mustMove reports whether the owner has asked for something that the Service's addresses are not.
func (l *Ledger) mustMove(a *Account, req marks.Request, settled string, have []netip.Addr) bool {
	if settled != reevaluating {
		return isNewRequest(req, settled) && !l.agrees(a, req, have)
	}
	return !l.agrees(a, req, have) || slices.ContainsFunc(have, func(addr netip.Addr) bool {
		return l.poolOf(a, addr) == nil || l.mayJoin(a, "", addr) != nil
	})
}

// agrees reports whether the addresses in have are what req asks for.
func (l *Ledger) agrees(a *Account, req marks.Request, have []netip.Addr) bool {
	if req.DHCP && req.Pool == "" {
		return !slices.ContainsFunc(have, func(addr netip.Addr) bool {
			return l.originOf(addr).source != DHCPSource && !marks.Leased(a.Service, addr)
		})
	}
	if len(req.Addresses) == 0 {
		return req.Pool == "" || !slices.ContainsFunc(have, func(addr netip.Addr) bool {
			pool := l.poolOf(a, addr)
			return pool == nil || pool.Name != req.Pool
		})
	}
	// An address of a family that the request leaves open is no disagreement.
	open := missingFamilies(a.Service, req.Addresses)
	return len(without(req.Addresses, have)) == 0 && !slices.ContainsFunc(without(have, req.Addresses), func(addr netip.Addr) bool {
		return !slices.Contains(open, model.FamilyOf(addr))
	})
}

// addMissing adds a family or a range that the Service lacks, from the pool that it is in.
func (l *Ledger) addMissing(a *Account, req marks.Request, d *Decision) error {
	for _, addr := range d.addrs {
		if pool := l.poolOf(a, addr); pool != nil && l.cfg.Permits(pool, a.Service) == nil {
			var err error
			d.choice, err = l.complete(a, req, pool, d.addrs)
			return err
		}
	}
	return nil
}

// addWarnings says what is wrong with addresses that the Service keeps all the same.
func (l *Ledger) addWarnings(a *Account, req marks.Request, d *Decision) {
	const move = "set " + marks.AnnotationReevaluate + " to \"true\" to move the Service"
	orphaned := false
	for _, addr := range d.addrs {
		pool := l.poolOf(a, addr)
		if pool == nil {
			orphaned = true
			d.warn(reasonOutsidePool, "%s is in no pool any more, and stays with the Service: put it back in one, or %s", addr, move)
		} else if l.net.noNodeInSubnet(pool, addr) {
			d.warn(reasonNoNodeInSubnet, "no node has a subnet that contains %s, so nobody announces it: correct pool %q, or add the interface to the LBNodeAgent", addr, pool.Name)
		}
		if err := l.mayJoin(a, "", addr); err != nil {
			d.warn(reasonSharing, "the address is kept, but: %v; or %s", err, move)
		}
		if err := l.externalIPClash(a, "", addr); err != nil {
			d.warn(reasonSharing, "the address is kept, but: %v", err)
		}
	}
	if len(d.addrs) > 0 && d.Refusal == nil && !orphaned && !l.agrees(a, req, d.addrs) {
		d.warn(reasonMismatch, "the Service keeps %s, although it asks for %s: %s", base.JoinAddrs(d.addrs, ", "), req.Fingerprint(), move)
	}
	d.warnOfUnknownAnnotations()
	if req.FromSpec {
		d.Advice = append(d.Advice, model.Reasonf(reasonDeprecation, "spec.loadBalancerIP is deprecated: use the annotation %s", marks.AnnotationAddresses))
	}
	if len(req.Addresses) > 0 && req.Pool != "" && !req.PoolBindsAddresses && d.Pool != nil && !d.Pool.External() {
		d.Advice = append(d.Advice, model.Reasonf(reasonConfiguration, "%s overrides %s: remove one of them", req.AddressField, req.PoolField))
	}
}
