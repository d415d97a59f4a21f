package controller

import (
	"context"

	"purelb/allocator"
	"purelb/internal/kube"
)

// predecessors watches for the load balancers that Services may have been taken over from. Each cache has the
// names of the workloads that are meant to run.
type predecessors struct {
	serviceLB *kube.Cache[string]
	// kubeVIP's cloud provider is a Deployment, and in older manifests a StatefulSet.
	kubeVIP, olderKubeVIP *kube.Cache[string]
}

func watchPredecessors(ctx context.Context, client *kube.Client) predecessors {
	running := func(w *kube.Workload) *string {
		if w.ScaledToZero() {
			return nil
		}
		return new(w.Name)
	}
	const provider = "metadata.name=kube-vip-cloud-provider"
	return predecessors{
		serviceLB:    kube.Watch(ctx, kube.DaemonSets.In(client, "").Labeled("svccontroller.k3s.cattle.io/svcname"), running),
		kubeVIP:      kube.Watch(ctx, kube.Deployments.In(client, "").Where(provider), running),
		olderKubeVIP: kube.Watch(ctx, kube.StatefulSets.In(client, "").Where(provider), running),
	}
}

func (p predecessors) current() allocator.Predecessors {
	return allocator.Predecessors{
		Known:     p.serviceLB.Synced() && p.kubeVIP.Synced() && p.olderKubeVIP.Synced(),
		ServiceLB: len(p.serviceLB.List()) > 0, KubeVIPProvider: len(p.kubeVIP.List())+len(p.olderKubeVIP.List()) > 0,
	}
}
