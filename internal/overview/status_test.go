package overview

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/config"
)

func TestStatusTellsARefusedPoolFromAMissingOne(t *testing.T) {
	s := snapshotOf(balancer("", nil), false)
	if got := s.Status(nil).Problems[0]; got.Code != "NoPool" || got.Fix != `create a ServiceGroup named "default"` {
		t.Errorf("without a group, got %+v", got)
	}
	s.Config.Problems = []config.Problem{{Object: corev1.ObjectReference{Kind: "ServiceGroup", Name: "default"}, Reason: "Invalid"}}
	if got := s.Status(nil).Problems; got[0].Code != "NoPool" || got[0].Fix != "correct the errors below" || got[1].Code != "Invalid" {
		t.Errorf("with a refused group, got %+v", got)
	}
}

func TestStatusNamesDrainedNodes(t *testing.T) {
	s := snapshotOf(balancer("", nil), false)
	if got := s.Status(nil).DrainedNodes; len(got) > 0 {
		t.Errorf("before the drain, got %v", got)
	}
	s.Members[0].Drained = true
	if got := s.Status(nil).DrainedNodes; !slices.Equal(got, []string{"node-a"}) {
		t.Errorf("got %v, want node-a", got)
	}
}
