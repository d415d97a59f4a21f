package bgp

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"purelb/crds/bgpv1"
)

// These tests peer over loopback with more speakers, which show what they learn
// in their status. Real routers are in the end-to-end tests.

type testSpeaker struct {
	*Speaker
	status atomic.Pointer[bgpv1.NodeStatus]
	// everDown is set if the first session was seen down after it was up.
	everDown atomic.Bool
}

func (s *testSpeaker) report(status *bgpv1.NodeStatus) {
	up := func(s *bgpv1.NodeStatus) bool {
		return s != nil && len(s.Neighbors) > 0 && firstState(s) == bgpv1.StateEstablished
	}
	if up(s.status.Swap(status)) && !up(status) {
		s.everDown.Store(true)
	}
}

func startTestSpeaker(t *testing.T, edits ...func(*Options)) *testSpeaker {
	t.Helper()
	s := &testSpeaker{}
	o := Options{Log: zap.NewNop(), Metrics: prometheus.NewRegistry(), Beat: func() {}, Report: s.report, Remember: func([]KernelRoute) {}}
	for _, edit := range edits {
		edit(&o)
	}
	s.Speaker = Start(o)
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
	acceptAll = Filter{Statements: []Statement{{Verdict: Accept}}}
	ipv4Only  = []Family{{Name: IPv4Unicast}}
	self      = netip.MustParseAddr("127.0.0.1")
)

func speakerConfig(asn uint32, id netip.Addr, sessions ...Session) *Config {
	return &Config{Global: Global{Identity: Identity{ASN: asn}, ImportRemote: true}, RouterID: id, Sessions: sessions}
}

// routerConfig returns the configuration of a passive speaker at 127.0.0.n, our
// session with it, and a listener that has its port.
func routerConfig(t *testing.T, n byte, asn uint32) (*Config, Session, net.Listener) {
	t.Helper()
	addr := netip.AddrFrom4([4]byte{127, 0, 0, n})
	probe, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: addr.AsSlice()})
	if err != nil {
		t.Fatal(err)
	}
	port := probe.Addr().(*net.TCPAddr).AddrPort().Port()
	t.Cleanup(func() { probe.Close() })
	c := speakerConfig(asn, addr, Session{Params: Params{Address: self, PeerASN: 65001, Passive: true, Families: ipv4Only}})
	c.Identity.ListenPort, c.Identity.ListenAddresses = port, []netip.Addr{addr}
	return c, Session{Name: fmt.Sprint("r", n), Params: Params{
		Address: addr, Port: port, PeerASN: asn, Source: self, Families: ipv4Only, ConnectRetry: time.Second,
	}}, probe
}

// startRouter starts such a speaker, after any edits to its configuration, and returns our session with it.
func startRouter(t *testing.T, n byte, asn uint32, edits ...func(*Config)) (*testSpeaker, Session) {
	t.Helper()
	c, session, probe := routerConfig(t, n, asn)
	probe.Close()
	for _, edit := range edits {
		edit(c)
	}
	router := startTestSpeaker(t)
	router.Configure(c)
	router.wait(t, "waiting for the peer", lastError("waiting for the peer"))
	return router, session
}

func firstState(s *bgpv1.NodeStatus) string { return s.Neighbors[0].State }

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
	s.wait(t, "198.51.100.0/24[]", received)
	// Routes arrive in order, so a learned one that was passed on would be there before this one.
	announce(s, "192.0.2.4", 32, Offer{Peers: []string{"r3"}})
	r3.wait(t, "192.0.2.4/32[]", received)
	s.Announce(netip.MustParseAddr("192.0.2.4"), nil)

	t.Log("it goes to another external peer only if a policy accepts it")
	to3.Policy.Out = acceptAll
	s.Configure(speakerConfig(65001, self, to2, to3))
	r3.wait(t, "198.51.100.0/24[]", received)

	t.Log("a peer that gets only our own routes loses the learned one")
	to3.OwnRoutesOnly = true
	s.Configure(speakerConfig(65001, self, to2, to3))
	r3.wait(t, "", received)

	t.Log("the longest entry of a prefix set does not hide a shorter one, and filters chain")
	entries := []PrefixRange{{Prefix: netip.MustParsePrefix("192.0.0.0/16"), Min: 32, Max: 32}, {Prefix: netip.MustParsePrefix("192.0.2.0/24"), Min: 24, Max: 24}}
	announce(s, "203.0.113.1", 32, Offer{})
	c := speakerConfig(65001, self, to2, to3)
	c.Policy.Out.Statements = []Statement{
		{Prefixes: &Match[PrefixRange]{Members: entries}, CommunityOp: "add", CommunityArgs: []string{"7:7"}, Verdict: Accept},
		{Neighbors: &Match[netip.Prefix]{Members: []netip.Prefix{netip.PrefixFrom(to2.Address, 32)}, Invert: true}, CommunityOp: "add", CommunityArgs: []string{"8:8"}},
	}
	c.Sessions[0].Policy.Out = Filter{RejectByDefault: true, Statements: []Statement{
		{Communities: &Match[string]{Members: []string{"7:7"}}, ASPaths: &Match[string]{Members: []string{"^65001$"}}, CommunityOp: "replace", CommunityArgs: []string{"9:9"}, Verdict: Accept},
	}}
	s.Configure(c)
	r2.wait(t, "192.0.2.2/32[9:9]", received)
	r3.wait(t, "203.0.113.1/32[8:8]", received)
}

