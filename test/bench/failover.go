//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"purelb/test/lab"
)

// The failover scenarios are the rows of the comparison with other load balancers.

func init() {
	register(scenario{name: "failover/power-loss", run: benchPowerLoss, needs: []string{"keepalived"}})
	register(scenario{name: "failover/500-addresses", run: benchManyAddresses, needs: []string{"keepalived"}})
	register(scenario{name: "failover/no-api", run: benchNoAPI})
	register(scenario{name: "failover/restart-kill-drain", run: benchPlanned})
	register(scenario{name: "failover/stability", run: benchStability, long: true})
}

// failoverLab has three nodes and some IPv4 Services, the first of them dual-stack.
type failoverLab struct {
	*lab.Lab
	b    *bench
	vips []netip.Addr
	vip6 netip.Addr
}

func newFailoverLab(b *bench, services int) *failoverLab {
	f := &failoverLab{Lab: lab.New(b, lab.Options{Subnet: "192.168.0.0/16"}), b: b}
	f.StartAll(b)
	f.Apply(b, `
apiVersion: purelb.io/v2
kind: ServiceGroup
metadata: {name: default, namespace: purelb-system}
spec:
  local:
    v4pool: {subnet: 192.168.0.0/16, pool: 192.168.16.0/20}
    v6pool: {subnet: "2001:db8:1::/64", pool: "2001:db8:1::1:0/112"}
`)
	for i := range services {
		s := lab.Service{Name: fmt.Sprint("web-", i), NoEndpoints: true}
		if i == 0 {
			s.Families = lab.DualStack
		}
		f.CreateService(b, s)
	}
	first := f.WaitAddresses(b, "web-0", 2)
	f.vips, f.vip6 = first[:1:1], first[1]
	for i := 1; i < services; i++ {
		f.vips = append(f.vips, f.WaitAddresses(b, fmt.Sprint("web-", i), 1)...)
	}
	return f
}

// gather moves every address to one node, and leaves the others fit to take them.
func (f *failoverLab) gather(n *lab.Node) {
	for _, other := range f.Others(n) {
		f.CLI(f.b, "drain", other.Name, "--timeout", "55s").OK(f.b)
	}
	f.waitAllOn(append([]netip.Addr{f.vip6}, f.vips...), func(holder string) bool { return holder == n.Name })
	for _, other := range f.Others(n) {
		f.CLI(f.b, "undrain", other.Name).OK(f.b)
	}
}

// waitAllOn waits until each address has one holder, of which ok approves.
func (f *failoverLab) waitAllOn(addrs []netip.Addr, ok func(holder string) bool) {
	lab.Eventually(f.b, "each address to have its one holder", func() error {
		answers := f.LAN.WhoHasEach(f.b, addrs...)
		for _, addr := range addrs {
			if who := answers[addr]; len(who) != 1 || !ok(who[0]) {
				return fmt.Errorf("%s is answered by %v", addr, who)
			}
		}
		return nil
	})
}

// outage is what one loss of power cost the client.
type outage struct {
	// gaps are those of the addresses that it was pinging.
	gaps []time.Duration
	// all is the time until the last address had been announced by its new holder.
	all time.Duration
}

// cutPower switches off the holder of addrs, and pings some of them meanwhile.
func (f *failoverLab) cutPower(victim *lab.Node, addrs []netip.Addr, pinged ...netip.Addr) (o outage) {
	// Let earlier announcements end, and fall anywhere between two probes or adverts.
	time.Sleep(2*time.Second + rand.N(100*time.Millisecond))
	capture := f.Client.Capture(f.b)
	var pings []*lab.Pinger
	for _, addr := range pinged {
		pings = append(pings, f.Client.Ping(f.b, addr))
	}
	off := victim.PowerOff(f.b)
	for _, p := range pings {
		o.gaps = append(o.gaps, p.Gap(f.b))
		p.Stop()
	}
	time.Sleep(time.Second) // Polling would take the processor from what is being timed.
	f.waitAllOn(addrs, func(holder string) bool { return holder != victim.Name })
	announced := map[netip.Addr]bool{}
	for _, frame := range capture.Frames() {
		if addr := frame.Target; frame.From != victim.Name && frame.Announces(addr) && !announced[addr] && slices.Contains(addrs, addr) {
			announced[addr], o.all = true, frame.Time.Sub(off)
		}
	}
	if len(announced) != len(addrs) {
		f.b.Fatalf("the client saw %d of %d addresses announced", len(announced), len(addrs))
	}
	return o
}

