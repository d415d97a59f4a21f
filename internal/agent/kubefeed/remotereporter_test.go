//go:build linux

package kubefeed

import (
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"purelb/crds/bgpv1"
	"purelb/internal/base/wake"
	"purelb/internal/model/marks"
)

func TestLeaseHasMoreRoutesThanTheStatus(t *testing.T) {
	status := &bgpv1.NodeStatus{RIB: &bgpv1.RIBStatus{}}
	for i := range 1000 {
		status.RIB.LocalRoutes = append(status.RIB.LocalRoutes, bgpv1.Route{Prefix: fmt.Sprintf("2001:db8::%d/128", i), AdvertisedTo: []string{"router"}})
	}
	writer := &bgpStatusWriter{wake: wake.NewSignal()}
	writer.setSpeaker(status)
	if rib := writer.speaker.Load().RIB; len(rib.LocalRoutes) != 500 || !rib.Truncated {
		t.Errorf("the status has %d routes, and Truncated is %t", len(rib.LocalRoutes), rib.Truncated)
	}
	var m bgpSessions
	m.speakerChanged(status)
	if sent := *m.sent.Load(); len(sent) != 1000 {
		t.Errorf("the Lease would have %d routes, want 1000", len(sent))
	}
	var lease coordinationv1.Lease
	marks.NodeNotes{Advertised: *m.sent.Load()}.Bounded().Encode(&lease)
	if read := marks.ReadNodeNotes(&lease).Advertised; len(read) != 1000 {
		t.Errorf("a cordoned node reads %d routes from the Lease, want 1000", len(read))
	}
}

func TestWhichPeersTheLeaseCallsDown(t *testing.T) {
	var m bgpSessions
	now := time.Now()
	want := func(when, want string) {
		t.Helper()
		if got := fmt.Sprint(m.peersDown(now, []string{"edge", "storage"})); got != want {
			t.Errorf("%s: got %s, want %s", when, got, want)
		}
	}
	want("after a boot", "[edge storage]")
	m.resumeUntil, m.notResuming = now.Add(sessionsResume), []string{"storage"}
	want("after a restart", "[storage]")
	m.speakerChanged(&bgpv1.NodeStatus{Neighbors: []bgpv1.NeighborStatus{{Name: "edge", State: "Active"}, {Name: "storage", State: bgpv1.StateEstablished}}})
	want("while a session resumes", "[]")
	now = m.resumeUntil
	want("when it has not come back", "[edge]")
	m.resumeUntil, m.notResuming = now.Add(sessionsResume), nil
	want("when a session has come back", "[]")
	m.speakerChanged(nil)
	want("when it is lost again", "[storage]")
}
