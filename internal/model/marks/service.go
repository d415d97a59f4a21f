package marks

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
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
	// AnnotationMetalLBPool is where MetalLB records the pool of a Service's address.
	AnnotationMetalLBPool = "metallb.io/ip-allocated-from-pool"
	// AnnotationCloudRecord holds the cloud back end's record.
	AnnotationCloudRecord = "purelb.io/ucloud-record"
	// CloudFinalizer is on a Service while it has a cloud load balancer.
	CloudFinalizer = "service.kubernetes.io/load-balancer-cleanup"
	// SourceFinalizer is on a Service from before it asks an IPAM for an address until the IPAM has its addresses back.
	SourceFinalizer = "purelb.io/netbox"

	Brand = "PureLB"
)

// Allocation is the controller's record on a Service, written together with its status. It tells our
// addresses from those that another controller put there, and a new request from an old one.
type Allocation struct {
	Version   int          `json:"v"`
	Addresses []netip.Addr `json:"addresses"`
	// Request is the Fingerprint of the last request that the controller acted on.
	Request string `json:"request,omitempty"`
	// Reevaluated is set while the Service carries a re-evaluate annotation that has been acted on.
	Reevaluated bool `json:"reevaluated,omitempty"`
	// Routes repeats ConditionRoutes for the agents of the first release, which run beside us in an upgrade.
	Routes []netip.Prefix `json:"routes,omitempty"`
	// NetBox holds the ID of each address's record, by the address with the record's mask.
	NetBox map[netip.Prefix]int64 `json:"netbox,omitempty"`
	// DHCP tells of each leased address, for a leader that finds ConditionDHCP wiped.
	DHCP map[netip.Addr]Lessor `json:"dhcp,omitempty"`
}

// Lessor says where a leased address is from. It names no identity, since whoever may edit a Service could write another's.
type Lessor struct {
	Pool   string     `json:"pool"`
	Server netip.Addr `json:"server"`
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

// NetBoxRecord returns addr with the mask of its record, and the record's ID; or zeros.
func (a *Allocation) NetBoxRecord(addr netip.Addr) (netip.Prefix, int64) {
	for address, id := range a.NetBox {
		if address.Addr() == addr {
			return address, id
		}
	}
	return netip.Prefix{}, 0
}

// SetNetBoxRecord replaces what a says of one address's record.
func (a *Allocation) SetNetBoxRecord(address netip.Prefix, id int64) {
	if a.NetBox == nil {
		a.NetBox = map[netip.Prefix]int64{}
	}
	old, _ := a.NetBoxRecord(address.Addr())
	delete(a.NetBox, old)
	a.NetBox[address] = id
}

// KeepSourceMarks copies from old, which may be nil, what address sources have noted of a's addresses.
func (a *Allocation) KeepSourceMarks(old *Allocation) {
	for _, addr := range a.Addresses {
		if address, id := cmp.Or(old, &Allocation{}).NetBoxRecord(addr); id != 0 {
			a.SetNetBoxRecord(address, id)
		}
	}
}

// HasSourceMarks reports whether an address source must be told when the Service goes.
func (a *Allocation) HasSourceMarks() bool { return len(a.NetBox) > 0 }

// StatusAddresses returns the addresses in a Service's status, whoever put them there.
func StatusAddresses(svc *corev1.Service) []netip.Addr {
	var addrs []netip.Addr
	for _, in := range svc.Status.LoadBalancer.Ingress {
		if addr, ok := base.ParseAddr(in.IP); ok && !slices.Contains(addrs, addr.Unmap()) {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs
}

// ExternalIPs returns the addresses in spec.externalIPs of a Service, which may be nil.
func ExternalIPs(svc *corev1.Service) (addrs []netip.Addr) {
	if svc == nil {
		return nil
	}
	for _, text := range svc.Spec.ExternalIPs {
		if addr, ok := base.ParseAddr(text); ok {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs
}

// Marked reports whether the Service carries our ownership mark.
func Marked(svc *corev1.Service) bool { return svc.Annotations[AnnotationAllocatedBy] == Brand }

// LocalPolicy reports whether traffic from outside goes only to endpoints on the node where it arrives.
func LocalPolicy(svc *corev1.Service) bool {
	return svc.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// Holder is one entry of a Service's "announcing" annotations.
type Holder struct {
	Node, Interface string
	Addr            netip.Addr
}

// String returns the entry as it is written.
func (h Holder) String() string { return h.Node + "," + h.Interface + "," + h.Addr.String() }

// Holders returns who says that it announces a Service's local addresses. PureLB also lists former
// holders, and until v0.15 left out the address, which is then the status's first of that family.
func Holders(svc *corev1.Service) []Holder {
	var holders []Holder
	for _, family := range []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol} {
		is4 := family == corev1.IPv4Protocol
		for entry := range strings.FieldsSeq(svc.Annotations[AnnotationAnnouncing+string(family)]) {
			var h Holder
			h.Node, h.Interface, _ = strings.Cut(entry, ",")
			if i := strings.LastIndexByte(h.Interface, ','); i >= 0 {
				h.Addr, _ = netip.ParseAddr(h.Interface[i+1:])
				h.Interface = h.Interface[:i]
			} else {
				h.Addr = base.Find(StatusAddresses(svc), func(a netip.Addr) bool { return a.Is4() == is4 })
			}
			if h.Addr.IsValid() && h.Addr.Is4() == is4 && h.Node != "" && h.Interface != "" && !strings.ContainsFunc(entry, unicode.IsControl) {
				holders = append(holders, h)
			}
		}
	}
	return holders
}
