package allocator

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"purelb/election"
)

// roster ages the nodes' Leases by our own clock, from when we saw each change.
type roster struct{ seen map[string]sighting }

type sighting struct {
	lease *coordinationv1.Lease
	at    time.Time
}

func (r *roster) update(now time.Time, leases []*coordinationv1.Lease) []member {
	seen := map[string]sighting{}
	var members []member
	for _, obj := range leases {
		lease, err := election.DecodeLease(obj)
		if err != nil {
			continue // Not a node's, or a bad one, which the agents report.
		}
		s := r.seen[obj.Name]
		if s.lease != obj {
			s = sighting{obj, now}
			// At first sight only the timestamp tells a dead node from a live one. If a clock is
			// wrong, the next renewal sets that right.
			if renewed := obj.Spec.RenewTime; r.seen == nil && renewed != nil && now.Sub(renewed.Time) > lease.Duration {
				s.at = renewed.Time
			}
		}
		seen[obj.Name] = s
		members = append(members, member{lease, now.Sub(s.at) < lease.Duration})
	}
	r.seen = seen
	return members
}
