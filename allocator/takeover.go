package allocator

import (
	"net/netip"
	"slices"

	"purelb/internal/model/marks"
)

// serviceLBFinalizer is what old releases of k3s used. Later ones use marks.CloudFinalizer, as every cloud provider does.
const serviceLBFinalizer = "svccontroller.k3s.cattle.io/daemonset"

// Predecessors says which of the load balancers that we take over from still run.
type Predecessors struct {
	// Known is false if we cannot tell. They may all be running then.
	Known bool
	// ServiceLB has the keys of the Services for which k3s's ServiceLB has pods.
	ServiceLB map[string]bool
	// KubeVIPProvider is set while kube-vip's cloud provider runs.
	KubeVIPProvider bool
}

func (p Predecessors) serviceLBHasLeft(a *Account) bool { return p.Known && !p.ServiceLB[a.Key] }

// leftByServiceLB reports whether the Service's status holds nothing but nodes' addresses, and nothing serves them any more.
func (l *Ledger) leftByServiceLB(a *Account) bool {
	onlyNodes := len(a.shown) > 0 && len(a.shown) == len(a.Service.Status.LoadBalancer.Ingress) &&
		!slices.ContainsFunc(a.shown, func(addr netip.Addr) bool { return !l.IsNodeAddress(addr) })
	return onlyNodes && len(a.ours) == 0 && l.net.predecessors.serviceLBHasLeft(a)
}

// dropDeadFinalizers adds to d the removal of a finalizer that nobody else would remove. Clouds use the same
// name, and must free a load balancer first. So it takes evidence that the owner was k3s or kube-vip, and has stopped.
func (l *Ledger) dropDeadFinalizers(a *Account, d *Decision) {
	svc, running := a.Service, l.net.predecessors
	if len(svc.Finalizers) == 0 || svc.Annotations[marks.AnnotationCloudRecord] != "" || !l.cfg.Claims(svc) && !marks.Served(svc) {
		return
	}
	// Where the evidence lasts, wait until the finalizer is in the way: an owner that we have overlooked would put it back.
	ending := svc.DeletionTimestamp != nil || !l.cfg.Claims(svc)
	var dead bool
	switch {
	case l.leftByServiceLB(a):
		dead = true
	case marks.FromKubeVIPProvider(svc):
		dead = ending && running.Known && !running.KubeVIPProvider
	default:
		// A foreign address in the status is some other load balancer's.
		dead = ending && l.net.k3s && !l.cfg.Options.Cloud && running.serviceLBHasLeft(a) && (len(svc.Status.LoadBalancer.Ingress) <= len(a.ours) || a.grant != nil)
	}
	if dead && slices.Contains(svc.Finalizers, marks.CloudFinalizer) {
		d.Change = d.Change.withFinalizer(svc, marks.CloudFinalizer, false)
	}
	if running.serviceLBHasLeft(a) && slices.Contains(svc.Finalizers, serviceLBFinalizer) && (dead || ending) {
		d.Change = d.Change.withFinalizer(svc, serviceLBFinalizer, false)
	}
}
