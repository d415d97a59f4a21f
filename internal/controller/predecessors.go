package controller

import (
	"cmp"
	"context"

	"purelb/allocator"
	"purelb/internal/kube"
)

const serviceLBLabel = "svccontroller.k3s.cattle.io/svc"

// predecessors watches for the load balancers that Services may have been taken over from.
type predecessors struct {
	// serviceLB has the key of the Service that each of ServiceLB's DaemonSets is for.
	serviceLB *kube.Cache[string]
	// kubeVIP has an entry for each running cloud provider of kube-vip.
	kubeVIP *kube.Cache[string]
}

func watchPredecessors(ctx context.Context, client *kube.Client) predecessors {
	daemonSets := kube.DaemonSets.In(client, "").Labeled(serviceLBLabel + "name")
	deployments := kube.Deployments.In(client, "").Where("metadata.name=kube-vip-cloud-provider")
	return predecessors{
		serviceLB: kube.Watch(ctx, daemonSets, func(w *kube.Workload) *string {
			// Older releases of k3s put the DaemonSet in the Service's namespace.
			return new(cmp.Or(w.Labels[serviceLBLabel+"namespace"], w.Namespace) + "/" + w.Labels[serviceLBLabel+"name"])
		}),
		kubeVIP: kube.Watch(ctx, deployments, func(w *kube.Workload) *string {
			if w.ScaledToZero() {
				return nil
			}
			return new(w.Name)
		}),
	}
}

func (p predecessors) current() allocator.Predecessors {
	c := allocator.Predecessors{Known: p.serviceLB.Synced() && p.kubeVIP.Synced(), ServiceLB: map[string]bool{}}
	c.KubeVIPProvider = len(p.kubeVIP.List()) > 0
	for _, service := range p.serviceLB.List() {
		c.ServiceLB[*service] = true
	}
	return c
}
