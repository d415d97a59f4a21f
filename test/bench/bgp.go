//go:build linux

package main

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kinds"
	"purelb/test/lab"
)

const routedCluster = `
apiVersion: purelb.io/v2
kind: ServiceGroup
metadata: {name: default, namespace: purelb-system}
spec: {remote: {v4pools: [{subnet: 198.18.0.0/16, pool: 198.18.0.1-198.18.255.254, aggregation: /32}]}}
---
apiVersion: bgp.purelb.io/v1
kind: BGPConfiguration
metadata: {name: default, namespace: purelb-system}
spec:
  global: {asn: 64600}
  neighbors: [{config: {neighborAddress: 192.168.1.1, peerAsn: 64700}}]
`

func init() {
	register(scenario{name: "bgp/route-delay", run: routeDelay, needs: []string{"bird"}})
	register(scenario{name: "bgp/start", run: routesAfterStart, needs: []string{"bird"}})
}

// routedLab starts a node that peers with BIRD.
func routedLab(b *bench) (*lab.Lab, *lab.Bird) {
	l := lab.New(b, lab.Options{Nodes: 1})
	bird := l.Router.StartBird(b, lab.BirdPeer("node", l.Nodes[0].IPv4, "local as 64700; neighbor as 64600;"))
	l.StartAll(b)
	l.Apply(b, routedCluster)
	birdSays(b, bird, "show protocols node", "Established")
	return l, bird
}

// birdSays asks BIRD every 2 ms until the reply has some text, and returns when it did.
func birdSays(b *bench, bird *lab.Bird, command, text string) time.Time {
	for deadline := time.Now().Add(2 * lab.Patience); !strings.Contains(bird.Ask(b, command), text); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("BIRD's reply to %q never had %q", command, text)
		}
	}
	return time.Now()
}

func routeDelay(b *bench) {
	l, bird := routedLab(b)
	var delays []time.Duration
	addr := netip.MustParseAddr("198.18.0.1")
	for i := range b.size(50, 3) {
		start := time.Now()
		l.CreateService(b, lab.Service{Name: fmt.Sprint("web-", i), NoEndpoints: true})
		delays = append(delays, birdSays(b, bird, fmt.Sprintf("show route %s/32", addr), "[node").Sub(start))
		addr = addr.Next()
		time.Sleep(50 * time.Millisecond) // Each is measured on a cluster at rest.
	}
	b.report("Service creation to a route in BIRD, median", milliseconds(median(delays)), atMost(200))
	b.report("Service creation to a route in BIRD, worst", milliseconds(slices.Max(delays)), atMost(200))

	statusSays := func(healthy bool) time.Time {
		lab.Eventually(b, "the node's status follows its session", func() error {
			obj, err := kinds.BGPNodeStatuses.In(l.Kube, "").Get(context.Background(), l.Nodes[0].Name)
			if err == nil && obj.Status.Healthy != healthy {
				err = fmt.Errorf("it has %+v", obj.Status.Neighbors)
			}
			return err
		})
		return time.Now()
	}
	start := statusSays(true)
	bird.Ask(b, "disable node")
	b.report("Loss of a session to BGPNodeStatus", milliseconds(statusSays(false).Sub(start)), atMost(2000))
}

func routesAfterStart(b *bench) {
	l, bird := routedLab(b)
	count, daemon := b.size(1000, 20), l.Nodes[0].Purelb
	for i := range count {
		// Node ports would run out first.
		l.CreateService(b, lab.Service{Name: fmt.Sprint("web-", i), NoEndpoints: true, Edit: func(s *corev1.Service) { s.Spec.AllocateLoadBalancerNodePorts = new(false) }})
	}
	const counting = "show route protocol node table master4 count"
	all := fmt.Sprintf("%d of ", count)
	birdSays(b, bird, counting, all)
	b.note(fmt.Sprintf("Memory with %d routes and one session", count), figure{float64(daemon.Usage(b).Resident) / (1 << 20), "MiB"})

	// A reboot, so that nothing comes from the state file.
	l.Nodes[0].PowerOff(b)
	bird.Ask(b, "restart node")
	l.Nodes[0].PowerOn(b)
	start := time.Now()
	daemon.Start(b)
	up := birdSays(b, bird, "show protocols node", "Established")
	done := birdSays(b, bird, counting, all)
	b.report(fmt.Sprintf("Session up to %d routes in BIRD", count), milliseconds(done.Sub(up)), atMost(3000))
	b.note(fmt.Sprintf("Agent start to %d routes in BIRD", count), milliseconds(done.Sub(start)))
}
