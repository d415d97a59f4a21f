package allocator

import (
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/model/marks"
)

var ip = netip.MustParseAddr

func gateway(addr string) marks.NodeNotes { return marks.NodeNotes{Gateways: []netip.Addr{ip(addr)}} }

func conflicts(served bool, addrs ...string) (n marks.NodeNotes) {
	for _, addr := range addrs {
		n.Conflicts = append(n.Conflicts, marks.Conflict{Addr: ip(addr), MAC: election.MAC{2, 9}, Served: served})
	}
	return n
}

func externalIP(addrs ...string) edit {
	return func(s *corev1.Service) { s.Spec.ExternalIPs = addrs }
}

func TestTheGatewayIsNeverAServices(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.2")
	w.nodes("10.0.0.100/24")
	w.gets("a", "10.0.0.1", shares("k"))
	w.gets("a2", "10.0.0.1", shares("k"), port(81, ""))
	w.notes(gateway("10.0.0.1"))
	w.noted(w.ledger.Decide(w.now, w.ledger.accounts["a"]), reasonTaken)
	w.gets("a", "10.0.0.2")
	w.gets("a2", "10.0.0.2")
	w.refused(w.gets("b", ""), CauseExhausted)
	w.refused(w.gets("b", "", asks("10.0.0.1")), CauseReserved, "gateway")
	w.refused(w.gets("taken-over", "", marked, status("10.0.0.1"), asks("10.0.0.1")), CauseReserved, "gateway")
	w.refused(w.gets("adopted", "", status("10.0.0.1")), CauseExhausted)
	if holders := w.ledger.holders[ip("10.0.0.1")]; len(holders) > 0 {
		t.Errorf("%s still has the gateway booked", holders[0].Key)
	}
}

func TestOnlyTheAPIServersFrontHasItsAddress(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.9")
	w.gets("front", "10.0.0.1", port(6443, ""), shares("k"))
	w.gets("beside", "10.0.0.1", shares("k"))
	w.gets("web", "10.0.0.2")
	w.cluster.APIURLs = []netip.AddrPort{netip.MustParseAddrPort("10.0.0.1:6443"), netip.MustParseAddrPort("10.0.0.3:6443")}
	w.cluster.APIServers = []netip.AddrPort{netip.MustParseAddrPort("10.0.0.2:6443")}
	w.configure()
	w.noted(w.gets("front", "10.0.0.1"))
	w.noted(w.gets("beside", "10.0.0.1"))
	w.gets("web", "10.0.0.4")
	w.gets("by-chance", "10.0.0.5", port(6443, ""))
	w.refused(w.gets("new", "", asks("10.0.0.3")), CauseReserved, "API server")
	w.refused(w.gets("new", "", asks("10.0.0.2"), port(6443, "")), CauseReserved, "API server")
	w.gets("new", "10.0.0.3", asks("10.0.0.3"))
}

func TestANodesAddressIsTakenBackOnlyIfItsAgentAgrees(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.9")
	w.gets("a", "10.0.0.1")
	node := &corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: "10.0.0.1"}}}}
	node.Name, w.cluster.Nodes = "node-0", []*corev1.Node{node}
	w.nodes("10.0.0.100/24")
	w.gets("a", "10.0.0.1")
	w.nodes("10.0.0.1/24")
	w.gets("a", "10.0.0.2")
}

func TestAnUnservedAddressGivesWayToAForeignHost(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.6")
	w.nodes("10.0.0.100/24")
	w.gets("announced", "10.0.0.1")
	w.store("announced", annotate(marks.AnnotationAnnouncing+"IPv4", "node-0,eth0,10.0.0.1"))
	w.store("announced", annotate(marks.AnnotationAnnouncing+"IPv4", ""))
	w.gets("held", "10.0.0.2")
	w.notes(conflicts(true, "10.0.0.2"))
	w.gets("asked", "10.0.0.3", asks("10.0.0.3"))
	w.gets("new", "10.0.0.4", shares("k"))
	w.gets("sharer", "10.0.0.4", shares("k"), port(81, ""))

	w.notes(conflicts(false, "10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4"))
	w.gets("announced", "10.0.0.1")
	w.gets("held", "10.0.0.2")
	w.gets("asked", "10.0.0.3")
	w.gets("new", "10.0.0.5")
	w.gets("sharer", "10.0.0.5")
	w.gets("last", "10.0.0.6")
	w.notes(conflicts(false, "10.0.0.6"))
	w.gets("last", "10.0.0.6") // The only other one is known to be foreign too.
	w.delete("held")
	w.gets("last", "10.0.0.2")

	w.notes(marks.NodeNotes{})
	w.refused(w.gets("later", ""), CauseExhausted)
	w.now = w.now.Add(2 * foreignPeriod)
	w.configure()
	w.gets("later", "10.0.0.4")
}

