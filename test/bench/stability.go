//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"time"

	"purelb/test/lab"
)

// These scenarios measure the price of a quick watch: moves that were not needed, and processor time.

func init() {
	register(scenario{name: "failover/stability", run: benchStability, long: true})
	register(scenario{name: "failover/short-pause", run: benchShortPause})
	register(scenario{name: "watch/idle-3-nodes", run: func(b *bench) { benchIdleWatch(b, 3) }})
	register(scenario{name: "watch/idle-10-nodes", run: func(b *bench) { benchIdleWatch(b, 10) }})
}

// period returns how long a long scenario runs: BENCH_DURATION, or else full, or small in a quick run.
func (b *bench) period(full, small time.Duration) time.Duration {
	text := os.Getenv("BENCH_DURATION")
	switch {
	case text == "" && b.quick:
		return small
	case text == "":
		return full
	}
	period, err := time.ParseDuration(text)
	if err != nil || period <= 0 {
		b.Fatalf("BENCH_DURATION=%q: want a duration, such as 10m", text)
	}
	return period
}

// expectNoMoves starts counting moves, and returns a function that reports them.
func (f *failoverLab) expectNoMoves() (report func(what string)) {
	changes := func() (sum float64) {
		for _, n := range f.Nodes {
			sum += n.Purelb.Metric(f.b, "purelb_lbnodeagent_election_wins_total") + n.Purelb.Metric(f.b, "purelb_lbnodeagent_election_losses_total")
		}
		return sum
	}
	moves, before := f.countMoves(), changes()
	return func(what string) {
		f.b.report(what, moves(), atMost(0))
		f.b.report("  claims and releases, by the agents' own count", figure{value: changes() - before}, atMost(0))
	}
}

// benchStability runs two labs side by side. Both lose packets, and one has jitter too, which begins without warning.
func benchStability(b *bench) {
	const longestDelay = 30 * time.Millisecond
	period := b.period(10*time.Minute, 20*time.Second)
	lossy, jittery := newFailoverLab(b, 3, 10), newFailoverLab(b, 3, 10)
	time.Sleep(3 * time.Second) // The watch settles on the clean network's round trip.
	reportLossy, reportJittery := lossy.expectNoMoves(), jittery.expectNoMoves()
	lossy.LAN.Lose(b, 5)
	jittery.LAN.Lose(b, 5)
	jitter := jittery.LAN.Jitter(b, longestDelay)
	for range 2 * runtime.NumCPU() {
		defer lossy.Control.Start(b, "sh", "-c", "while :; do :; done").Kill(b)
	}
	time.Sleep(period)
	delayed, late := jitter.Stop(b)
	lossy.LAN.Heal(b)
	jittery.LAN.Heal(b)
	if delayed == 0 {
		b.Fatalf("no frame was delayed")
	}
	reportLossy(fmt.Sprintf("Moves in %v, every core busy and 5%% of packets lost", period))
	reportJittery(fmt.Sprintf("The same with up to %v of jitter each way", longestDelay))
	b.note("  frames delayed", frames(delayed))
	b.note("  the most that the lab added to a delay by mistake", milliseconds(late))
}

func benchShortPause(b *bench) {
	const pause = 50 * time.Millisecond
	f, rounds := newFailoverLab(b, 3, 1), b.size(100, 20)
	holder := f.gather()
	time.Sleep(3 * time.Second) // The watch settles.
	report, ping := f.expectNoMoves(), f.Client.Ping(b, f.vips[0])
	var gaps []time.Duration
	for range rounds {
		time.Sleep(300*time.Millisecond + rand.N(200*time.Millisecond))
		holder.Stall(b, pause)
		gaps = append(gaps, ping.Gap(b))
	}
	time.Sleep(time.Second)
	report(fmt.Sprintf("Moves in %d pauses of the holder's machine, of %v each", rounds, pause))
	b.note(fmt.Sprintf("Client's median gap (it pings every %v)", lab.PingInterval), milliseconds(median(gaps)))
}

// benchIdleWatch gives the cluster as many Services as nodes.
func benchIdleWatch(b *bench, nodes int) {
	f := newFailoverLab(b, nodes, nodes)
	time.Sleep(time.Duration(b.size(15, 3)) * time.Second) // The Leases stretch at their next renewal.
	echoes := func() float64 { return f.Nodes[0].Purelb.Metric(b, "purelb_lbnodeagent_echoes_sent_total") }
	sent, start := echoes(), time.Now()
	shares := make([]float64, nodes)
	for i, n := range f.Nodes {
		shares[i] = n.Purelb.Usage(b).CPU.Seconds()
	}
	time.Sleep(time.Duration(b.size(30, 8)) * time.Second)
	seconds := time.Since(start).Seconds()
	for i, n := range f.Nodes {
		shares[i] = 100 * (n.Purelb.Usage(b).CPU.Seconds() - shares[i]) / seconds
	}
	b.report(fmt.Sprintf("Idle CPU of the busiest of %d nodes", nodes), figure{slices.Max(shares), "%"}, below(1))
	b.note("The median", figure{median(shares), "%"})
	b.note("Time between a node's probes of one peer", figure{1000 * seconds * float64(nodes-1) / (echoes() - sent), "ms"})
}
