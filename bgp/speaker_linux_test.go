package bgp

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"purelb/crds/bgpv1"
	"purelb/internal/config"
)

// These tests peer over loopback with more speakers, which show what they learn
// in their status. Real routers are in the end-to-end tests.

type testSpeaker struct {
	*Speaker
	status atomic.Pointer[bgpv1.NodeStatus]
}

func startTestSpeaker(t *testing.T) *testSpeaker {
	t.Helper()
	s := &testSpeaker{}
	var err error
	s.Speaker, err = Start(Options{Log: zap.NewNop(), Metrics: prometheus.NewRegistry(), Beat: func() {}, Report: s.status.Store, Remember: func([]KernelRoute) {}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.Configure(nil)
		s.Close()
	})
	return s
}

func (s *testSpeaker) wait(t *testing.T, want string, view func(*bgpv1.NodeStatus) string) {
	t.Helper()
	got := "no status"
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if status := s.status.Load(); status != nil {
			if got = view(status); got == want {
				return
			}
		}
	}
	t.Fatalf("got %q, want %q; status %+v", got, want, s.status.Load())
}

func received(s *bgpv1.NodeStatus) string {
	var lines []string
	if s.RIB != nil {
		for _, r := range s.RIB.ReceivedRoutes {
			lines = append(lines, fmt.Sprint(r.Prefix, slices.Sorted(slices.Values(r.Communities))))
		}
	}
	return strings.Join(lines, " ")
}

func lastError(words string) func(*bgpv1.NodeStatus) string {
	return func(s *bgpv1.NodeStatus) string {
		if strings.Contains(s.Neighbors[0].LastError, words) {
			return words
		}
		return s.Neighbors[0].LastError
	}
}

var (
	ipv4Only = []config.BGPFamily{{Name: config.IPv4Unicast}}
	self     = netip.MustParseAddr("127.0.0.1")
)

func speakerConfig(asn uint32, id netip.Addr, sessions ...config.BGPSession) *config.Speaker {
	return &config.Speaker{BGPGlobal: config.BGPGlobal{Identity: config.BGPIdentity{ASN: asn}, ImportRemote: true}, RouterID: id, Sessions: sessions}
}

// startRouter starts a passive speaker at 127.0.0.n, and returns our session with it.
func startRouter(t *testing.T, n byte, asn uint32) (*testSpeaker, config.BGPSession) {
	t.Helper()
	addr := netip.AddrFrom4([4]byte{127, 0, 0, n})
	probe, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: addr.AsSlice()})
	if err != nil {
		t.Fatal(err)
	}
	port := probe.Addr().(*net.TCPAddr).AddrPort().Port()
	probe.Close()
	c := speakerConfig(asn, addr, config.BGPSession{BGPWire: config.BGPWire{Address: self, Passive: true, Families: ipv4Only}})
	c.Identity.ListenPort, c.Identity.ListenAddresses = port, []netip.Addr{addr}
	router := startTestSpeaker(t)
	router.Configure(c)
	router.wait(t, "waiting for the peer", lastError("waiting for the peer"))
	return router, config.BGPSession{Name: fmt.Sprint("r", n), BGPWire: config.BGPWire{
		Address: addr, Port: port, PeerASN: asn, Source: self, Families: ipv4Only, ConnectRetry: time.Second,
	}}
}

func announce(s *testSpeaker, addr string, bits int, offers ...Offer) {
	ip := netip.MustParseAddr(addr)
	a := &Announcement{Interface: "kube-lb0", Bits: bits}
	for _, o := range offers {
		a.Routes = append(a.Routes, Route{netip.PrefixFrom(ip, bits).Masked(), o})
	}
	s.Announce(ip, a)
}

