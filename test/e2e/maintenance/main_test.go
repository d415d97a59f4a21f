//go:build linux

// Package maintenance tests the moves that operators ask for: by a cordon, a drain, a rebalance or preferred nodes.
package maintenance

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"purelb/test/lab"
	"purelb/test/lab/tools"
)

func TestMain(m *testing.M) { lab.Main(m, "bird", tools.Released) }

const routedGroup = `
apiVersion: purelb.io/v2
kind: ServiceGroup
metadata: {name: routed, namespace: purelb-system}
spec: {remote: {v4pool: {subnet: 203.0.113.0/24, pool: 203.0.113.10-203.0.113.20, aggregation: /32}}}
`

const peering = `
apiVersion: bgp.purelb.io/v1
kind: BGPConfiguration
metadata: {name: default, namespace: purelb-system}
spec:
  global: {asn: 64600}
  neighbors: [{config: {neighborAddress: 192.168.1.1, peerAsn: 64700}}]
`

var daemonArgs = []string{"all", "--metallb"}

// site has three nodes, a BIRD router, twelve local addresses and a routed one.
type site struct {
	*lab.Lab
	a, b, c *lab.Node
	bird    *lab.Bird
	local   []netip.Addr
	routed  netip.Addr
}

func TestMaintenance(t *testing.T) {
	t.Parallel()
	s := releasedSite(t)
	lab.Step(t, "an upgrade heeds no older cordon", s.upgrade)
	lab.Step(t, "a cordon hands over", s.cordon)
	lab.Step(t, "an excluded node routes while no other has a session", s.exclusionAndRoutes)
	if !t.Run("a cordoned node routes while no other does", s.cordonAndRoutes) {
		s.Mend(t)
		s.bird.Ask(t, "enable to_c")
		s.Kubectl(t, "uncordon", s.a.Name, s.b.Name)
		s.waitUncordoned(t)
	}
	t.Run("rebalance", s.rebalance)
	t.Run("drain says why", s.drainReasons)
}

// releasedSite runs the first release. Node a, which is cordoned, holds every local address, as after a power cut.
func releasedSite(t *testing.T) *site {
	s := &site{Lab: lab.New(t, lab.Options{Enable: []string{"metallb"}})}
	s.a, s.b, s.c = s.Nodes[0], s.Nodes[1], s.Nodes[2]
	s.bird = s.Router.StartBird(t, peersOf(s.Nodes...)...)
	s.Apply(t, lab.DefaultGroup+"---"+routedGroup+"---"+peering)
	s.Kubectl(t, "cordon", s.a.Name)
	for _, n := range s.Nodes {
		n.Purelb.Binary = tools.Released
	}
	s.a.Purelb.Start(t, daemonArgs...)
	s.createServices(t, 6)
	lab.Eventually(t, "node-a to hold everything", s.loadsAre(t, 12, 0, 0))
	s.b.Purelb.Start(t, daemonArgs...)
	s.c.Purelb.Start(t, daemonArgs...)
	s.waitRoutedBy(t, s.Nodes...)
	return s
}

// createServices makes a routed Service, and some with two local addresses each.
func (s *site) createServices(t *testing.T, local int) {
	s.routed = s.CreateExpecting(t, lab.Service{Name: "routed", Annotations: map[string]string{"purelb.io/service-group": "routed"}}, "203.0.113.10")[0]
	for i := range local {
		name := fmt.Sprint("web-", i)
		s.CreateService(t, lab.Service{Name: name, Families: lab.DualStack})
		s.local = append(s.local, s.WaitAddresses(t, name, 2)...)
	}
}

func peersOf(nodes ...*lab.Node) (peers []string) {
	for _, n := range nodes {
		peers = append(peers, lab.BirdPeer("to_"+n.Name[len(n.Name)-1:], n.IPv4, "local as 64700; neighbor as 64600;"))
	}
	return peers
}

// loadsAre checks how many of the local addresses each node's kernel has.
func (s *site) loadsAre(t *testing.T, want ...int) func() error {
	return func() error {
		holders, got := s.Holders(t, s.local...), make([]int, len(s.Nodes))
		for _, names := range holders {
			for _, name := range names {
				got[slices.Index(s.Nodes, s.Node(name))]++
			}
		}
		if !slices.Equal(got, want) || len(holders) != len(s.local) {
			return fmt.Errorf("the nodes hold %v, want %v", got, want)
		}
		return nil
	}
}

func (s *site) isOn(t *testing.T, n *lab.Node, addrs ...netip.Addr) func() error {
	return func() error {
		holders := s.Holders(t, addrs...)
		for _, addr := range addrs {
			if !slices.Equal(holders[addr], []string{n.Name}) {
				return fmt.Errorf("%s is on %v, want %s", addr, holders[addr], n.Name)
			}
		}
		return nil
	}
}

// wantStill fails the test if a local address moves during change, or soon after.
func (s *site) wantStill(t *testing.T, change func()) {
	t.Helper()
	before := s.Holders(t, s.local...)
	change()
	lab.Consistently(t, 2*time.Second, "the addresses to stay", func() error {
		if now := s.Holders(t, s.local...); !maps.EqualFunc(now, before, slices.Equal) {
			return fmt.Errorf("they are on %v, and were on %v", now, before)
		}
		return nil
	})
}

// routedBy checks the next hops in the router's kernel.
func (s *site) routedBy(nodes ...*lab.Node) func() error {
	var want []string
	for _, n := range nodes {
		want = append(want, n.IPv4.String())
	}
	return func() error {
		return s.Router.Do(func() error {
			routes, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Dst: netlink.NewIPNet(s.routed.AsSlice())}, netlink.RT_FILTER_DST)
			var got []string
			for _, r := range routes {
				for _, hop := range append(r.MultiPath, &netlink.NexthopInfo{Gw: r.Gw}) {
					if hop.Gw != nil {
						got = append(got, hop.Gw.String())
					}
				}
			}
			if slices.Sort(got); err == nil && !slices.Equal(got, want) {
				err = fmt.Errorf("the next hops are %v, want %v", got, want)
			}
			return err
		})
	}
}

func (s *site) waitRoutedBy(t *testing.T, nodes ...*lab.Node) {
	t.Helper()
	lab.Eventually(t, "the router's next hops", s.routedBy(nodes...))
}

// restart waits until the new agent has written its Lease.
func (s *site) restart(t *testing.T, n *lab.Node) {
	t.Helper()
	n.Purelb.Stop(t)
	n.Purelb.Start(t, daemonArgs...)
	n.Purelb.WaitMetric(t, "purelb_election_lease_healthy", 1)
}

// waitSays runs a command until it prints some words, whatever its exit code.
func (s *site) waitSays(t *testing.T, words string, args ...string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprint(args, " to say ", words), func() error {
		if r := s.CLI(t, args...); !strings.Contains(r.Stdout+r.Stderr, words) {
			return fmt.Errorf("it says: %s%s", r.Stdout, r.Stderr)
		}
		return nil
	})
}
