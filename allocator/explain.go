package allocator

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model"
)

// Explain returns what a controller would report of each Service that has a problem, by "namespace/name",
// with a refusal to allocate first. It changes nothing, and asks no Source.
func Explain(now time.Time, cfg *model.Config, services []*corev1.Service, cluster Cluster) map[string][]model.Problem {
	l := New(cfg, NewNetwork(now, cfg, cluster))
	l.Endpoints = cluster.Endpoints
	for _, svc := range services {
		l.Observe(now, svc.Namespace+"/"+svc.Name, svc)
	}
	problems := map[string][]model.Problem{}
	for _, a := range l.InAllocationOrder(maps.Keys(l.accounts)) {
		d := l.Decide(now, a)
		if d.Refusal != nil && !awaitsSource(d.Refusal) {
			d.Warnings = slices.Insert(d.Warnings, 0, d.Refusal.Problem())
		}
		if len(d.Warnings) > 0 {
			problems[a.Key] = d.Warnings
		}
	}
	return problems
}

// UselessPools returns a Problem for each pool whose addresses of one family all belong to nodes or to the infrastructure.
func UselessPools(now time.Time, cfg *model.Config, cluster Cluster) (problems []model.Problem) {
	l := New(cfg, NewNetwork(now, cfg, cluster))
	// A pool may exist just for the API server's front.
	maps.DeleteFunc(l.net.infrastructure, func(_ netip.Addr, role model.Role) bool { return role.Virtual })
	for _, pool := range cfg.Pools {
		if p := l.Trouble(pool); p.Reason == reasonNoUsableAddress {
			p.Object = pool.Object
			problems = append(problems, p)
		}
	}
	return problems
}
