package overview

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/purelbv2"
	"purelb/internal/model"
)

func TestStatusTellsARefusedPoolFromAMissingOne(t *testing.T) {
	s := snapshotOf(balancer("", nil), false)
	if got := s.Status(nil).Problems[0]; got.Code != "NoPool" || got.Fix != `create a ServiceGroup named "default"` {
		t.Errorf("without a group, got %+v", got)
	}
	s.Config.Problems = []model.Problem{{Object: corev1.ObjectReference{Kind: "ServiceGroup", Name: "default"}, Reason: "Invalid"}}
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

func TestStatusReportsAPoolOutsideTheSubnetsOnce(t *testing.T) {
	for _, multi := range []bool{false, true} { // Only the controller judges a multi-pool group.
		s := snapshotOf(balancer("", nil), false)
		addr := netip.MustParseAddr("10.7.0.5")
		s.Config.Pools = []*model.Pool{{
			Name: "far", Type: model.TypeLocal, MultiPool: multi,
			Ranges: []model.Range{{First: addr, Last: addr, Subnet: netip.MustParsePrefix("10.7.0.0/24")}},
		}}
		s.groups = []*purelbv2.ServiceGroup{{Status: purelbv2.ServiceGroupStatus{
			Conditions: []metav1.Condition{{Type: "Ready", Status: metav1.ConditionFalse, Reason: "NoNodeInSubnet"}},
		}}}
		for name, problems := range map[string][]Finding{"status": s.Status(nil).Problems, "pools": s.Pools().Problems} {
			if got := slices.DeleteFunc(problems, func(f Finding) bool { return f.Code != "NoNodeInSubnet" }); len(got) != 1 {
				t.Errorf("%s, with multiPool %v: got %+v, want one finding", name, multi, got)
			}
		}
	}
}
