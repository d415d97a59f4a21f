package election

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"
)

func (s *scenario) allHeldOnce(addrs []netip.Addr) bool {
	return !slices.ContainsFunc(addrs, func(a netip.Addr) bool { return len(s.holders(a)) != 1 })
}

// failOver cuts a node's power, and returns how long its VIPs went unanswered.
func (s *scenario) failOver(n *simNode) time.Duration {
	s.t.Helper()
	start, lost := s.now, len(n.kernel)
	s.mark = len(s.log)
	n.powerOff()
	s.advance(2 * time.Second)
	claims := s.actions(Hold)
	if lost == 0 || len(claims) < lost {
		s.t.Fatalf("%d claims for %d VIPs", len(claims), lost)
	}
	return claims[len(claims)-1].at - start
}

func TestFailoverAndProbeBudgetByClusterSize(t *testing.T) {
	t.Parallel()
	for nodes, limit := range map[int]time.Duration{2: 250 * ms, 10: 250 * ms, 25: 500 * ms, 50: time.Second} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			s := newScenario(t, nodes)
			addrs := s.spread(vip4, 2*nodes)
			s.advance(s.a.agent.links[0].cycle())
			for _, n := range s.nodes {
				n.port = port{}
			}
			const seconds = 5
			s.advance(seconds * time.Second)
			busiest := slices.MaxFunc(s.nodes, func(a, b *simNode) int { return a.port.others - b.port.others }).port.others / seconds
			victim := s.holders(vip4)[0]
			// The worst moment to die is just after answering.
			watcher := s.nodes[(slices.Index(s.nodes, victim)+1)%nodes]
			s.advance(watcher.agent.timeOf(watcher.agent.rounds.next).Sub(s.time()) + 15*ms)
			gap := s.failOver(victim)
			t.Logf("%d echo requests and hellos a second, failover in %v", busiest, gap.Round(ms))
			if busiest >= 150 || gap > limit || !s.allHeldOnce(addrs) {
				t.Errorf("want under 150 a second, failover within %v, and one holder each", limit)
			}
		})
	}
}

func TestFiveHundredAddressesOfOneNodeMove(t *testing.T) {
	if gap := moveFiveHundred(t, 0); gap > 400*ms {
		t.Errorf("the last claim came after %v", gap)
	}
}

func TestSlowSuccessorIsNotRaced(t *testing.T) { moveFiveHundred(t, 40*ms) }

// moveFiveHundred fails a node over while node-b's agent runs only once in each lag.
func moveFiveHundred(t *testing.T, lag time.Duration) time.Duration {
	t.Helper()
	s := newScenario(t, 3)
	addrs := s.gatherOn(s.c, vip4, 500)
	for at := time.Duration(0); lag > 0 && at < 1500*ms; at += lag + ms {
		s.after(at, func() { s.b.stall(lag) })
	}
	gap := s.failOver(s.c)
	if !s.allHeldOnce(addrs) || len(s.actions(Hold)) != 500 {
		t.Errorf("%d claims for 500 VIPs", len(s.actions(Hold)))
	}
	return gap
}

func TestAddressesThatLapseOneByOneAreFound(t *testing.T) {
	s := newScenario(t, 2)
	addrs := s.gatherOn(s.b, vip4, 500)
	s.b.kill()
	s.advance(time.Minute)
	for _, addr := range addrs {
		delete(s.b.kernel, addr)
		s.advance(30 * ms)
	}
	wanted := addrs[len(addrs)/2]
	s.clientAsks(wanted)
	s.wantHolder(wanted, s.a, 2500*ms)
	s.settle(addrs)
	s.wantPeak("as addresses lapse", portLimit)
}

func TestStarvedStandbyStillTakesOver(t *testing.T) {
	s := newScenario(t, 2)
	addrs := s.gatherOn(s.b, vip4, 500)
	s.b.powerOff()
	for range 20 {
		s.a.stall(150 * ms)
		s.advance(150 * ms)
	}
	if len(s.a.kernel) != len(addrs) {
		t.Errorf("node-a has taken %d of %d", len(s.a.kernel), len(addrs))
	}
}

func TestPacketLossMovesNothing(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 3).serve(VIP{Addr: vip4}).serve(VIP{Addr: vip6})
	s.loss = 0.05
	for range 1800 {
		s.nodes[s.rand.IntN(3)].stall(s.between(0, 700*ms))
		s.advance(time.Second)
	}
	s.wantMoves()
	if len(s.actions(Release)) > 0 {
		t.Error("a VIP was released")
	}
}

func TestIdleMachineIsQuiet(t *testing.T) {
	s := newScenario(t, 3)
	if wake := s.a.agent.NextWake(); !wake.IsZero() || len(s.a.port.sent)+s.a.port.others > 0 || !s.a.agent.MayStretch() {
		t.Errorf("with no VIP, the machine wakes at %v and has sent %+v", wake, s.a.port)
	}
	s.spread(vip4, 300)
	before := s.a.agent.Revision()
	s.advance(time.Minute)
	if m := s.a.agent; m.Revision() != before || m.reviews.Len() > 2 || m.Overhearing() {
		t.Errorf("idle, the revision went from %d to %d, %d VIPs await a review, and overhearing is %v", before, m.Revision(), m.reviews.Len(), m.Overhearing())
	}
}

// BenchmarkChange shows that one VIP's change, and the rounds around it, cost the
// same however many others there are.
func BenchmarkChange(b *testing.B) {
	for _, vips := range []int{50, 5000} {
		b.Run(fmt.Sprint(vips, " VIPs"), func(b *testing.B) {
			s := newSim(1, 3)
			for _, n := range s.nodes {
				n.powerOn()
			}
			s.advance(time.Second)
			s.addVIPs(vips)
			s.advance(20 * time.Minute)
			s.setAPIDown(true) // The simulated watches cost more than the machine.
			extra := netip.MustParseAddr("192.0.200.1")
			for b.Loop() {
				for _, n := range s.nodes {
					n.agent.SetVIP(s.time(), VIP{Addr: extra})
					n.nudge()
				}
				s.advance(time.Second)
				for _, n := range s.nodes {
					n.agent.RemoveVIP(s.time(), extra)
					n.nudge()
				}
				s.advance(time.Second)
			}
		})
	}
}
