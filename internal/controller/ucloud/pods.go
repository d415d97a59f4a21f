package ucloud

import (
	"net/netip"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"purelb/internal/base"
	"purelb/internal/kube"
)

// podSlice is what the watch keeps of an EndpointSlice.
type podSlice struct {
	service string
	pods    []pod
}

// pod is an IPv4 endpoint that is ready, or that still serves while it terminates.
type pod struct {
	addr  netip.Addr
	ports []discoveryv1.EndpointPort
	node  string
	ready bool
}

func podsOf(s *discoveryv1.EndpointSlice) *podSlice {
	if s.AddressType != discoveryv1.AddressTypeIPv4 {
		return nil
	}
	kept := &podSlice{service: kube.ServiceOf(s)}
	for _, e := range s.Endpoints {
		ready := ptr.Deref(e.Conditions.Ready, true)
		if len(e.Addresses) == 0 || !ready && !ptr.Deref(e.Conditions.Serving, false) {
			continue
		}
		if addr, ok := ipv4(e.Addresses[0]); ok {
			kept.pods = append(kept.pods, pod{addr, s.Ports, ptr.Deref(e.NodeName, ""), ready})
		}
	}
	return kept
}

// usablePods returns the Service's ready pods or, as kube-proxy does when there is none, its terminating ones.
func (p *pass) usablePods() (all []pod) {
	for _, slice := range p.cluster.endpoints(kube.Key(p.svc)) {
		all = append(all, slice.pods...)
	}
	if ready := base.Filter(all, func(pod pod) bool { return pod.ready }); len(ready) > 0 {
		return ready
	}
	return all
}

// podTargets returns the pods behind the Service port of this name.
func (p *pass) podTargets(portName string) (targets []target) {
	for _, pod := range p.usablePods() {
		for _, port := range pod.ports {
			if port.Port != nil && ptr.Deref(port.Name, "") == portName {
				targets = append(targets, target{pod: pod.addr, port: int(*port.Port)})
			}
		}
	}
	slices.SortFunc(targets, func(a, b target) int { return a.pod.Compare(b.pod) })
	return targets
}
