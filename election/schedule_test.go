package election

import (
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"purelb/internal/base"
)

var (
	seedFlag      = flag.Uint64("seed", 0, "run only the schedule with this seed, and print its trace")
	schedulesFlag = flag.Uint64("schedules", 1000, "how many random schedules to run")
)

// schedule is one seeded run. A storm of overlapping faults comes first, under
// the checks that must hold at all times. Once it is over, single faults check
// the timed promises from whatever state the storm left the machines in.
type schedule struct {
	*sim
	seed uint64
	// together is since when two nodes have been able to hear each other, and
	// doubled since when both have also had one VIP and a running agent.
	together map[[2]*simNode]time.Duration
	doubled  map[duplicateKey]time.Duration
	heldAt   map[netip.Addr]time.Duration
	// claimant is the last node that claimed each VIP, unless it has given the VIP up.
	claimant map[netip.Addr]*simNode
	// broadcastsLostAt is when they last were.
	broadcastsLostAt time.Duration
}

type duplicateKey struct {
	addr netip.Addr
	a, b *simNode
}

func newSchedule(seed uint64) *schedule {
	s := &schedule{
		sim:      newSim(seed, 1+int(seed%7)),
		seed:     seed,
		together: map[[2]*simNode]time.Duration{},
		doubled:  map[duplicateKey]time.Duration{},
		heldAt:   map[netip.Addr]time.Duration{},

		claimant:         map[netip.Addr]*simNode{},
		broadcastsLostAt: -time.Hour,
	}
	s.policer = []int{0, 15, 100}[seed%3]
	s.kept = seed%5 < 2
	s.onChange = s.checkAction
	return s
}

func (s *schedule) run() {
	switch s.seed % 11 {
	case 0, 1:
		s.takeAddressesFrom(s.nodes...)
	case 2:
		s.takeAddressesFrom(s.nodes[:len(s.nodes)/2]...)
	}
	for _, n := range s.nodes {
		n.skew = s.between(-time.Hour, time.Hour)
		s.after(s.between(0, 300*ms), n.powerOn)
	}
	s.setVIP(VIP{Addr: vip4})
	s.setVIP(VIP{Addr: vip6})
	s.pass(s.between(100*ms, time.Second))
	for range 2 + s.rand.IntN(9) {
		s.fault()
		s.pass(s.between(0, time.Second))
	}
	s.calm()
	s.wantOneHolder("once faults stop")
	if s.rand.IntN(2) == 0 {
		s.setAPIDown(true)
	}
	s.restartAgents()
	s.loseHolder()
}

// pass advances the clock, and watches for duplicates meanwhile.
func (s *schedule) pass(d time.Duration) {
	for end := s.now + d; s.now < end && s.violation == ""; {
		s.checkDuplicates()
		s.advance(min(50*ms, end-s.now))
	}
}

// undo ends a fault after a while, unless the storm is over by then.
func (s *schedule) undo(what func()) {
	s.after(s.between(20*ms, 2500*ms), func() { what(); s.checkDuplicates() })
}

func (s *schedule) anyNode() *simNode { return s.nodes[s.rand.IntN(len(s.nodes))] }

func (s *schedule) fault() {
	n := s.anyNode()
	if holders := s.holders(vip4); len(holders) > 0 && s.rand.IntN(2) == 0 {
		n = holders[0]
	}
	faults := []func(*simNode){
		func(n *simNode) { n.powerOff(); s.undo(n.powerOn) },
		func(n *simNode) { n.kill(); s.undo(n.start) },
		func(n *simNode) { n.kill(); n.state = nil; s.undo(n.start) },
		func(n *simNode) { n.stall(s.between(10*ms, 2500*ms)) },
		func(n *simNode) { n.setCarrier(false); s.undo(func() { n.setCarrier(true) }) },
		func(n *simNode) { s.toggle(&n.cutOff, n.name+" cut off from the LAN") },
		func(n *simNode) { s.toggle(&n.apiCut, n.name+" cut off from the API") },
		func(*simNode) { s.toggle(&s.apiDown, "API server down") },
		func(*simNode) { s.toggle(&s.noHints, "announcements lost") },
		func(*simNode) { s.toggle(&s.noBroadcasts, "broadcasts lost") },
		func(*simNode) { s.toggle(&s.frozen, "the switch frozen") },
		func(n *simNode) { s.toggle(&n.deaf, n.name+" deaf") },
		func(n *simNode) { s.toggle(&n.dropsEcho, n.name+" dropping echo") },
		s.partition, s.lose, s.changeNode, s.changeService,
	}
	faults[s.rand.IntN(len(faults))](n)
	s.checkDuplicates()
}

func (s *schedule) toggle(fault *bool, name string) {
	set := func(on bool) { *fault = on; s.note("%s: %v", name, on); s.publish() }
	set(true)
	s.undo(func() { set(false) })
}

