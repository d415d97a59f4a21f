//go:build linux

// Package bgp tests remote addresses and the BGP speaker against real BIRD 2 and FRR.
package bgp

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/bgpv1"
	"purelb/internal/kinds"
	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "bird", "bgpd", "bfdd", "zebra") }

const (
	routedGroup = `
apiVersion: purelb.io/v2
kind: ServiceGroup
metadata: {name: default, namespace: purelb-system}
spec:
  remote:
    v4pools: [{subnet: 203.0.113.0/24, pool: 203.0.113.10-203.0.113.200, aggregation: /32}]
    v6pools: [{subnet: "2001:db8:aa::/64", pool: "2001:db8:aa::10-2001:db8:aa::ff", aggregation: /128}]
`
	// external is the router's side of an eBGP session.
	external     = "local as 64700; neighbor as 64600;"
	bothFamilies = "afiSafis: [{family: ipv4-unicast, enabled: true}, {family: ipv6-unicast, enabled: true}]"
)

// configure applies the BGPConfiguration whose spec has these lines.
func configure(t *testing.T, l *lab.Lab, lines ...string) {
	t.Helper()
	l.Apply(t, configuration(lab.Namespace, "default", lines...))
}

func configuration(namespace, name string, lines ...string) string {
	return fmt.Sprintf("apiVersion: bgp.purelb.io/v1\nkind: BGPConfiguration\nmetadata: {name: %s, namespace: %s}\nspec:\n  %s\n",
		name, namespace, strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  "))
}

func setPassword(t *testing.T, l *lab.Lab, password string) {
	t.Helper()
	l.Apply(t, "{apiVersion: v1, kind: Secret, metadata: {name: md5, namespace: purelb-system}, stringData: {key: "+password+"}}")
}

func host(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// kernelHops returns the gateways of a host's route to exactly that prefix, in order.
func kernelHops(h *lab.Host, table int, prefix netip.Prefix) (hops []netip.Addr, err error) {
	err = h.Do(func() error {
		routes, err := netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: table}, netlink.RT_FILTER_TABLE)
		for _, r := range routes {
			if r.Dst.String() != prefix.String() {
				continue
			}
			for _, hop := range append(r.MultiPath, &netlink.NexthopInfo{Gw: r.Gw, Via: r.Via}) {
				if via, ok := hop.Via.(*netlink.Via); ok {
					hop.Gw = via.Addr
				}
				if gateway, ok := netip.AddrFromSlice(hop.Gw); ok {
					hops = append(hops, gateway.Unmap())
				}
			}
		}
		return err
	})
	slices.SortFunc(hops, netip.Addr.Compare)
	return hops, err
}

const mainTable = 254

func hasHops(h *lab.Host, table int, prefix netip.Prefix, want ...netip.Addr) func() error {
	return func() error {
		hops, err := kernelHops(h, table, prefix)
		if err == nil && !slices.Equal(hops, want) {
			err = fmt.Errorf("%s reaches %s through %v, want %v", h.Name, prefix, hops, want)
		}
		return err
	}
}

// through checks that the router sends a prefix to exactly these nodes.
func through(l *lab.Lab, prefix netip.Prefix, nodes ...*lab.Node) func() error {
	var want []netip.Addr
	for _, n := range nodes {
		if prefix.Addr().Is4() {
			want = append(want, n.IPv4)
		} else {
			want = append(want, n.IPv6)
		}
	}
	return hasHops(l.Router, mainTable, prefix, want...)
}

func waitThrough(t *testing.T, l *lab.Lab, addrs []netip.Addr, nodes ...*lab.Node) {
	t.Helper()
	for _, addr := range addrs {
		lab.Eventually(t, "the router has the route", through(l, host(addr), nodes...))
	}
}

// watchRouter returns a check that fails the test if any of the router's routes
// to the addresses has changed, however briefly.
func watchRouter(t *testing.T, l *lab.Lab, addrs []netip.Addr) (check func()) {
	t.Helper()
	updates, done := make(chan netlink.RouteUpdate, 1000), make(chan struct{})
	if err := l.Router.Do(func() error { return netlink.RouteSubscribe(updates, done) }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { close(done) })
	return func() {
		t.Helper()
		for len(updates) > 0 {
			u := <-updates
			if slices.ContainsFunc(addrs, func(a netip.Addr) bool { return u.Dst.String() == host(a).String() }) {
				t.Errorf("the router's route changed: message type %d, %v", u.Type, u.Route)
			}
		}
	}
}