func TestReflectionAndPrefixLimit(t *testing.T) {
	r2, to2 := startRouter(t, 2, 65001)
	r3, to3 := startRouter(t, 3, 65001)
	to2.ReflectorClient = true
	to2.Families = []Family{{Name: IPv4Unicast, MaxPrefixes: 1}}
	s := startTestSpeaker(t)
	s.Configure(speakerConfig(65001, self, to2, to3))
	announce(r2, "198.51.100.0", 24, Offer{})
	r3.wait(t, "198.51.100.0/24[]", received)
	announce(r2, "203.0.113.0", 24, Offer{})
	s.wait(t, "more prefixes than", lastError("more prefixes than"))
}

func TestConfederationShowsItsIdentifierOutside(t *testing.T) {
	router, to := startRouter(t, 2, 65002, func(c *Config) { c.Sessions[0].PeerASN = 0 })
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

func TestAddPathSendsEveryPath(t *testing.T) {
	r2, to2 := startRouter(t, 2, 65002)
	r3, to3 := startRouter(t, 3, 65003, func(c *Config) {
		c.Sessions[0].Families = []Family{{Name: IPv4Unicast, ReceivePaths: true}}
	})
	to3.Families = []Family{{Name: IPv4Unicast, SendPaths: 2}}
	to3.Policy.Out = acceptAll
	s := startTestSpeaker(t)
	announce(s, "192.0.2.1", 32, Offer{Communities: []string{"1:1"}})
	s.Configure(speakerConfig(65001, self, to2, to3))
	announce(r2, "192.0.2.1", 32, Offer{Communities: []string{"2:2"}})
	paths := func(s *bgpv1.NodeStatus) string { return fmt.Sprint(s.Neighbors[0].PrefixesReceived, " ", received(s)) }
	r3.wait(t, "2 192.0.2.1/32[1:1]", paths)
	s.Announce(netip.MustParseAddr("192.0.2.1"), nil)
	r3.wait(t, "1 192.0.2.1/32[2:2]", paths)
}

func TestOnlyARealChangeEndsASession(t *testing.T) {
	router, to := startRouter(t, 2, 65002, func(c *Config) { c.Identity.ListenDevice = "lo" })
	s := startTestSpeaker(t)
	s.Configure(speakerConfig(65001, self, to))
	router.wait(t, bgpv1.StateEstablished, firstState)
	s.wait(t, bgpv1.StateEstablished, firstState)

	to.LocalASN, to.HoldTime, to.Keepalive, to.Description = 65001, 90*time.Second, 30*time.Second, "defaults spelt out"
	s.Configure(speakerConfig(65001, self, to))
	s.wait(t, to.Description, func(s *bgpv1.NodeStatus) string { return s.Neighbors[0].Description })
	if state := firstState(s.status.Load()); state != bgpv1.StateEstablished {
		t.Errorf("after an edit that changes nothing the session is %s", state)
	}

	to.AdminDown = true
	s.Configure(speakerConfig(65001, self, to))
	router.wait(t, "the peer ended the session", lastError("the peer ended the session"))
	s.wait(t, "Idle true shut by adminDown", func(s *bgpv1.NodeStatus) string {
		return fmt.Sprint(firstState(s), " ", s.Healthy, " ", s.Neighbors[0].LastError)
	})
}

func TestAPassiveSessionGetsItsPortOnceThatIsFree(t *testing.T) {
	c, _, rival := routerConfig(t, 2, 65002)
	var s *testSpeaker
	// Goroutines inherit the label, which tells ours from those of other tests.
	pprof.Do(t.Context(), pprof.Labels("test", t.Name()), func(context.Context) { s = startTestSpeaker(t) })
	s.Configure(c)
	s.wait(t, "another program has the port", lastError("another program has the port"))
	rival.Close()
	s.wait(t, "waiting for the peer", lastError("waiting for the peer"))

	c = new(*c)
	c.Identity.ListenDevice = "missing0"
	s.Configure(c)
	s.wait(t, "no such interface", lastError("no such interface"))

	t.Log("of the three runs of GoBGP, only the last is left")
	s.wait(t, "1", func(*bgpv1.NodeStatus) string { return fmt.Sprint(runningServers(t.Name())) })
}

// runningServers counts GoBGP's main goroutines that have a label.
func runningServers(label string) (total int) {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1)
	_, groups, _ := strings.Cut(profile.String(), "\n")
	for group := range strings.SplitSeq(groups, "\n\n") {
		var n int
		if _, err := fmt.Sscan(group, &n); err == nil && strings.Contains(group, label) && strings.Contains(group, "BgpServer).Serve") {
			total += n
		}
	}
	return total
}

