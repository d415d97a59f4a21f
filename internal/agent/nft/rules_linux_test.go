package nft

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"purelb/announcer"
	"purelb/internal/base/wake"
	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.KernelMain(m, "nft", "ip", "iptables-legacy") }

var (
	web4, web6 = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")
	http       = []Port{{Protocol: TCP, Number: 80}}
)

// running is a Rules on the real kernel.
type running struct {
	*Rules
	stop func()
}

func start(t testing.TB, protect bool) *running {
	r := &running{Rules: Open(Options{Node: "a", ProtectHostPorts: protect})}
	ctx, cancel := context.WithCancel(context.Background())
	var loop sync.WaitGroup
	loop.Go(func() { r.Run(ctx, wake.NewSignal()) })
	r.stop = sync.OnceFunc(func() {
		cancel()
		loop.Wait()
		r.Close()
	})
	t.Cleanup(func() {
		r.stop()
		run(t, "nft", "flush ruleset")
	})
	return r
}

func run(t testing.TB, args ...string) string {
	t.Helper()
	out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%.200q: %v: %s", args, err, out)
	}
	return string(out)
}

func putOnLoopback(t *testing.T, addrs ...netip.Addr) {
	for _, addr := range addrs {
		run(t, "ip", "address", "add", addr.String(), "dev", "lo")
		t.Cleanup(func() { run(t, "ip", "address", "del", netip.PrefixFrom(addr, addr.BitLen()).String(), "dev", "lo") })
	}
}

var listedElement = regexp.MustCompile(`(\d+\.\d+\.\d+\.\d+|2001:db8::\d+)( \. \w+ \. \d+)?`)

func listed(t testing.TB) []string {
	t.Helper()
	return slices.Sorted(slices.Values(listedElement.FindAllString(run(t, "nft", "list ruleset"), -1)))
}

func waitListed(t *testing.T, want ...string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("nft to list %q", want), func() error {
		if got := listed(t); !slices.Equal(got, want) {
			return fmt.Errorf("it lists %q", got)
		}
		return nil
	})
}

func TestAGuardedAddressAnswersOnlyOnItsPorts(t *testing.T) {
	for _, port := range []string{":80", ":22", ":81", ":82", ":6443", ":8080"} {
		listener, err := net.Listen("tcp", port)
		lab.Must(t, err)
		defer listener.Close()
	}
	r := start(t, true)
	putOnLoopback(t, web4, web6)
	// A proxy sends port 80 to a backend on the node's network, Cilium takes port 82, and nothing takes port 81.
	run(t, "nft", `table inet proxy {
		chain translate { type nat hook output priority -100; tcp dport 80 dnat to :8080; }
		chain take { type filter hook prerouting priority -150; tcp dport 82 meta mark set 0x1f900200; }
	}`)
	for _, addr := range []netip.Addr{web4, web6} {
		answers := func(port uint16, timeout time.Duration) bool {
			conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(addr, port).String(), timeout)
			return err == nil && conn.Close() == nil
		}
		// On loopback the DNAT comes before the filter, which then sees the backend's port.
		r.SetPorts(addr, []Port{{Protocol: TCP, Number: 8080}, {Protocol: TCP, Number: 81}, {Protocol: TCP, Number: 82}})
		r.OpenOwnPorts(addr, []uint16{6443})
		if !answers(22, lab.Patience) {
			t.Errorf("%s is filtered, though another program has put it on the node", addr)
		}
		r.Guard(time.Minute, addr)
		for _, port := range []uint16{22, 81} {
			if answers(port, 200*time.Millisecond) {
				t.Errorf("when Guard has returned, the node's own port %d answers on %s", port, addr)
			}
		}
		for _, port := range []uint16{80, 82, 6443} {
			if !answers(port, lab.Patience) {
				t.Errorf("port %d does not answer on %s", port, addr)
			}
		}
	}
}

func TestAWithheldPortOutlivesOnlyARestart(t *testing.T) {
	for name, end := range map[string]func(*testing.T){
		"the next agent has no Service": func(t *testing.T) { start(t, false).Synced() },
		"the port is granted":           func(t *testing.T) { start(t, false).WithholdPorts(nil) },
		"a cleanup": func(t *testing.T) {
			_, err := Remove()
			lab.Must(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, false)
			r.WithholdPorts(map[netip.Addr][]Port{web4: http, web6: http})
			r.Synced()
			waitListed(t, "192.0.2.1 . tcp . 80", "2001:db8::1 . tcp . 80")
			r.stop()
			r = start(t, false)
			r.step(received{})
			r.stop()
			waitListed(t, "192.0.2.1 . tcp . 80", "2001:db8::1 . tcp . 80")
			end(t)
			waitListed(t)
		})
	}
}