func nodeStatus(l *lab.Lab, n *lab.Node) (*bgpv1.NodeStatus, error) {
	obj, err := kinds.BGPNodeStatuses.In(l.Kube, "").Get(context.Background(), n.Name)
	if err != nil {
		return nil, err
	}
	return &obj.Status, nil
}

func waitStatus(t *testing.T, l *lab.Lab, n *lab.Node, what string, ok func(*bgpv1.NodeStatus) bool) (status *bgpv1.NodeStatus) {
	t.Helper()
	lab.Eventually(t, n.Name+": "+what, func() (err error) {
		status, err = nodeStatus(l, n)
		if err == nil && !ok(status) {
			err = fmt.Errorf("neighbors %+v, conditions %+v", status.Neighbors, status.Conditions)
		}
		return err
	})
	return status
}

func waitHealthy(t *testing.T, l *lab.Lab, n *lab.Node, sessions int) *bgpv1.NodeStatus {
	t.Helper()
	return waitStatus(t, l, n, "every session is up", func(s *bgpv1.NodeStatus) bool { return s.Healthy && s.NeighborCount == sessions })
}

// waitCause waits until some session of the node gives a cause with these words.
func waitCause(t *testing.T, l *lab.Lab, n *lab.Node, words string) *bgpv1.NodeStatus {
	t.Helper()
	return waitStatus(t, l, n, "a session says "+words, func(s *bgpv1.NodeStatus) bool {
		return !s.Healthy && slices.ContainsFunc(s.Neighbors, func(n bgpv1.NeighborStatus) bool { return strings.Contains(n.LastError, words) })
	})
}

// waitCondition waits for a condition of the current generation of a BGPConfiguration.
func waitCondition(t *testing.T, l *lab.Lab, key, kind string, status metav1.ConditionStatus, words ...string) (obj *bgpv1.BGPConfiguration) {
	t.Helper()
	namespace, name, _ := strings.Cut(key, "/")
	lab.Eventually(t, key+" has condition "+kind, func() (err error) {
		obj, err = kinds.BGPConfigurations.In(l.Kube, namespace).Get(t.Context(), name)
		if err != nil {
			return err
		}
		c := meta.FindStatusCondition(obj.Status.Conditions, kind)
		if c == nil || c.Status != status || c.ObservedGeneration != obj.Generation ||
			slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(c.Reason+" "+c.Message, w) }) {
			return fmt.Errorf("it is %+v", c)
		}
		return nil
	})
	return obj
}

const defaultConfig = lab.Namespace + "/default"

// reachAll makes new connections until they have come in through every node.
func reachAll(t *testing.T, l *lab.Lab, client *lab.Host, addrs []netip.Addr) {
	t.Helper()
	l.Router.Sysctl(t, "net/ipv4/fib_multipath_hash_policy", "1")
	l.Router.Sysctl(t, "net/ipv6/fib_multipath_hash_policy", "1")
	for _, addr := range addrs {
		entries := map[netip.Addr]bool{}
		lab.Eventually(t, "traffic spreads over the nodes", func() error {
			page, err := client.Fetch(addr)
			if err != nil {
				return err
			}
			entries[page.From] = true
			if len(entries) < len(l.Nodes) {
				return fmt.Errorf("%s was reached only through %v", addr, entries)
			}
			return nil
		})
	}
}

// restartAll restarts the agents one by one, and checks that the router's routes
// and the client's connections never notice.
func restartAll(t *testing.T, l *lab.Lab, client *lab.Host, addrs []netip.Addr, sessions int) {
	t.Helper()
	var connections []lab.Connection
	for _, addr := range slices.Repeat(addrs, 4) {
		connections = append(connections, client.Connect(t, addr))
	}
	unchanged := watchRouter(t, l, addrs)
	for _, n := range l.Nodes {
		n.Purelb.Stop(t)
		waitStatus(t, l, n, "it says that it has stopped", func(s *bgpv1.NodeStatus) bool {
			return !s.Healthy && meta.FindStatusCondition(s.Conditions, "Ready").Reason == "AgentShutdown"
		})
		n.Purelb.Start(t)
		waitHealthy(t, l, n, sessions)
	}
	// End-of-RIB comes at most 2 s after a session is up, and is when a router drops stale routes.
	lab.Consistently(t, 2500*time.Millisecond, "the route stays", through(l, host(addrs[0]), l.Nodes...))
	unchanged()
	wantAlive(t, connections)
}

func wantAlive(t *testing.T, connections []lab.Connection) {
	t.Helper()
	for _, c := range connections {
		if err := c.Check(); err != nil {
			t.Errorf("a connection broke: %v", err)
		}
	}
}
