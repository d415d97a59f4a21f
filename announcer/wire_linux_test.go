package announcer

import (
	"net"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
	"golang.org/x/sys/unix"

	"purelb/internal/base/ether"
)

// received waits for packets of one kind. The kernels send others of their own.
func (m *machine) received(kind ether.Kind, count int) []ether.Packet {
	m.t.Helper()
	var got []ether.Packet
	for len(got) < count {
		select {
		case <-m.wire.Readable():
			m.wire.Receive(func(p ether.Packet) {
				p.Payload = slices.Clone(p.Payload)
				if p.Kind == kind && (kind != ether.Question || p.Addr.Is4()) {
					got = append(got, p)
				}
			})
		case <-time.After(20 * time.Second):
			m.t.Fatalf("got %d packets, want %d", len(got), count)
		}
	}
	return got
}

func (m *machine) wantPacket(want ether.Packet) {
	m.t.Helper()
	if got := m.received(want.Kind, 1); !reflect.DeepEqual(got, []ether.Packet{want}) {
		m.t.Errorf("got %+v, want %+v", got, want)
	}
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
			a.wantPacket(ether.Packet{Kind: ether.Answer, Link: us.index, MAC: them.MAC, Addr: vip})
		}
	}
}

func TestAnnouncementUpdatesANeighbour(t *testing.T) {
	a, b := pair(t)
	port := a.eth0().Port()
	for i, vip := range []netip.Addr{vips[0], vips[0].Next(), vips[1]} {
		b.ip("neigh add " + vip.String() + " lladdr 02:00:00:00:00:09 nud reachable dev eth0")
		check(t, a.wire.Announce(port, vip, i == 1))
		b.wantPacket(ether.Packet{Kind: ether.Announcement, Link: b.eth0().Index, MAC: port.MAC, Addr: vip})
		eventually(t, "the new MAC for "+vip.String(), func() bool {
			return strings.Contains(b.ip("neigh show "+vip.String()), net.HardwareAddr(port.MAC[:]).String())
		})
	}
}

func TestAnswerEndsAClientsWait(t *testing.T) {
	a, b := pair(t)
	port, client := a.eth0().Port(), b.eth0()
	for i, vip := range vips[:2] {
		b.ip("neigh add " + vip.String() + " nud incomplete dev eth0")
		check(t, a.wire.Answer(port, vip, client.Own(noVIPs)[i].Addr(), client.MAC))
		eventually(t, "an entry for "+vip.String(), func() bool {
			return strings.Contains(b.ip("neigh show "+vip.String()+" nud reachable"), net.HardwareAddr(port.MAC[:]).String())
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
	a.received(ether.Answer, 400)
	if n := a.wire.Dropped(); n != 0 {
		t.Errorf("dropped %d", n)
	}
	check(t, unix.SetsockoptInt(a.wire.arp, unix.SOL_SOCKET, unix.SO_RCVBUF, 4096))
	burst()
	received, dropped := 0, 0
	eventually(t, "every reply to be received or counted", func() bool {
		a.wire.Receive(func(p ether.Packet) {
			if p.Kind == ether.Answer {
				received++
			}
		})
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

func TestEchoAndHello(t *testing.T) {
	a, b := pair(t)
	us, them := a.eth0(), b.eth0()
	b.sysctl("ipv4/conf/all/rp_filter", "1")
	for i, target := range them.Own(noVIPs) {
		check(t, a.wire.Echo(us.Port(), us.Own(noVIPs)[i].Addr(), target.Addr(), them.MAC))
		a.wantPacket(ether.Packet{Kind: ether.EchoReply, Link: us.Index, MAC: them.MAC, Addr: target.Addr()})
	}
	check(t, a.wire.Hello(us.Port(), []byte("hello"), them.MAC))
	b.wantPacket(ether.Packet{Kind: ether.Hello, Link: them.Index, MAC: us.MAC, Payload: []byte("hello")})
}

func TestConfirmSparesTheKernelItsOwnProbe(t *testing.T) {
	a, b := pair(t)
	for _, peer := range b.eth0().Own(noVIPs) {
		a.ip("neigh replace " + peer.Addr().String() + " lladdr 02:00:00:00:00:09 nud stale dev eth0")
		// The second figure is the seconds since the entry was confirmed. A new one starts at a minute.
		confirmed := func() bool {
			return regexp.MustCompile(`used \d+/1?\d/`).MatchString(a.ip("neigh show " + peer.Addr().String()))
		}
		before := confirmed()
		if a.wire.Confirm(a.eth0().Index, peer.Addr()); before || !confirmed() {
			t.Errorf("the entry of %s: confirmed before %v, and after %v", peer.Addr(), before, confirmed())
		}
	}
}

func TestOverhearingClients(t *testing.T) {
	a, b := pair(t)
	us, client := a.eth0(), b.eth0().Port()
	check(t, a.wire.Overhear(true))
	asker := netip.MustParseAddr("192.0.2.99")
	check(t, b.wire.sendARP(client, broadcast, arp.OperationRequest, asker, [6]byte{}, vips[0]))
	a.wantPacket(ether.Packet{Kind: ether.Question, Link: us.Index, MAC: client.MAC, Addr: vips[0], Asker: asker})

	for _, step := range []struct{ on, joined bool }{{true, true}, {true, true}, {false, true}, {false, false}} {
		check(t, a.wire.Listen(us.Index, vips[1], step.on))
		if joined := strings.Contains(a.ip("maddr show"), "ff02::1:ff00:10"); joined != step.joined {
			t.Errorf("after Listen(%v), membership of the group is %v", step.on, joined)
		}
	}
}

func FuzzParse(f *testing.F) {
	port := Port{MAC: [6]byte{2}}
	request, _ := (&arp.Packet{
		HardwareAddrLength: 6, IPLength: 4, Operation: arp.OperationRequest, SenderHardwareAddr: port.MAC[:], SenderIP: vips[0], TargetIP: vips[0],
	}).MarshalBinary()
	advertisement, _ := ndp.MarshalMessage(&ndp.NeighborAdvertisement{TargetAddress: vips[1], Options: port.option(ndp.Target)})
	for _, whole := range [][]byte{
		request,
		ipv6Packet(vips[1], vips[1], ndpHopLimit, advertisement),
		ICMPPacket(vips[0], vips[0], []byte{icmpEchoReply, 0, 0, 0, 0, 0, 0, 1}),
		ICMPPacket(vips[1], vips[1], []byte{icmp6EchoReply, 0, 0, 0, 0, 0, 0, 1}),
	} {
		for n := range len(whole) + 1 {
			f.Add(whole[:n])
		}
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if p := new(ether.Packet); (parseARP(b, p) || parseIPv4(b, p) || parseIPv6(b, p)) && !p.Addr.IsValid() {
			t.Errorf("accepted %x without an address", b)
		}
	})
}
