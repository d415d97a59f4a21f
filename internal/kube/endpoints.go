package kube

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"purelb/internal/base"
)

// SlicesOfServices selects the EndpointSlices of the Services that can be load balancers.
func SlicesOfServices(c *Client) Resource[discoveryv1.EndpointSlice] {
	return EndpointSlices.In(c, "").Labeled(discoveryv1.LabelServiceName + ",!" + corev1.IsHeadlessService)
}

// APIServerSlices selects the EndpointSlices in which the API servers list themselves.
func APIServerSlices(c *Client) Resource[discoveryv1.EndpointSlice] {
	return EndpointSlices.In(c, "default").Labeled(discoveryv1.LabelServiceName + "=kubernetes")
}

// EndpointAddresses returns each address in some slices, with its slice's first port.
func EndpointAddresses(all []*discoveryv1.EndpointSlice) []netip.AddrPort {
	var found []netip.AddrPort
	for _, s := range all {
		for _, e := range s.Endpoints {
			for _, text := range e.Addresses {
				if addr, err := netip.ParseAddr(text); err == nil && len(s.Ports) > 0 {
					found = append(found, netip.AddrPortFrom(addr, uint16(ptr.Deref(s.Ports[0].Port, 0))))
				}
			}
		}
	}
	return found
}

// ServiceOf returns the Key of a slice's Service.
func ServiceOf(s *discoveryv1.EndpointSlice) string {
	return s.Namespace + "/" + s.Labels[discoveryv1.LabelServiceName]
}

// UsableEndpoints lists the endpoints of a slice that are ready or serving, once for each node and state.
func UsableEndpoints(s *discoveryv1.EndpointSlice) []base.Endpoint {
	var usable []base.Endpoint
	for _, e := range s.Endpoints {
		ready := ptr.Deref(e.Conditions.Ready, true)
		ep := base.Endpoint{Node: shared(ptr.Deref(e.NodeName, "")), IPv6: s.AddressType == discoveryv1.AddressTypeIPv6, Ready: ready}
		if (ready || ptr.Deref(e.Conditions.Serving, false)) && !slices.Contains(usable, ep) {
			usable = append(usable, ep)
		}
	}
	return usable
}

// Endpoints follows the EndpointSlices of all Services.
type Endpoints struct {
	*Cache[endpointSlice]
	byService *Index[endpointSlice]
}

type endpointSlice struct {
	service string
	usable  []base.Endpoint
}

func watchEndpoints(ctx context.Context, c *Client) *Endpoints {
	all := Watch(ctx, SlicesOfServices(c), trimEndpointSlice)
	return &Endpoints{all, NewIndex(all, func(s *endpointSlice) string { return s.service })}
}

func trimEndpointSlice(s *discoveryv1.EndpointSlice) *endpointSlice {
	usable := UsableEndpoints(s)
	if len(usable) == 0 {
		return nil
	}
	return &endpointSlice{ServiceOf(s), usable}
}

// Of returns the usable endpoints of the Service with this Key. They are unknown until all slices have been read.
func (e *Endpoints) Of(service string) (all []base.Endpoint, known bool) {
	if !e.Synced() {
		return nil, false
	}
	for _, s := range e.byService.Of(service) {
		all = append(all, s.usable...)
	}
	return all, true
}

// Subscribe calls changed with the Key of each Service whose usable endpoints change. It must not block.
func (e *Endpoints) Subscribe(changed func(service string)) (cancel func()) {
	return e.Cache.Subscribe(func(_ string, before, after *endpointSlice) {
		if before != nil && (after == nil || after.service != before.service) {
			changed(before.service)
		}
		if after != nil {
			changed(after.service)
		}
	})
}
