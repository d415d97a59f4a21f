package marks

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// Annotations that users put on a Service.
const (
	AnnotationServiceGroup = "purelb.io/service-group"
	AnnotationAddresses    = "purelb.io/addresses"
	AnnotationSharing      = "purelb.io/allow-shared-ip"
	AnnotationMultiPool    = "purelb.io/multi-pool"
	AnnotationReevaluate   = "purelb.io/re-evaluate"
	AnnotationNodeAffinity = "purelb.io/node-affinity"
)

// affinityToEndpoints is the one value of AnnotationNodeAffinity.
const affinityToEndpoints = "service-endpoints"

// maxRequested bounds the addresses that one Service may ask for.
const maxRequested = 64

// Request is what a Service's owner asks for, in whichever dialect.
type Request struct {
	// Pool is empty if none is named. PoolField is the annotation that names it.
	Pool, PoolField string
	// Addresses, if any, are wanted exactly. AddressField is where they were written.
	Addresses    []netip.Addr
	AddressField string
	// DHCP is set, in place of Addresses, if they are 0.0.0.0 or ::, as kube-vip has it.
	DHCP bool
	// FromSpec is set if they came from the deprecated spec.loadBalancerIP.
	FromSpec bool
	// PoolBindsAddresses is set if the addresses must lie in Pool. Otherwise they override it.
	PoolBindsAddresses bool
	SharingKey         string
	// MultiPool is nil to follow the pool.
	MultiPool  *bool
	Reevaluate bool
	// PreferEndpoints favours the nodes that run the Service's pods, under the Cluster policy too.
	PreferEndpoints bool
}

// ReadRequest reads a Service's annotations. PureLB's win over MetalLB's, and those over kube-vip's. With an error, the Request still has
// everything but Addresses.
func ReadRequest(svc *corev1.Service) (Request, error) {
	r := Request{Reevaluate: svc.Annotations[AnnotationReevaluate] == "true"}
	r.PoolField, r.Pool = annotation(svc, AnnotationServiceGroup, "address-pool")
	r.Pool = strings.TrimSpace(r.Pool)
	r.PoolBindsAddresses = r.Pool != "" && r.PoolField != AnnotationServiceGroup
	_, r.SharingKey = annotation(svc, AnnotationSharing, "allow-shared-ip")
	r.PreferEndpoints = svc.Annotations[AnnotationNodeAffinity] == affinityToEndpoints && r.SharingKey == ""
	if text, ok := svc.Annotations[AnnotationMultiPool]; ok {
		r.MultiPool = new(text == "true")
	}
	field, text := annotation(svc, AnnotationAddresses, "loadBalancerIPs")
	switch {
	case text != "" && field != AnnotationAddresses && svc.Spec.LoadBalancerIP != "":
		return r, fmt.Errorf("both %s and spec.loadBalancerIP are set: remove spec.loadBalancerIP", field)
	case strings.TrimSpace(text) == "" && strings.TrimSpace(svc.Annotations[kubeVIPAddresses]) != "":
		field, text = kubeVIPAddresses, svc.Annotations[kubeVIPAddresses]
	case strings.TrimSpace(text) == "":
		field, text, r.FromSpec = "spec.loadBalancerIP", svc.Spec.LoadBalancerIP, svc.Spec.LoadBalancerIP != ""
	}
	if text == "" {
		return r, nil
	}
	addrs, err := parseAddrList(text)
	if err != nil {
		return r, fmt.Errorf("%s: %w", field, err)
	}
	if slices.ContainsFunc(addrs, netip.Addr.IsUnspecified) {
		r.DHCP, r.AddressField = true, field
		return r, nil
	}
	r.Addresses, r.AddressField = addrs, field
	if r.SharingKey == "" && writtenForKubeVIP(svc) {
		r.SharingKey = SharedByAddress
	}
	return r, nil
}

// annotation returns our own key if it has a value, else MetalLB's, whose new prefix wins even when empty.
func annotation(svc *corev1.Service, ours, metalLBSuffix string) (key, value string) {
	if value := svc.Annotations[ours]; value != "" {
		return ours, value
	}
	for _, key := range []string{"metallb.io/" + metalLBSuffix, "metallb.universe.tf/" + metalLBSuffix} {
		if value, ok := svc.Annotations[key]; ok {
			return key, value
		}
	}
	return ours, ""
}

func parseAddrList(text string) ([]netip.Addr, error) {
	if err := base.CheckFilledIn(text); err != nil {
		return nil, err
	}
	if n := strings.Count(text, ",") + 1; n > maxRequested {
		return nil, base.Errorf("ask for fewer", "it lists %d addresses, and the limit is %d", n, maxRequested)
	}
	var addrs []netip.Addr
	for part := range strings.SplitSeq(text, ",") {
		addr, ok := base.ParseAddr(part)
		if !ok {
			return nil, base.Errorf("write addresses without masks, joined by commas, as in 192.0.2.10,2001:db8::10", "%s is not an IP address", safetext.Quote(part))
		}
		if !slices.Contains(addrs, addr.Unmap()) {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs, nil
}

// Fingerprint changes when the owner asks for other addresses or another pool, however it is spelt.
func (r Request) Fingerprint() string {
	switch {
	case len(r.Addresses) > 0:
		return base.JoinAddrs(slices.SortedFunc(slices.Values(r.Addresses), netip.Addr.Compare), ",")
	case r.DHCP:
		return "dhcp"
	case r.Pool == "":
		return ""
	case len(validation.IsDNS1123Subdomain(r.Pool)) > 0:
		return "pool=" + safetext.Quote(r.Pool) // The fingerprint goes into Events, logs and an annotation.
	}
	return "pool=" + r.Pool
}

// applyingManagers are the field managers that write a whole stored manifest, other than by server-side apply.
var applyingManagers = []string{"kubectl-client-side-apply", "argocd-controller", "helm", "helm-controller"}

// InManifest reports whether an annotation came from a stored manifest, whose tool would put it back if we removed it.
func InManifest(svc *corev1.Service, key string) bool {
	return slices.ContainsFunc(svc.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		applied := entry.Operation == metav1.ManagedFieldsOperationApply || slices.Contains(applyingManagers, entry.Manager)
		return applied && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), `"f:`+key+`"`)
	})
}
