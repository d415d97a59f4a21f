//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
	"purelb/internal/model/marks"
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
	// assigned gets each address when a Service first shows it.
	assigned chan netip.Addr
}

func newFleet(b *bench) *fleet {
	f := &fleet{Lab: lab.New(b, lab.Options{Subnet: wideSubnet}), b: b, assigned: make(chan netip.Addr, 10000)}
	f.StartAll(b)
	f.Apply(b, wideGroup)
	f.WaitEvent(b, lab.Namespace+"/default", "Parsed")
	ctx, stop := context.WithCancel(context.Background())
	b.Cleanup(stop)
	addresses := kube.Watch(ctx, kube.Services.In(f.Kube, ""), func(svc *corev1.Service) *netip.Addr {
		if addrs := marks.StatusAddresses(svc); len(addrs) > 0 {
			return &addrs[0]
		}
		return nil
	})
	addresses.Subscribe(func(_ string, before, after *netip.Addr) {
		if before == nil {
			f.assigned <- *after
		}
	})
	b.must(addresses.Wait(ctx))
	return f
}

// create makes Services from four connections at once, as fast as the API server takes them.
func (f *fleet) create(count int, edit func(*corev1.Service)) error {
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
	return errors.Join(errs...)
}

// withoutNodePorts is needed past the 2,768 node ports that a cluster has.
func withoutNodePorts(svc *corev1.Service) { svc.Spec.AllocateLoadBalancerNodePorts = new(false) }

// timing says how long it took, from the first create, until each step was done for every Service.
type timing struct{ created, assigned, answered time.Duration }

// serve creates LoadBalancer Services. A client asks for each address as soon as its Service shows it, until it has
// an answer. Further ARP requests then confirm that one node answers for each.
func (f *fleet) serve(count int) (took timing) {
	var addrs []netip.Addr
	ok := lab.Run("serve", func(t lab.T) {
		client, start, poll := f.LAN.NewAsker(t), time.Now(), time.NewTicker(20*time.Millisecond)
		defer poll.Stop()
		var creating sync.WaitGroup
		var err error
		creating.Go(func() {
			err = f.create(count, withoutNodePorts)
			took.created = time.Since(start)
		})
		for len(addrs) < count && time.Since(start) < 5*time.Minute {
			select {
			case addr := <-f.assigned:
				client.Ask(t, addr)
				took.assigned = time.Since(start)
			case <-poll.C:
				for _, answer := range client.Poll(t) {
					addrs, took.answered = append(addrs, answer.Sender), answer.Time.Sub(start)
				}
			}
		}
		creating.Wait()
		if len(addrs) < count {
			t.Fatalf("only %d of %d addresses answered (error in creating them: %v)", len(addrs), count, err)
		}
	})
	if !ok {
		f.b.Fatalf("the Services were not served")
	}
	waitOneAnswerEach(f.b, f.Lab, addrs)
	return took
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
		time.Sleep(time.Second) // So that each has the ARP budget to itself.
		took := f.serve(1)
		creates, totals = append(creates, took.created), append(totals, took.answered)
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
