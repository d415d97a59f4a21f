package marks_test

import (
	"fmt"
	"net/netip"
	"reflect"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/test/golden"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestGoldenLeaseWithEveryField(t *testing.T) {
	stored := golden.Decode[coordinationv1.Lease](t, "lease-every-field.yaml")
	lease, err := marks.DecodeLease(stored)
	if err != nil {
		t.Fatal(err)
	}
	mac := func(last byte) election.MAC { return election.MAC{2, 0, 0, 0, 0, last} }
	lease.Renewed = lease.Renewed.UTC()
	wantEqual(t, "the Lease", lease, election.Lease{
		Node: "node-a", Instance: "first", Duration: 12 * time.Second, Renewed: time.Date(2026, 1, 2, 3, 4, 5, 6000, time.UTC), Drained: true,
		Subnets: []election.Presence{
			{Prefix: prefix("192.168.1.0/24"), Addr: addr("192.168.1.11"), MAC: mac(1), Link: "eth0", Mode: election.AnswersAll},
			{Prefix: prefix("2001:db8:1::/64"), Addr: addr("2001:db8:1::11"), MAC: mac(1), Link: "eth0", Mode: election.PeerUnheard},
			{Prefix: prefix("192.168.3.0/24"), Addr: addr("192.168.3.11"), MAC: mac(3), Link: "eth2", Mode: election.ProbesOff},
		},
		Unplugged: []election.Presence{{Prefix: prefix("192.168.2.0/24"), Addr: addr("192.168.2.11"), MAC: mac(2), Link: "eth1", Mode: election.Wire}},
		OtherMACs: []election.MAC{mac(2)},
	})
	wantEqual(t, "its notes", marks.ReadNodeNotes(stored), marks.NodeNotes{
		Conflicts: []marks.Conflict{{Addr: addr("192.168.1.130"), MAC: mac(0x32)}}, Warnings: []string{"a host setting and its fix"},
	})
	process, _ := marks.ReadProcess[model.Options](stored)
	wantEqual(t, "its process", process, marks.Process[model.Options]{Release: "1.2.3", Options: model.Options{
		Namespace: "edge", ServeClassless: true, Cloud: true, MetalLB: model.MetalLBOptions{Watch: true, Namespace: "lb", Class: "example.com/lb"},
	}})
}

func TestGoldenLeases(t *testing.T) {
	stored := golden.Objects[coordinationv1.Lease](t, "leases.yaml", "Lease")
	for node, want := range map[string]string{
		"node-a": "4 subnets, 0 unplugged, drained false", "node-b": "2 subnets, 2 unplugged, drained false", "node-c": "4 subnets, 0 unplugged, drained true",
	} {
		lease, err := marks.DecodeLease(stored[marks.LeasePrefix+node])
		if err != nil || lease.Plain || lease.Node != node || lease.Duration != 30*time.Second {
			t.Errorf("%s: got %+v, %v", node, lease, err)
		}
		wantEqual(t, node, fmt.Sprintf("%d subnets, %d unplugged, drained %v", len(lease.Subnets), len(lease.Unplugged), lease.Drained), want)
	}

	leader := stored["purelb-controller"]
	process, _ := marks.ReadProcess[model.Options](leader)
	wantEqual(t, "the leader's options", process.Options, model.Options{
		Namespace: "purelb-system", ServeClassless: true, MetalLB: model.MetalLBOptions{Watch: true, Namespace: "metallb-system"},
	})
	renewed := leader.Spec.RenewTime.Time
	wantEqual(t, "how long the leader's Lease lasts", marks.FoundHeartbeat(renewed, leader).Expiry().Sub(renewed), 10*time.Second)
}

func TestGoldenNodes(t *testing.T) {
	nodes := golden.Objects[corev1.Node](t, "nodes.yaml", "Node")
	wantEqual(t, "node-a", marks.NodeState(nodes["node-a"]), election.Node{})
	wantEqual(t, "node-c", marks.NodeState(nodes["node-c"]), election.Node{NotReady: true, Excluded: true, Drained: true})
}

func TestGoldenServices(t *testing.T) {
	services := golden.Objects[corev1.Service](t, "services.yaml", "Service")
	for name, want := range map[string]struct {
		pool, holders string
		routes        []netip.Prefix
		netBox        map[netip.Prefix]int64
	}{
		"web":             {pool: "default", holders: "[node-b,eth0,192.168.1.128 node-a,eth0,2001:db8:1::1:0]"},
		"local":           {pool: "default", holders: "[node-a,eth0,192.168.1.129]"},
		"asked":           {pool: "default", holders: "[node-b,eth0,192.168.1.150]"},
		"metallb":         {pool: "both", holders: "[node-a,eth0,192.168.1.240]"},
		"routed":          {pool: "routed", holders: "[]", routes: []netip.Prefix{prefix("203.0.113.10/25")}},
		"netbox-reserved": {pool: "reserved", holders: "[]", netBox: map[netip.Prefix]int64{prefix("192.0.2.10/24"): 2}},
		"netbox-created":  {pool: "prefix", holders: "[]", netBox: map[netip.Prefix]int64{prefix("198.51.100.1/28"): 6}},
	} {
		svc := services[name]
		request, err := marks.ReadRequest(svc)
		if err != nil || !marks.Marked(svc) {
			t.Errorf("%s: marked %v, error %v", name, marks.Marked(svc), err)
		}
		// With another fingerprint, the controller would take the old request for a new one.
		wantEqual(t, name+"'s allocation", marks.ReadAllocation(svc), &marks.Allocation{
			Version: 1, Addresses: marks.StatusAddresses(svc), Request: request.Fingerprint(), Routes: want.routes, NetBox: want.netBox,
		})
		wantEqual(t, name+"'s pool", svc.Annotations[marks.AnnotationAllocatedFrom], want.pool)
		wantEqual(t, name+"'s holders", fmt.Sprint(marks.Holders(svc)), want.holders)
	}
}
