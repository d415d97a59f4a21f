//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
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
}

// failoverLab has nodes with kube-proxy, and some IPv4 Services, the first of them dual-stack.
type failoverLab struct {
	*lab.Lab
	b    *bench
	vips []netip.Addr
	vip6 netip.Addr
	// ringless says that connections are not kept, so that the nodes form no ring.
	ringless bool
}

func newFailoverLab(b *bench, nodes, services int) *failoverLab {
	f := &failoverLab{Lab: lab.New(b, lab.Options{Nodes: nodes, Subnet: wideSubnet, KubeProxy: true}), b: b}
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
		s := lab.Service{Name: fmt.Sprint("web-", i), NoEndpoints: i > 0}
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
	f.waitAllOn(f.addresses(), func(string) bool { return true }) // Being asked for an address hastens its claim.
	f.waitRing()
	return f
}

func (f *failoverLab) addresses() []netip.Addr {
	if !f.vip6.IsValid() {
		return f.vips
	}
	return append([]netip.Addr{f.vip6}, f.vips...)
}

// waitRing waits until connections are kept, which lets the nodes watch each other at their quickest.
func (f *failoverLab) waitRing() {
	if !f.ringless {
		f.WaitRing(f.b, f.Nodes, f.vips[0], f.addresses()[0])
	}
}

