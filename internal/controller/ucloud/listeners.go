package ucloud

import (
	"context"
	"errors"
	"slices"
	"time"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model/marks"
)

// own returns the listeners that carry the Service's UID. No others are ever touched.
func (p *pass) own(all []listener) []listener {
	return base.Filter(all, func(l listener) bool { return l.of(p.svc.UID) })
}

func (f frontend) same(other frontend) bool {
	return f.protocol == other.protocol && f.port == other.port
}

func indexOf(listeners []listener, f frontend) int {
	return slices.IndexFunc(listeners, func(l listener) bool { return f.same(l.frontend) })
}

func (p *pass) checkPorts(lb *balancer, all []listener, want []frontend) error {
	for _, f := range want {
		for _, l := range all {
			if !l.of(p.svc.UID) && l.port == f.port && l.transport() == f.transport() {
				return refuse("spec.ports: port %d is taken on %s by the listener %s; use another port or load balancer", f.port, lb.id, safetext.Quote(l.name))
			}
		}
	}
	return nil
}

// syncListeners makes the listeners, then the status, then the backends. A ULB4
// passes no health check until the status has its address, so nothing waits for health.
func (p *pass) syncListeners(ctx context.Context, lb *balancer, want []frontend) error {
	defer p.lockBalancer(lb.id)()
	all, err := lb.listeners(ctx)
	if err != nil {
		return err
	}
	if err := p.checkPorts(lb, all, want); err != nil {
		return err
	}
	changed, err := p.replaceListeners(ctx, lb, p.own(all), want)
	if changed {
		var readErr error
		all, readErr = lb.listeners(ctx)
		if readErr != nil {
			return errors.Join(err, readErr)
		}
	}

	// From here on one failure holds up nothing else: the other ports carry traffic.
	errs := []error{err}
	own, complete := p.own(all), true
	for _, f := range want {
		if i := indexOf(own, f); i >= 0 {
			errs = append(errs, p.updateListener(ctx, lb, own[i], f))
		} else {
			complete = false
		}
	}
	if complete && (!p.rec.ListenerRetried || !p.mayBePending(p.rec.ListenerRequested)) {
		p.rec.ListenerRequested, p.rec.ListenerRetried = time.Time{}, false
		errs = append(errs, p.save(ctx))
	}
	if complete || len(p.published()) > 0 {
		errs = append(errs, p.publish(ctx, lb.addresses(p.rec.Internal)))
	}
	if !complete && err == nil {
		errs = append(errs, wait("%s does not list every listener yet", lb.id))
	}
	return errors.Join(append(errs, p.syncBackends(ctx, lb, all))...)
}

// replaceListeners removes before it adds, since a port takes one listener.
func (p *pass) replaceListeners(ctx context.Context, lb *balancer, own []listener, want []frontend) (changed bool, _ error) {
	var errs []error
	for i, l := range own {
		if !slices.ContainsFunc(want, l.same) || indexOf(own, l.frontend) != i {
			changed = true
			errs = append(errs, portError("remove", l.frontend, lb.removeListener(ctx, l.id)))
		}
	}
	missing := base.Filter(want, func(f frontend) bool { return indexOf(own, f) < 0 })
	if len(missing) > 0 && p.rec.Origin != marks.OriginMade {
		p.rec.ListenerRequested, p.rec.ListenerRetried = p.timestamp(), p.mayBePending(p.rec.ListenerRequested)
		if err := p.save(ctx); err != nil {
			return changed, err
		}
	}
	for _, f := range missing {
		changed = true
		err := lb.addListener(ctx, p.rec.Kind, listenerName(f, p.svc.UID), f)
		if codeOf(err) == codePortInUse { // The next read shows whose it is.
			continue
		}
		errs = append(errs, portError("create", f, err))
		if nextWouldFail(err) {
			break
		}
	}
	return changed, errors.Join(errs...)
}

func (p *pass) updateListener(ctx context.Context, lb *balancer, l listener, f frontend) error {
	warnIfUncleared := func(name, have, want string) {
		if have != "" && want == "" {
			p.warn(reasonImmutable, "%s: port %d keeps %s, because the API cannot clear it; set another value", p.spec.quote(name), f.port, safetext.Quote(have))
		}
	}
	switch f.monitor {
	case monitorPath:
		warnIfUncleared(annMonitorDomain, l.domain, f.domain)
	case monitorCustom:
		warnIfUncleared(annMonitorRequest, l.request, f.request)
		warnIfUncleared(annMonitorResponse, l.response, f.response)
	}
	return portError("update", f, lb.updateListener(ctx, l, f.options))
}

func portError(verb string, f frontend, err error) error {
	return wrap(err, "%s the %s listener on port %d", verb, f.protocol, f.port)
}

// removeListeners returns nil once a read shows none of ours, and counts the others.
func (p *pass) removeListeners(ctx context.Context, lb *balancer) (others int, _ error) {
	all, err := lb.listeners(ctx)
	if err != nil {
		return 0, err
	}
	changed, err := p.replaceListeners(ctx, lb, p.own(all), nil)
	if err == nil && changed {
		all, err = lb.listeners(ctx)
	}
	switch {
	case err != nil:
		return 0, err
	case len(p.own(all)) > 0:
		return 0, wait("%s still lists a listener that was removed", lb.id)
	case p.mayBePending(p.rec.ListenerRequested):
		return 0, wait("a listener may still appear on %s; looking for it for up to %s", lb.id, settleTime)
	}
	return len(all), nil
}
