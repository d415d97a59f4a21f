package ucloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// maxBackends is the published quota of each kind, counted over all listeners.
var maxBackends = map[marks.CloudKind]int{marks.ULB7: 50, marks.ALB: 300}

// syncBackends makes each of the Service's listeners send to where it runs.
func (p *pass) syncBackends(ctx context.Context, lb *balancer, all []listener) error {
	var hosts hostSet
	var errs []error
	if !p.spec.toPods(p.rec.Kind) {
		var err error
		hosts, err = p.backendHosts(ctx)
		errs = append(errs, err)
	}
	used := 0
	for i := range all {
		used += len(all[i].backends)
	}
	for _, l := range p.own(all) {
		want, ok := p.targets(l, hosts.ids)
		if !ok {
			continue
		}
		d := diffBackends(l.backends, want, hosts.unknown)
		err := p.applyBackends(ctx, lb, l, d, used)
		errs = append(errs, err)
		if err == nil {
			used += len(d.add) - len(d.remove)
		} else if unavailable(err) {
			break
		}
	}
	return errors.Join(errs...)
}

// targets returns where l should send, or false if the Service has no port that it could send to.
func (p *pass) targets(l listener, hosts []string) (want []target, ok bool) {
	i := slices.IndexFunc(p.svc.Spec.Ports, func(port corev1.ServicePort) bool {
		return int(port.Port) == l.port && string(cmp.Or(port.Protocol, corev1.ProtocolTCP)) == l.transport()
	})
	if i < 0 {
		return nil, false
	}
	port := p.svc.Spec.Ports[i]
	if p.spec.toPods(p.rec.Kind) {
		return p.podTargets(port.Name), true
	}
	number := int(port.NodePort)
	if p.rec.Kind == marks.ULB4 { // A ULB4 rewrites only the MAC address, so packets arrive at the Service's own port.
		number = l.port
	}
	return base.Map(hosts, func(host string) target { return target{host: host, port: number} }), number != 0
}

// backendDiff is what one listener needs.
type backendDiff struct {
	add    []target
	remove []backend
	// staying counts the wanted backends that are in place.
	staying int
}

// diffBackends spares the backends at unknown, the addresses of nodes whose IDs could not be found.
func diffBackends(have []backend, want []target, unknown []netip.Addr) (d backendDiff) {
	wanted, present := map[target]bool{}, map[target]bool{}
	for _, t := range want {
		wanted[t] = true
	}
	for _, b := range have {
		switch {
		case wanted[b.target] && !present[b.target]:
			present[b.target] = true
			d.staying++
		case present[b.target] || !slices.Contains(unknown, b.addr):
			d.remove = append(d.remove, b)
		}
	}
	for _, t := range want {
		if !present[t] {
			present[t] = true
			d.add = append(d.add, t)
		}
	}
	return d
}

// applyBackends adds before it removes, so the listener is never left empty,
// unless the quota leaves no room for that.
func (p *pass) applyBackends(ctx context.Context, lb *balancer, l listener, d backendDiff, used int) error {
	var errs []error
	if ulb, ok := lb.balancerAPI.(ulbAPI); ok {
		errs = append(errs, movePorts(ctx, ulb, l, &d))
	}
	if limit, ok := maxBackends[p.rec.Kind]; ok && used+len(d.add) > limit && !unavailable(errors.Join(errs...)) {
		n := min(used+len(d.add)-limit, len(d.remove))
		errs = append(errs, lb.removeBackends(ctx, l, d.remove[:n]))
		d.remove = d.remove[n:]
	}
	if err := errors.Join(errs...); unavailable(err) {
		return err
	}
	// "Already a backend" is an earlier call of ours that does not show yet, or
	// the same machine under another name, which is then among those to remove.
	all := causes(lb.addBackends(ctx, l, d.add))
	failed := slices.DeleteFunc(slices.Clone(all), func(err error) bool { return codeOf(err) == codeIsBackend })
	errs = append(errs, failed...)
	if len(failed) > 0 && d.staying == 0 && !overQuota(errors.Join(failed...)) {
		return errors.Join(errs...)
	}
	if len(failed) < len(all) && len(d.remove) > 0 {
		errs = append(errs, wait("a new backend of port %d may have clashed with an old one; reading them again", l.port))
	}
	return errors.Join(append(errs, lb.removeBackends(ctx, l, d.remove))...)
}

// movePorts turns a removal and an addition of one host into a change of port.
func movePorts(ctx context.Context, api ulbAPI, l listener, d *backendDiff) error {
	var add []target
	var errs []error
	for _, t := range d.add {
		i := slices.IndexFunc(d.remove, func(b backend) bool { return b.host == t.host })
		if i < 0 {
			add = append(add, t)
			continue
		}
		err := api.movePort(ctx, d.remove[i], t.port)
		d.remove = slices.Delete(d.remove, i, i+1)
		if err == nil {
			d.staying++
			continue
		}
		errs = append(errs, fmt.Errorf("move %s of port %d: %w", t, l.port, err))
		if unavailable(err) {
			break
		}
	}
	d.add = add
	return errors.Join(errs...)
}
