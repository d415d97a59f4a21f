package model

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
)

// ourClass reports whether the Service names one of PureLB's two classes.
func ourClass(svc *corev1.Service) bool {
	class := svc.Spec.LoadBalancerClass
	return class != nil && (*class == "purelb.io/purelb" || *class == "purelb.io/purelbv2")
}

// Claims reports whether svc is a LoadBalancer that should get its address from our pools.
func (c *Config) Claims(svc *corev1.Service) bool {
	switch {
	case svc.Spec.Type != corev1.ServiceTypeLoadBalancer:
		return false
	case marks.Ignored(svc) && !ourClass(svc):
		return false
	case svc.Spec.LoadBalancerClass != nil:
		class := *svc.Spec.LoadBalancerClass
		return ourClass(svc) || class == c.Options.MetalLB.Class || class == marks.KubeVIPClass && c.Options.KubeVIP
	case servedByCloud(svc):
		return false
	case !c.Options.Cloud:
		return c.Options.ServeClassless
	}
	req, err := marks.ReadRequest(svc)
	inPool := func(addr netip.Addr) bool { p, _ := c.Find(addr); return p != nil }
	if held := marks.StatusAddresses(svc); len(held) > 0 {
		// An annotation added later must not take a Service from its cloud load balancer.
		return marks.Served(svc) || slices.ContainsFunc(held, inPool)
	}
	return marks.Served(svc) || req.Pool != "" || (err != nil || len(req.Addresses) > 0) && (!req.FromSpec || slices.ContainsFunc(req.Addresses, inPool))
}

// servedByCloud reports whether the address in svc's status is a cloud load balancer's. Neither a pool
// that comes to cover it nor a pasted mark may then make it ours to announce.
func servedByCloud(svc *corev1.Service) bool {
	return svc.Annotations[marks.AnnotationCloudRecord] != "" && slices.Contains(svc.Finalizers, marks.CloudFinalizer) &&
		len(svc.Status.LoadBalancer.Ingress) > 0 && marks.ReadAllocation(svc) == nil
}

// Announced returns the addresses of svc that agents announce: those in its status that we put there.
func (c *Config) Announced(svc *corev1.Service) []netip.Addr {
	if !marks.Marked(svc) || !c.Claims(svc) {
		return nil
	}
	addrs := marks.StatusAddresses(svc)
	if record := marks.ReadAllocation(svc); record != nil {
		addrs = slices.DeleteFunc(addrs, func(a netip.Addr) bool { return !slices.Contains(record.Addresses, a) })
	}
	return addrs
}

// NodeAddresses returns the IP addresses in a Node's status: those of some types, or without types all.
func NodeAddresses(node *corev1.Node, types ...corev1.NodeAddressType) (addrs []netip.Addr) {
	for _, address := range node.Status.Addresses {
		if addr, err := netip.ParseAddr(address.Address); err == nil && (len(types) == 0 || slices.Contains(types, address.Type)) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}
