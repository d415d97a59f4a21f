package netbox

import (
	"slices"
	"testing"

	"purelb/test/golden"
	"purelb/test/netboxsim"
)

func TestGoldenMarks(t *testing.T) {
	stored := golden.Decode[struct {
		Cluster string
		Records []netboxsim.Record
	}](t, "netbox.json")
	s := newSim(t, netboxsim.V45)
	for _, r := range stored.Records {
		s.Put(r)
	}
	all := func() []netboxsim.Record { return s.Records(func(netboxsim.Record) bool { return true }) }
	p, before := s.pool(stored.Cluster), all()

	for i, uid := range []string{"e79e453c-8396-4f98-8d9a-d8123db0689e", "185c4659-d88e-4461-a6f9-f1708ee7f3b6"} {
		want := Record{ID: before[i].ID, Address: before[i].Address, ServiceUID: uid}
		got, err := p.Hold(t.Context(), Holding{Address: want.Address.Addr(), Services: []Service{{UID: uid}}})
		if err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	if after := all(); !slices.Equal(after, before) {
		t.Errorf("holding them changed the records to %+v", after)
	}

	// The record that was reserved gets its own text back, and the one that was created goes.
	for _, r := range before {
		must(t, p.Release(t.Context(), r.Address.Addr(), unused))
	}
	if left := all(); len(left) != 1 || left[0].ID != 2 || left[0].Status != statusReserved ||
		left[0].Description != `kept for "the shop"` || left[0].Comments != "Ask the network team." {
		t.Errorf("the release left %+v", left)
	}
}
