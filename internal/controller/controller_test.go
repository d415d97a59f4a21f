package controller

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestRestoringBacksOffAndForgives(t *testing.T) {
	var r overwrites
	now := time.Unix(1e9, 0)
	for _, want := range []time.Duration{0, 0, 0, 30 * time.Second, time.Minute, 2 * time.Minute} {
		if got := r.wait(now); got != want {
			t.Fatalf("wait = %s, want %s", got, want)
		}
		now = now.Add(want)
		r = r.restored(now)
	}
	now = now.Add(time.Hour)
	if got := r.restored(now).wait(now); got != 0 {
		t.Errorf("wait after an hour of peace = %s", got)
	}
}

func TestANewLeaderDoesNotTakeADeadNodeForLive(t *testing.T) {
	now := time.Unix(1e9, 0)
	lease := func(age time.Duration) []*coordinationv1.Lease {
		return []*coordinationv1.Lease{{
			ObjectMeta: metav1.ObjectMeta{Name: "purelb-node-a"},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity: new("a"), LeaseDurationSeconds: new(int32(10)), RenewTime: &metav1.MicroTime{Time: now.Add(-age)},
			},
		}}
	}
	alive := func(tm *term, age time.Duration) bool {
		tm.observeLeases(now, lease(age))
		return tm.heartbeats["purelb-node-a"].Alive(now)
	}
	tm := &term{}
	if !alive(&term{}, time.Second) || alive(tm, time.Hour) {
		t.Error("at first sight, only a fresh Lease should be live")
	}
	if !alive(tm, time.Hour-time.Second) {
		t.Error("a node whose clock is behind should be live once it renews")
	}
}
