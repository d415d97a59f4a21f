package marks

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// What kube-vip and its users put on a Service.
const (
	KubeVIPClass = "kube-vip.io/kube-vip-class"
	// AnnotationKubeVIPHost names the node on which kube-vip last put the Service's addresses.
	AnnotationKubeVIPHost = kubeVIPPrefix + "vipHost"

	kubeVIPPrefix    = "kube-vip.io/"
	kubeVIPAddresses = kubeVIPPrefix + "loadbalancerIPs"
	kubeVIPIgnore    = kubeVIPPrefix + "ignore"
	kubeVIPHostname  = kubeVIPPrefix + "loadbalancerHostname"
	// kubeVIPLeased is where kube-vip notes the address that it has from DHCP.
	kubeVIPLeased = kubeVIPPrefix + "requestedIP"

	// SharedByAddress is the sharing key of the Services that name their addresses to kube-vip, which has no keys:
	// they share an address by naming it, and never otherwise.
	SharedByAddress = kubeVIPPrefix + "same-address"
)

// FlagForClass returns the daemon's flag that makes it serve another load balancer's class.
func FlagForClass(class string) string {
	if class == KubeVIPClass {
		return "--kube-vip"
	}
	return "--metallb-class=" + class
}

// FromKubeVIPProvider reports whether kube-vip's cloud provider has labelled the Service as its own.
func FromKubeVIPProvider(svc *corev1.Service) bool { return svc.Labels["implementation"] == "kube-vip" }

// LeasedByKubeVIP returns the address that kube-vip had from DHCP for the Service, if any.
func LeasedByKubeVIP(svc *corev1.Service) (netip.Addr, bool) {
	addr, ok := base.ParseAddr(svc.Annotations[kubeVIPLeased])
	return addr, ok && addr.Is4()
}

func writtenForKubeVIP(svc *corev1.Service) bool {
	class := svc.Spec.LoadBalancerClass
	return svc.Annotations[kubeVIPAddresses] != "" || svc.Annotations[AnnotationKubeVIPHost] != "" ||
		FromKubeVIPProvider(svc) || class != nil && *class == KubeVIPClass
}

// ServedByMetalLBOrKubeVIP reports whether one of the two has recorded that it gave or announced the Service's address.
func ServedByMetalLBOrKubeVIP(svc *corev1.Service) bool {
	return cmp.Or(svc.Annotations[AnnotationKubeVIPHost], svc.Annotations[AnnotationMetalLBPool], svc.Annotations["metallb.universe.tf/ip-allocated-from-pool"]) != ""
}

// PinForKubeVIP returns the label and the annotation with which kube-vip and its cloud provider leave a Service at
// the addresses that it has. Both are nil if the Service needs none.
func PinForKubeVIP(svc *corev1.Service) (labels, annotations map[string]string) {
	addrs := StatusAddresses(svc)
	named, _ := parseAddrList(cmp.Or(svc.Annotations[kubeVIPAddresses], svc.Spec.LoadBalancerIP))
	unnamed := func(addr netip.Addr) bool { return !slices.Contains(named, addr) }
	if !slices.ContainsFunc(addrs, unnamed) || slices.ContainsFunc(named, netip.Addr.IsUnspecified) {
		return nil, nil
	}
	return map[string]string{"implementation": "kube-vip"}, map[string]string{kubeVIPAddresses: base.JoinAddrs(addrs, ",")}
}

// UnreadByFirstRelease reports whether r is written in kube-vip's dialect, on a Service whose record is still that of
// the first release. That release did not read the dialect, so a difference from the record is no edit by the owner.
func (r Request) UnreadByFirstRelease(svc *corev1.Service) bool {
	return r.AddressField == kubeVIPAddresses && meta.FindStatusCondition(svc.Status.Conditions, ConditionRoutes) == nil
}

// Ignored reports whether kube-vip.io/ignore keeps us off a Service. It does not if the Service is ours or asks for
// something of ours: the annotation is then there to keep kube-vip off it.
func Ignored(svc *corev1.Service) bool {
	// The condition shows that the Service is ours even after `kubectl replace` has dropped the mark.
	if svc.Annotations[kubeVIPIgnore] != "true" || Served(svc) || meta.FindStatusCondition(svc.Status.Conditions, ConditionRoutes) != nil {
		return false
	}
	_, pool := annotation(svc, AnnotationServiceGroup, "address-pool")
	_, addresses := annotation(svc, AnnotationAddresses, "loadBalancerIPs")
	return pool == "" && addresses == ""
}

// kubeVIPFixes says what takes the place of the annotations that have no effect here.
var kubeVIPFixes = map[string]string{
	"serviceInterface": "an address goes on the link that has its subnet; list that link in the LBNodeAgent's spec.local.interfaces",
	"serviceVLAN":      "create the VLAN link on the nodes, and list it in the LBNodeAgent's spec.local.interfaces",
	"hwaddr":           "remove it, and move any DHCP reservation to the MAC that `purelb inspect` shows",
	"leaseName":        "only Services that share an address move together",
	"egress":           "use your CNI's egress gateway if pods must send from this address",
	"forwardUPNP":      "forward the ports on the gateway by hand",
}

// checkKubeVIP names the kube-vip annotations of a Service that have no effect.
func checkKubeVIP(svc *corev1.Service) (problems []base.Problem) {
	for _, key := range slices.Sorted(maps.Keys(svc.Annotations)) {
		name, ok := strings.CutPrefix(key, kubeVIPPrefix)
		if !ok || slices.Contains([]string{kubeVIPAddresses, kubeVIPIgnore, AnnotationKubeVIPHost, kubeVIPHostname, kubeVIPLeased}, key) {
			continue
		}
		stem, _, _ := strings.Cut(name, "-")
		fix := base.Suggest(kubeVIPPrefix, name, []string{"loadbalancerIPs", "ignore"}, cmp.Or(kubeVIPFixes[stem], "remove it"))
		problems = append(problems, base.Problemf(fix, "this annotation of kube-vip's has no effect").At("metadata.annotations."+safetext.Short(key)))
	}
	return problems[:min(len(problems), maxMistakes)]
}
