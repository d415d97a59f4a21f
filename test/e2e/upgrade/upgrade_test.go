//go:build linux

// Package upgrade_test upgrades a cluster from the first release, node by node, and watches from a client and a router.
package upgrade_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"purelb/test/lab"
	"purelb/test/lab/tools"
)

func TestMain(m *testing.M) { lab.Main(m, "bird", tools.Released) }

// byWire is less than any Lease takes to expire, and more than a loaded machine needs.
const byWire = 4 * time.Second

const routing = `
apiVersion: purelb.io/v2
kind: ServiceGroup
metadata: {name: routed, namespace: purelb-system}
spec: {remote: {v4pool: {subnet: 203.0.113.0/24, pool: 203.0.113.10-203.0.113.20, aggregation: /32}}}
---
apiVersion: bgp.purelb.io/v1
kind: BGPConfiguration
metadata: {name: default, namespace: purelb-system}
spec:
  global: {asn: 64600, gracefulRestart: {enabled: true}}
  neighbors: [{config: {neighborAddress: 192.168.1.1, peerAsn: 64700, authPassword: lab-only}}]
`

// newGroups are those that the first release's CRDs refuse.
const newGroups = `
apiVersion: purelb.io/v2
kind: ServiceGroup
metadata: {name: leased, namespace: purelb-system}
spec: {dhcp: {clusterName: site}}
---
apiVersion: purelb.io/v2
kind: ServiceGroup
metadata: {name: nodes, namespace: purelb-system}
spec: {nodeAddresses: {}}
`

type cluster struct {
	*lab.Lab
	// local holds the addresses of each local Service. "a-b" starts on node-a, and may only move to node-b and back.
	local  map[string][]netip.Addr
	routed netip.Addr
}

func TestUpgrade(t *testing.T) {
	c := releasedCluster(t)
	a, b, last := c.Nodes[0], c.Nodes[1], c.Nodes[2]

	lab.Step(t, "the manifests and one node", func(t *testing.T) {
		if r := c.TryApply(t, newGroups); r.Code == 0 {
			t.Error("the released CRDs take the new kinds of group")
		}
		c.wantNoMoves(t, func() {
			c.applyManifests(t, "purelb")
			c.upgrade(t, a)
		})
		c.Apply(t, newGroups)
	})
	t.Run("a new Service gets one holder in the mixed cluster", func(t *testing.T) {
		c.serve(t, "a-c", a, last)
	})
	t.Run("a new node takes over from an old one", func(t *testing.T) {
		c.powerOff(t, b, a, "b-a")
		c.boot(t, b)
	})
	t.Run("an old node takes over from a new one", func(t *testing.T) {
		c.powerOff(t, a, b, "a-b", "b-a")
		c.boot(t, a)
	})
	lab.Step(t, "the other nodes, with the API server down", func(t *testing.T) {
		c.wantNoMoves(t, func() {
			c.StopAPI(t)
			c.upgrade(t, b)
			c.upgrade(t, last)
		})
	})
	t.Run("failover by what the old agents stored", func(t *testing.T) {
		c.powerOff(t, last, b, "c-b")
	})
	lab.Step(t, "the API server returns", func(t *testing.T) {
		c.StartAPI(t)
		c.boot(t, last)
		// The new controller has seen every old Service once it has served a new one.
		c.serve(t, "a-b-new", a, b)
	})
	t.Run("no address has changed", func(t *testing.T) {
		for name, want := range c.local {
			if got := c.WaitAddresses(t, name, 2); !slices.Equal(got, want) {
				t.Errorf("%s has %v, and had %v", name, got, want)
			}
		}
	})
	t.Run("failover after the upgrade", func(t *testing.T) {
		lab.Eventually(t, "outbidding to begin", func() error {
			if slices.ContainsFunc(c.Nodes, func(n *lab.Node) bool { return n.Purelb.Metric(t, "purelb_bgp_outbidding_med") == 0 }) {
				return errors.New("a node sends no MED")
			}
			return nil
		})
		c.waitNextHops(t, len(c.Nodes))
		c.powerOff(t, b, a, "a-b", "b-a")
		c.waitNextHops(t, len(c.Nodes)-1)
	})
}

func releasedCluster(t *testing.T) *cluster {
	c := &cluster{Lab: lab.New(t, lab.Options{KubeProxy: true}), local: map[string][]netip.Addr{}}
	c.applyManifests(t, tools.Released)
	var peers []string
	for i, n := range c.Nodes {
		n.Purelb.Binary = tools.Released
		peers = append(peers, lab.BirdPeer(fmt.Sprint("node", i), n.IPv4, `local as 64700; neighbor as 64600; password "lab-only"; graceful restart on;`))
	}
	c.Router.StartBird(t, peers...)
	c.Apply(t, lab.DefaultGroup+"---"+routing)
	c.StartAll(t)
	c.routed = c.CreateExpecting(t, lab.Service{Name: "routed", Annotations: map[string]string{"purelb.io/service-group": "routed"}}, "203.0.113.10")[0]
	c.serve(t, "a-b", c.Nodes[0], c.Nodes[1])
	c.serve(t, "b-a", c.Nodes[1], c.Nodes[0])
	c.serve(t, "c-b", c.Nodes[2], c.Nodes[1])
	return c
}

