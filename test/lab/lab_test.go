//go:build linux

package lab

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
)

func TestMain(m *testing.M) { Main(m) }

// TestLab checks the instruments without purelb: the test plays its part by hand.
func TestLab(t *testing.T) {
	l := New(t, Options{Nodes: 2, KubeProxy: true, Bare: true})
	a, b := l.Nodes[0], l.Nodes[1]
	vips := []netip.Addr{netip.MustParseAddr("192.168.1.240"), netip.MustParseAddr("2001:db8:1::240")}
	hold := func(t *testing.T, n *Node) {
		n.Run(t, "ip", "address", "add", vips[0].String(), "dev", "eth0")
		n.Run(t, "ip", "address", "add", vips[1].String(), "dev", "eth0", "nodad", "preferred_lft", "0")
	}
	reach := func(from, to *Host) error {
		_, err := from.Get("http://" + netip.AddrPortFrom(to.IPv4, 10256).String() + "/livez") // kube-proxy
		return err
	}

	t.Run("a Service answers through kube-proxy", func(t *testing.T) {
		svc := l.CreateService(t, Service{Name: "web", Families: DualStack})
		svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: vips[0].String()}, {IP: vips[1].String()}}
		_, err := kube.Services.In(l.Kube, svc.Namespace).UpdateStatus(ctx, svc)
		Must(t, err)
		hold(t, a)
		remote := l.AddRemoteClient(t)
		for _, vip := range l.WaitAddresses(t, "web", 2) {
			if holder := l.WaitHolder(t, vip); holder != a {
				t.Errorf("%s holds %s, want node-a", holder.Name, vip)
			}
			if page := remote.WaitFetch(t, vip); page.Backend != "control" {
				t.Errorf("got %+v, want a page from control", page)
			}
			l.Client.Connect(t, vip)
		}
		for _, n := range l.Nodes {
			l.SetEndpoints(t, "web", n)
			for _, vip := range vips {
				Eventually(t, "a page from "+n.Name, func() error {
					if page, err := l.Client.Fetch(vip); page.Backend != n.Name {
						return fmt.Errorf("got %+v, %w", page, err)
					}
					return nil
				})
			}
		}
	})

	t.Run("duplicates and frames are seen", func(t *testing.T) {
		hold(t, b)
		capture := b.Capture(t)
		for _, vip := range vips {
			if got := l.LAN.WhoHas(t, vip); !slices.Equal(got, []string{"node-a", "node-b"}) {
				t.Errorf("%s is answered by %v, want both nodes", vip, got)
			}
			b.Run(t, "ip", "address", "del", vip.String(), "dev", "eth0")
		}
		for _, kind := range []Kind{ARPReply, Advertisement} {
			if !slices.ContainsFunc(capture.Frames(), func(f Frame) bool {
				return f.Kind == kind && f.From == "node-b" && time.Since(f.Time).Abs() < Patience
			}) {
				t.Errorf("no %s of node-b in %v", kind, capture.Frames())
			}
		}
	})

	t.Run("faults cut only what they name", func(t *testing.T) {
		Eventually(t, "node-b's kube-proxy", func() error { return reach(a.Host, b.Host) })
		l.LAN.Isolate(t, a.Host, b.Host)
		if reach(a.Host, b.Host) == nil || reach(l.Client, b.Host) != nil {
			t.Error("Isolate must part the nodes from each other, and not from the client")
		}
		l.LAN.Heal(t)
		l.CutAPI(t, a.Host)
		for n, want := range map[*Node]bool{a: false, b: true} {
			if _, err := n.dialBriefly(ctx, "tcp", strings.TrimPrefix(l.Server(), "https://")); (err == nil) != want {
				t.Errorf("with node-a cut off, dialling the API server from %s gives %v", n.Name, err)
			}
		}
		l.HealAPI(t)
		const outage = 200 * time.Millisecond
		for _, vip := range vips {
			ping := l.Client.Ping(t, vip)
			l.LAN.Lose(t, 100)
			time.Sleep(2 * outage) // The last reply before it may be read late.
			l.LAN.Heal(t)
			if gap := ping.Gap(t); gap < outage {
				t.Errorf("the gap of %s is %v, want at least %v", vip, gap, outage)
			}
		}
	})

	t.Run("the switch's faults and the firewalls drop what they name", func(t *testing.T) {
		answered := func() int { return len(l.LAN.WhoHasEach(t, vips...)) }
		for name, fault := range map[string]func(){
			"Deafen":           func() { l.LAN.Deafen(t, a.Host) },
			"Freeze":           func() { l.LAN.Freeze(t) },
			"DropQuestionsFor": func() { a.DropQuestionsFor(t, vips...) },
		} {
			fault()
			during := answered()
			l.LAN.Heal(t)
			l.LAN.Thaw(t)
			a.OpenFirewall(t)
			if after := answered(); during != 0 || after != 2 {
				t.Errorf("%d addresses were answered during %s and %d after it, want 0 and 2", during, name, after)
			}
		}
		const outage = 200 * time.Millisecond
		for _, vip := range vips {
			ping := l.Client.Ping(t, vip)
			a.DropEcho(t)
			time.Sleep(2 * outage)
			a.OpenFirewall(t)
			firewalled := ping.Gap(t)
			l.LAN.Reboot(t, outage, a.Host)
			if rebooted := ping.Gap(t); firewalled < outage || rebooted < outage {
				t.Errorf("the gaps of %s are %v and %v, want at least %v", vip, firewalled, rebooted, outage)
			}
			ping.Stop()
		}
	})

	t.Run("the meter counts what the policer drops", func(t *testing.T) {
		const asked, limit = 40, 15
		for _, format := range []string{"192.168.1.%d", "2001:db8:1::%d"} {
			var questions []string
			for i := range asked {
				questions = append(questions, fmt.Sprintf("neighbour add "+format+" dev eth0 use", 150+i))
			}
			l.LAN.Police(t, limit)
			meter, capture, since := l.LAN.Meter(t), l.Client.Capture(t), time.Now()
			b.IP(t, questions...)
			l.LAN.WhoHas(t, b.IPv4) // Every frame has arrived by then, and this one does not count.
			sent := meter.Peak(since)
			passed := slices.DeleteFunc(capture.Frames(), func(f Frame) bool { return f.From != b.Name })
			if len(sent) < asked || len(sent) > asked+5 || len(passed) < limit || len(passed) >= asked {
				t.Errorf("of %d questions, the meter counted %d and the client saw %d", asked, len(sent), len(passed))
			}
			b.IP(t, "link set eth0 arp off", "link set eth0 arp on") // That ends the questions.
			l.LAN.Heal(t)
		}
	})

	t.Run("a power cycle is a new boot", func(t *testing.T) {
		bootID := a.Run(t, "cat", "/proc/sys/kernel/random/boot_id")
		a.Run(t, "touch", "/run/state")
		sleeper := a.Start(t, "sleep", "600")
		a.PowerOff(t)
		l.LAN.WaitUnanswered(t, a.IPv4)
		a.PowerOn(t)
		_, err := os.Stat(filepath.Join(a.RunDir, "state"))
		if err == nil || sleeper.Running() || a.Has(t, vips[0]) || bootID == a.Run(t, "cat", "/proc/sys/kernel/random/boot_id") {
			t.Error("a file, a process, an address or the boot ID survived")
		}
		hold(t, a)
		l.Client.WaitFetch(t, vips[0])
		l.Client.WaitFetch(t, vips[1])
	})

	t.Run("purelb's writes are counted", func(t *testing.T) {
		start := time.Now()
		b.Exec(t, Command{Args: []string{"kubectl", "label", "node", "node-b", "a=b"}, Env: l.daemonEnv()}).OK(t)
		l.Kubectl(t, "label", "node", "node-a", "a=b")
		if w := l.Writes(t, start); len(w) != 1 || w[0].Name != "node-b" || w[0].From != b.IPv4 {
			t.Errorf("got %v, want one write from node-b", w)
		}
	})
}
