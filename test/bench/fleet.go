//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
	"purelb/test/lab"
)

// wideGroup has room for every Service of a benchmark, on a lab with wideSubnet.
const (
	wideSubnet = "192.168.0.0/16"
	wideGroup  = `{apiVersion: purelb.io/v2, kind: ServiceGroup, metadata: {name: default, namespace: purelb-system},
  spec: {local: {v4pool: {pool: 192.168.64.1-192.168.127.254, subnet: 192.168.0.0/16}}}}`
)

func (b *bench) must(err error) {
	if err != nil {
		b.Fatalf("%v", err)
	}
}

// fleet is a three-node lab that runs `purelb all`, and counts the Services made in it.
type fleet struct {
	*lab.Lab
	b       *bench
	created int
	// known holds the addresses that have been announced so far.
	known map[netip.Addr]bool
}

func newFleet(b *bench) *fleet {
	f := &fleet{Lab: lab.New(b, lab.Options{Subnet: wideSubnet}), b: b, known: map[netip.Addr]bool{}}
	f.StartAll(b)
	f.Apply(b, wideGroup)
	f.WaitEvent(b, lab.Namespace+"/default", "Parsed")
	return f
}

// create makes Services from four connections at once, as fast as the API server takes them.
func (f *fleet) create(count int, edit func(*corev1.Service)) {
	services := make(chan *corev1.Service, count)
	for range count {
		f.created++
		svc := lab.Service{Name: fmt.Sprint("s", f.created), Edit: edit}.Object()
		services <- svc
	}
	close(services)
	errs := make([]error, min(count, 4))
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() {
			for svc := range services {
				_, errs[i] = kube.Services.In(f.Kube, svc.Namespace).Create(context.Background(), svc)
				if errs[i] != nil {
					return
				}
			}
		})
	}
	wg.Wait()
	for _, err := range errs {
		f.b.must(err)
	}
}

// withoutNodePorts is needed past the 2,768 node ports that a cluster has.
func withoutNodePorts(svc *corev1.Service) { svc.Spec.AllocateLoadBalancerNodePorts = new(false) }

// serve creates LoadBalancer Services, and returns how long the creates took and how long until the last address
// answered. An address answers before it is announced, so the time of its first gratuitous ARP at the client is
// an upper bound; ARP requests then confirm that one node answers for each.
func (f *fleet) serve(count int) (creates, total time.Duration) {
	var start, last time.Time
	first := map[netip.Addr]bool{}
	ok := lab.Run("serve", func(t lab.T) {
		capture := f.Client.Capture(t)
		start = time.Now()
		f.create(count, withoutNodePorts)
		creates = time.Since(start)
		for deadline := time.Now().Add(5 * time.Minute); len(first) < count; time.Sleep(100 * time.Millisecond) {
			for _, frame := range capture.Frames() {
				if addr := frame.Target; frame.Announces(addr) && !first[addr] && !f.known[addr] {
					first[addr], last = true, frame.Time
				}
			}
			if time.Now().After(deadline) {
				t.Fatalf("only %d of %d addresses were announced", len(first), count)
			}
		}
	})
	if !ok {
		f.b.Fatalf("the Services were not served")
	}
	maps.Copy(f.known, first)
	waitOneAnswerEach(f.b, f.Lab, slices.Collect(maps.Keys(first)))
	return creates, last.Sub(start)
}

func waitOneAnswerEach(t lab.T, l *lab.Lab, addrs []netip.Addr) (holders map[netip.Addr][]string) {
	lab.Eventually(t, "one answer for each address", func() error {
		holders = l.LAN.WhoHasEach(t, addrs...)
		for _, addr := range addrs {
			if len(holders[addr]) != 1 {
				return fmt.Errorf("%s is answered by %v", addr, holders[addr])
			}
		}
		return nil
	})
	return holders
}

// single creates Services one at a time, and returns the medians of serve.
func (f *fleet) single(rounds int) (create, total time.Duration) {
	var creates, totals []time.Duration
	for range rounds {
		c, t := f.serve(1)
		creates, totals = append(creates, c), append(totals, t)
	}
	return median(creates), median(totals)
}

// quiesce waits until purelb has written nothing but Leases for three seconds.
func (f *fleet) quiesce() {
	lab.Within(f.b, 5*time.Minute, "the writes to end", func() error {
		since := time.Now()
		time.Sleep(3 * time.Second)
		if services, pool := f.writes(since); services+pool > 0 {
			return fmt.Errorf("%v more", services+pool)
		}
		return nil
	})
}

// writes counts those to Services and Events, and those to the pool's status, which come once a second at most.
func (f *fleet) writes(since time.Time) (services, pool float64) {
	for _, r := range f.Writes(f.b, since) {
		switch r.Resource {
		case "leases":
		case "servicegroups/status":
			pool++
		default:
			services++
		}
	}
	return services, pool
}

func (f *fleet) cpu() (each []time.Duration) {
	for _, n := range f.Nodes {
		each = append(each, n.Purelb.Usage(f.b).CPU)
	}
	return each
}

// resident returns the largest of the three processes.
func (f *fleet) resident() figure {
	most := 0
	for _, n := range f.Nodes {
		most = max(most, n.Purelb.Usage(f.b).Resident)
	}
	return figure{float64(most) / (1 << 20), "MiB"}
}

// idle watches 75 s in which nothing changes. Every address has its lifetime renewed once in that time.
func (f *fleet) idle(what string, memory float64) {
	f.quiesce()
	period := time.Duration(f.b.size(75, 5)) * time.Second
	since, before := time.Now(), f.cpu()
	time.Sleep(period)
	var busiest time.Duration
	for i, after := range f.cpu() {
		busiest = max(busiest, after-before[i])
	}
	writes := slices.DeleteFunc(f.Writes(f.b, since), func(r lab.Request) bool { return r.Time.After(since.Add(period)) })
	f.b.report("Resident memory, "+what, f.resident(), atMost(memory))
	f.b.report("API writes of the cluster a minute, "+what, figure{float64(len(writes)) / period.Minutes(), ""}, atMost(24))
	f.b.report("CPU of the busiest node, "+what, figure{100 * busiest.Seconds() / period.Seconds(), "%"}, below(1))
}
