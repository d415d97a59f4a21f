package election

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"
)

// TestControlPlaneUnderSingleFaults holds both of the API server's addresses to the promises of any other.
// Each fault is given the IPv4 holder and a node that holds nothing, and must leave a cluster that can fail over.
func TestControlPlaneUnderSingleFaults(t *testing.T) {
	t.Parallel()
	addrs := []netip.Addr{vip4, vip6}
	during := func(s *scenario, fault *bool, d time.Duration) {
		*fault = true
		s.advance(d)
		*fault = false
	}
	replace := func(change func(*simNode)) func(*scenario, *simNode, *simNode) {
		return func(s *scenario, _, idle *simNode) {
			idle.powerOff()
			s.advance(recentPeriod)
			change(idle)
			idle.powerOn()
			s.advance(2 * time.Second)
		}
	}
	for name, tc := range map[string]struct {
		fault func(s *scenario, holder, idle *simNode)
		moves bool
	}{
		"a short freeze":  {fault: func(s *scenario, _, _ *simNode) { during(s, &s.frozen, 300*ms) }},
		"a long freeze":   {fault: func(s *scenario, _, _ *simNode) { during(s, &s.frozen, 90*time.Second) }},
		"a deaf standby":  {fault: func(s *scenario, _, idle *simNode) { during(s, &idle.deaf, 90*time.Second) }},
		"a paused holder": {fault: func(s *scenario, holder, _ *simNode) { holder.stall(recentPeriod); s.advance(recentPeriod) }},
		"a standby unplugged": {fault: func(s *scenario, _, idle *simNode) {
			idle.setCarrier(false)
			s.advance(recentPeriod)
			idle.setCarrier(true)
		}},
		"a reboot":      {fault: replace(func(*simNode) {})},
		"a new MAC":     {fault: replace(func(n *simNode) { n.mac[4] = 7 })},
		"a new name":    {fault: replace(func(n *simNode) { n.name, n.lease = "node-new", nil })},
		"a new address": {fault: replace(func(n *simNode) { n.addrs[0] = netip.MustParsePrefix("192.0.0.99/16") })},
		"a deaf holder": {moves: true, fault: func(s *scenario, holder, _ *simNode) { during(s, &holder.deaf, 10*time.Second) }},
		"a holder that is cut off": {moves: true, fault: func(s *scenario, holder, _ *simNode) {
			during(s, &holder.cutOff, 10*time.Second)
		}},
		"a holder that dies while no other agent runs": {moves: true, fault: func(s *scenario, holder, _ *simNode) {
			for _, n := range s.nodes {
				n.kill()
			}
			holder.powerOff()
			s.advance(recentPeriod)
			for _, n := range s.nodes {
				n.start()
			}
			s.advance(time.Second)
		}},
		"an address that lapses": {moves: true, fault: func(s *scenario, holder, _ *simNode) {
			holder.kill()
			s.advance(simLifetime + 10*time.Second)
			holder.start()
		}},
	} {
		for _, nodes := range []int{3, 7} {
			for _, leases := range []bool{false, true} {
				t.Run(fmt.Sprint(name, nodes, leases), func(t *testing.T) {
					s := newScenario(t, nodes, controlNodes, func(s *scenario) {
						s.controlPlane = addrs
						for i, n := range s.nodes {
							n.alone, n.control = !leases, !leases || i < 3
						}
					})
					s.settle(addrs)
					s.setAPIDown(true)
					s.wantPeak("at the start", portLimit)
					s.advance(10 * time.Second)
					s.wantPeak("idle", 3)
					idle := s.nodes[slices.IndexFunc(s.nodes, func(n *simNode) bool { return len(n.kernel) == 0 })]
					tc.fault(s, s.holders(vip4)[0], idle)
					s.advance(time.Second)
					if !s.allServed(addrs) || !tc.moves && len(s.actions(Hold)) > 0 {
						t.Fatalf("after %d claims the holders are %s", len(s.actions(Hold)), s.layout(addrs))
					}
					s.holders(vip4)[0].powerOff()
					if s.advance(500 * ms); !s.allServed(addrs) {
						t.Fatalf("0.5 s after a loss of power the holders are %s", s.layout(addrs))
					}
					s.advance(recentPeriod)
					s.wantPeak("throughout", portLimit)
				})
			}
		}
	}
}