func TestAWithheldPortExpiresUnlessRenewed(t *testing.T) {
	r := start(t, false)
	r.stop() // The test gives the time.
	defer r.kernel.close()
	w, now := r.withheld[0], time.Now()
	w.update(map[netip.Addr][]Port{web4: http})
	for range 3 {
		due := w.renew(now)
		w.sync(&r.kernel, now)
		got, expires := run(t, "nft", "list ruleset"), w.ports.wanted[portKey(web4, http[0])].expires
		if !strings.Contains(got, "192.0.2.1 . tcp . 80 timeout 5m") || due.Sub(now) != time.Minute || expires.Sub(now) != withheldLifetime {
			t.Fatalf("the port is renewed in %s and expires in %s, and nft lists\n%s", due.Sub(now), expires.Sub(now), got)
		}
		now = due
	}
	w.lifetime = 100 * time.Millisecond
	now = now.Add(withheldLifetime)
	w.renew(now)
	w.sync(&r.kernel, now)
	waitListed(t)
}

func TestTheNextAgentRenewsAWithheldPortWithoutTheAPIServer(t *testing.T) {
	last := start(t, false)
	last.enqueue(func(time.Time) { last.withheld[0].lifetime = withheldLifetime / 2 })
	last.WithholdPorts(map[netip.Addr][]Port{web4: http})
	waitListed(t, "192.0.2.1 . tcp . 80")
	last.stop()
	start(t, false)
	lab.Eventually(t, "a whole lifetime", func() error {
		if got := run(t, "nft", "list ruleset"); !strings.Contains(got, "192.0.2.1 . tcp . 80 timeout 5m") {
			return errors.New(got)
		}
		return nil
	})
}

func TestARefusalToWithholdIsReported(t *testing.T) {
	r := start(t, false)
	r.enqueue(func(time.Time) {
		r.withheld[0].update(map[netip.Addr][]Port{web4: http})
		r.withheld[0].chains[0].kind = "missing" // The kernel answers as it does without NAT.
	})
	reported := func(want bool) func() error {
		return func() error {
			if got := r.Report().NotWithheld; strings.Contains(got, "purelb-withheld") != want {
				return fmt.Errorf("the report says %q", got)
			}
			return nil
		}
	}
	lab.Eventually(t, "the refusal to be reported", reported(true))
	r.WithholdPorts(nil)
	lab.Eventually(t, "the report to end", reported(false))
}

func TestTheFilterLastsAsLongAsTheAddress(t *testing.T) {
	r := start(t, true)
	r.Synced()
	r.SetPorts(web4, []Port{{Protocol: TCP, Number: 80}, {Protocol: UDP, Number: 53}})
	r.Guard(0, web4)
	waitListed(t, "192.0.2.1", "192.0.2.1 . tcp . 80", "192.0.2.1 . udp . 53")
	r.SetPorts(web4, nil)
	waitListed(t, "192.0.2.1")
	r.countCopies(web4, 0)
	waitListed(t)

	r.Guard(500*time.Millisecond, web6)
	r.stop()
	waitListed(t) // No agent is left to release it.
}

func TestTheFilterFollowsOurAddressesAlone(t *testing.T) {
	run(t, "ip", "link", "add", "one", "up", "type", "veth", "peer", "name", "two")
	t.Cleanup(func() { run(t, "ip", "link", "del", "one") })
	r := start(t, true)
	r.Synced()
	host, err := announcer.Open()
	lab.Must(t, err)
	defer host.Close()
	guarded := r.Guarded(host)
	links, err := guarded.Read()
	lab.Must(t, err)
	one, two, prefix := links.Named("one").Index, links.Named("two").Index, netip.PrefixFrom(web4, 32)

	lab.Must(t, errors.Join(guarded.Put(one, prefix, announcer.Options{}), guarded.Put(two, prefix, announcer.Options{}), guarded.Remove(one, web4)))
	r.Guard(0, web6) // This writes whatever was waiting.
	waitListed(t, "192.0.2.1", "2001:db8::1")

	run(t, "ip", "address", "del", prefix.String(), "dev", "two")
	_, err = guarded.Read()
	lab.Must(t, err)
	waitListed(t, "2001:db8::1")

	run(t, "ip", "address", "add", prefix.String(), "dev", "one")
	if err := guarded.Put(one, prefix, announcer.Options{}); !errors.Is(err, announcer.ErrForeign) {
		t.Errorf("putting another program's address gives %v", err)
	}
	waitListed(t, "2001:db8::1")
}

