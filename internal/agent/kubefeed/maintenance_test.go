//go:build linux

package kubefeed

import (
	"fmt"
	"testing"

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
	var m maintenance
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
