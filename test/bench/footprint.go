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
	b.report("Stripped binary", figure{float64(info.Size()) / 1e6, "MB"}, atMost(37))
}

func smallCluster(b *bench) {
	f := newFleet(b)
	f.serve(1)
	time.Sleep(time.Duration(b.size(15, 0)) * time.Second) // The Leases stretch at their next renewal.
	f.idle("idle with 1 Service", 32)

	since, rounds := time.Now(), b.size(21, 3)
	create, total := f.single(rounds)
	b.report("From creating a Service until it answers", milliseconds(total), atMost(50))
	b.note("  the create alone", milliseconds(create))
	f.reportWrites(since, rounds)

	since, count := time.Now(), b.size(500, 20)
	took := f.serve(count)
	f.reportWrites(since, count)
	f.idle(fmt.Sprint("idle with ", f.created, " Services"), 36)

	for _, n := range f.Nodes {
		n.Purelb.Stop(b)
	}
	since = time.Now()
	b.must(f.create(count, withoutNodePorts))
	alone := time.Since(since).Seconds()
	b.note(fmt.Sprint(count, " creates alone, with purelb stopped"), figure{alone, "s"})
	b.note("  beside purelb", figure{took.created.Seconds(), "s"})
	b.note("  until all have an address", figure{took.assigned.Seconds(), "s"})
	b.note("  until all have answered a client", figure{took.answered.Seconds(), "s"})
	b.report("  which is, times the creates alone", figure{took.answered.Seconds() / alone, ""}, atMost(2.5))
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
	f.WaitHolder(b, <-f.assigned)
	f.created++

	for _, stage := range []struct {
		services int
		memory   float64
	}{{large / 10, 44}, {large, 60}} {
		count, before := stage.services-f.created, f.cpu()
		took := f.serve(count)
		f.quiesce()
		var cpu time.Duration
		for i, after := range f.cpu() {
			cpu += after - before[i]
		}
		b.note(fmt.Sprintf("Up to %d Services: time for each", stage.services), milliseconds(took.answered/time.Duration(count)))
		b.note("  of which the create", milliseconds(took.created/time.Duration(count)))
		b.note("  CPU of all three nodes for each", milliseconds(cpu/time.Duration(count)))
		f.idle(fmt.Sprint("idle with ", stage.services), stage.memory)
		create, one := f.single(b.size(21, 1))
		b.report("One more Service, until it answers", milliseconds(one), atMost(50))
		b.note("  the create alone", milliseconds(create))
	}
}
