package outbid

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"purelb/election"
	"purelb/internal/model/marks"
)

// site is some nodes on one link, an API server and a router that never forgets a route.
type site struct {
	now     time.Time
	nodes   []*node
	off     string
	apiDown bool
	// muted drops the nodes' messages on the wire, as a firewall would.
	muted bool
}

type node struct {
	name string
	// bidder is nil for an agent that is too old to outbid.
	bidder *Bidder
	dead   bool
	skew   time.Duration
	lease  *marks.Bid
	// advertised is the MED that the router has from the node.
	advertised uint32
}

func newSite(count int) *site {
	s := &site{now: time.Unix(1_800_000_000, 0)}
	for i := range count {
		s.nodes = append(s.nodes, &node{name: fmt.Sprint(i), bidder: New(s.now, nil, false), lease: &marks.Bid{}})
	}
	s.pass(time.Minute)
	return s
}

func (s *site) running() []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return n.dead || n.bidder == nil })
}

// pass lets the nodes exchange all that they can, and then lets time pass.
func (s *site) pass(d time.Duration) {
	for range 3 {
		for _, n := range s.running() {
			now := s.now.Add(n.skew)
			n.bidder.Step(now)
			if !s.apiDown {
				n.bidder.SetView(now, s.view(n))
				n.lease = new(n.bidder.Bid())
			}
			n.advertised = n.bidder.Outbidding().MED
			for _, other := range s.running() {
				if !s.muted && slices.Contains(n.bidder.Listeners(), s.addr(other)) {
					other.bidder.Hear(s.now.Add(other.skew), n.name, n.advertised)
				}
			}
		}
	}
	s.now = s.now.Add(d)
}

func (s *site) addr(n *node) netip.Addr {
	return netip.AddrFrom4([4]byte{192, 0, 2, byte(slices.Index(s.nodes, n))})
}

func (s *site) view(of *node) *View {
	v := &View{Speaking: true, Off: s.off, RouteLife: 3 * time.Minute}
	for _, n := range s.nodes {
		if n != of {
			v.Peers = append(v.Peers, Peer{Node: n.name, Addr: s.addr(n), SameAS: true, Bid: n.lease, Expired: n.dead})
		}
	}
	return v
}

// notice makes one node find who is dead, and take these others for dead too.
func (s *site) notice(n *node, wrongly ...string) {
	for _, other := range s.nodes {
		if other.dead {
			wrongly = append(wrongly, other.name)
		}
	}
	n.bidder.SetSilence(s.now.Add(n.skew), election.Silence{Dead: wrongly})
}

// setDead lets the others notice one after another, with their messages in between.
func (s *site) setDead(n *node, dead bool) {
	n.dead = dead
	for _, other := range s.running() {
		s.notice(other)
		s.pass(10 * time.Millisecond)
	}
}

// best names the nodes to which the router sends traffic.
func (s *site) best() (names string) {
	lowest := slices.MinFunc(s.nodes, func(a, b *node) int { return int(int64(a.advertised) - int64(b.advertised)) }).advertised
	for _, n := range s.nodes {
		if n.advertised == lowest {
			names += n.name
		}
	}
	return names
}

func (s *site) want(t *testing.T, best string, withMED bool) {
	t.Helper()
	if med := s.running()[0].advertised; s.best() != best || (med != 0) != withMED {
		t.Fatalf("the router uses nodes %s, and the MED is %d; want nodes %s", s.best(), med, best)
	}
}

func TestOneDeathLowersTheMEDOnce(t *testing.T) {
	s := newSite(6)
	want := medAt(s.now)
	s.setDead(s.nodes[5], true)
	s.want(t, "01234", true)
	if got := s.nodes[0].advertised; got != want {
		t.Errorf("the MED is %d, want %d", got, want)
	}
}

func TestARollingUpgradeSendsNoMEDUntilItsEnd(t *testing.T) {
	s := newSite(3)
	for _, n := range s.nodes {
		n.bidder, n.lease, n.advertised = nil, nil, 0
	}
	for _, n := range s.nodes {
		n.bidder = New(s.now, nil, true)
		s.pass(resumeTime)
		s.want(t, "012", false)
	}
	s.pass(time.Minute)
	s.want(t, "012", true)

	t.Log("a rollback of one node ends it")
	s.nodes[2].bidder, s.nodes[2].lease, s.nodes[2].advertised = nil, nil, 0
	s.pass(time.Minute)
	s.want(t, "012", false)
}

func TestItStartsOnlyWhenADeadNodesRoutesMustHaveGone(t *testing.T) {
	s := newSite(3)
	s.off = ReasonTurnedOff
	s.pass(time.Minute)
	s.setDead(s.nodes[2], true)
	s.off = ""
	s.pass(2 * time.Minute)
	s.pass(time.Minute)
	s.want(t, "012", false)
	s.nodes[2].advertised = firstMED // As good as gone.
	s.pass(time.Minute)
	s.want(t, "01", true)
}

func TestNodesThatBootOutbidOneThatDiedMeanwhile(t *testing.T) {
	s := newSite(2)
	s.nodes[1].dead, s.nodes[0].bidder = true, New(s.now, nil, false)
	s.pass(time.Second)
	s.want(t, "0", true)
}

