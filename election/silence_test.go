package election

import (
	"slices"
	"testing"
	"time"
)

func TestNodesThatDiedUnseenAreLost(t *testing.T) {
	s := newScenario(t, 3)
	watch := func(n *simNode) {
		n.agent.WatchPeers(s.time(), true)
		n.nudge()
	}
	want := func(when string, period time.Duration, want ...string) {
		t.Helper()
		s.until(period, func() bool { return len(s.a.agent.Silence().Lost) > 0 })
		if got := s.a.agent.Silence(); !slices.Equal(slices.Compact(got.Lost), want) || len(got.Dead)+len(got.NeverHeard) > 0 {
			t.Fatalf("%s, got %+v, want %v lost", when, got, want)
		}
	}
	for _, n := range s.nodes {
		watch(n)
	}
	want("at the start", 3*time.Second)
	s.frozen = true
	want("while the switch is frozen", 3*time.Second)
	s.frozen = false
	want("after the freeze", 3*time.Second)

	s.a.setCarrier(false)
	s.advance(time.Second)
	s.c.powerOff()
	s.a.setCarrier(true)
	want("after a death while the cable was out", 2*time.Second, "node-c")

	s.a.kill()
	s.a.start()
	watch(s.a)
	want("after a restart", 500*ms, "node-c")
}
