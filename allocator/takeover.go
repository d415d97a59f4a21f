package allocator

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
)

// serviceLBFinalizer is what old releases of k3s used. Later ones use marks.CloudFinalizer, as every cloud provider does.
const serviceLBFinalizer = "svccontroller.k3s.cattle.io/daemonset"

// Predecessors says which of the load balancers that we take over from still run.
type Predecessors struct {
	// Known is false if we cannot tell. They may all be running then.
	Known bool
	// ServiceLB is set while k3s's ServiceLB has a DaemonSet for any Service.
	ServiceLB bool
	// KubeVIPProvider is set while kube-vip's cloud provider runs.
	KubeVIPProvider bool
}

// haveStopped reports whether it is certain that neither runs.
func (p Predecessors) haveStopped() bool { return p.Known && !p.ServiceLB && !p.KubeVIPProvider }

// providers says what the nodes' providerIDs tell of the cluster's cloud provider.
type providers struct {
	// onlyK3s is set if k3s is the provider of every node, and other if some node has another.
	onlyK3s, other bool
}

func providersOf(nodes []*corev1.Node) providers {
	p := providers{onlyK3s: len(nodes) > 0}
	for _, node := range nodes {
		k3s := strings.HasPrefix(node.Spec.ProviderID, "k3s://") || strings.HasPrefix(node.Spec.ProviderID, "rke2://")
		p.onlyK3s, p.other = p.onlyK3s && k3s, p.other || !k3s && node.Spec.ProviderID != ""
	}
	return p
}

// leftByServiceLB reports whether the Service's status holds nothing but nodes' addresses, and nothing serves them any more.
// MetalLB and kube-vip can give a Service a node's address too, and we cannot tell that they have stopped.
func (l *Ledger) leftByServiceLB(a *Account) bool {
	onlyNodes := len(a.inStatus) > 0 && len(a.inStatus) == len(a.Service.Status.LoadBalancer.Ingress) &&
		!slices.ContainsFunc(a.inStatus, func(addr netip.Addr) bool { return !l.IsNodeAddress(addr) })
	return onlyNodes && len(a.ours) == 0 && l.net.predecessors.haveStopped() && !marks.ServedByMetalLBOrKubeVIP(a.Service)
}

// leftByKubeVIP reports whether the Service's status holds a lease of kube-vip's, which a DHCP pool can replace.
func (l *Ledger) leftByKubeVIP(a *Account, req marks.Request) bool {
	pool := l.firstChoice(a)
	return req.DHCP && pool != nil && pool.DHCP != nil && a.Service.Annotations[marks.AnnotationKubeVIPHost] != ""
}

// servedByAnother reports whether the status of a Service that has no address from us is another load balancer's, which may still run.
func (l *Ledger) servedByAnother(a *Account, req marks.Request) bool {
	untouched := len(a.Service.Status.LoadBalancer.Ingress) > 0 && a.grant == nil && marks.ReadAllocation(a.Service) == nil
	return untouched && !l.leftByServiceLB(a) && !l.leftByKubeVIP(a, req)
}

// showsForeignAddress reports whether the status has an entry that is neither ours nor one that the Service names.
func (a *Account) showsForeignAddress() bool {
	req, _ := marks.ReadRequest(a.Service) // A request that cannot be read names no address.
	return len(a.Service.Status.LoadBalancer.Ingress) > len(a.inStatus) || len(without(without(a.inStatus, a.ours), req.Addresses)) > 0
}

// dropDeadFinalizers adds to d the removal of a finalizer that nobody else would remove. Clouds use the same
// name, and must free a load balancer first. So it takes evidence that the owner was k3s or kube-vip, and has stopped.
func (l *Ledger) dropDeadFinalizers(a *Account, d *Decision) {
	svc := a.Service
	if len(svc.Finalizers) == 0 || !l.net.predecessors.haveStopped() || svc.Annotations[marks.AnnotationCloudRecord] != "" || !l.cfg.Claims(svc) && !marks.Served(svc) {
		return
	}
	// Where the evidence lasts, wait until the finalizer is in the way: an owner that we have overlooked would put it back.
	ending := svc.DeletionTimestamp != nil || !l.cfg.Claims(svc)
	var dead bool
	switch {
	case l.leftByServiceLB(a):
		dead = !l.net.providers.other // Some clouds' load balancers show the nodes' addresses too.
	case marks.FromKubeVIPProvider(svc), l.net.providers.onlyK3s && !l.cfg.Options.Cloud:
		dead = ending && (a.grant != nil || !a.showsForeignAddress())
	}
	if dead && slices.Contains(svc.Finalizers, marks.CloudFinalizer) {
		d.setFinalizer(marks.CloudFinalizer, false)
	}
	if slices.Contains(svc.Finalizers, serviceLBFinalizer) && (dead || ending) {
		d.setFinalizer(serviceLBFinalizer, false)
	}
}
