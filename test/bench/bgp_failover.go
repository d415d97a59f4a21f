//go:build linux

package main

import (
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"

	"purelb/test/lab"
)

const (
	outbiddingSpec = "{global: {asn: 64600}, neighbors: [{config: {neighborAddress: 192.168.1.1, peerAsn: 64700}}]}"
	// bfdSpec has outbidding off, so that only BFD can act.
	bfdSpec = `{global: {asn: 64600, outbidding: false}, neighbors: [{config: {neighborAddress: 192.168.1.1, peerAsn: 64700},
  bfd: {enabled: true, desiredMinimumTxInterval: 50000, requiredMinimumReceive: 50000, detectionMultiplier: 3}}]}`
	quickBFD = 50 * time.Millisecond
)

func init() {
	for program, needs := range map[string][]string{"BIRD": {"bird"}, "FRR": {"bgpd", "bfdd", "zebra"}} {
		name := strings.ToLower(program)
		register(scenario{name: "bgp/outbidding-" + name, needs: needs, run: func(b *bench) { outbiddingGaps(b, program) }})
		register(scenario{name: "bgp/bfd-" + name, needs: needs, run: func(b *bench) { bfdGaps(b, program) }})
	}
	register(scenario{name: "bgp/bfd-busy", needs: []string{"bird"}, long: true, run: func(b *bench) { bfdUnderLoad(b, runtime.NumCPU()) }})
	register(scenario{name: "bgp/bfd-steady", needs: []string{"bird"}, long: true, run: func(b *bench) { bfdUnderLoad(b, 0) }})
}

// ecmpLab is three nodes whose addresses the router spreads over all of them.
type ecmpLab struct {
	*lab.Lab
	b      *bench
	routes int
}

func newECMPLab(b *bench, program, spec string, bfdInterval time.Duration) *ecmpLab {
	l := &ecmpLab{Lab: lab.New(b, lab.Options{}), b: b}
	l.StartBGPRouter(b, program, bfdInterval, 3)
	l.StartAll(b)
	group, _, _ := strings.Cut(routedCluster, "---")
	l.Apply(b, group+"---\napiVersion: bgp.purelb.io/v1\nkind: BGPConfiguration\nmetadata: {name: default, namespace: purelb-system}\nspec: "+spec)
	l.growTo(1)
	return l
}

func (l *ecmpLab) growTo(routes int) {
	for ; l.routes < routes; l.routes++ {
		l.CreateService(l.b, lab.Service{Name: fmt.Sprint("web-", l.routes), NoEndpoints: true, Edit: func(s *corev1.Service) { s.Spec.AllocateLoadBalancerNodePorts = new(false) }})
	}
	l.settle()
}

// waitHops returns when every route in the router's kernel first had next hops that ok accepts. It looks every 5 ms.
func (l *ecmpLab) waitHops(ok func(hops []netip.Addr) bool) time.Time {
	pool := netip.MustParsePrefix("198.18.0.0/16")
	for deadline := time.Now().Add(lab.Patience); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		good := 0
		lab.Must(l.b, l.Router.Do(func() error {
			routes, _ := netlink.RouteList(nil, netlink.FAMILY_V4) // A listing that a change has spoiled counts too few.
			for _, r := range routes {
				var hops []netip.Addr
				for _, hop := range append(r.MultiPath, &netlink.NexthopInfo{Gw: r.Gw}) {
					if gateway, isSet := netip.AddrFromSlice(hop.Gw); isSet {
						hops = append(hops, gateway.Unmap())
					}
				}
				if dst, _ := netip.AddrFromSlice(r.Dst.IP); pool.Contains(dst.Unmap()) && len(hops) > 0 && ok(hops) {
					good++
				}
			}
			return nil
		}))
		if good == l.routes {
			return time.Now()
		}
	}
	l.b.Fatalf("the router's routes never became right:\n%s", l.Router.Run(l.b, "ip", "route"))
	return time.Time{}
}

// settle waits until the router uses every node, and each watches the others.
func (l *ecmpLab) settle() {
	l.waitHops(func(hops []netip.Addr) bool { return len(hops) == len(l.Nodes) })
	time.Sleep(3 * time.Second)
}

// gap returns how long the router went on using a node after fail began.
func (l *ecmpLab) gap(n *lab.Node, fail func(lab.T)) time.Duration {
	start := time.Now()
	fail(l.b)
	return l.waitHops(func(hops []netip.Addr) bool { return !slices.Contains(hops, n.IPv4) }).Sub(start)
}

// cableGaps pulls each node's cable in turn. To the others, that is the same as a loss of power.
func (l *ecmpLab) cableGaps(rounds int, ready func(*lab.Node)) (gaps []time.Duration) {
	for i := range rounds {
		n := l.Nodes[i%len(l.Nodes)]
		ready(n)
		gaps = append(gaps, l.gap(n, n.Ports[0].CableOut))
		n.Ports[0].CableIn(l.b)
		l.settle()
	}
	return gaps
}

func outbiddingGaps(b *bench, program string) {
	l, goal, nothing := newECMPLab(b, program, outbiddingSpec, 0), atMost(500), func(*lab.Node) {}
	gaps := l.cableGaps(b.size(9, 1), nothing)
	b.report("Lost link to no route through the node, median", milliseconds(median(gaps)), goal)
	b.report("Lost link to no route through the node, worst", milliseconds(slices.Max(gaps)), goal)

	l.growTo(b.size(500, 5))
	b.report(fmt.Sprintf("The same with %d routes, worst", l.routes), milliseconds(slices.Max(l.cableGaps(b.size(3, 1), nothing))), goal)

	l.StopAPI(b)
	first, second := l.Nodes[0], l.Nodes[1]
	b.report("Without the API server: a loss of power", milliseconds(l.gap(first, func(t lab.T) { first.PowerOff(t) })), goal)
	second.Purelb.Stop(b)
	b.report("Then another, on a node whose agent was stopped", milliseconds(l.gap(second, func(t lab.T) { second.PowerOff(t) })), goal)
}

func bfdGaps(b *bench, program string) {
	l := newECMPLab(b, program, bfdSpec, quickBFD)
	gaps := l.cableGaps(b.size(9, 1), func(n *lab.Node) {
		n.Purelb.WaitMetric(b, "purelb_bgp_bfd_up", 1)
		time.Sleep(2 * time.Second) // Both ends change from their slow intervals.
	})
	b.report("Lost link to no route, BFD at 50 ms times 3, median", milliseconds(median(gaps)), below(300))
	b.report("Lost link to no route, BFD at 50 ms times 3, worst", milliseconds(slices.Max(gaps)), below(300))
}

// bfdUnderLoad counts false alarms while that many processes spin.
func bfdUnderLoad(b *bench, spinners int) {
	l := newECMPLab(b, "BIRD", bfdSpec, quickBFD)
	drops := func() (sum float64) {
		for _, n := range l.Nodes {
			sum += n.Purelb.Metric(b, "purelb_bgp_bfd_drops_total")
		}
		return sum
	}
	for _, n := range l.Nodes {
		n.Purelb.WaitMetric(b, "purelb_bgp_bfd_up", 1)
	}
	before := drops()
	for range spinners {
		l.Nodes[0].Start(b, "sh", "-c", "while :; do :; done")
	}
	period := time.Duration(b.size(600, 5)) * time.Second
	time.Sleep(period)
	b.report(fmt.Sprintf("BFD sessions lost in %v, with %d processes spinning", period, spinners), figure{drops() - before, ""}, atMost(0))
}
