package doctor

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/announcer"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/ops/validate"
)

// leftovers finds the permanent addresses that another load balancer left. The kernel answers for such an
// address for ever, also once it has moved to another node. Ours lapse, unless an LBNodeAgent says otherwise.
func (e *examiner) leftovers(links announcer.Links) {
	if !e.configured || e.node == nil {
		return
	}
	owners := map[netip.Addr]*corev1.Service{}
	for _, svc := range e.services {
		for _, addr := range marks.StatusAddresses(svc) {
			owners[addr] = svc
		}
	}
	for _, l := range links {
		if !l.Neighbours || l.Name == announcer.IPVSLink || l.Name == e.cfg.AgentFor(e.node.Labels).DummyInterface {
			continue
		}
		own := l.Own(func(netip.Addr) bool { return false })
		for _, a := range l.Addresses {
			addr := a.Prefix.Addr()
			isNodes := slices.Contains(model.NodeAddresses(e.node), addr) || !a.Prefix.IsSingleIP() && slices.Contains(own, a.Prefix)
			if a.Ours || !a.Expires.IsZero() || isNodes || addr.String() == e.server {
				continue
			}
			fix := fmt.Sprintf("once the program that added it has stopped, run `ip address del %s dev %s`", a.Prefix, l.Name)
			pool, _ := e.cfg.Find(addr)
			switch svc := owners[addr]; {
			case svc != nil && slices.ContainsFunc(marks.Holders(svc), func(h marks.Holder) bool { return h.Addr == addr && h.Node == e.nodeName }):
				// The Service names this node as the holder, so the address is in its place.
			case svc != nil && svc.Annotations[marks.AnnotationKubeVIPHost] == e.nodeName && a.Prefix.IsSingleIP():
				e.add(validate.Warn, "Leftovers", "start the agent here, which adopts it", "kube-vip has put %s, of Service %s, on %s", addr, kube.Key(svc), l.Name)
			case svc != nil && e.cfg.Claims(svc):
				e.add(validate.Fail, "Leftovers", fix, "another program has put %s, of Service %s, on %s, so two nodes may answer for it", addr, kube.Key(svc), l.Name)
			case pool != nil:
				e.add(validate.Warn, "Leftovers", fix+", or take the address out of the pool", "another program has put %s, of pool %q, on %s", addr, pool.Name, l.Name)
			case a.Deprecated && a.Prefix.IsSingleIP():
				e.add(validate.Warn, "Leftovers", fix, "%s on %s has the form of kube-vip's addresses, and no Service has it", addr, l.Name)
			}
		}
	}
	e.passIfClean("Leftovers", "no other load balancer has left an address here")
}
