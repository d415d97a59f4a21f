//go:build linux

package local

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/agent/state"
)

var vip1, vip2 = netip.MustParseAddr("192.0.2.10"), netip.MustParseAddr("192.0.2.11")

// scenario runs a test on a fake clock, with a node that has no state file.
func scenario(t *testing.T, name string, test func(*testing.T, *node)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			n := newNode(t)
			defer func() { n.stop() }()
			test(t, n)
		})
	})
}

func TestControlPlaneAddressIsChanged(t *testing.T) {
	scenario(t, "the last agent's is dropped, and a Service's is not", func(t *testing.T, n *node) {
		service := vip2.Next()
		give := func(addr netip.Addr) {
			n.do(func(l *Loop) { l.UseLinksOf([]netip.Addr{addr}); l.SetControlPlane(addr, true) })
		}
		n.sync(service)
		give(vip1)
		n.restart(func(*state.Record) {})
		give(vip1)
		n.wantEvents()
		n.wantUp(vip1, service)
		n.restart(func(*state.Record) {})
		give(vip2)
		n.wantUp(vip2, service)
	})
}

func TestHolding(t *testing.T) {
	scenario(t, "an address is claimed, announced, renewed and released", func(t *testing.T, n *node) {
		n.sync(vip1)
		n.wantUp(vip1)
		n.wantEvents(Claimed)
		if got := n.wire.announcements(vip1); got != 3 {
			t.Errorf("announced %d times, want 3", got)
		}
		pass(time.Hour)
		n.wantUp(vip1)
		n.do(func(l *Loop) { l.RemoveVIP(vip1) })
		n.wantUp()
		n.wantEvents(Released)
	})
	scenario(t, "nothing is claimed before a source is in touch", func(t *testing.T, n *node) {
		n.do(func(l *Loop) { l.Configure(defaults()); l.SetVIP(election.VIP{Addr: vip1}, nil) })
		n.wantUp()
	})
	scenario(t, "a removed address is put back and announced", func(t *testing.T, n *node) {
		n.sync(vip1)
		before := n.wire.announcements(vip1)
		n.kernel.edit(func() { delete(n.kernel.addrs, vip1) })
		n.wantUp(vip1)
		if n.wire.announcements(vip1) == before {
			t.Error("the address was not announced again")
		}
	})
	scenario(t, "a removal that fails is tried again", func(t *testing.T, n *node) {
		n.sync(vip1)
		n.kernel.edit(func() { n.kernel.refusal = syscall.ENOBUFS })
		n.do(func(l *Loop) { l.RemoveVIP(vip1) })
		n.wantUp(vip1)
		if held := n.record().Held[eth0]; !slices.Equal(held, []netip.Addr{vip1}) {
			t.Errorf("the state file lists %v, so a restart would disown the address", held)
		}
		n.kernel.edit(func() { n.kernel.refusal = nil })
		n.wantUp()
	})
	scenario(t, "another program's copy is left to it", func(t *testing.T, n *node) {
		n.kernel.edit(func() { n.kernel.addrs[vip1] = announcer.Address{Prefix: hostPrefix(vip1)} })
		n.sync(vip1)
		n.wantUp()
		if !slices.ContainsFunc(n.takeEvents(), func(e Event) bool { return e.Kind == HoldFailed && errors.Is(e.Err, announcer.ErrForeign) }) {
			t.Error("the conflict was not reported")
		}
		n.kernel.edit(func() { delete(n.kernel.addrs, vip1) })
		pass(time.Minute)
		n.wantUp(vip1)
	})
	scenario(t, "a withheld address comes back as its source last described it", func(t *testing.T, n *node) {
		n.sync(vip1, vip2)
		n.do(func(l *Loop) { l.Withhold(vip1, true); l.Withhold(vip2, true) })
		n.do(func(l *Loop) { l.SetVIP(election.VIP{Addr: vip2, Others: election.Preference{Barred: true}}, nil) })
		n.wantUp()
		n.do(func(l *Loop) { l.Withhold(vip1, false); l.Withhold(vip2, false) })
		n.wantUp(vip1)
	})
	scenario(t, "a shutdown takes the addresses off", func(t *testing.T, n *node) {
		n.sync(vip1)
		n.handOver <- os.Interrupt
		n.stop()
		n.wantUp()
	})
}

func TestStartup(t *testing.T) {
	scenario(t, "a restart moves and announces nothing", func(t *testing.T, n *node) {
		n.sync(vip1, vip2)
		n.restart(func(*state.Record) {})
		pass(time.Hour)
		n.wantUp(vip1, vip2)
		n.sync(vip1, vip2)
		n.wantUp(vip1, vip2)
		n.wantEvents()
	})
	scenario(t, "what no source confirms goes only at the end of start-up", func(t *testing.T, n *node) {
		n.sync(vip1, vip2)
		n.restart(func(*state.Record) {})
		n.do(func(l *Loop) { l.Configure(defaults()); l.ConfirmVIP(vip1, nil) })
		n.wantUp(vip1, vip2)
		n.sync()
		n.wantUp(vip1)
	})
	scenario(t, "an address that lapsed meanwhile is claimed from the state file", func(t *testing.T, n *node) {
		n.sync(vip1, vip2)
		n.restart(func(*state.Record) { delete(n.kernel.addrs, vip2) })
		n.wantUp(vip1, vip2)
	})
	scenario(t, "a stale state file keeps what is up, and brings nothing back", func(t *testing.T, n *node) {
		n.sync(vip1, vip2)
		n.restart(func(r *state.Record) { delete(n.kernel.addrs, vip2); r.Stale = true })
		n.wantUp(vip1)
	})
	scenario(t, "the record claims only what is still as we left it", func(t *testing.T, n *node) {
		n.sync(vip1, vip2)
		n.restart(func(*state.Record) {
			n.kernel.addrs[vip1] = announcer.Address{Prefix: hostPrefix(vip1), Expires: time.Now().Add(time.Minute)}
			n.kernel.addrs[vip2] = announcer.Address{Prefix: hostPrefix(vip2)}
		})
		n.wantUp(vip1)
	})
	scenario(t, "an unmarked address is adopted during start-up only", func(t *testing.T, n *node) {
		n.kernel.edit(func() {
			n.kernel.addrs[vip1] = announcer.Address{Prefix: netip.PrefixFrom(vip1, 24)}
			n.kernel.addrs[vip2] = announcer.Address{Prefix: netip.PrefixFrom(vip2, 24)}
		})
		n.do(func(l *Loop) { l.Configure(defaults()); l.Adopt(vip1, "eth0"); l.Adopt(own.Addr(), "eth0") })
		n.sync(vip1)
		n.do(func(l *Loop) { l.Adopt(vip2, "eth0") })
		n.wantUp(vip1)
	})
}