// partition stops packets from n's side to the other, and perhaps back.
func (s *schedule) partition(n *simNode) {
	side := slices.DeleteFunc(slices.Clone(s.nodes), func(o *simNode) bool { return o != n && s.rand.IntN(3) > 0 })
	twoWay := s.rand.IntN(2) == 0
	s.note("partition from %v, two-way: %v", side, twoWay)
	for _, a := range side {
		for _, b := range s.nodes {
			if !slices.Contains(side, b) {
				s.blocked[[2]*simNode{a, b}] = true
				s.blocked[[2]*simNode{b, a}] = s.blocked[[2]*simNode{b, a}] || twoWay
			}
		}
	}
	s.undo(func() { s.note("partitions heal"); clear(s.blocked) })
}

func (s *schedule) lose(*simNode) {
	s.loss = []float64{0.05, 0.05, 0.3}[s.rand.IntN(3)]
	s.note("%v of packets lost", s.loss)
	s.undo(func() { s.note("no more loss"); s.loss = 0 })
}

func (s *schedule) changeNode(n *simNode) {
	if !s.apiDown {
		n.setNode([]Node{{Drained: true}, {Excluded: true}, {NotReady: true}, {Deleted: true}}[s.rand.IntN(4)])
		s.undo(func() { n.setNode(Node{}) })
	}
}

func (s *schedule) changeService(n *simNode) {
	if s.apiDown {
		return
	}
	v := VIP{Addr: []netip.Addr{vip4, vip6, vip4.Next()}[s.rand.IntN(3)]}
	switch s.rand.IntN(4) {
	case 0:
		s.removeVIP(v.Addr)
		s.undo(func() { s.setVIP(v) })
		return
	case 1: // The Local policy, with a terminating pod and a ready one.
		v.Others.Barred = true
		v.Nodes = map[string]Preference{s.anyNode().name: {Tier: 1}}
		v.Nodes[n.name] = Preference{}
	case 2:
		v.Nodes = map[string]Preference{n.name: {Weight: 10}}
	}
	s.setVIP(v)
}

// calm lets every fault end, and every agent reach the API server again.
func (s *schedule) calm() {
	s.pass(2500 * ms)
	s.note("the storm is over")
	s.pass(2500 * ms)
	// A node waits for word from the API before it calls a recent rival unfit.
	for end := s.now + simLease; s.now < end && s.misplaced() != "" && s.violation == ""; {
		s.pass(time.Second)
	}
}

// misplaced describes a VIP that has not exactly one holder, of the best tier.
func (s *schedule) misplaced() string {
	for _, v := range s.vips {
		holders := s.holders(v.Addr)
		if len(holders) != 1 {
			return fmt.Sprintf("%s is held by %v", v.Addr, holders)
		}
		if pref, listed := v.Nodes[holders[0].name]; v.Others.Barred && (!listed || pref.Tier > 0) {
			return fmt.Sprintf("%s is held by %v, which has no ready endpoint", v.Addr, holders)
		}
	}
	return ""
}

func (s *schedule) wantOneHolder(when string) {
	if problem := s.misplaced(); problem != "" {
		s.fail("%s, %s", when, problem)
	}
}

// restartAgents checks P6.
func (s *schedule) restartAgents() {
	s.pass(200 * ms)
	from := len(s.log)
	for _, n := range s.nodes {
		if s.rand.IntN(2) == 0 {
			n.kill()
			s.after(s.between(ms, 400*ms), n.start)
		}
	}
	s.pass(time.Second)
	for _, r := range s.log[from:] {
		if r.Kind == Hold || r.Kind == Release {
			s.fail("P6: restarting agents moved %s", r.Addr)
		}
	}
}

// loseHolder checks P4, and P5 if the API server is down.
func (s *schedule) loseHolder() {
	i := slices.IndexFunc(s.vips, func(v VIP) bool { return !v.Others.Barred })
	if i < 0 || len(s.nodes) == 1 || s.violation != "" {
		return
	}
	addr := s.vips[i].Addr
	if !s.apiDown && s.rand.IntN(2) == 0 { // As when a pod starts: the standbys check the VIP out of turn.
		changed := s.vips[i]
		changed.Others.Weight++
		s.after(s.between(0, 50*ms), func() { s.setVIP(changed) })
		s.pass(s.between(0, 50*ms))
	}
	if holder := s.holders(addr)[0]; s.rand.IntN(2) == 0 {
		holder.powerOff()
	} else {
		holder.setCarrier(false)
	}
	s.pass(500 * ms)
	if holders := s.holders(addr); len(holders) == 0 || !slices.Contains(holders, s.client[addr]) {
		s.fail("P4: after 0.5 s %s is held by %v, and the client sends to %v", addr, holders, s.client[addr])
	}
}

