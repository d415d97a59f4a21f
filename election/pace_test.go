package election

import (
	"fmt"
	"testing"
	"time"
)

func keepingConnections(s *scenario) { s.kept = true }

// pause stops a node's whole machine, which loses what is sent to it meanwhile.
func (s *scenario) pause(n *simNode, d time.Duration) {
	n.cutOff = true
	n.stall(d)
	s.advance(d)
	n.cutOff = false
}

func TestWatchIsQuickOnlyWhereAMistakeCostsNothing(t *testing.T) {
	chosenInterval := func(s *scenario) {
		for _, n := range s.nodes {
			n.settings.MayHurry = false
		}
	}
	for name, tc := range map[string]struct {
		setup        []func(*scenario)
		pause, worst time.Duration
	}{
		"connections are kept":     {[]func(*scenario){keepingConnections}, 50 * ms, 122 * ms},
		"they are not":             {nil, 79 * ms, 195 * ms},
		"the user chose the pace":  {[]func(*scenario){keepingConnections, chosenInterval}, 79 * ms, 195 * ms},
		"the API server's address": {[]func(*scenario){keepingConnections, controlNodes}, 110 * ms, 190 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			for offset := time.Duration(0); offset < 100*ms; offset += 7 * ms {
				s := newScenario(t, 3, tc.setup...)
				s.mark = len(s.log)
				if len(s.controlPlane) == 0 {
					s.serve(VIP{Addr: vip4})
				}
				s.advance(offset)
				s.pause(s.c, tc.pause)
				s.advance(2*roundTripMemory + time.Second)
				s.wantMoves()
				s.c.powerOff()
				s.wantHolder(vip4, s.b, tc.worst)
			}
		})
	}
}

func TestJitterAndLossMoveNothing(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{2, 3} {
		for _, jitter := range []time.Duration{0, 30 * ms} {
			t.Run(fmt.Sprint(nodes, " nodes, ", jitter), func(t *testing.T) {
				s := newScenario(t, nodes, keepingConnections).serve(VIP{Addr: vip4}).serve(VIP{Addr: vip6})
				s.loss, s.jitter, s.a.port = 0.05, jitter, port{}
				const seconds = 1800
				for range seconds {
					s.nodes[s.rand.IntN(nodes)].stall(s.between(0, 100*ms))
					s.advance(time.Second)
				}
				s.wantMoves()
				if rate := len(s.a.port.sent) / seconds; rate >= 3 {
					t.Errorf("node-a sends %d ARP frames a second", rate)
				}
				if gap := s.failOver(s.holders(vip4)[0]); gap > 500*ms {
					t.Errorf("a failover takes %v", gap)
				}
			})
		}
	}
}
