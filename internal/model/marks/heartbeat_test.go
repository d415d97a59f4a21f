package marks

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestHeartbeat(t *testing.T) {
	stamped := func(at time.Time) *coordinationv1.Lease {
		return &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(10)), RenewTime: new(metav1.NewMicroTime(at))}}
	}
	slow, later := stamped(epoch.Add(-time.Hour)), epoch.Add(11*time.Second)
	noted := slow.DeepCopy()
	noted.ManagedFields = []metav1.ManagedFieldsEntry{{Time: new(metav1.NewTime(epoch)), FieldsV1: metav1.NewFieldsV1(`{"f:renewTime":{}}`)}}
	fast := stamped(epoch.Add(time.Hour))
	for name, tc := range map[string]struct{ got, want bool }{
		"never seen":                        {Heartbeat{}.Alive(epoch), false},
		"found fresh":                       {FoundHeartbeat(epoch, stamped(epoch)).Alive(epoch), true},
		"found old":                         {FoundHeartbeat(epoch, slow).Alive(epoch), false},
		"found old, and seen again":         {FoundHeartbeat(epoch, slow).Observe(later, slow).Alive(later), false},
		"slow clock, by the server's note":  {FoundHeartbeat(epoch, noted).Alive(epoch), true},
		"slow clock, seen to renew":         {FoundHeartbeat(epoch, slow).Observe(later, stamped(epoch.Add(-time.Minute))).Alive(later), true},
		"slow clock, created while watched": {Heartbeat{}.Observe(epoch, slow).Alive(epoch), true},
		"fast clock, not renewed":           {FoundHeartbeat(epoch, fast).Observe(later, fast).Alive(later), false},
	} {
		if tc.got != tc.want {
			t.Errorf("%s: alive is %v", name, tc.got)
		}
	}
}
