package allocator

import (
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// Explain returns what a controller would report of each Service that has a problem, by "namespace/name",
// with a refusal to allocate first. It changes nothing, and asks no Source.
func Explain(now time.Time, cfg *model.Config, services []*corev1.Service, nodes []*corev1.Node, leases []*coordinationv1.Lease) map[string][]model.Problem {
	l := New(cfg, NewNetwork(nodes, leases, func(lease *coordinationv1.Lease) bool { return marks.FoundHeartbeat(now, lease).Alive(now) }))
	for _, svc := range services {
		l.Observe(now, svc.Namespace+"/"+svc.Name, svc)
	}
	problems := map[string][]model.Problem{}
	for _, a := range l.InTurn(maps.Keys(l.accounts)) {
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
