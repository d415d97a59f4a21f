package allocator

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// mayJoin says why a cannot be on addr, beside its other holders if any, or returns nil.
func (l *Ledger) mayJoin(a *Account, pool string, addr netip.Addr) error {
	if what := l.forbidden(a, addr); what != "" {
		return refuse(CauseReserved, pool, "%s is %s: ask for another address", addr, what)
	}
	others := l.holders[addr]
	if next := l.promisedTo(addr); next != nil && !slices.Contains(others, a) {
		others = append(slices.Clone(others), next)
	}
	for _, other := range others {
		if err := l.cannotShare(a, other, pool, addr); err != nil {
			asRefusal(err).taken = true
			return err
		}
	}
	return nil
}

// cannotShare says why a cannot be on addr beside other, or returns nil.
func (l *Ledger) cannotShare(a, other *Account, pool string, addr netip.Addr) error {
	switch {
	case other == a:
		return nil
	case !l.cfg.Claims(other.Service):
		return refuse(CauseSharingKey, pool, "%s is in use by Service %s, which another load balancer serves: ask for another address", addr, other.Key)
	case a.sharingKey == "" || a.sharingKey != other.sharingKey:
		return refuse(CauseSharingKey, pool, "%s is in use by Service %s: ask for another address, or give both the same %s", addr, other.Key, marks.AnnotationSharing)
	}
	if port, clash := commonPort(a.Service, other.Service); clash {
		return refuse(CausePorts, pool, "cannot share %s with Service %s, since both use port %s: change a port or the sharing key", addr, other.Key, port)
	}
	if !servableBySameNodes(a.Service, other.Service) {
		return refuse(CauseTraffic, pool, "cannot share %s with Service %s, since the node that holds it might have no pod for one of them: "+
			"set externalTrafficPolicy to Cluster on both, or to Local with the same namespace and selector", addr, other.Key)
	}
	return nil
}

// SharingKey returns the key by which a's Service shares whatever address it gets, or "".
func (a *Account) SharingKey() string {
	if a.sharingKey == marks.SharedByAddress {
		return ""
	}
	return a.sharingKey
}

func hostPort(p corev1.ServicePort) marks.HostPort {
	return marks.HostPort{Protocol: cmp.Or(p.Protocol, corev1.ProtocolTCP), Number: uint16(p.Port)}
}

func portsOf(svc *corev1.Service) []marks.HostPort { return base.Map(svc.Spec.Ports, hostPort) }

func commonPort(a, b *corev1.Service) (marks.HostPort, bool) {
	for _, p := range a.Spec.Ports {
		if slices.ContainsFunc(b.Spec.Ports, func(q corev1.ServicePort) bool { return hostPort(p) == hostPort(q) }) {
			return hostPort(p), true
		}
	}
	return marks.HostPort{}, false
}

// servableBySameNodes reports whether any node that can serve one Service can serve the other.
func servableBySameNodes(a, b *corev1.Service) bool {
	if !marks.LocalPolicy(a) && !marks.LocalPolicy(b) {
		return true
	}
	return a.Spec.ExternalTrafficPolicy == b.Spec.ExternalTrafficPolicy && a.Namespace == b.Namespace &&
		len(a.Spec.Selector) > 0 && maps.Equal(a.Spec.Selector, b.Spec.Selector)
}

// admitSameSharers reports whether two versions of a Service admit the same sharers.
func admitSameSharers(a, b *corev1.Service) bool {
	return a.Spec.ExternalTrafficPolicy == b.Spec.ExternalTrafficPolicy && maps.Equal(a.Spec.Selector, b.Spec.Selector) &&
		slices.Equal(portsOf(a), portsOf(b))
}

// sharersAddresses lists the addresses in one pool and family of other Services with a's key, lowest first.
func (l *Ledger) sharersAddresses(a *Account, pool *model.Pool, family corev1.IPFamily) []netip.Addr {
	var addrs []netip.Addr
	for _, other := range l.sharers[a.sharingKey] {
		if other == a || !l.cfg.Claims(other.Service) {
			continue
		}
		for _, addr := range other.booked() {
			if model.FamilyOf(addr) == family && l.poolOf(other, addr) == pool && l.forbidden(a, addr) == "" && !l.isForeign(addr) {
				addrs = append(addrs, addr)
			}
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return slices.Compact(addrs)
}