func TestARestartKeepsTheFilterUntilThePortsAreKnown(t *testing.T) {
	gone, spare, unknown := netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("192.0.2.3"), netip.MustParseAddr("192.0.2.4")
	putOnLoopback(t, web4)
	first := start(t, true)
	for _, addr := range []netip.Addr{web4, gone, spare} {
		first.SetPorts(addr, http)
	}
	first.Guard(0, web4, gone)
	first.stop()

	second := start(t, true)
	second.Guard(time.Minute, spare, unknown)
	waitListed(t, "192.0.2.1", "192.0.2.1 . tcp . 80", "192.0.2.2", "192.0.2.2 . tcp . 80", "192.0.2.3", "192.0.2.3 . tcp . 80")
	second.SetPorts(unknown, http)
	second.SetPorts(web4, http)
	second.Synced()
	waitListed(t, "192.0.2.1", "192.0.2.1 . tcp . 80", "192.0.2.3", "192.0.2.4", "192.0.2.4 . tcp . 80")
	second.stop()

	start(t, false)
	waitListed(t)
}

func TestTheFirstReleasesTableIsTakenOver(t *testing.T) {
	run(t, "nft", `table inet purelb {
		set addresses4 { type ipv4_addr; elements = { 192.0.2.9 }; }
		set ports4 { type ipv4_addr . inet_proto . inet_service; }
		chain input { type filter hook input priority filter; ip daddr @addresses4 counter drop; }
	}`)
	r := start(t, true)
	r.SetPorts(web4, http)
	r.Guard(0, web4)
	waitListed(t, "192.0.2.1", "192.0.2.1 . tcp . 80")
}

func TestOutsideChangesAreUndone(t *testing.T) {
	r := start(t, true)
	r.SetPorts(web4, http)
	r.Guard(0, web4)
	before := run(t, "nft", "list ruleset")
	for _, command := range []string{
		"replace rule inet purelb prerouting handle HANDLE accept; add element inet purelb ports4 { 192.0.2.1 . tcp . 22 }",
		"add chain inet purelb prerouting { policy drop; }; flush set inet purelb held4",
		"add table inet purelb { flags dormant; }",
		"flush ruleset; add table inet purelb; add chain inet purelb prerouting { type filter hook output priority 0; }",
	} {
		handle := regexp.MustCompile(`drop # handle (\d+)`).FindStringSubmatch(run(t, "nft", "--handle", "list ruleset"))[1]
		run(t, "nft", strings.ReplaceAll(command, "HANDLE", handle))
		lab.Eventually(t, "a repair after "+command, func() error {
			if after := run(t, "nft", "list ruleset"); after != before {
				return fmt.Errorf("nft lists\n%s\nwant\n%s", after, before)
			}
			return nil
		})
	}
}

func TestOurOwnChangesAndOtherTablesCauseNoRepair(t *testing.T) {
	r := start(t, true)
	r.Synced()
	r.Guard(0, web4)
	before := run(t, "nft", "--handle", "list chain inet purelb prerouting")
	run(t, "nft", "add table inet other; add table ip purelb")
	r.Guard(0, web6)
	lab.Consistently(t, repairGap+repairGap/2, "the rules being the same", func() error {
		if run(t, "nft", "--handle", "list chain inet purelb prerouting") != before {
			return errors.New("they have been written again")
		}
		return nil
	})
}

func TestThousandsComeAndGo(t *testing.T) {
	r := start(t, true)
	var addrs []netip.Addr
	for i := range 5000 {
		addrs = append(addrs, netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}))
		r.SetPorts(addrs[i], http)
	}
	r.Guard(time.Hour, addrs...)
	if got := len(listed(t)); got != 2*len(addrs) {
		t.Errorf("nft lists %d elements, want %d", got, 2*len(addrs))
	}
	for _, addr := range addrs {
		r.SetPorts(addr, nil)
		r.countCopies(addr, 0)
	}
	waitListed(t)
	if report := r.Report(); report.Unfiltered != "" {
		t.Errorf("the report is %+v", report)
	}
}

// BenchmarkGuard is what the filter adds to the failover of one address.
func BenchmarkGuard(b *testing.B) {
	r := start(b, true)
	r.Synced()
	for i := 0; b.Loop(); i++ {
		r.Guard(time.Hour, netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}))
	}
}
