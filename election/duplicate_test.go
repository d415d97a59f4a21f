package election

import (
	"testing"
	"time"
)

// newDuplicate returns a scenario in which node-a has just announced vip4, which another node holds.
func newDuplicate(t *testing.T, nodes int, setup ...func(*scenario)) *scenario {
	s := newScenario(t, nodes, setup...).serve(VIP{Addr: vip4})
	s.a.kernel[vip4] = true
	s.a.agent.Adopt(s.time(), vip4, simLink)
	s.a.nudge()
	s.announce(s.a, vip4)
	return s
}

// keeper waits until the duplicate ends.
func (s *scenario) keeper() *simNode {
	s.until(time.Second, func() bool { return len(s.holders(vip4)) == 1 })
	return s.holders(vip4)[0]
}

func (s *scenario) wantAnswer(within time.Duration) {
	s.t.Helper()
	if gap := s.until(time.Second, func() bool { return len(s.holders(vip4)) > 0 }); gap > within {
		s.t.Errorf("nobody answered for %v", gap)
	}
}

func TestRivalsThatLetGoTogetherClaimAgainAtOnce(t *testing.T) {
	for name, nodes := range map[string]int{"alone": 2, "beside a standby": 3} {
		t.Run(name, func(t *testing.T) {
			s := newDuplicate(t, nodes, withoutHellos)
			// Each stalls once it has found the other, and both resume when their patience is spent.
			s.announce(s.holders(vip4)[1], vip4)
			resume := s.now + 2*time.Second
			for s.now < resume {
				for _, n := range s.holders(vip4) {
					if n.running() && n.agent.Machine.vips[vip4].active.finalCheck {
						n.stall(resume - s.now)
					}
				}
				s.advance(ms / 20)
			}
			s.until(10*ms, func() bool { return len(s.holders(vip4)) == 0 })
			if releases := s.actions(Release); len(releases) != 2 {
				t.Fatalf("the rivals did not both let go: %v", releases)
			}
			s.wantAnswer(300 * ms)
			s.advance(2 * time.Second)
			s.wantMoves(HolderLetGo)
		})
	}
}

func TestKeeperDiesAsADuplicateEnds(t *testing.T) {
	for delay := 0 * ms; delay < 40*ms; delay += 8 * ms {
		s := newDuplicate(t, 10)
		keeper := s.keeper()
		s.advance(delay)
		keeper.powerOff()
		s.wantAnswer(210 * ms)
		if move := s.actions(Hold)[0]; move.Reason != HolderSilent {
			t.Errorf("the move is reported as %+v", move.Action)
		}
	}
}

func TestKeeperHasTimeToPutARemovedVIPBack(t *testing.T) {
	s := newDuplicate(t, 2)
	keeper := s.keeper()
	s.advance(100 * ms)
	delete(keeper.kernel, vip4)
	s.advance(600 * ms)
	keeper.kernel[vip4] = true
	s.advance(time.Second)
	s.wantMoves()
}