// checkDuplicates checks P3. Lost packets stop the clock: the nodes cannot
// quite hear each other.
func (s *schedule) checkDuplicates() {
	if s.noBroadcasts {
		s.broadcastsLostAt = s.now
	}
	for i, a := range s.nodes {
		for _, b := range s.nodes[:i] {
			hear := s.passes(a, b) && s.passes(b, a) && s.loss == 0
			track(s.together, [2]*simNode{a, b}, hear, s.now)
			for _, v := range slices.Concat(s.vips, base.Map(s.controlPlane, func(addr netip.Addr) VIP { return VIP{Addr: addr} })) {
				key := duplicateKey{v.Addr, a, b}
				both := a.has(v.Addr) && b.has(v.Addr) && hear && a.knows(v.Addr, b) && b.knows(v.Addr, a)
				if (both || len(s.doubled) > 0) && track(s.doubled, key, both, s.now) > time.Second {
					s.fail("P3: %s and %s have both held %s for over 1 s", a, b, v.Addr)
				}
			}
		}
	}
}

// knows reports whether a node has a running agent that has heard of addr and of a peer. One
// that has lost its state file has not, until it reaches the API server.
func (n *simNode) knows(addr netip.Addr, peer *simNode) bool {
	return n.running() && n.agent.vips[addr] && n.agent.members[peer.name] != nil
}

// track returns for how long a condition has held.
func track[K comparable](since map[K]time.Duration, key K, holds bool, now time.Duration) time.Duration {
	if !holds {
		delete(since, key)
		return 0
	}
	if _, ok := since[key]; !ok {
		since[key] = now
	}
	return now - since[key]
}

// checkAction checks P6: nobody takes a VIP for free that a node in earshot holds.
func (s *schedule) checkAction(r record) {
	before := s.claimant[r.Addr]
	if r.Kind == Release && r.node == before && r.Reason != noSubnet {
		delete(s.claimant, r.Addr)
	}
	if r.Kind != Hold {
		return
	}
	s.claimant[r.Addr] = r.node
	settled := s.now-s.heldAt[r.Addr] > 100*ms // Else two claims crossed, which P3 covers.
	s.heldAt[r.Addr] = s.now
	// A node that does not know a peer, or gets no hellos from it, finds its addresses by broadcast alone.
	if !settled || s.now-s.broadcastsLostAt < time.Second || r.Reason != unclaimed && r.Reason != HolderSilent && r.Reason != HolderLetGo {
		return
	}
	for _, other := range s.holders(r.Addr) {
		if !other.running() && before != nil && before != other {
			continue // It was a duplicate already, and no agent there could end that.
		}
		for _, pair := range [][2]*simNode{{r.node, other}, {other, r.node}} {
			if since, ok := s.together[pair]; ok && s.now-since > 200*ms {
				s.fail("P6: %s took %s from %s, which was answering", r.node, r.Addr, other)
			}
		}
	}
}

func TestRandomSchedules(t *testing.T) {
	t.Parallel()
	if *seedFlag != 0 {
		s := newSchedule(*seedFlag)
		s.run()
		if t.Log("\n" + s.recentTrace()); s.violation != "" {
			t.Fail()
		}
		return
	}
	for seed := uint64(1); seed <= *schedulesFlag; seed++ {
		s := newSchedule(seed)
		if s.run(); s.violation != "" {
			t.Fatalf("seed %d (go test ./election -run RandomSchedules -seed %d):\n%s", seed, seed, s.recentTrace())
		}
	}
}

func TestSchedulesRepeat(t *testing.T) {
	for seed := uint64(1); seed <= 14; seed++ {
		a, b := newSchedule(seed), newSchedule(seed)
		a.run()
		if b.run(); !slices.Equal(a.trace, b.trace) {
			t.Fatalf("seed %d ran differently:\n%s\n\nand then:\n%s", seed, a.recentTrace(), b.recentTrace())
		}
	}
}

// The schedules prove something only if they fail a machine that lacks a rule.
func TestSchedulesCatchMutations(t *testing.T) {
	for name, tc := range map[string]struct {
		mutate  func(*sim)
		promise string
	}{
		"no probe before a claim": {func(s *sim) { s.noProbeBeforeClaim = true }, "P6"},
		"no duplicate rule":       {func(s *sim) { s.noDuplicateRule = true }, "P3"},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := uint64(1); seed <= 100; seed++ {
				s := newSchedule(seed)
				tc.mutate(s.sim)
				if s.run(); strings.HasPrefix(s.violation, tc.promise) {
					t.Logf("seed %d: %s", seed, s.violation)
					return
				}
			}
			t.Errorf("100 schedules found no breach of %s", tc.promise)
		})
	}
}