// applyManifests installs the CRDs and roles that a program prints.
func (c *cluster) applyManifests(t *testing.T, program string) {
	t.Helper()
	manifests := c.Control.Run(t, program, "manifests", "--no-daemonset")
	c.Operator(t, lab.Command{Args: []string{"kubectl", "apply", "--server-side", "--force-conflicts", "-f", "-"}, Stdin: manifests}).OK(t)
}

// serve creates a dual-stack Service that holder announces, and that only standby can take over.
func (c *cluster) serve(t *testing.T, name string, holder, standby *lab.Node) {
	t.Helper()
	c.CreateService(t, lab.Service{Name: name, Families: lab.DualStack, Local: true, On: []*lab.Node{holder}})
	addrs := c.WaitAddresses(t, name, 2)
	for _, addr := range addrs {
		c.WaitHolder(t, addr, c.Others(holder)...)
	}
	c.SetEndpoints(t, name, holder, standby)
	c.WaitStandbys(t, holder, addrs...)
	c.local[name] = addrs
}

func (c *cluster) localAddresses() []netip.Addr {
	return slices.Concat(slices.Collect(maps.Values(c.local))...)
}

// upgrade replaces a node's daemon, and waits until the new one advertises its route.
func (c *cluster) upgrade(t *testing.T, n *lab.Node) {
	t.Helper()
	if code := n.Purelb.Stop(t); code != 0 {
		t.Errorf("the old daemon ended with status %d", code)
	}
	n.Purelb.Binary = ""
	n.Purelb.Start(t)
	n.Purelb.WaitMetric(t, "purelb_bgp_prefixes_sent", 1)
}

// boot starts a node again, with the program that it had, and waits until the others can rely on it.
func (c *cluster) boot(t *testing.T, n *lab.Node) {
	t.Helper()
	n.PowerOn(t)
	n.Purelb.Start(t)
	n.Purelb.WaitReady(t)
	for _, addr := range c.localAddresses() {
		c.WaitStandbys(t, c.WaitHolder(t, addr), addr)
	}
	n.Purelb.WaitMetric(t, "purelb_bgp_prefixes_sent", 1)
}

func (c *cluster) waitNextHops(t *testing.T, count int) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("the router to have %d next hops", count), func() error {
		return c.Router.Do(func() error {
			routes, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Dst: netlink.NewIPNet(c.routed.AsSlice())}, netlink.RT_FILTER_DST)
			if err == nil && (len(routes) != 1 || len(routes[0].MultiPath) != count) {
				err = fmt.Errorf("it has %v", routes)
			}
			return err
		})
	})
}

// wantNoMoves fails the test if, during change or just after, another node announces a local address, the
// router's route changes, or a connection breaks.
func (c *cluster) wantNoMoves(t *testing.T, change func()) {
	t.Helper()
	addrs := c.localAddresses()
	var connections []lab.Connection
	for _, addr := range addrs {
		connections = append(connections, c.Client.Connect(t, addr))
	}
	c.waitNextHops(t, len(c.Nodes))
	routeChanges, done := make(chan netlink.RouteUpdate, 1000), make(chan struct{})
	defer close(done)
	lab.Must(t, c.Router.Do(func() error { return netlink.RouteSubscribe(routeChanges, done) }))
	before, capture := c.Holders(t, addrs...), c.Client.Capture(t)

	change()

	// A router drops stale routes at End-of-RIB, which comes at most 2 s after a session is up.
	lab.Consistently(t, 3*time.Second, "the addresses to stay where they were", func() error {
		if now := c.LAN.WhoHasEach(t, addrs...); !maps.EqualFunc(now, before, slices.Equal) {
			return fmt.Errorf("they are on %v, and were on %v", now, before)
		}
		return nil
	})
	for _, addr := range addrs {
		for _, f := range capture.Announcements(addr) {
			if f.From != before[addr][0] {
				t.Errorf("%s was on %s, but the client saw: %s", addr, before[addr][0], f)
			}
		}
	}
	for len(routeChanges) > 0 {
		if u := <-routeChanges; u.Dst.Contains(c.routed.AsSlice()) {
			t.Errorf("the router's route changed: message type %d, %v", u.Type, u.Route)
		}
	}
	for _, n := range c.Nodes {
		if !n.Has(t, c.routed) {
			t.Errorf("%s has lost %s", n.Name, c.routed)
		}
	}
	for _, conn := range connections {
		if err := conn.Check(); err != nil {
			t.Errorf("the connection to %s broke: %v", conn.RemoteAddr(), err)
		}
	}
}

// powerOff requires successor to serve the Services soon after victim, which holds them, has lost power.
func (c *cluster) powerOff(t *testing.T, victim, successor *lab.Node, services ...string) {
	t.Helper()
	pings := map[netip.Addr]*lab.Pinger{}
	for _, name := range services {
		for _, addr := range c.local[name] {
			c.WaitHolder(t, addr, c.Others(victim)...)
			pings[addr] = c.Client.Ping(t, addr)
		}
	}
	victim.PowerOff(t)
	for addr, ping := range pings {
		gap := ping.Gap(t)
		ping.Stop()
		t.Logf("%s: the client's gap was %v", addr, gap.Round(time.Millisecond))
		if gap > byWire {
			t.Errorf("%s was unreachable for %v", addr, gap)
		}
		c.WaitHolder(t, addr, c.Others(successor)...)
		if page := c.Client.WaitFetch(t, addr); page.Backend != successor.Name {
			t.Errorf("%s was served by %s", addr, page.Backend)
		}
	}
}
