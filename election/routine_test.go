package election

import (
	"slices"
	"testing"
	"time"
)

// The random schedules seldom kill a holder just after a routine change, so each is tried here at many delays.
func TestHolderDiesDuringARoutineChange(t *testing.T) {
	flap := func(s *scenario, n *simNode) {
		n.setCarrier(false)
		s.after(10*ms, func() { n.setCarrier(true) })
	}
	for name, change := range map[string]func(s *scenario, holder *simNode){
		"many new Services":    func(s *scenario, _ *simNode) { s.addVIPsFrom(vip4.Next(), 50) },
		"another Service ends": func(s *scenario, _ *simNode) { s.removeVIP(vip6) },
		"its pod terminates": func(s *scenario, h *simNode) {
			s.setVIP(VIP{Addr: vip4, Nodes: map[string]Preference{h.name: {Tier: 1}}})
		},
		"it is drained":         func(_ *scenario, h *simNode) { h.setNode(Node{Drained: true}) },
		"its agent restarts":    func(_ *scenario, h *simNode) { h.kill(); h.start() },
		"a standby restarts":    func(s *scenario, _ *simNode) { s.a.kill(); s.a.start() },
		"its link flaps":        flap,
		"a standby's does":      func(s *scenario, _ *simNode) { flap(s, s.a) },
		"the address is erased": func(_ *scenario, h *simNode) { delete(h.kernel, vip4) },
		"the API server stops":  func(s *scenario, _ *simNode) { s.setAPIDown(true) },
	} {
		t.Run(name, func(t *testing.T) {
			for i := range 20 {
				s := newScenario(t, 2+i%2).serve(VIP{Addr: vip6}).serve(VIP{Addr: vip4})
				holder := s.holders(vip4)[0]
				change(s, holder)
				s.advance(time.Duration(i) * 17 * ms)
				if now := s.holders(vip4); len(now) > 0 {
					holder = now[0]
				}
				holder.powerOff()
				if gap := s.until(time.Second, func() bool { return slices.Contains(s.holders(vip4), s.client[vip4]) }); gap > 250*ms {
					t.Fatalf("the client waited %v", gap)
				}
			}
		})
	}
}
