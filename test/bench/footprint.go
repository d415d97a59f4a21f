//go:build linux

package main

import (
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/test/lab"
)

func init() {
	register(scenario{name: "footprint/binary", run: binarySize})
	register(scenario{name: "footprint/small", run: smallCluster})
	register(scenario{name: "footprint/scale", run: scale})
}

func binarySize(b *bench) {
	info, err := os.Stat(os.Getenv("LAB_PURELB"))
	if err != nil {
		b.Fatalf("this needs the release build in LAB_PURELB, as `make bench` sets it: %v", err)
	}
	b.report("Stripped binary", figure{float64(info.Size()) / 1e6, "MB"}, atMost(38))
}

func smallCluster(b *bench) {
	f := newFleet(b)
	f.serve(1)
	time.Sleep(time.Duration(b.size(15, 0)) * time.Second) // The Leases stretch at their next renewal.
	f.idle("idle with 1 Service", 36)

	since, rounds := time.Now(), b.size(21, 3)
	create, total := f.single(rounds)
	b.report("From creating a Service until it answers", milliseconds(total), atMost(50))
	b.note("  the create alone", milliseconds(create))
	f.reportWrites(since, rounds)

	since, count := time.Now(), b.size(500, 20)
	creates, total := f.serve(count)
	b.report(fmt.Sprint(count, " Services at once, until all answer"), figure{total.Seconds(), "s"}, atMost(10))
	b.report("  after the last create", figure{(total - creates).Seconds(), "s"}, atMost(2))
	b.note("  the creates, beside purelb", figure{creates.Seconds(), "s"})
	f.reportWrites(since, count)
	f.idle(fmt.Sprint("idle with ", len(f.known), " Services"), 44)

	for _, n := range f.Nodes {
		n.Purelb.Stop(b)
	}
	since = time.Now()
	f.create(count, withoutNodePorts)
	b.note(fmt.Sprint(count, " creates alone, with purelb stopped"), figure{time.Since(since).Seconds(), "s"})
}

func (f *fleet) reportWrites(since time.Time, count int) {
	f.quiesce()
	services, pool := f.writes(since)
	f.b.report(fmt.Sprintf("API writes for each of these %d, Events included", count), figure{services / float64(count), ""}, atMost(4))
	f.b.note("  and to the pool's status, for all of them", figure{pool, ""})
}

// scale compares 500 Services with 5,000, beside 5,000 ClusterIP Services and their EndpointSlices.
func scale(b *bench) {
	f := newFleet(b)
	large := b.size(5000, 50)
	for i := range large {
		f.CreateService(b, lab.Service{Name: fmt.Sprint("unrelated-", i), Edit: func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeClusterIP }})
	}
	// One Service with the Local policy makes the agents watch every EndpointSlice.
	f.CreateService(b, lab.Service{Name: "local", Local: true, On: f.Nodes[:1]})
	local := f.WaitAddresses(b, "local", 1)[0]
	f.WaitHolder(b, local)
	f.known[local] = true

	for _, stage := range []struct {
		services int
		memory   float64
	}{{large / 10, 44}, {large, 110}} {
		count, before := stage.services-len(f.known), f.cpu()
		creates, total := f.serve(count)
		f.quiesce()
		var cpu time.Duration
		for i, after := range f.cpu() {
			cpu += after - before[i]
		}
		b.note(fmt.Sprintf("Up to %d Services: time for each", stage.services), milliseconds(total/time.Duration(count)))
		b.note("  of which the create", milliseconds(creates/time.Duration(count)))
		b.note("  CPU of all three nodes for each", milliseconds(cpu/time.Duration(count)))
		f.idle(fmt.Sprint("idle with ", stage.services), stage.memory)
		create, one := f.single(b.size(21, 1))
		b.report("One more Service, until it answers", milliseconds(one), atMost(50))
		b.note("  the create alone", milliseconds(create))
	}
}
