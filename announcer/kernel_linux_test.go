package announcer

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.KernelMain(m, "ip") }

// machine is a network namespace, kept alive by a thread that runs work in it.
type machine struct {
	t    *testing.T
	work chan func()
	tid  int
	host *Host
	wire *Wire
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, work: make(chan func())}
	go func() {
		runtime.LockOSThread() // Never unlocked: the thread ends with the goroutine.
		for f := range m.work {
			f()
		}
	}()
	t.Cleanup(func() { close(m.work) })
	m.must(func() error { m.tid = unix.Gettid(); return unix.Unshare(unix.CLONE_NEWNET) })
	m.restart()
	m.must(func() (err error) { m.wire, err = OpenWire(); return err })
	t.Cleanup(m.wire.Close)
	return m
}

func (m *machine) in(f func() error) error {
	done := make(chan error)
	m.work <- func() { done <- f() }
	return <-done
}

func (m *machine) must(f func() error) {
	m.t.Helper()
	check(m.t, m.in(f))
}

// restart replaces the Host with one that remembers nothing.
func (m *machine) restart() {
	m.must(func() (err error) { m.host, err = Open(); return err })
	m.t.Cleanup(m.host.Close)
}

// ip runs lines of ip(8) commands.
func (m *machine) ip(lines ...string) string {
	m.t.Helper()
	var out []byte
	err := m.in(func() (err error) {
		cmd := exec.Command("ip", "-oneline", "-statistics", "-batch", "-")
		cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
		out, err = cmd.CombinedOutput()
		return err
	})
	if err != nil {
		m.t.Fatalf("ip %q: %v: %s", lines, err, out)
	}
	return string(out)
}

func (m *machine) sysctl(path, value string) {
	m.t.Helper()
	m.must(func() error { return os.WriteFile("/proc/sys/net/"+path, []byte(value), 0) })
}

func (m *machine) links() Links {
	m.t.Helper()
	var links Links
	m.must(func() (err error) { links, err = m.host.Read(); return err })
	return links
}

func (m *machine) eth0() *Link { return m.links().Named("eth0") }

// pair returns two machines whose eth0 share a cable, at .1 and .2.
func pair(t *testing.T) (a, b *machine) {
	a, b = newMachine(t), newMachine(t)
	// With equal indexes the kernel would take a second to notice the carrier.
	a.ip(fmt.Sprintf("link add eth0 index 7 type veth peer name eth0 index 8 netns %d", b.tid))
	for i, m := range []*machine{a, b} {
		m.sysctl("ipv6/conf/eth0/accept_dad", "0")
		m.ip(fmt.Sprintf("addr add 192.0.2.%d/24 dev eth0", i+1), fmt.Sprintf("addr add 2001:db8::%d/64 dev eth0", i+1), "link set eth0 up")
	}
	for _, m := range []*machine{a, b} {
		eventually(t, "a link-local address", func() bool { return m.eth0().Port().source.IsLinkLocalUnicast() })
	}
	return a, b
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", what)
		}
	}
}

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

var (
	vips  = []netip.Addr{netip.MustParseAddr("192.0.2.10"), netip.MustParseAddr("2001:db8::10")}
	local = Options{Valid: 300 * time.Second, Deprecated: true, NoPrefixRoute: true}
)
