package bgp

import (
	"net/netip"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"purelb/crds/bgpv1"
)

// fakeTables holds one route at most, and fails on request, which a kernel does not. The end-to-end tests have the kernel.
type fakeTables struct {
	route     *netlink.Route
	deleteErr error
	listings  int
}

func (k *fakeTables) RouteAdd(r *netlink.Route) error {
	if k.route != nil {
		return unix.EEXIST
	}
	return k.RouteReplace(r)
}

func (k *fakeTables) RouteReplace(r *netlink.Route) error {
	k.route = r
	return nil
}

func (k *fakeTables) RouteDel(*netlink.Route) error {
	if k.deleteErr == nil {
		k.route = nil
	}
	return k.deleteErr
}

func (k *fakeTables) RouteListFilteredIter(_ int, _ *netlink.Route, _ uint64, each func(netlink.Route) bool) error {
	k.listings++
	if k.route != nil {
		each(*k.route)
	}
	return nil
}

var exported = KernelRoute{Prefix: netip.MustParsePrefix("10.1.0.0/16"), Table: 100, Metric: 20, Protocol: 186, Hops: []KernelHop{{Gateway: netip.MustParseAddr("192.0.2.1"), Link: 2}}}

func TestAFailedRemovalIsTriedAgain(t *testing.T) {
	remembered := []KernelRoute{exported}
	l := newLoop(Options{Log: zap.NewNop(), Report: func(*bgpv1.NodeStatus) {}, Exported: remembered, Remember: func(r []KernelRoute) { remembered = r }}, func() {})
	kernel := &fakeTables{route: exported.netlink(), deleteErr: unix.ENOMEM}
	l.exporter.kernel = kernel
	l.pass(inbox{configured: true})
	if len(remembered) != 1 || time.Until(l.next) > exportRetry {
		t.Fatalf("after the failure the record is %v, and the next pass is in %v", remembered, time.Until(l.next))
	}
	kernel.deleteErr = nil
	l.pass(inbox{})
	if kernel.route != nil || len(remembered) != 0 {
		t.Errorf("the kernel has %v, and the record is %v", kernel.route, remembered)
	}
}

func TestRoutesAreRepairedWithoutAListing(t *testing.T) {
	x, kernel := newExporter(Options{Log: zap.NewNop(), Remember: func([]KernelRoute) {}}), &fakeTables{}
	x.kernel = kernel
	for range 3 {
		kernel.route = nil
		x.sync([]wantedRoute{{KernelRoute: exported}}, false)
		x.sync([]wantedRoute{{KernelRoute: exported}}, false)
		if kernel.route == nil || kernel.listings != 1 {
			t.Fatalf("the kernel has %v, after %d listings", kernel.route, kernel.listings)
		}
	}
}
