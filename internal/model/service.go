package model

import (
	"encoding/json"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Annotations that the controller and the agents write on a Service.
const (
	// AnnotationAllocatedBy is the ownership mark, with the value Brand.
	AnnotationAllocatedBy   = "purelb.io/allocated-by"
	AnnotationAllocatedFrom = "purelb.io/allocated-from"
	AnnotationPoolType      = "purelb.io/pool-type"
	AnnotationSkipDAD       = "purelb.io/skip-ipv6-dad"
	// AnnotationAllocation holds an Allocation as JSON.
	AnnotationAllocation = "purelb.io/allocation"
	// AnnotationAnnouncing is followed by "IPv4" or "IPv6".
	AnnotationAnnouncing = "purelb.io/announcing-"
	// AnnotationCloudRecord holds the cloud back end's record.
	AnnotationCloudRecord = "purelb.io/ucloud-record"
	// CloudFinalizer is on a Service while it has a cloud load balancer.
	CloudFinalizer = "service.kubernetes.io/load-balancer-cleanup"

	Brand = "PureLB"
)

// Allocation is the controller's record on a Service, written together with its status. It tells our
// addresses from those that another controller put there, and a new request from an old one.
type Allocation struct {
	Version   int          `json:"v"`
	Addresses []netip.Addr `json:"addresses"`
	// Request is the Fingerprint of the request that was last settled.
	Request string `json:"request,omitempty"`
	// Routes holds the prefix of each address that is not a host route, so that the route outlives its pool.
	Routes []netip.Prefix `json:"routes,omitempty"`
	// NetBox holds the ID of each address's record, by the address with the record's mask.
	NetBox map[netip.Prefix]int64 `json:"netbox,omitempty"`
}

// ReadAllocation returns nil if the Service has no readable record, as after a takeover.
func ReadAllocation(svc *corev1.Service) *Allocation {
	var a Allocation
	text := svc.Annotations[AnnotationAllocation]
	if text == "" || json.Unmarshal([]byte(text), &a) != nil || a.Version != 1 {
		return nil
	}
	a.Addresses = slices.DeleteFunc(a.Addresses, func(addr netip.Addr) bool { return !addr.IsValid() })
	return &a
}

// String encodes the record for its annotation.
func (a Allocation) String() string {
	a.Version = 1
	text, _ := json.Marshal(a) // Addresses and strings always encode.
	return string(text)
}

// StatusAddresses returns the addresses in a Service's status, whoever put them there.
func StatusAddresses(svc *corev1.Service) []netip.Addr {
	var addrs []netip.Addr
	for _, in := range svc.Status.LoadBalancer.Ingress {
		if addr, ok := parseAddr(in.IP); ok && !slices.Contains(addrs, addr.Unmap()) {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs
}

// Marked reports whether the Service carries our ownership mark.
func Marked(svc *corev1.Service) bool { return svc.Annotations[AnnotationAllocatedBy] == Brand }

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
	case svc.Spec.LoadBalancerClass != nil:
		return ourClass(svc) || *svc.Spec.LoadBalancerClass == c.Options.MetalLB.Class
	case servedByCloud(svc):
		return false
	case !c.Options.Cloud:
		return c.Options.ServeClassless
	}
	req, err := ReadRequest(svc)
	inPool := func(addr netip.Addr) bool { p, _ := c.Find(addr); return p != nil }
	if held := StatusAddresses(svc); len(held) > 0 {
		// An annotation added later must not take a Service from its cloud load balancer.
		return Marked(svc) || slices.ContainsFunc(held, inPool)
	}
	return Marked(svc) || req.Pool != "" || (err != nil || len(req.Addresses) > 0) && (!req.FromSpec || slices.ContainsFunc(req.Addresses, inPool))
}

// servedByCloud reports whether the address in svc's status is a cloud load balancer's. Neither a pool
// that comes to cover it nor a pasted mark may then make it ours to announce.
func servedByCloud(svc *corev1.Service) bool {
	return svc.Annotations[AnnotationCloudRecord] != "" && slices.Contains(svc.Finalizers, CloudFinalizer) &&
		len(svc.Status.LoadBalancer.Ingress) > 0 && ReadAllocation(svc) == nil
}

// Announced returns the addresses of svc that agents announce: those in its status that we put there.
func (c *Config) Announced(svc *corev1.Service) []netip.Addr {
	if !Marked(svc) || !c.Claims(svc) {
		return nil
	}
	addrs := StatusAddresses(svc)
	if record := ReadAllocation(svc); record != nil {
		addrs = slices.DeleteFunc(addrs, func(a netip.Addr) bool { return !slices.Contains(record.Addresses, a) })
	}
	return addrs
}
