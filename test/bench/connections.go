//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"purelb/test/lab"
)

func init() {
	register(scenario{name: "connections/cost", run: costOfRules})
	register(scenario{name: "connections/reset", run: resetAfterDeath})
	register(scenario{name: "connections/pause", run: falseFailover})
}

// ringLab starts three nodes beside kube-proxy, with one Service.
func ringLab(b *bench) (*lab.Lab, netip.Addr, *lab.Node) {
	l := lab.New(b, lab.Options{KubeProxy: true})
	l.StartAll(b)
	l.Apply(b, lab.DefaultGroup)
	l.CreateService(b, lab.Service{Name: "web"})
	vip := l.WaitAddresses(b, "web", 1)[0]
	l.Client.WaitFetch(b, vip)
	l.WaitRing(b, l.Nodes, vip)
	return l, vip, l.WaitHolder(b, vip)
}

// costOfRules takes turns with and without the rules, so that the machine's other work weighs on both alike.
func costOfRules(b *bench) {
	l, vip, holder := ringLab(b)
	const period = 300 * time.Millisecond
	throughput := func(d *lab.Download) float64 {
		d.WaitMore(b, 1<<20)
		before, start := d.Received(), time.Now()
		time.Sleep(period)
		return float64(d.Received()-before) * 8 / 1e9 / time.Since(start).Seconds()
	}
	connectionRate := func() float64 {
		count, start := 0, time.Now()
		for ; time.Since(start) < period; count++ {
			conn, err := l.Client.Dial(context.Background(), "tcp", netip.AddrPortFrom(vip, 7).String())
			lab.Must(b, err)
			lab.Must(b, errors.Join(conn.(*net.TCPConn).SetLinger(0), conn.Close())) // A reset leaves no port in TIME-WAIT.
		}
		return float64(count) / time.Since(start).Seconds()
	}

	// A dormant table is unhooked. The agent is stopped, since it would undo that; its address stays.
	holder.Purelb.Stop(b)
	speeds, rates := map[bool][]float64{}, map[bool][]float64{}
	for round := range b.size(80, 2) {
		with := round%4 == 1 || round%4 == 2
		flags := map[bool]string{false: "{ flags dormant; }"}[with]
		holder.Nft(b, fmt.Sprintf("add table inet purelb %[1]s\nadd table ip purelb-ring %[1]s\n", flags))
		download := l.Client.Download(b, vip, 0)
		speeds[with] = append(speeds[with], throughput(download))
		download.Stop()
		rates[with] = append(rates[with], connectionRate())
	}
	compare := func(what, unit string, values map[bool][]float64) {
		with, without := median(values[true]), median(values[false])
		b.note(what+" without the rules", figure{without, unit})
		b.note(what+" with the rules", figure{with, unit})
		b.report(what+" lost to the rules", figure{100 * (without - with) / without, "%"}, atMost(5))
	}
	compare("Throughput", "Gbit/s", speeds)
	compare("Connection rate", "a second", rates)

	holder.Purelb.Start(b)
	holder.Purelb.WaitReady(b)
	l.WaitRing(b, l.Nodes, vip)
	download := l.Client.Download(b, vip, 0)
	l.CLI(b, "drain", holder.Name).OK(b)
	b.note("Throughput of a download that is kept through a drain", figure{median([]float64{throughput(download), throughput(download), throughput(download)}), "Gbit/s"})
}

func resetAfterDeath(b *bench) {
	l, vip, _ := ringLab(b)
	var waits []time.Duration
	for round := range b.size(5, 1) {
		holder := l.WaitHolder(b, vip)
		l.WaitStandbys(b, holder, vip)
		connection := l.Client.Connect(b, vip)
		holder.PowerOff(b)
		time.Sleep(time.Duration(round) * 150 * time.Millisecond) // The wait depends on when the retransmissions fall.
		start := time.Now()
		if err := connection.Check(); !errors.Is(err, syscall.ECONNRESET) {
			b.Fatalf("the dead node's connection gives %v, want a reset", err)
		}
		waits = append(waits, time.Since(start))
		holder.PowerOn(b)
		holder.Purelb.Start(b)
		l.WaitRing(b, l.Nodes, vip)
	}
	b.report("From a client's write to its reset, after a power loss, worst", milliseconds(slices.Max(waits)), atMost(2000))
}

// falseFailover silences the holder for long enough to lose its address, under connections that are in use.
func falseFailover(b *bench) {
	l, vip, _ := ringLab(b)
	var broken atomic.Int32
	failovers, rounds := 0, b.size(6, 2)
	for round := range rounds {
		holder := l.WaitHolder(b, vip)
		l.WaitStandbys(b, holder, vip)
		l.WaitRing(b, l.Nodes, vip)
		ctx, stop := context.WithCancel(context.Background())
		var users sync.WaitGroup
		for range 30 {
			connection := l.Client.Connect(b, vip)
			users.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
					if connection.Check() != nil {
						broken.Add(1)
						return
					}
				}
			})
		}
		moves := func() (sum float64) {
			for _, n := range l.Others(holder) {
				sum += n.Purelb.Metric(b, "purelb_lbnodeagent_address_additions_total")
			}
			return sum
		}
		before := moves()
		if round%2 == 0 {
			l.LAN.Partition(b, lab.Hosts(holder), append(lab.Hosts(l.Others(holder)...), l.Client))
			time.Sleep(500 * time.Millisecond)
			l.LAN.Heal(b)
		} else {
			holder.CableOut(b)
			time.Sleep(500 * time.Millisecond)
			holder.CableIn(b)
		}
		time.Sleep(3 * time.Second)
		stop()
		users.Wait()
		if moves() > before {
			failovers++
		}
	}
	b.note(fmt.Sprintf("Failovers in %d silences of 0.5 s", rounds), figure{float64(failovers), ""})
	b.report(fmt.Sprintf("Connections broken, of %d", 30*rounds), figure{float64(broken.Load()), ""}, atMost(0))
}
