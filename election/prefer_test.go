package election

import (
	"testing"
	"time"
)

func wishing(prefs map[string]Preference) VIP { return VIP{Addr: vip4, Nodes: prefs} }

func TestCordonsAndWishesMoveWithoutAGap(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	set := func(prefs map[string]Preference) func() { return func() { s.setVIP(wishing(prefs)) } }
	stays := func(prefs map[string]Preference) {
		t.Helper()
		set(prefs)()
		s.advance(simLease)
		s.wantMoves()
	}
	s.wantHandOver(s.b, Cordoned, set(map[string]Preference{"node-c": {Cordoned: true}}))
	stays(nil)
	stays(map[string]Preference{"node-a": {Weight: 1, Due: DueAtHome}})
	stays(map[string]Preference{"node-a": {Weight: 1, Preempts: true}})
	s.wantHandOver(s.a, Preferred, set(map[string]Preference{"node-a": {Weight: 1, Preempts: true, Due: DueByWeight}}))
	stays(map[string]Preference{"node-a": {Weight: 2, Preempts: true}, "node-b": {Weight: 1, Preempts: true, Due: DueByWeight}})
	stays(map[string]Preference{"node-c": {Home: true, Preempts: true, Due: DueByWeight}})
	s.wantHandOver(s.c, Rebalanced, set(map[string]Preference{"node-c": {Home: true, Preempts: true, Due: DueAtHome}}))
	stays(nil)
}

// One node hears of a change long before the others. That may cost a moment's duplicate, but no second move.
func TestALateViewBouncesNothing(t *testing.T) {
	for why, prefs := range map[Reason]map[string]Preference{
		Cordoned:   {"node-c": {Cordoned: true}, "node-a": {Cordoned: true}},
		Preferred:  {"node-b": {Weight: 1, Preempts: true, Due: DueByWeight}},
		Rebalanced: {"node-b": {Home: true, Preempts: true, Due: DueAtHome}},
	} {
		t.Run(string(why), func(t *testing.T) {
			s := newScenario(t, 3).serve(VIP{Addr: vip4})
			s.a.apiCut, s.c.apiCut = true, true
			s.setVIP(wishing(prefs))
			s.wantHolder(vip4, s.b, time.Second)
			s.advance(2 * simLease)
			s.a.apiCut, s.c.apiCut = false, false
			s.advance(2 * simLease)
			s.wantHolder(vip4, s.b, 0)
			s.wantMoves(why)
		})
	}
}

func TestAPreferredNodeThatWasAwayYields(t *testing.T) {
	for name, setAway := range map[string]func(*simNode, bool){
		"cut off":   func(n *simNode, away bool) { n.cutOff = away },
		"unplugged": func(n *simNode, away bool) { n.setCarrier(!away) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, 3).serve(wishing(map[string]Preference{"node-a": {Weight: 1, Preempts: true}}))
			s.wantHolder(vip4, s.a, 0)
			for range 3 {
				setAway(s.a, true)
				s.advance(3 * time.Second)
				setAway(s.a, false)
				s.advance(3 * time.Second)
				s.wantHolder(vip4, s.c, 0)
				if at := s.a.agent.CutOffAt(); s.time().Sub(at) > 3*time.Second {
					t.Errorf("CutOffAt is %v ago", s.time().Sub(at))
				}
			}
			s.wantMoves(HolderSilent)
		})
	}
}

func TestStoppedNamesDeadNodesAndDeadAgents(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.a.powerOff()
	s.b.kill()
	s.advance(quietAfter + time.Second)
	if got := s.c.agent.Stopped(); len(got) != 2 {
		t.Errorf("got %v, want node-a and node-b", got)
	}
}
