package announcer

import (
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func (m *machine) replies(count int) []Reply {
	m.t.Helper()
	var got []Reply
	for len(got) < count {
		select {
		case <-m.wire.Readable():
			m.wire.Receive(func(r Reply) { got = append(got, r) })
		case <-time.After(20 * time.Second):
			m.t.Fatalf("got %d replies, want %d", len(got), count)
		}
	}
	return got
}

func TestProbe(t *testing.T) {
	a, b := pair(t)
	us, them := a.eth0().Port(), b.eth0().Port()
	b.sysctl("ipv4/conf/all/arp_ignore", "1")
	b.sysctl("ipv4/conf/all/rp_filter", "1")
	for _, vip := range vips {
		check(t, b.host.Put(them.index, single(vip), local))
		// The kernel joins an IPv6 address's multicast group a moment later.
		eventually(t, "the group", func() bool { return vip.Is4() || strings.Contains(b.ip("maddr show"), "ff02::1:ff00:10") })
		for _, to := range [][6]byte{{}, them.MAC} {
			check(t, a.wire.Probe(us, vip.Next(), to))
			check(t, a.wire.Probe(us, vip, [6]byte{2, 0, 0, 0, 0, 9}))
			check(t, a.wire.Probe(us, vip, to))
			if got, want := a.replies(1), (Reply{us.index, vip, them.MAC, false}); len(got) != 1 || got[0] != want {
				t.Errorf("probe to %x: got %v, want %v", to, got, want)
			}
		}
	}
}

func TestAnnouncementUpdatesANeighbour(t *testing.T) {
	for _, vip := range vips {
		a, b := pair(t) // Afresh, since a round of ARP is two frames, and the second may come late.
		port := a.eth0().Port()
		b.ip("neigh add " + vip.String() + " lladdr 02:00:00:00:00:09 nud reachable dev eth0")
		check(t, a.wire.Announce(port, vip))
		for _, got := range b.replies(1) {
			if want := (Reply{b.eth0().Index, vip, port.MAC, true}); got != want {
				t.Errorf("heard %v, want %v", got, want)
			}
		}
		eventually(t, "the new MAC for "+vip.String(), func() bool {
			return strings.Contains(b.ip("neigh show "+vip.String()), net.HardwareAddr(port.MAC[:]).String())
		})
	}
}

func TestBurstIsKeptOrCounted(t *testing.T) {
	a, b := pair(t)
	us, them := a.eth0().Port(), b.eth0().Port()
	burst := func() {
		for range 400 {
			check(t, a.wire.Probe(us, netip.MustParseAddr("192.0.2.2"), them.MAC))
		}
	}
	burst()
	a.replies(400)
	if n := a.wire.Dropped(); n != 0 {
		t.Errorf("dropped %d", n)
	}
	check(t, unix.SetsockoptInt(a.wire.arp.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4096))
	burst()
	received, dropped := 0, 0
	eventually(t, "every reply to be received or counted", func() bool {
		a.wire.Receive(func(Reply) { received++ })
		dropped += a.wire.Dropped()
		return received+dropped == 400
	})
	if dropped == 0 {
		t.Error("a full buffer dropped nothing")
	}
}

func TestMissingCapabilityIsExplained(t *testing.T) {
	a, _ := pair(t)
	link := a.eth0().Index
	a.must(CheckCapabilities)
	// Capabilities belong to a thread, and this one ends with the test.
	a.must(func() error {
		var none [2]unix.CapUserData
		return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
	})
	for want, f := range map[string]func() error{
		"lacks CAP_NET_ADMIN and CAP_NET_RAW: run it as root": CheckCapabilities,
		"lacks CAP_NET_RAW":   func() error { _, err := OpenWire(); return err },
		"lacks CAP_NET_ADMIN": func() error { return a.host.Put(link, single(vips[0]), local) },
	} {
		if err := a.in(f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzParseReply(f *testing.F) {
	for _, vip := range vips {
		frames, err := announceFrames(Port{MAC: [6]byte{2}}, vip)
		if err != nil {
			f.Fatal(err)
		}
		for n := range len(frames[0].payload) + 1 {
			f.Add(frames[0].payload[:n])
		}
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if r := new(Reply); (parseARP(b, r) || parseNA(b, r)) && !r.Addr.IsValid() {
			t.Errorf("accepted %x without an address", b)
		}
	})
}