func TestExternalIPsAreNotHandedOut(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.2")
	w.gets("old", "", clusterIP, externalIP("10.0.0.1"))
	w.gets("a", "10.0.0.2")
	w.refused(w.gets("b", ""), CauseExhausted)
	w.refused(w.gets("b", "", asks("10.0.0.1")), CausePorts, "spec.externalIPs of Service old")
	w.store("old", externalIP("10.0.0.2"))
	w.noted(w.gets("a", "10.0.0.2"), reasonSharing)
	w.gets("b", "10.0.0.1")
}

func TestAPoolOfOthersAddressesSaysSo(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.2")
	w.nodes("10.0.0.2/24")
	w.notes(gateway("10.0.0.1"))
	d := w.gets("a", "")
	w.refused(d, CauseReserved, "10.0.0.1 is the nodes' gateway", "10.0.0.2 is the own address of node node-0")
	if got := w.ledger.Trouble(w.ledger.cfg.Pool("default")); got.Reason != reasonNoUsableAddress || strings.Contains(d.Refusal.Message, "delete a Service") {
		t.Errorf("the pool's trouble is %v, and the refusal %v", got, d.Refusal)
	}
}

func TestServicesExchangeAddresses(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.3")
	w.gets("a", "10.0.0.1")
	w.gets("b", "10.0.0.2")
	w.gets("c", "10.0.0.3")
	w.gets("waiter", "")
	w.gets("a", "10.0.0.1", asks("10.0.0.2"))
	w.gets("b", "10.0.0.2", asks("10.0.0.3"))
	// The cycle could not be completed, so nobody lets go.
	w.gets("c", "10.0.0.3", asks("10.0.0.1,10.7.7.7"))
	w.gets("a", "10.0.0.1")

	w.gets("c", "", asks("10.0.0.1"))
	for _, step := range [][2]string{{"b", "10.0.0.3"}, {"a", "10.0.0.2"}, {"c", "10.0.0.1"}} {
		w.gets("waiter", "")
		w.gets(step[0], step[1])
	}
}

func TestNoAnnotationWidensARoute(t *testing.T) {
	w := newWorld(t)
	w.group("default", "remote: {v4pool: {pool: 10.9.0.1-10.9.0.9, subnet: 10.9.0.0/24}}")
	w.group("lan", local("", "10.0.0.1"))
	w.gets("routed", "10.9.0.1")
	w.gets("local", "10.0.0.1", inGroup("lan"))
	w.group("default", "")
	w.group("lan", "")
	w.group("wide", "netbox: {url: 'https://nb.example/', tenant: shop, aggregation: /8}")
	for key, want := range map[string]string{"routed": "10.9.0.1/24", "local": "10.0.0.1/32"} {
		addr := netip.MustParsePrefix(want).Addr()
		forged := marks.Allocation{Addresses: []netip.Addr{addr}, Routes: []netip.Prefix{netip.PrefixFrom(addr, 8)}}
		for _, pool := range []string{"default", "wide"} {
			w.store(key, annotate(marks.AnnotationAllocation, forged.String()), annotate(marks.AnnotationPoolType, "remote"), annotate(marks.AnnotationAllocatedFrom, pool))
			for range 2 { // Before a controller has seen the edit, and after a new one has.
				if got := w.ledger.cfg.Placement(w.services[key], addr).Routes[0].Prefix; got.String() != want {
					t.Errorf("agents would route %s, want %s", got, want)
				}
				w.newLeader()
				w.settle(key)
			}
		}
	}
}

func TestARouteStoredByTheFirstReleaseIsKept(t *testing.T) {
	w := newWorld(t)
	w.gets("a", "10.9.0.1", marked, status("10.9.0.1"), annotate(marks.AnnotationAllocation, `{"v":1,"addresses":["10.9.0.1"],"routes":["10.9.0.1/24"]}`))
	if bits, confirmed := marks.RouteBits(w.services["a"], ip("10.9.0.1")); bits != 24 || !confirmed {
		t.Errorf("the route is /%d, confirmed: %t", bits, confirmed)
	}
}
