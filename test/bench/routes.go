//go:build linux

package main

import (
	"fmt"
	"time"

	"purelb/test/lab"
)

func init() { register(scenario{name: "failover/million-routes", run: benchRoutes}) }

// benchRoutes measures one successor twice: as the lab makes it, and with a full routing table and a pod that starts
// every 2 s. It runs only the agent, so that its memory does not depend on whether it leads.
func benchRoutes(b *bench) {
	f := &failoverLab{Lab: lab.New(b, lab.Options{}), b: b}
	victim, successor := f.Nodes[0], f.Nodes[1]
	f.Apply(b, lab.DefaultGroup)
	f.Nodes[2].Purelb.Start(b, "all")
	victim.Purelb.Start(b, "agent")
	successor.Purelb.Start(b, "agent")
	successor.Purelb.WaitReady(b)
	f.CreateService(b, lab.Service{Name: "web", Local: true, On: []*lab.Node{victim}})
	addrs := f.WaitAddresses(b, "web", 1)

	measure := func() (gap time.Duration, peak figure) {
		rounds := b.size(15, 1)
		for range rounds {
			f.SetEndpoints(b, "web", victim)
			f.waitAllOn(addrs, func(holder string) bool { return holder == victim.Name })
			f.SetEndpoints(b, "web", victim, successor)
			f.WaitStandbys(b, victim, addrs...)
			// A gap falls anywhere within one probe interval, so a mean is steadier than a median.
			gap += f.cutPower(victim, addrs, addrs...).gaps[0] / time.Duration(rounds)
			f.boot(victim)
		}
		return gap, figure{float64(successor.Purelb.Usage(b).Peak) / (1 << 20), "MiB"}
	}
	fewGap, fewPeak := measure()

	count := b.size(1_000_000, 20_000)
	defer successor.ChurnPods(b).Kill(b)
	successor.AddRoutes(b, count)
	flooded := figure{float64(successor.Purelb.Usage(b).Peak) / (1 << 20), "MiB"}
	successor.Purelb.Restart(b)
	manyGap, manyPeak := measure()
	manyPeak.value = max(manyPeak.value, flooded.value)

	b.note("Client's gap on power loss, with a few routes", milliseconds(fewGap))
	b.note(fmt.Sprintf("With %d routes and a new pod every 2 s", count), milliseconds(manyGap))
	b.report("The second to the first", ratio(manyGap, fewGap), atMost(1.1))
	b.note("The agent's peak memory, with a few routes", fewPeak)
	b.note(fmt.Sprintf("While %d routes are added, and after", count), manyPeak)
	b.report("The second to the first", figure{manyPeak.value / fewPeak.value, "x"}, atMost(1.1))
}
