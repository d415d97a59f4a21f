//go:build linux

package main

import (
	"fmt"
	"net/netip"
	"time"

	"purelb/test/lab"
)

func init() { register(scenario{name: "failover/million-routes", run: benchRoutes}) }

// benchRoutes gives a node two addresses, each with its own successor, so that one loss of power times both. One
// successor is as the lab makes it. The other has a full routing table, and a pod that starts every 2 s.
func benchRoutes(b *bench) {
	f := &failoverLab{Lab: lab.New(b, lab.Options{KubeProxy: true}), b: b}
	victim, plain, loaded := f.Nodes[0], f.Nodes[1], f.Nodes[2]
	f.Apply(b, lab.DefaultGroup)
	f.Control.Purelb.Start(b, "controller") // A node that led would use more memory.
	f.StartAll(b, "agent")
	var addrs []netip.Addr
	for _, successor := range f.Others(victim) {
		f.CreateService(b, lab.Service{Name: successor.Name, Local: true, On: []*lab.Node{victim}})
		addrs = append(addrs, f.WaitAddresses(b, successor.Name, 1)...)
	}
	f.vips = addrs
	count := b.size(1_000_000, 20_000)
	defer loaded.ChurnPods(b).Kill(b)
	loaded.AddRoutes(b, count)

	// A gap ends anywhere within one probe interval, so it takes the mean of many to show a tenth.
	rounds := b.size(20, 2)
	var plainGap, loadedGap time.Duration
	var plainPeak, loadedPeak int
	for round := range rounds {
		if round == rounds/2 { // The first agent saw the routes arrive, and the second finds them there.
			plain.Purelb.Restart(b)
			loaded.Purelb.Restart(b)
		}
		for i, successor := range f.Others(victim) {
			f.SetEndpoints(b, successor.Name, victim)
			f.waitAllOn(addrs[i:i+1], func(holder string) bool { return holder == victim.Name })
			f.SetEndpoints(b, successor.Name, victim, successor)
		}
		f.WaitStandbys(b, victim, addrs...)
		f.waitRing()
		gaps := f.cutPower(victim, addrs, addrs...).gaps
		plainGap, loadedGap = plainGap+gaps[0], loadedGap+gaps[1]
		plainPeak, loadedPeak = max(plainPeak, plain.Purelb.Usage(b).Peak), max(loadedPeak, loaded.Purelb.Usage(b).Peak)
		f.boot(victim)
	}

	b.note("Client's mean gap on power loss, with a few routes", milliseconds(plainGap/time.Duration(rounds)))
	b.note(fmt.Sprintf("With %d routes and a new pod every 2 s", count), milliseconds(loadedGap/time.Duration(rounds)))
	b.report("The second to the first", ratio(loadedGap, plainGap), atMost(1.1))
	b.note("The agent's peak memory, with a few routes", figure{float64(plainPeak) / (1 << 20), "MiB"})
	b.note(fmt.Sprintf("With %d routes", count), figure{float64(loadedPeak) / (1 << 20), "MiB"})
	b.report("The second to the first", figure{float64(loadedPeak) / float64(plainPeak), "x"}, atMost(1.1))
}
