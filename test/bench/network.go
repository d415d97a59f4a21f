//go:build linux

package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"purelb/test/lab"
)

// These scenarios measure what a network team sees of us, and failover where the network is no help.

func init() {
	register(scenario{name: "network/arp-3-nodes", run: func(b *bench) { benchARP(b, 3) }})
	register(scenario{name: "network/arp-10-nodes", run: func(b *bench) { benchARP(b, b.size(10, 4)) }})
	register(scenario{name: "network/no-echo", run: benchNoEcho})
	register(scenario{name: "network/500-duplicates", run: benchDuplicates})
}

// shutPortAt is the number of ARP frames in one second at which Cisco's and Dell's switches shut a port.
const shutPortAt = 15

func frames(count int) figure { return figure{float64(count), "frames"} }

// serveOn creates a dual-stack Service that starts on the first of the nodes, and may move only to the others.
func serveOn(b *bench, l *lab.Lab, name string, nodes ...*lab.Node) []netip.Addr {
	l.CreateService(b, lab.Service{Name: name, Families: lab.DualStack, Local: true, On: nodes[:1]})
	addrs := l.WaitAddresses(b, name, 2)
	for _, addr := range addrs {
		l.WaitHolder(b, addr, l.Others(nodes[0])...)
	}
	l.SetEndpoints(b, name, nodes...)
	return addrs
}

// benchARP counts ARP and neighbour discovery together, on the busiest port.
func benchARP(b *bench, nodes int) {
	l := lab.New(b, lab.Options{Nodes: nodes, KubeProxy: true})
	l.Apply(b, lab.DefaultGroup)
	meter, victim, successor := l.LAN.Meter(b), l.Nodes[0], l.Nodes[1]
	peak := func(what string, event func()) {
		since := time.Now()
		event()
		time.Sleep(time.Duration(b.size(10, 3)) * time.Second)
		b.report("Busiest second of "+what, frames(len(meter.Peak(since))), below(shutPortAt))
	}

	var addrs []netip.Addr
	peak("a start", func() { l.StartAll(b) })
	peak("a new dual-stack Service", func() { addrs = serveOn(b, l, "web-0", victim, successor) })
	peak("three more", func() {
		for i := range 3 {
			addrs = append(addrs, serveOn(b, l, fmt.Sprint("web-", i+1), victim, successor)...)
		}
	})
	since := time.Now()
	time.Sleep(time.Duration(b.size(60, 5)) * time.Second)
	b.report(fmt.Sprintf("Idle, with %d nodes", nodes), figure{meter.Rate(since), "frames/s"}, atMost(3))
	b.report("Busiest idle second", frames(len(meter.Peak(since))), below(shutPortAt))
	peak("a failover of eight addresses to one node", func() { victim.PowerOff(b) })
	waitOneAnswerEach(b, l, addrs)
	peak("the node's return", func() {
		victim.PowerOn(b)
		victim.Purelb.Start(b)
		victim.Purelb.WaitReady(b)
	})
}

func benchNoEcho(b *bench) {
	l := lab.New(b, lab.Options{Nodes: b.size(6, 3)})
	l.Apply(b, lab.DefaultGroup)
	l.Router.DropEcho(b)
	for _, n := range l.Nodes {
		n.DropEcho(b)
	}
	meter, since := l.LAN.Meter(b), time.Now()
	l.StartAll(b)
	var gaps []time.Duration
	for i := range b.size(5, 1) {
		victim, name := l.Nodes[i], fmt.Sprint("web-", i)
		addrs := serveOn(b, l, name, append([]*lab.Node{victim}, l.Others(victim)...)...)
		l.WaitStandbys(b, victim, addrs...)
		time.Sleep(10*time.Second + rand.N(time.Second)) // The nodes meet one by one.
		// The client cannot ping either, so its gap ends with the announcement.
		capture, off := l.Client.Capture(b), victim.PowerOff(b)
		var gap time.Duration
		for _, addr := range addrs {
			lab.Eventually(b, "an announcement", func() error {
				seen := slices.DeleteFunc(capture.Announcements(addr), func(f lab.Frame) bool { return f.From == victim.Name })
				if len(seen) == 0 {
					return fmt.Errorf("none of %s", addr)
				}
				gap = max(gap, seen[0].Time.Sub(off))
				return nil
			})
		}
		gaps = append(gaps, gap)
		l.DeleteService(b, name)
		victim.PowerOn(b)
		victim.DropEcho(b)
		victim.Purelb.Start(b)
		victim.Purelb.WaitReady(b)
	}
	b.report(fmt.Sprintf("Longest gap on power loss, %d nodes that drop echo", len(l.Nodes)), milliseconds(slices.Max(gaps)), below(3000))
	b.note("The median", milliseconds(median(gaps)))
	b.report("Busiest second", frames(len(meter.Peak(since))), below(shutPortAt))
}

func benchDuplicates(b *bench) {
	count := b.size(500, 20)
	f := newFailoverLab(b, 3, count)
	addrs := f.addresses()
	var times []time.Duration
	moved := 0
	for i := range b.size(3, 1) {
		before, apart := f.Holders(b, addrs...), f.Nodes[i]
		time.Sleep(3 * time.Second)
		f.LAN.Partition(b, lab.Hosts(apart), lab.Hosts(f.Others(apart)...))
		waitHolders(f, addrs, 2)
		time.Sleep(3 * time.Second)
		f.LAN.Heal(b)
		healed := time.Now()
		after := waitHolders(f, addrs, 1)
		times = append(times, time.Since(healed))
		maps.DeleteFunc(after, func(addr netip.Addr, holders []string) bool { return slices.Equal(holders, before[addr]) })
		moved += len(after)
	}
	b.report(fmt.Sprintf("Until %d duplicates have ended, at most", len(addrs)), milliseconds(slices.Max(times)), atMost(1000))
	b.report("Addresses that the longer holder lost", figure{value: float64(moved)}, atMost(0))
}

// waitHolders waits until each address is on exactly so many nodes.
func waitHolders(f *failoverLab, addrs []netip.Addr, count int) (holders map[netip.Addr][]string) {
	lab.Eventually(f.b, fmt.Sprintf("each address to be on %d nodes", count), func() error {
		holders = f.Holders(f.b, addrs...)
		if i := slices.IndexFunc(addrs, func(addr netip.Addr) bool { return len(holders[addr]) != count }); i >= 0 {
			return fmt.Errorf("%s is on %v", addrs[i], holders[addrs[i]])
		}
		return nil
	})
	return holders
}
