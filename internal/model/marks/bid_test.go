package marks

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"purelb/election"
)

func TestABidDoesNotOutliveARollback(t *testing.T) {
	obj := &coordinationv1.Lease{}
	write := func(instance string) {
		if err := EncodeLease(election.Lease{Node: "a", Instance: instance}, obj); err != nil {
			t.Fatal(err)
		}
	}
	write("new")
	Bid{MED: 7}.Encode(obj)
	if b := ReadBid(obj); b == nil || b.MED != 7 {
		t.Errorf("read %+v from %v", b, obj.Annotations)
	}
	write("old")
	if b := ReadBid(obj); b != nil {
		t.Errorf("read %+v from a Lease that an older agent has written since", b)
	}
}
