package announcer

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"purelb/internal/base"
)

func noVIPs(netip.Addr) bool { return false }

func TestAddressLife(t *testing.T) {
	a, _ := pair(t)
	link := a.eth0().Index
	for _, vip := range vips {
		show := func() string { return a.ip("addr show to " + vip.String()) }
		check(t, a.host.Put(link, single(vip), local))
		if got := show(); !strings.Contains(got, "dynamic") || !strings.Contains(got, "noprefixroute") ||
			!strings.Contains(got, "deprecated") || strings.Contains(got, "tentative") {
			t.Errorf("added as %s", got)
		}
		a.restart()
		check(t, a.host.Put(link, single(vip), Options{}))
		if got := show(); !strings.Contains(got, "valid_lft forever") || strings.Contains(got, "noprefixroute") {
			t.Errorf("made permanent by the next process: %s", got)
		}
		if got := fmt.Sprint(a.eth0().Own(noVIPs)); got != "[192.0.2.1/24 2001:db8::1/64]" {
			t.Errorf("own addresses: %s", got)
		}
		check(t, a.host.Remove(link, vip))
		check(t, a.host.Remove(link, vip))
		if got := show(); got != "" {
			t.Errorf("after removal: %s", got)
		}
	}
}

func TestForeignAddressIsLeftUntilAdopted(t *testing.T) {
	a, _ := pair(t)
	link := a.eth0().Index
	for i, vip := range vips {
		show := func() string { return a.ip("addr show to " + vip.String()) }
		a.ip(fmt.Sprintf("addr add %s/%d dev eth0", vip, []int{24, 64}[i]))
		a.links()
		for _, err := range []error{a.host.Put(link, single(vip), local), a.host.Remove(link, vip)} {
			if !errors.Is(err, ErrForeign) || !strings.Contains(show(), "forever") {
				t.Errorf("got %v and %s, want ErrForeign and no change", err, show())
			}
		}
		a.host.Adopt(link, vip)
		a.links()
		check(t, a.host.Put(link, single(vip), local))
		if got := show(); strings.Count(got, "\n") != 1 || !strings.Contains(got, single(vip).String()) {
			t.Errorf("adopted as %s", got)
		}
	}
	if routes := a.ip("route show", "route show table all root 2001:db8::/64"); !strings.Contains(routes, "192.0.2.0/24") {
		t.Errorf("the subnet's route is gone: %s", routes)
	}
}

func TestAddressAddedSinceTheLastReadIsForeign(t *testing.T) {
	a, _ := pair(t)
	link := a.eth0().Index
	for _, vip := range vips {
		a.ip("addr add " + vip.String() + " dev eth0")
		if err := a.host.Put(link, single(vip), local); !errors.Is(err, ErrForeign) {
			t.Errorf("%s: got %v", vip, err)
		}
	}
}

func TestOwnershipSurvivesAChangeButNotAReplacement(t *testing.T) {
	a, _ := pair(t)
	link := a.eth0().Index
	for _, vip := range vips {
		ours := func() bool { a.links(); found, _ := a.host.Lookup(link, vip); return found.Ours }
		check(t, a.host.Put(link, single(vip), local))
		a.links()
		time.Sleep(30 * time.Millisecond) // The kernel dates addresses in hundredths of a second.
		if a.ip("addr change " + vip.String() + " dev eth0 valid_lft 99 preferred_lft 0"); !ours() {
			t.Errorf("%s is no longer ours after a change", vip)
		}
		if a.ip("addr del "+single(vip).String()+" dev eth0", "addr add "+vip.String()+" dev eth0"); ours() {
			t.Errorf("%s is still ours after a replacement", vip)
		}
	}
}

func TestRemovalSparesSecondaries(t *testing.T) {
	a, _ := pair(t)
	a.sysctl("ipv4/conf/all/promote_secondaries", "0")
	a.sysctl("ipv4/conf/eth0/promote_secondaries", "0")
	a.ip("addr del 192.0.2.1/24 dev eth0", "addr add 192.0.2.10/24 dev eth0", "addr add 192.0.2.1/24 dev eth0")
	link := a.eth0().Index
	a.host.Adopt(link, vips[0])
	remove := func() error { return a.host.Remove(link, vips[0]) }
	if err := a.in(remove); err == nil || !strings.Contains(err.Error(), "promote_secondaries=1") {
		t.Errorf("got %v, want a refusal with the fix", err)
	}
	a.sysctl("ipv4/conf/eth0/promote_secondaries", "1")
	a.must(remove)
	if a.ip("addr show to 192.0.2.1") == "" {
		t.Error("the node's own address is gone")
	}
}