func TestEachPeerGetsWhatIsMeantForIt(t *testing.T) {
	r2, to2 := startRouter(t, 2, 65002)
	r3, to3 := startRouter(t, 3, 65003)
	s := startTestSpeaker(t)
	announce(s, "192.0.2.1", 32, Offer{Communities: []string{"1:1"}}, Offer{Peers: []string{"r2"}, Communities: []string{"1:1", "1:2:3"}})
	announce(s, "192.0.2.2", 32, Offer{Peers: []string{"r3"}})
	announce(s, "192.0.2.3", 32, Offer{Peers: []string{"nobody"}})
	s.Configure(speakerConfig(65001, self, to2, to3))
	r2.wait(t, "192.0.2.1/32[1:1 1:2:3]", received)
	r3.wait(t, "192.0.2.1/32[1:1] 192.0.2.2/32[]", received)

	t.Log("a route moves to another peer, and one is learned")
	announce(s, "192.0.2.2", 32, Offer{Peers: []string{"r2"}})
	s.Announce(netip.MustParseAddr("192.0.2.1"), nil)
	announce(r2, "198.51.100.0", 24, Offer{})
	r2.wait(t, "192.0.2.2/32[]", received)
	r3.wait(t, "198.51.100.0/24[]", received)

	t.Log("a peer that gets only our own routes loses the learned one")
	to3.OwnRoutesOnly = true
	s.Configure(speakerConfig(65001, self, to2, to3))
	r3.wait(t, "", received)

	t.Log("the longest entry of a prefix set does not hide a shorter one, and filters chain")
	entries := []config.PrefixRange{{Prefix: netip.MustParsePrefix("192.0.0.0/16"), Min: 32, Max: 32}, {Prefix: netip.MustParsePrefix("192.0.2.0/24"), Min: 24, Max: 24}}
	announce(s, "203.0.113.1", 32, Offer{})
	c := speakerConfig(65001, self, to2, to3)
	c.Policy.Out.Statements = []config.BGPStatement{
		{Prefixes: &config.Match[config.PrefixRange]{Members: entries}, CommunityOp: "add", CommunityArgs: []string{"7:7"}, Verdict: config.Accept},
		{Neighbors: &config.Match[netip.Prefix]{Members: []netip.Prefix{netip.PrefixFrom(to2.Address, 32)}, Invert: true}, CommunityOp: "add", CommunityArgs: []string{"8:8"}},
	}
	c.Sessions[0].Policy.Out = config.BGPFilter{RejectByDefault: true, Statements: []config.BGPStatement{
		{Communities: &config.Match[string]{Members: []string{"7:7"}}, ASPaths: &config.Match[string]{Members: []string{"^65001$"}}, CommunityOp: "replace", CommunityArgs: []string{"9:9"}, Verdict: config.Accept},
	}}
	s.Configure(c)
	r2.wait(t, "192.0.2.2/32[9:9]", received)
	r3.wait(t, "203.0.113.1/32[8:8]", received)
}

func TestReflectionAndPrefixLimit(t *testing.T) {
	r2, to2 := startRouter(t, 2, 65001)
	r3, to3 := startRouter(t, 3, 65001)
	to2.ReflectorClient = true
	to2.Families = []config.BGPFamily{{Name: config.IPv4Unicast, MaxPrefixes: 1}}
	s := startTestSpeaker(t)
	s.Configure(speakerConfig(65001, self, to2, to3))
	announce(r2, "198.51.100.0", 24, Offer{})
	r3.wait(t, "198.51.100.0/24[]", received)
	announce(r2, "203.0.113.0", 24, Offer{})
	s.wait(t, "more prefixes than", lastError("more prefixes than"))
}

func TestConfederationShowsItsIdentifierOutside(t *testing.T) {
	router, to := startRouter(t, 2, 65002)
	c := speakerConfig(65001, self, to)
	c.Identity.Confederation, c.Identity.ConfederationMembers = 64999, []uint32{65003}
	startTestSpeaker(t).Configure(c)
	router.wait(t, "64999", func(s *bgpv1.NodeStatus) string { return fmt.Sprint(s.Neighbors[0].PeerASN) })
}

func TestNoSessionWithoutKernelMD5(t *testing.T) {
	original := kernelSigns
	kernelSigns = func() error { return unix.ENOPROTOOPT }
	t.Cleanup(func() { kernelSigns = original })
	_, to := startRouter(t, 2, 65002)
	to.Password = "secret"
	s := startTestSpeaker(t)
	s.Configure(speakerConfig(65001, self, to))
	s.wait(t, "the kernel has no TCP MD5", lastError("the kernel has no TCP MD5"))
	// A session that GoBGP has leaves Idle at once.
	if n := s.status.Load().Neighbors[0]; n.State != "Idle" {
		t.Errorf("the session is %s", n.State)
	}
}

func TestAnAggregateLastsAsLongAsAnyUser(t *testing.T) {
	table, route := newTable(), Route{Prefix: netip.MustParsePrefix("198.18.0.0/22")}
	table.add(route, route)
	table.remove(route)
	if got := slices.Collect(maps.Keys(table.wanted)); len(got) != 1 {
		t.Errorf("with one user left the table wants %v", got)
	}
	if table.remove(route); len(table.wanted) != 0 {
		t.Errorf("without users the table wants %v", table.wanted)
	}
}