func TestRoutesAreReadForAReportOnlyAfterAChange(t *testing.T) {
	l := newLoop(Options{Log: zap.NewNop(), Report: func(*bgpv1.NodeStatus) {}, Remember: func([]KernelRoute) {}}, func() {})
	defer l.shutDown()
	resync := func(in inbox) *bgpv1.RIBStatus {
		l.resyncAt, l.report.notBefore = time.Time{}, time.Time{}
		l.pass(in)
		return l.report.routes.rib
	}
	// A session that is held back, so that nothing happens by itself.
	c := speakerConfig(65001, self, Session{Params: Params{Address: self, Blocked: "on purpose", Families: ipv4Only}})
	if first := resync(inbox{configured: true, config: c}); first == nil || resync(inbox{}) != first {
		t.Errorf("the routes were %v, and were read again though nothing had changed", first)
	}
	l.report.last = nil
	if resync(inbox{}); l.report.last == nil {
		t.Error("a resync did not read the sessions, so a missed change of one would last for ever")
	}
	route := netip.MustParsePrefix("192.0.2.1/32")
	added := inbox{addresses: map[netip.Addr]*Announcement{route.Addr(): {Interface: "kube-lb0", Bits: 32, Routes: []Route{{Prefix: route}}}}}
	if rib := resync(added); rib.LocalRouteCount != 1 {
		t.Errorf("after an announcement the report has %+v", rib)
	}
}

func TestASlowPassDoesNotPutOffTheNextReport(t *testing.T) {
	l := newLoop(Options{Log: zap.NewNop(), Report: func(*bgpv1.NodeStatus) {}, Remember: func([]KernelRoute) {}}, func() {})
	defer l.shutDown()
	l.pass(inbox{configured: true, config: speakerConfig(65001, self, Session{Params: Params{Address: self, Blocked: "on purpose", Families: ipv4Only}})})
	l.report.stale, l.report.notBefore = true, time.Time{}
	began := time.Now()
	l.publish(began.Add(-time.Minute)) // As after a restart of GoBGP that waited for a dead peer.
	// The pause may grow with the time that the read took, and with nothing else.
	if pause := time.Until(l.report.notBefore); l.report.stale || pause > max(time.Second, 50*time.Since(began)) {
		t.Errorf("the routes are stale: %t, and are next read in %v", l.report.stale, pause)
	}
}

func TestAnAddressHasOneSeries(t *testing.T) {
	m, registry := &metrics{}, prometheus.NewRegistry()
	registry.MustRegister(m)
	m.last.Store(&sample{status: &bgpv1.NodeStatus{Neighbors: []bgpv1.NeighborStatus{
		{Address: "192.0.2.1", State: bgpv1.StateEstablished}, {Address: "192.0.2.1", State: "Idle"},
	}}})
	if families, err := registry.Gather(); err != nil || len(families) != 5 {
		t.Errorf("got %v, error %v", families, err)
	}
}
