package announcer

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// twoLinks returns a machine with eth0 on 192.0.2.0/24 and eth1 on 198.51.100.0/24.
func twoLinks(t *testing.T) *machine {
	a, _ := pair(t)
	a.ip("link add eth1 type veth peer name eth2", "link set eth1 up", "link set eth2 up",
		"addr add 198.51.100.1/24 dev eth1", "addr add 2001:db8:1::1/64 dev eth1 nodad")
	return a
}

func TestDefaultRoutes(t *testing.T) {
	for _, c := range []struct{ name, commands, want string }{
		{"none", "route add 10.0.0.0/8 via 192.0.2.254", ""},
		{"IPv4 by metric", "route add default via 192.0.2.254 metric 20; route add default via 198.51.100.254 metric 10",
			"eth0 false [192.0.2.254]; eth1 true [198.51.100.254]"},
		{"IPv6 by metric", "route add default via 2001:db8::fe metric 20; route add default via 2001:db8:1::fe metric 10",
			"eth0 false [2001:db8::fe]; eth1 true [2001:db8:1::fe]"},
		{"each family has its own best", "route add default via 192.0.2.254 metric 20; route add default via fe80::1 dev eth1 metric 10",
			"eth0 true [192.0.2.254]; eth1 true [fe80::1]"},
		{"IPv4 multipath", "route add default nexthop via 192.0.2.254 nexthop via 198.51.100.254",
			"eth0 true [192.0.2.254]; eth1 true [198.51.100.254]"},
		{"IPv6 multipath", "route add ::/0 nexthop via 2001:db8::fe nexthop via 2001:db8:1::fe",
			"eth0 true [2001:db8::fe]; eth1 true [2001:db8:1::fe]"},
		{"IPv4 through an IPv6 gateway", "route add 0.0.0.0/0 via inet6 fe80::1 dev eth0", "eth0 true [fe80::1]"},
		{"no gateway", "route add default dev eth0", "eth0 true []"},
		{"a VPN takes both halves", "route add default via 192.0.2.254; route add default via 2001:db8::fe; route add 0.0.0.0/1 dev eth1; " +
			"route add 128.0.0.0/1 dev eth1; route add ::/1 dev eth1; route add 8000::/1 dev eth1", "eth0 true [192.0.2.254 2001:db8::fe]"},
		{"a VPN has its own table", "route add default via 192.0.2.254; route add default via 2001:db8::fe; route add 0.0.0.0/0 dev eth1 table 52; " +
			"route add ::/0 dev eth1 table 52 metric 1; rule add from 0.0.0.0/0 lookup 52; rule add from ::/0 lookup 52", "eth0 true [192.0.2.254 2001:db8::fe]"},
		{"unused space is routed", "route add blackhole 0.0.0.0/8; route add blackhole 4000::/2; route add 4000::/3 via 2001:db8::fd; " +
			"route add default via 192.0.2.254; route add default via 2001:db8::fe", "eth0 true [192.0.2.254 2001:db8::fe]"},
		{"unreachable", "route add unreachable 0.0.0.0/0; route add unreachable ::/0", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			a := twoLinks(t)
			a.ip(strings.Split(c.commands, "; ")...)
			var got []string
			for _, name := range []string{"eth0", "eth1"} {
				if l := a.links().Named(name); l.Default || len(l.Gateways) > 0 {
					got = append(got, fmt.Sprint(name, " ", l.Default, " ", l.Gateways))
				}
			}
			if strings.Join(got, "; ") != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestSubnetOfAHostAddress(t *testing.T) {
	a, _ := pair(t)
	a.ip("addr flush dev eth0 scope global", "addr add 10.1.2.3/32 dev eth0", "addr add 172.16.0.1/32 dev eth0",
		"route add 10.1.0.0/16 dev eth0", "route add 10.1.2.2/32 dev eth0", "route add 10.1.2.0/31 via 10.1.0.1",
		"route add 172.16.0.0/24 via 10.1.0.1", "route add default via 10.1.0.1")
	if got := fmt.Sprint(a.eth0().Own(noVIPs)); got != "[10.1.2.3/16]" {
		t.Errorf("own addresses: %s", got)
	}
}

// waitQuiet waits until no notification has come for a while.
func (m *machine) waitQuiet() {
	eventually(m.t, "quiet", func() bool { return !m.hearsNews(1200 * time.Millisecond) }) // A carrier may take a second.
}

func (m *machine) hearsNews(within time.Duration) bool {
	select {
	case <-m.host.Changed():
		return true
	case <-time.After(within):
		return false
	}
}

func TestManyRoutesAndPodsCostNothing(t *testing.T) {
	a, b := pair(t)
	a.ip("route add default via 192.0.2.254", "route add default via 2001:db8::fe")
	a.waitQuiet()
	allocations := func() (count float64) {
		a.must(func() (err error) {
			count = testing.AllocsPerRun(3, func() { _, err = a.host.Read() })
			return err
		})
		return count
	}
	few := allocations()

	var flood []string
	for i := range 10000 {
		flood = append(flood, fmt.Sprintf("route add 10.%d.%d.0/24 via 192.0.2.254", i>>8, i&255), fmt.Sprintf("route add 2001:db9:%x::/48 via 2001:db8::fe", i))
	}
	a.ip(flood...)
	a.ip(fmt.Sprintf("link add veth1a2b3c4d type veth peer name pod0 netns %d", b.tid), "link set veth1a2b3c4d up",
		"addr add fe80::9/64 dev veth1a2b3c4d nodad", "route add 10.244.0.9/32 dev veth1a2b3c4d")
	b.ip("link set pod0 up")
	a.ip("link del veth1a2b3c4d")
	if a.hearsNews(200 * time.Millisecond) {
		t.Error("routes or a pod were news")
	}
	if many := allocations(); many > 1.5*few {
		t.Errorf("a Read makes %v allocations with 20,000 routes, and %v without", many, few)
	}
	if got := fmt.Sprint(a.eth0().Gateways); got != "[192.0.2.254 2001:db8::fe]" {
		t.Errorf("gateways: %s", got)
	}
	a.ip("route del default via 2001:db8::fe")
	if !a.hearsNews(20 * time.Second) {
		t.Error("the loss of a default route was no news")
	}
}
