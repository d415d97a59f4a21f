package election

import (
	"net/netip"
	"slices"
	"testing"
	"time"
)

// scenario is a simulation that a test drives by hand.
type scenario struct {
	*sim
	t       *testing.T
	a, b, c *simNode
	mark    int // Where in the log wantMoves starts.
}

// newScenario boots a cluster. Each setup function may change it first.
func newScenario(t *testing.T, nodes int, setup ...func(*scenario)) *scenario {
	t.Helper()
	s := &scenario{sim: newSim(1, nodes), t: t}
	s.a, s.b, s.c = s.nodes[0], s.nodes[min(1, nodes-1)], s.nodes[min(2, nodes-1)]
	t.Cleanup(func() {
		if t.Failed() || s.violation != "" {
			t.Error("\n" + s.recentTrace())
		}
	})
	for _, f := range setup {
		f(s)
	}
	for _, n := range s.nodes {
		n.powerOn()
	}
	s.advance(simLease)
	return s
}

// serve creates a VIP and lets things settle.
func (s *scenario) serve(v VIP) *scenario {
	s.setVIP(v)
	s.advance(recentPeriod)
	s.mark = len(s.log)
	return s
}

func (s *scenario) holds(n *simNode, addr netip.Addr) bool {
	return slices.Equal(s.holders(addr), []*simNode{n})
}

// wantHolder waits for n to be the only holder, and for the client to know.
func (s *scenario) wantHolder(addr netip.Addr, n *simNode, within time.Duration) {
	s.t.Helper()
	if s.until(within, func() bool { return s.holds(n, addr) && s.client[addr] == n }) > within {
		s.t.Fatalf("after %v, %s is held by %v and the client sends to %v; want %s", within, addr, s.holders(addr), s.client[addr], n)
	}
}

func (s *scenario) actions(kind Kind) []record {
	return slices.DeleteFunc(slices.Clone(s.log[s.mark:]), func(r record) bool { return r.Kind != kind })
}

// wantMoves checks the causes of the claims since the last call.
func (s *scenario) wantMoves(want ...Reason) {
	s.t.Helper()
	var got []Reason
	for _, r := range s.actions(Hold) {
		got = append(got, r.Reason)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("claims for %v, want %v", got, want)
	}
	s.mark = len(s.log)
}

// wantHandOver checks that a change moves vip4 without a moment of no holder.
func (s *scenario) wantHandOver(to *simNode, why Reason, change func()) {
	s.t.Helper()
	s.onChange = func(record) {
		if len(s.holders(vip4)) == 0 {
			s.t.Error("nobody answers during the hand-over")
		}
	}
	change()
	s.wantHolder(vip4, to, 100*ms)
	s.advance(2 * time.Second)
	s.onChange = nil
	s.wantMoves(why)
}

func (s *scenario) wantMode(n *simNode, want Mode) {
	s.t.Helper()
	if got := n.agent.Subnets()[0].Mode; got != want || n.lease.Subnets[0].Mode != want {
		s.t.Errorf("%s is in mode %s and its Lease says %s, want %s", n, got, n.lease.Subnets[0].Mode, want)
	}
	if got := n.agent.MayStretch(); got != (want == Wire) {
		s.t.Errorf("%s in mode %s: MayStretch is %v", n, want, got)
	}
}

func onlyOn(tiers map[string]int) VIP {
	v := VIP{Addr: vip4, Nodes: map[string]Preference{}, Others: Preference{Barred: true}}
	for node, tier := range tiers {
		v.Nodes[node] = Preference{Tier: tier}
	}
	return v
}
