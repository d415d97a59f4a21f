//go:build linux

package bgp

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/bgpv1"
	"purelb/test/lab"
)

// failover is three nodes with two sessions each. The hold time, 90 s, is longer than any wait here, so a dead
// node's route goes only by outbidding or by BFD. How fast it goes is measured by make bench.
type failover struct {
	*lab.Lab
	web []netip.Addr
}

// A loaded machine must not make BFD fail: these allow for a stall of 3 s.
const (
	bfdInterval, bfdMultiplier = 300 * time.Millisecond, 10
	bfdNeighbors               = `peerGroups: [{config: {peerGroupName: routers, peerAsn: 64700}, bfd: {enabled: true, detectionMultiplier: 10}, ` + quickRetry + `}]
neighbors:
- config: {neighborAddress: 192.168.1.1, peerAsn: 0, peerGroup: routers}
- config: {neighborAddress: "2001:db8:1::1", peerAsn: 0, peerGroup: routers}`
)

func TestFailover(t *testing.T) {
	t.Parallel()
	c := &failover{Lab: lab.New(t, lab.Options{})}
	c.StartAll(t)
	c.Apply(t, routedGroup)
	c.CreateService(t, lab.Service{Name: "web", Families: lab.DualStack})
	c.web = c.WaitAddresses(t, "web", 2)
	for _, program := range lab.BGPRouters {
		c.RunOrMend(t, "outbidding with "+program, func(t *testing.T) {
			defer c.StartBGPRouter(t, program, 0, 0)()
			c.outbidding(t, program == "BIRD")
		})
		c.RunOrMend(t, "BFD with "+program, func(t *testing.T) {
			defer c.StartBGPRouter(t, program, bfdInterval, bfdMultiplier)()
			c.bfd(t)
		})
	}
	t.Run("no outbidding without probes", c.withoutProbes)
	t.Run("two nodes with one router ID", func(t *testing.T) {
		configure(t, c.Lab, "global: {asn: 64600, routerID: 10.9.9.9}", twoNeighbors)
		waitCondition(t, c.Lab, defaultConfig, "RouterIDResolved", metav1.ConditionFalse, "RouterIDShared", "node-a and node-b", "10.9.9.9")
		c.WaitEvent(t, defaultConfig, "RouterIDShared")
		lab.WantText(t, c.CLI(t, "bgp", "sessions").Stdout, "both have router ID 10.9.9.9")
		lab.WantText(t, c.Kubectl(t, "get", "bgpconfiguration", "-n", lab.Namespace), "default")
	})
}

func (c *failover) outbidding(t *testing.T, withoutAPI bool) {
	a, b, last := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	configure(t, c.Lab, plainGlobal, twoNeighbors)
	for _, n := range c.Nodes {
		waitStatus(t, c.Lab, n, "it outbids, with graceful restart", func(s *bgpv1.NodeStatus) bool {
			return s.Healthy && meta.IsStatusConditionTrue(s.Conditions, bgpv1.ConditionOutbidding) && s.Neighbors[0].BFD == nil && s.Neighbors[0].GracefulRestart
		})
	}
	waitThrough(t, c.Lab, c.web, c.Nodes...)
	lab.Consistently(t, 2*time.Second, "the route stays while the nodes meet", through(c.Lab, host(c.web[0]), c.Nodes...))
	if withoutAPI {
		c.CutAPI(t, lab.Hosts(c.Nodes...)...)
	}

	t.Log("after a false alarm, all still share the traffic")
	med := func(n *lab.Node) float64 { return n.Purelb.Metric(t, "purelb_bgp_outbidding_med") }
	before := med(b)
	c.LAN.Partition(t, lab.Hosts(a), lab.Hosts(last))
	lab.Eventually(t, "the node that saw nothing takes up the lower MED", func() error {
		if med(b) >= before {
			return fmt.Errorf("it has %v", med(b))
		}
		return nil
	})
	waitThrough(t, c.Lab, c.web, c.Nodes...)
	c.LAN.Heal(t)

	t.Log("two deaths, with a return in between")
	a.Ports[0].CableOut(t)
	waitThrough(t, c.Lab, c.web, b, last)
	a.Ports[0].CableIn(t)
	waitThrough(t, c.Lab, c.web, c.Nodes...)
	b.Ports[0].CableOut(t)
	waitThrough(t, c.Lab, c.web, a, last)

	t.Log("a restart withdraws nothing, but a node that dies while its agent is stopped is outbid")
	unchanged := watchRouter(t, c.Lab, c.web)
	last.Purelb.Stop(t)
	lab.Consistently(t, time.Second, "the route stays", through(c.Lab, host(c.web[0]), a, last))
	unchanged()
	last.Ports[0].CableOut(t)
	waitThrough(t, c.Lab, c.web, a)

	t.Log("both return, and one has a MED from two deaths ago in its state file")
	b.Ports[0].CableIn(t)
	last.Ports[0].CableIn(t)
	last.Purelb.Start(t)
	waitThrough(t, c.Lab, c.web, c.Nodes...)
	if withoutAPI {
		c.unseenDeath(t)
		c.HealAPI(t)
	}
}