func (f *failoverLab) boot(n *lab.Node) {
	n.PowerOn(f.b)
	n.Purelb.Start(f.b)
	n.Purelb.WaitReady(f.b)
}

// rounds repeats a loss of power with each node in turn as the victim, and returns the medians.
func (f *failoverLab) rounds(round func(victim *lab.Node) outage) (mid outage) {
	var all []time.Duration
	gaps := map[int][]time.Duration{}
	for i := range f.b.size(5, 1) {
		o := round(f.Nodes[i%len(f.Nodes)])
		all = append(all, o.all)
		for j, gap := range o.gaps {
			gaps[j] = append(gaps[j], gap)
		}
	}
	for j := range len(gaps) {
		mid.gaps = append(mid.gaps, median(gaps[j]))
	}
	mid.all = median(all)
	return mid
}

// purelbRound pings the first IPv4 address and the IPv6 one.
func (f *failoverLab) purelbRound(victim *lab.Node) outage {
	f.gather(victim)
	defer f.boot(victim)
	return f.cutPower(victim, f.vips, f.vips[0], f.vip6)
}

// keepalivedRound gives keepalived as many addresses as purelb had, with VRRPv3 adverts every 100 ms.
func (f *failoverLab) keepalivedRound(victim *lab.Node) outage {
	addrs := []netip.Addr{netip.MustParseAddr("192.168.64.1")}
	var rest strings.Builder
	for len(addrs) < len(f.vips) {
		addrs = append(addrs, addrs[len(addrs)-1].Next())
		fmt.Fprintf(&rest, "    %s/32\n", addrs[len(addrs)-1])
	}
	// A backup waits less the higher its priority, so these favour keepalived.
	priorities := []int{254, 250, 200}
	for i, n := range append([]*lab.Node{victim}, f.Others(victim)...) {
		// An advert has room for 255 addresses. Excluded ones move with them all the same.
		conf := f.WriteFile(f.b, "keepalived-"+n.Name+".conf", fmt.Sprintf(`global_defs {
  vrrp_version 3
}
vrrp_instance bench {
  interface eth0
  virtual_router_id 51
  priority %d
  advert_int 0.1
  virtual_ipaddress {
    %s/32
  }
  virtual_ipaddress_excluded {
%s  }
}
`, priorities[i], addrs[0], &rest))
		p := n.Start(f.b, "keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp", "--use-file", conf)
		if n == victim {
			f.waitAllOn(addrs, func(holder string) bool { return holder == victim.Name })
		} else {
			p.WaitLog(f.b, "BACKUP STATE")
			defer p.Stop(f.b)
		}
	}
	defer victim.PowerOn(f.b)
	return f.cutPower(victim, addrs, addrs[0])
}

// besideKeepalived measures purelb, and then keepalived in its place.
func (f *failoverLab) besideKeepalived() (ours, theirs outage) {
	ours = f.rounds(f.purelbRound)
	for _, n := range f.Nodes {
		n.Purelb.Stop(f.b)
	}
	return ours, f.rounds(f.keepalivedRound)
}

func ratio(a, b time.Duration) figure { return figure{a.Seconds() / b.Seconds(), "x"} }

func benchPowerLoss(b *bench) {
	ours, theirs := newFailoverLab(b, 1).besideKeepalived()
	b.report("Client's gap when the holder loses power, IPv4", milliseconds(ours.gaps[0]), atMost(500))
	b.report("The same, IPv6", milliseconds(ours.gaps[1]), atMost(500))
	b.note("keepalived's gap, IPv4", milliseconds(theirs.gaps[0]))
	b.report("Ours to keepalived's", ratio(ours.gaps[0], theirs.gaps[0]), below(1))
}

func benchManyAddresses(b *bench) {
	count := b.size(500, 20)
	ours, theirs := newFailoverLab(b, count).besideKeepalived()
	b.report(fmt.Sprintf("Until all %d addresses of a dead node answer", count), milliseconds(ours.all), atMost(1000))
	b.note("keepalived's time for as many", milliseconds(theirs.all))
	b.note("Ours to keepalived's", ratio(ours.all, theirs.all))
	b.report("Client's gap for one of them", milliseconds(ours.gaps[0]), atMost(1000))
	b.note("keepalived's gap for one of them", milliseconds(theirs.gaps[0]))
}