func TestADeathDuringARestartIsOutbidOnce(t *testing.T) {
	s := newSite(2)
	a, b := s.nodes[0], s.nodes[1]
	s.apiDown = true
	s.setDead(b, true) // After this, b's Lease has an old MED.
	s.setDead(b, false)
	s.want(t, "01", true)
	restart := func() uint32 {
		a.bidder = New(s.now, new(a.bidder.State), true)
		a.bidder.SetSilence(s.now, election.Silence{Lost: []string{b.name}})
		s.pass(time.Minute)
		s.want(t, "0", true)
		return a.advertised
	}
	b.dead = true
	if first, second := restart(), restart(); first != second {
		t.Errorf("the next restart changed the MED from %d to %d", first, second)
	}
}

func TestANodeThatReturnsOutbidsTheOneThatOutbidIt(t *testing.T) {
	s := newSite(2)
	a, b := s.nodes[0], s.nodes[1]
	s.apiDown = true
	s.setDead(a, true)
	a.dead, b.dead = false, true
	a.bidder.SetSilence(s.now, election.Silence{Lost: []string{b.name}})
	s.pass(time.Second)
	s.want(t, "0", true)
}

func TestANodeThatFoundManyDeadIsOutbidInItsTurn(t *testing.T) {
	s := newSite(6)
	s.muted, s.apiDown = true, true
	for _, n := range s.nodes[2:] {
		n.dead = true
	}
	s.notice(s.nodes[1])
	s.pass(time.Minute)
	s.notice(s.nodes[0])
	s.pass(tick)
	s.setDead(s.nodes[0], true)
	s.want(t, "1", true)
}

func TestANodeThatIsNeverHeardOutbidsNobody(t *testing.T) {
	s := newSite(2)
	b := s.nodes[0].bidder
	b.SetSilence(s.now, election.Silence{NeverHeard: []string{"1"}})
	if o := b.Outbidding(); o.Reason != ReasonAlone || o.MED != firstMED {
		t.Errorf("got %+v", o)
	}
}

func TestAMessageCannotUseUpTheRange(t *testing.T) {
	s := newSite(2)
	b := s.nodes[0].bidder
	b.Hear(s.now, "1", 1)
	b.Hear(s.now, "stranger", firstMED-1)
	if b.MED != firstMED {
		t.Errorf("the MED is %d", b.MED)
	}
}

func TestWhenGracefulRestartIsSafe(t *testing.T) {
	addr, bid := netip.MustParseAddr("192.0.2.1"), &marks.Bid{}
	for _, tc := range []struct {
		view      View
		reason    string
		uncovered bool
	}{
		{View{}, ReasonOn, false},
		{View{Peers: []Peer{{Bid: bid, Addr: addr, SameAS: true}}}, ReasonOn, false},
		{View{Peers: []Peer{{Bid: bid, SameAS: true}, {Bid: bid, Addr: addr}}}, ReasonAlone, true},
		{View{Peers: []Peer{{Bid: bid, Addr: addr, SameAS: true, ProbesOff: true}}}, ReasonAlone, true},
		{View{Off: ReasonTurnedOff}, ReasonTurnedOff, true},
		{View{Off: ReasonPolicy}, ReasonPolicy, true},
	} {
		b := New(time.Now(), nil, false)
		tc.view.Speaking = true
		b.SetView(time.Now(), &tc.view)
		if o := b.Outbidding(); o.Reason != tc.reason || o.Uncovered != tc.uncovered {
			t.Errorf("%+v gave %+v", tc.view, o)
		}
	}
}

// No dead node keeps any traffic, and all that live share it if they can tell each other anything.
func TestRandomSchedules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSite(rapid.IntRange(2, 6).Draw(t, "nodes"))
		s.muted = rapid.Bool().Draw(t, "muted")
		for _, n := range s.nodes {
			if !s.muted { // With neither messages nor Leases, the clocks must agree.
				n.skew = time.Duration(rapid.IntRange(0, 1e6).Draw(t, "skew")) * time.Second
			}
		}
		for range 30 {
			n := rapid.SampledFrom(s.nodes).Draw(t, "node")
			event := rapid.SampledFrom([]string{"power", "power", "false alarm", "restart", "API"}).Draw(t, "event")
			switch {
			case event == "API":
				s.apiDown = !s.apiDown
			case n.dead:
				s.setDead(n, false)
			case event == "power" && len(s.running()) > 1:
				s.setDead(n, true)
			case event == "false alarm":
				s.notice(n, rapid.SampledFrom(s.nodes).Draw(t, "victim").name)
				s.pass(time.Millisecond)
				s.notice(n)
			case event == "restart":
				n.bidder = New(s.now.Add(n.skew), new(n.bidder.State), true)
			}
			isolated := s.muted && s.apiDown
			pause := time.Duration(rapid.IntRange(0, 3000).Draw(t, "pause")) * time.Millisecond
			if s.muted { // A MED that nobody has heard of is beaten only by a later tick.
				pause += 3 * tick
			}
			s.pass(pause)
			for _, n := range s.nodes {
				if used := strings.Contains(s.best(), n.name); used && n.dead || !used && !n.dead && !isolated {
					t.Fatalf("after %q the router uses nodes %s, and node %s is dead: %t", event, s.best(), n.name, n.dead)
				}
			}
		}
	})
}
