//go:build linux

// Package failover_test breaks nodes, links and the API server under the real binary, and watches from a client.
//
// Its limits only tell a failover by probes from one that waited for a Lease. `make bench` holds it to its targets.
package failover_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"purelb/election"
	"purelb/test/lab"
)

// byWire is less than any Lease takes to expire, and more than a loaded machine needs.
const byWire = 4 * time.Second

// shortLeases is the environment of a daemon whose Lease lasts shortLease.
var shortLeases = []string{"PURELB_LEASE_DURATION=" + shortLease.String(), "PURELB_RENEW_DEADLINE=2s", "PURELB_RETRY_PERIOD=500ms"}

const shortLease = 4 * time.Second

func TestMain(m *testing.M) { lab.Main(m) }

// cluster is a lab that hands out addresses.
type cluster struct {
	*lab.Lab
	last4, last6 netip.Addr
}

func newCluster(t *testing.T, options lab.Options) *cluster {
	t.Helper()
	c := &cluster{lab.New(t, options), netip.MustParseAddr("192.168.1.128"), netip.MustParseAddr("2001:db8:1::1:0")}
	c.Apply(t, lab.DefaultGroup)
	return c
}

// pick returns the next address after *last for which the first of nodes ranks before all others.
func pick(last *netip.Addr, nodes ...string) netip.Addr {
	var leases []election.Lease
	for _, name := range nodes {
		leases = append(leases, election.Lease{Node: name})
	}
	for {
		if *last = last.Next(); election.Rank(election.VIP{Addr: *last, Link: 1}, leases, nil)[0] == nodes[0] {
			return *last
		}
	}
}

func names(nodes ...*lab.Node) []string {
	var all []string
	for _, n := range nodes {
		all = append(all, n.Name)
	}
	return all
}

// serveOn creates a dual-stack Service whose addresses both go to n, and waits until every node knows it.
func (c *cluster) serveOn(t *testing.T, name string, n *lab.Node) []netip.Addr {
	t.Helper()
	order := append(names(n), names(c.Others(n)...)...)
	addrs := []netip.Addr{pick(&c.last4, order...), pick(&c.last6, order...)}
	c.create(t, name, addrs...)
	for _, addr := range addrs {
		lab.Eventually(t, n.Name+" alone to answer", func() error { return c.heldBy(t, n, addr) })
	}
	c.WaitStandbys(t, n, addrs...)
	return addrs
}

func (c *cluster) create(t *testing.T, name string, addrs ...netip.Addr) {
	t.Helper()
	s := lab.Service{Name: name, Annotations: map[string]string{"purelb.io/addresses": addrs[0].String()}}
	if len(addrs) == 2 {
		s.Families = lab.DualStack
		s.Annotations["purelb.io/addresses"] += "," + addrs[1].String()
	}
	c.CreateService(t, s)
	c.WaitAddresses(t, name, len(addrs))
}

// heldBy checks that n, and nobody else, answers for the addresses.
func (c *cluster) heldBy(t *testing.T, n *lab.Node, addrs ...netip.Addr) error {
	answers := c.LAN.WhoHasEach(t, addrs...)
	for _, addr := range addrs {
		if !slices.Equal(answers[addr], names(n)) {
			return fmt.Errorf("%s is answered by %v, want %s", addr, answers[addr], n.Name)
		}
	}
	return nil
}

// staysWith checks for a while that n alone answers for the addresses.
func (c *cluster) staysWith(t *testing.T, period time.Duration, n *lab.Node, addrs ...netip.Addr) {
	t.Helper()
	lab.Consistently(t, period, "the addresses to stay on "+n.Name, func() error { return c.heldBy(t, n, addrs...) })
}

// forbidMoves fails t, at its end, if any node but n has announced one of the addresses since now. That catches a
// move too short for polling to see.
func (c *cluster) forbidMoves(t *testing.T, n *lab.Node, addrs ...netip.Addr) {
	t.Helper()
	capture := c.Client.Capture(t)
	t.Cleanup(func() {
		for _, addr := range addrs {
			for _, f := range capture.Announcements(addr) {
				if f.From != n.Name {
					t.Errorf("%s should have stayed on %s, but the client saw: %s", addr, n.Name, f)
				}
			}
		}
	})
}

// failOver runs a fault that must move the addresses off their holder, quickly, and returns where each went.
func (c *cluster) failOver(t *testing.T, from *lab.Node, addrs []netip.Addr, fault func()) []*lab.Node {
	t.Helper()
	var pings []*lab.Pinger
	for _, addr := range addrs {
		pings = append(pings, c.Client.Ping(t, addr))
	}
	fault()
	var holders []*lab.Node
	for i, addr := range addrs {
		gap := pings[i].Gap(t)
		pings[i].Stop()
		t.Logf("%s: the client's gap was %v", addr, gap.Round(time.Millisecond))
		if gap > byWire {
			t.Errorf("%s was unreachable for %v", addr, gap)
		}
		holders = append(holders, c.WaitHolder(t, addr, from))
	}
	return holders
}

func boot(t *testing.T, n *lab.Node) {
	t.Helper()
	n.PowerOn(t)
	n.Purelb.Start(t)
	n.Purelb.WaitReady(t)
}

// waitMetric waits until a metric has a value on each of the nodes.
func waitMetric(t *testing.T, name string, want int, nodes ...*lab.Node) {
	t.Helper()
	for _, n := range nodes {
		n.Purelb.WaitMetric(t, name, want)
	}
}

// acquainted waits until every node knows every other's Lease. Probes follow within milliseconds.
func (c *cluster) acquainted(t *testing.T) {
	t.Helper()
	waitMetric(t, "purelb_election_member_count", len(c.Nodes), c.Nodes...)
}

// try runs a subtest, and then mends the lab, so that the next one can run whether or not this one failed.
func (c *cluster) try(t *testing.T, name string, run func(*testing.T)) {
	t.Helper()
	t.Run(name, run)
	c.Mend(t)
	c.acquainted(t)
}