func benchNoAPI(b *bench) {
	f := newFailoverLab(b, 1)
	holder, period := f.WaitHolder(b, f.vips[0]), time.Duration(b.size(25, 2))*time.Second
	f.StopAPI(b)
	wrong := f.timeWhen(period, func(who []string) bool { return !slices.Equal(who, []string{holder.Name}) })
	b.report(fmt.Sprintf("Time without its one answer in %v without the API", period), figure{wrong.Seconds(), "s"}, atMost(0))
	f.StartAPI(b)

	mid := f.rounds(func(victim *lab.Node) outage {
		f.gather(victim)
		time.Sleep(time.Second) // The undrained nodes have yet to write their Leases.
		f.StopAPI(b)
		defer f.boot(victim)
		defer f.StartAPI(b)
		return f.cutPower(victim, f.vips, f.vips[0])
	})
	b.report("Client's gap on power loss while the API is down", milliseconds(mid.gaps[0]), atMost(500))
}

// timeWhen asks who has the first address for a period, and returns for how long the answers were bad.
func (f *failoverLab) timeWhen(period time.Duration, bad func(who []string) bool) (total time.Duration) {
	for start, last := time.Now(), time.Now(); time.Since(start) < period; last = time.Now() {
		time.Sleep(50 * time.Millisecond)
		if bad(f.LAN.WhoHas(f.b, f.vips[0])) {
			total += time.Since(last)
		}
	}
	return total
}

// countMoves starts counting the times that a node announces an address that another had.
func (f *failoverLab) countMoves() func() figure {
	holders := map[netip.Addr]string{}
	for _, addr := range append([]netip.Addr{f.vip6}, f.vips...) {
		holders[addr] = f.WaitHolder(f.b, addr).Name
	}
	capture := f.Client.Capture(f.b)
	return func() (moves figure) {
		for addr, holder := range holders {
			for _, frame := range capture.Announcements(addr) {
				if frame.From != holder {
					holder = frame.From
					moves.value++
				}
			}
		}
		return moves
	}
}

func benchPlanned(b *bench) {
	f := newFailoverLab(b, 1)
	holder, moves := f.WaitHolder(b, f.vips[0]), f.countMoves()
	for range b.size(5, 1) {
		holder.Purelb.Restart(b)
		time.Sleep(2 * time.Second)
	}
	b.report("Moves when the holder's agent restarts", moves(), atMost(0))

	period := time.Duration(b.size(25, 2)) * time.Second
	holder.Purelb.Kill(b)
	doubled := f.timeWhen(period, func(who []string) bool { return len(who) > 1 })
	b.report(fmt.Sprintf("Time with two holders in the %v after kill -9", period), figure{doubled.Seconds(), "s"}, atMost(0))
	holder.Purelb.Start(b)
	holder.Purelb.WaitReady(b)

	var gaps []time.Duration
	for range b.size(5, 1) {
		holder, ping := f.WaitHolder(b, f.vips[0]), f.Client.Ping(b, f.vips[0])
		f.CLI(b, "drain", holder.Name).OK(b)
		f.WaitHolder(b, f.vips[0], holder)
		gaps = append(gaps, ping.Gap(b))
		ping.Stop()
		f.CLI(b, "undrain", holder.Name).OK(b)
		time.Sleep(2 * time.Second)
	}
	b.report(fmt.Sprintf("Client's gap during a drain (it pings every %v)", lab.PingInterval), milliseconds(median(gaps)), below(50))
}

// benchStability runs for 10 minutes, or for BENCH_DURATION.
func benchStability(b *bench) {
	period := time.Duration(b.size(600, 10)) * time.Second
	if text := os.Getenv("BENCH_DURATION"); text != "" {
		var err error
		period, err = time.ParseDuration(text)
		if err != nil || period <= 0 {
			b.Fatalf("BENCH_DURATION=%q: want a duration, such as 10m", text)
		}
	}
	f := newFailoverLab(b, 10)
	moves := f.countMoves()
	changes := func() (sum float64) {
		for _, n := range f.Nodes {
			sum += n.Purelb.Metric(b, "purelb_lbnodeagent_election_wins_total") + n.Purelb.Metric(b, "purelb_lbnodeagent_election_losses_total")
		}
		return sum
	}
	before := changes()
	f.LAN.Lose(b, 5)
	for range 2 * runtime.NumCPU() {
		defer f.Control.Start(b, "sh", "-c", "while :; do :; done").Kill(b)
	}
	time.Sleep(period)
	f.LAN.Heal(b)
	b.report(fmt.Sprintf("Moves in %v, every core busy and 5%% of packets lost", period), moves(), atMost(0))
	b.report("Claims and releases, by the agents' own count", figure{value: changes() - before}, atMost(0))
}
