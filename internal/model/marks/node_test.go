package marks

import (
	"net/netip"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/election"
)

func TestNodeState(t *testing.T) {
	with := func(c corev1.NodeCondition) *corev1.Node {
		return &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{c}}}
	}
	for node, want := range map[*corev1.Node]election.Node{
		nil: {Deleted: true},
		{Spec: corev1.NodeSpec{Unschedulable: true}}:                                                     {Cordoned: true},
		{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelNodeExcludeBalancers: ""}}}: {Excluded: true},
		{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{AnnotationDrained: "true"}}}:       {Drained: true},
		with(corev1.NodeCondition{Type: "Ready", Status: "Unknown"}):                                     {NotReady: true},
		with(corev1.NodeCondition{Type: "NetworkUnavailable", Status: "True"}):                           {NotReady: true},
		with(corev1.NodeCondition{Type: "Ready", Status: "False", Message: "node is shutting down"}):     {NotReady: true, Drained: true},
	} {
		if got := NodeState(node); got != want {
			t.Errorf("%v: got %+v, want %+v", node, got, want)
		}
	}
}

func TestNodeNotesAreBoundedAndCleared(t *testing.T) {
	var notes NodeNotes
	for i := range 200 {
		notes.Conflicts = append(notes.Conflicts, Conflict{Addr: netip.AddrFrom4([4]byte{192, 0, 2, byte(200 - i)}), MAC: election.MAC{2}})
	}
	var lease coordinationv1.Lease
	notes.Bounded().Encode(&lease)
	if got := ReadNodeNotes(&lease).Conflicts; len(got) != maxNotes || got[0] != notes.Conflicts[199] {
		t.Errorf("read back %v", got)
	}
	if (NodeNotes{}).Encode(&lease); len(lease.Annotations) > 0 {
		t.Errorf("no notes left %v", lease.Annotations)
	}
}