// gather moves every address to the node that has the first, and leaves the others fit to take them.
func (f *failoverLab) gather() *lab.Node {
	n, holders := f.WaitHolder(f.b, f.vips[0]), f.Holders(f.b, f.addresses()...)
	if slices.ContainsFunc(f.addresses(), func(addr netip.Addr) bool { return !slices.Equal(holders[addr], []string{n.Name}) }) {
		for _, other := range f.Others(n) {
			f.CLI(f.b, "drain", other.Name, "--timeout", "0").OK(f.b)
		}
		f.waitAllOn(f.addresses(), func(holder string) bool { return holder == n.Name })
		for _, other := range f.Others(n) {
			f.CLI(f.b, "undrain", other.Name).OK(f.b)
		}
	}
	f.WaitStandbys(f.b, n, f.addresses()...)
	f.waitRing()
	return n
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
	// Let earlier announcements end.
	time.Sleep(2*time.Second + time.Duration(len(addrs))*8*time.Millisecond)
	capture := f.Client.Capture(f.b)
	var pings []*lab.Pinger
	for _, addr := range pinged {
		pings = append(pings, f.Client.Ping(f.b, addr))
	}
	time.Sleep(rand.N(300 * time.Millisecond)) // Fall anywhere between two probes or adverts.
	off := victim.PowerOff(f.b)
	for _, p := range pings {
		o.gaps = append(o.gaps, p.Gap(f.b))
		p.Stop()
	}
	time.Sleep(time.Duration(len(addrs)) * 2 * time.Millisecond) // Polling would take the processor from what is being timed.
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

// boot starts the agent only once kube-proxy has its rules, so that the node is fit at once.
func (f *failoverLab) boot(n *lab.Node) {
	n.PowerOn(f.b)
	if n.KubeProxy != nil {
		lab.Eventually(f.b, "the rules of kube-proxy on "+n.Name, func() error {
			rules := n.Exec(f.b, lab.Command{Args: []string{"nft", "list", "table", "ip", "kube-proxy"}})
			if !strings.Contains(rules.Stdout, f.vips[0].String()) {
				return fmt.Errorf("they lack %s %s", f.vips[0], rules.Stderr)
			}
			return nil
		})
	}
	n.Purelb.Start(f.b)
	n.Purelb.WaitReady(f.b)
}

// outages are the results of several rounds.
type outages []outage

func repeat(rounds int, round func() outage) (results outages) {
	for range rounds {
		results = append(results, round())
	}
	return results
}

// gaps returns each round's gap for one of the addresses that were pinged.
func (results outages) gaps(pinged int) (gaps []time.Duration) {
	for _, o := range results {
		gaps = append(gaps, o.gaps[pinged])
	}
	return gaps
}

// all returns the median time until the last address had been announced.
func (results outages) all() time.Duration {
	var times []time.Duration
	for _, o := range results {
		times = append(times, o.all)
	}
	return median(times)
}

// purelbRound pings the first IPv4 address and the IPv6 one.
func (f *failoverLab) purelbRound() outage {
	victim := f.gather()
	o := f.cutPower(victim, f.vips, f.vips[0], f.vip6)
	f.boot(victim)
	return o
}

// keepalivedRound gives keepalived as many addresses as purelb had, with VRRPv3 adverts every 100 ms.
func (f *failoverLab) keepalivedRound() outage {
	victim := f.Nodes[0]
	addrs := []netip.Addr{netip.MustParseAddr("192.168.1.254")} // The default subnet has this one, and the wide subnet the rest too.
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

// keepalivedRounds stops purelb, and measures keepalived in its place.
func (f *failoverLab) keepalivedRounds(rounds int) outages {
	for _, n := range f.Nodes {
		n.Purelb.Stop(f.b)
	}
	return repeat(rounds, f.keepalivedRound)
}

func ratio(a, b time.Duration) figure { return figure{a.Seconds() / b.Seconds(), "x"} }

func benchPowerLoss(b *bench) {
	f, rounds := newFailoverLab(b, 3, 1), b.size(15, 2)
	ours := repeat(rounds, f.purelbRound)
	f.Apply(b, `{apiVersion: purelb.io/v2, kind: LBNodeAgent, metadata: {name: default, namespace: purelb-system},
  spec: {local: {keepConnections: false}}}`)
	f.ringless = true
	patient := repeat(b.size(5, 1), f.purelbRound)
	theirs := median(f.keepalivedRounds(rounds).gaps(0))

	b.note(fmt.Sprintf("keepalived's gap when the holder loses power, median of %d", rounds), milliseconds(theirs))
	for i, family := range []string{"IPv4", "IPv6"} {
		gaps := ours.gaps(i)
		b.note("Ours, median, "+family, milliseconds(median(gaps)))
		b.report("  to keepalived's", ratio(median(gaps), theirs), atMost(0.4))
		b.report("Ours, worst, "+family, milliseconds(slices.Max(gaps)), below(milliseconds(theirs).value))
	}
	b.note(fmt.Sprintf("Ours where connections are not kept, median of %d", len(patient)), milliseconds(median(patient.gaps(0))))
}

func benchManyAddresses(b *bench) {
	count, rounds := b.size(500, 100), b.size(5, 1)
	f := newFailoverLab(b, 3, count)
	ours := repeat(rounds, f.purelbRound)
	theirs := f.keepalivedRounds(rounds)
	b.note(fmt.Sprintf("Until all %d addresses of a dead node answer, median of %d", count, rounds), milliseconds(ours.all()))
	b.note("keepalived's time for as many", milliseconds(theirs.all()))
	b.report("Ours to keepalived's", ratio(ours.all(), theirs.all()), atMost(0.7))
	b.report("Client's gap for one of them", milliseconds(median(ours.gaps(0))), atMost(1000))
	b.note("keepalived's gap for one of them", milliseconds(median(theirs.gaps(0))))
}

func benchNoAPI(b *bench) {
	f := newFailoverLab(b, 3, 1)
	holder, period := f.WaitHolder(b, f.vips[0]), time.Duration(b.size(25, 2))*time.Second
	f.StopAPI(b)
	wrong := f.timeWhen(period, func(who []string) bool { return !slices.Equal(who, []string{holder.Name}) })
	b.report(fmt.Sprintf("Time without its one answer in %v without the API", period), figure{wrong.Seconds(), "s"}, atMost(0))
	f.StartAPI(b)

	results := repeat(b.size(5, 1), func() outage {
		victim := f.gather()
		time.Sleep(time.Second) // The undrained nodes have yet to write their Leases.
		f.StopAPI(b)
		defer f.boot(victim)
		defer f.StartAPI(b)
		return f.cutPower(victim, f.vips, f.vips[0])
	})
	b.report("Client's gap on power loss while the API is down", milliseconds(median(results.gaps(0))), atMost(500))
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
	for _, addr := range f.addresses() {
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
	f := newFailoverLab(b, 3, 1)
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