func TestChanged(t *testing.T) {
	a := newMachine(t)
	link, err := a.host.EnsureDummy("lb0")
	check(t, err)
	// changed waits out the notifications that are on their way.
	changed := func() (got bool) {
		for {
			select {
			case <-a.host.Changed():
				got = true
				a.links()
			case <-time.After(100 * time.Millisecond):
				return got
			}
		}
	}
	eventually(t, "quiet", func() bool { return !changed() })
	quiet := false
	for i := 0; i < 20 && !quiet; i++ { // The link may still be settling.
		for _, vip := range vips {
			check(t, a.host.Put(link, single(vip), local))
			check(t, a.host.Put(link, single(vip), local))
		}
		a.ip(fmt.Sprintf("addr add 10.96.0.%d/32 dev lb0", i+1))
		quiet = !changed()
	}
	if !quiet {
		t.Error("our own changes, or host addresses on a link that is not followed, were news")
	}
	var other *Host
	a.must(func() (err error) { other, err = Open(); return err })
	defer other.Close()
	passing := netip.MustParseAddr("192.0.2.11")
	eventually(t, "no news of another loop's release", func() bool {
		check(t, other.Put(link, single(passing), local))
		a.links()
		check(t, other.Remove(link, passing))
		return !changed()
	})
	a.ip("addr del 192.0.2.10/32 dev lb0")
	eventually(t, "news of the loss of an address that we put", changed)
	a.host.Follow(link)
	for _, change := range []string{
		"addr del 2001:db8::10/128 dev lb0", "addr add 10.97.0.1/32 dev lb0",
		"addr add 198.51.100.1/24 dev lb0", "route add default via 198.51.100.254", "link set lb0 down",
	} {
		a.ip(change)
		eventually(t, "news of "+change, changed)
	}
}

func TestDummy(t *testing.T) {
	a, _ := pair(t)
	link, err := a.host.EnsureDummy("kube-lb0")
	check(t, err)
	if again, err := a.host.EnsureDummy("kube-lb0"); again != link || err != nil {
		t.Errorf("second call: %d, %v; want %d", again, err, link)
	}
	check(t, a.host.Put(link, single(vips[1]), Options{}))
	wantRemoved := func(name string, want bool) {
		t.Helper()
		a.links()
		if got, err := a.host.RemoveDummy(name); got != want || err != nil || (a.links().Named(name) == nil) != want {
			t.Errorf("RemoveDummy(%s) = %v, %v; want %v", name, got, err, want)
		}
	}
	wantRemoved("eth0", false)
	a.ip("addr add 203.0.113.1/32 dev kube-lb0")
	wantRemoved("kube-lb0", false)
	a.ip("addr del 203.0.113.1/32 dev kube-lb0")
	wantRemoved("kube-lb0", true)
}

func TestChoose(t *testing.T) {
	a, _ := pair(t)
	a.ip("link add br0 type bridge", "link add eth1 type veth peer name eth2", "link set eth1 master br0",
		"link set br0 up", "link set eth1 up", "link set eth2 up", "addr add 198.51.100.1/24 dev br0")
	want := func(c Choice, names string) {
		t.Helper()
		var got []string
		for _, l := range a.links().Choose(c) {
			got = append(got, l.Name)
		}
		if strings.Join(got, " ") != names {
			t.Errorf("%+v chose %q, want %q", c, got, names)
		}
	}
	node := []netip.Addr{netip.MustParseAddr("198.51.100.1")}
	want(Choice{}, "")
	want(Choice{NodeAddresses: node}, "br0")
	a.ip("route add default via 192.0.2.254 metric 10", "route add default via 198.51.100.254 metric 20")
	want(Choice{NodeAddresses: node}, "eth0")
	want(Choice{Names: []string{"br0", "eth1", "lo"}}, "br0 eth0")
	want(Choice{Pattern: regexp.MustCompile("th[12]")}, "eth2")
	if got := fmt.Sprint(a.eth0().Gateways); got != "[192.0.2.254]" {
		t.Errorf("gateways: %s", got)
	}
}

func TestSubnetOfADHCPv6Address(t *testing.T) {
	a, _ := pair(t)
	a.ip("addr flush dev eth0 scope global", "addr add 2001:db8:1::5/128 dev eth0", "route add 2001:db8:1::/64 dev eth0")
	if got := fmt.Sprint(a.eth0().Own(noVIPs)); got != "[2001:db8:1::5/64]" {
		t.Errorf("own addresses: %s", got)
	}
}

func TestOwnAddressIsTheOldest(t *testing.T) {
	a, _ := pair(t)
	a.ip("addr add 192.0.2.7/32 dev eth0", "addr add 192.0.2.8/24 dev eth0", "addr add 2001:db8::8/64 dev eth0")
	if got := fmt.Sprint(a.eth0().Own(noVIPs)); got != "[192.0.2.1/24 2001:db8::1/64]" {
		t.Errorf("own addresses: %s", got)
	}
}

func TestCheck(t *testing.T) {
	a, _ := pair(t)
	want := func(text string) {
		t.Helper()
		links := a.links()
		var got []base.Problem
		a.must(func() error { got = links.Check(Links{*links.Named("eth0")}, nil); return nil })
		if text == "" && len(got) > 0 || !strings.Contains(fmt.Sprint(got), text) {
			t.Errorf("got %v, want %q", got, text)
		}
	}
	for _, name := range []string{"all/arp_ignore", "eth0/arp_ignore", "all/arp_announce", "eth0/arp_announce"} {
		a.sysctl("ipv4/conf/"+name, "0")
	}
	want("")
	a.ip("link add eth1 type veth", "addr add 192.0.2.3/24 dev eth1")
	want("two MACs")
	a.ip("link add kube-ipvs0 type bridge")
	want("every node answers")
	a.sysctl("ipv4/conf/all/arp_ignore", "1")
	want("arp_announce=2")
	a.sysctl("ipv4/conf/all/arp_announce", "2")
	want("")
	a.sysctl("ipv4/conf/eth0/arp_ignore", "2")
	want("no ARP reply")
}
