package allocator

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"purelb/internal/model/marks"
)

// roster ages the nodes' Leases by our own clock, from when we saw each change.
type roster struct{ seen map[string]marks.Heartbeat }

func (r *roster) update(now time.Time, leases []*coordinationv1.Lease) []member {
	seen := map[string]marks.Heartbeat{}
	var members []member
	for _, obj := range leases {
		lease, err := marks.DecodeLease(obj)
		if err != nil {
			continue // Not a node's, or a bad one, which the agents report.
		}
		beat := r.seen[obj.Name].Observe(now, obj)
		if r.seen == nil {
			beat = marks.FoundHeartbeat(now, obj)
		}
		seen[obj.Name] = beat
		members = append(members, member{lease, beat.Alive(now)})
	}
	r.seen = seen
	return members
}