func (c *failover) unseenDeath(t *testing.T) {
	t.Log("a node dies while no other agent runs")
	dead, others := c.Nodes[0], c.Nodes[1:]
	for _, n := range others {
		n.Purelb.Stop(t)
	}
	dead.Ports[0].CableOut(t)
	for _, n := range others {
		n.Purelb.Start(t)
	}
	waitThrough(t, c.Lab, c.web, others...)

	t.Log("the next agent finds it dead too, and changes no route")
	steady := func() {
		lab.Consistently(t, 2500*time.Millisecond, "the route stays", through(c.Lab, host(c.web[0]), others...))
	}
	for _, n := range others {
		n.Purelb.WaitMetric(t, "purelb_bgp_prefixes_sent", 2)
	}
	steady()
	unchanged := watchRouter(t, c.Lab, c.web)
	others[0].Purelb.Stop(t)
	others[0].Purelb.Start(t)
	others[0].Purelb.WaitMetric(t, "purelb_bgp_session_up", 2)
	steady()
	unchanged()
	dead.Ports[0].CableIn(t)
	waitThrough(t, c.Lab, c.web, c.Nodes...)
}

func (c *failover) withoutProbes(t *testing.T) {
	configure(t, c.Lab, plainGlobal, twoNeighbors)
	c.Apply(t, "{apiVersion: purelb.io/v2, kind: LBNodeAgent, metadata: {name: default, namespace: purelb-system}, spec: {local: {failover: {probeInterval: 0}}}}")
	waitNoOutbidding(t, c.Lab, c.Nodes[0], "NoNodeOnLink")
}

func waitNoOutbidding(t *testing.T, l *lab.Lab, n *lab.Node, reason string) {
	t.Helper()
	waitStatus(t, l, n, "outbidding is off, for "+reason, func(s *bgpv1.NodeStatus) bool {
		c := meta.FindStatusCondition(s.Conditions, bgpv1.ConditionOutbidding)
		return c != nil && c.Status == metav1.ConditionFalse && c.Reason == reason
	})
}

// waitBFD waits until every session of the node is up, with BFD in that state.
func waitBFD(t *testing.T, l *lab.Lab, n *lab.Node, state string) *bgpv1.NodeStatus {
	t.Helper()
	return waitStatus(t, l, n, "BFD is "+state, func(s *bgpv1.NodeStatus) bool {
		return s.Healthy && !slices.ContainsFunc(s.Neighbors, func(n bgpv1.NeighborStatus) bool { return n.BFD == nil || n.BFD.State != state })
	})
}

func (c *failover) bfd(t *testing.T) {
	configure(t, c.Lab, "global: {asn: 64600, outbidding: false}", bfdNeighbors)
	for _, n := range c.Nodes {
		waitBFD(t, c.Lab, n, bgpv1.BFDUp)
	}
	waitThrough(t, c.Lab, c.web, c.Nodes...)
	last := c.Nodes[2]
	lab.WantText(t, c.CLI(t, "bgp", "sessions").OK(t), "BFD", " Up ")
	lab.WantText(t, c.CLI(t, "status").Stdout, "no outbidding: global.outbidding is false")
	if up := last.Purelb.Metric(t, "purelb_bgp_bfd_up"); up != 2 {
		t.Errorf("the metric counts %v BFD sessions, want 2", up)
	}

	t.Log("a restart that outlasts the detection time withdraws nothing")
	unchanged := watchRouter(t, c.Lab, c.web)
	last.Purelb.Stop(t)
	lab.Consistently(t, bfdInterval*bfdMultiplier+time.Second, "the route stays", through(c.Lab, host(c.web[0]), c.Nodes...))
	last.Purelb.Start(t)
	waitBFD(t, c.Lab, last, bgpv1.BFDUp)
	lab.Consistently(t, 2500*time.Millisecond, "the route stays", through(c.Lab, host(c.web[1]), c.Nodes...))
	unchanged()

	t.Log("the restarted node is cut off, and both ends notice")
	c.LAN.Partition(t, lab.Hosts(last), []*lab.Host{c.Router})
	waitThrough(t, c.Lab, c.web, c.Others(last)...)
	waitCause(t, c.Lab, last, "BFD is down")
	c.LAN.Heal(t)
	waitThrough(t, c.Lab, c.web, c.Nodes...)
	waitBFD(t, c.Lab, last, bgpv1.BFDUp)
}
