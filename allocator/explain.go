package allocator

import (
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model"
)

// Explain returns what a controller would report of each Service that has a problem, by
// "namespace/name": an Event's reason and message, with a refusal to allocate first. It changes nothing, and
// does not ask NetBox.
func Explain(cfg *model.Config, services []*corev1.Service, nodes []*corev1.Node, leases []*coordinationv1.Lease) map[string][]model.Problem {
	now := time.Now()
	l := newLedger(cfg, newNetwork(nodes, new(roster).update(now, leases)))
	for _, svc := range services {
		l.observe(now, kube.Key(svc), svc)
	}
	problems := map[string][]model.Problem{}
	for _, a := range l.inTurn(maps.Keys(l.accounts)) {
		d := l.decide(now, a)
		if d.refusal != nil && d.refusal.cause != causeUnavailable {
			problems[a.key] = append(problems[a.key], model.Problem{Reason: reasonFailed, Problem: base.Problem{Message: d.refusal.message}})
		}
		for _, n := range d.notes {
			problems[a.key] = append(problems[a.key], model.Problem{Reason: n.reason, Problem: base.Problem{Message: n.message}})
		}
	}
	return problems
}
