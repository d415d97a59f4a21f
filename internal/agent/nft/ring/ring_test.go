package ring

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// sim runs real Rings on a simulated link and clock. Nodes are named by one letter, which is also their last byte.
type sim struct {
	t     rapid.TB
	now   time.Time
	names string
	// agents lacks the nodes whose agent is stopped or has no ring.
	agents   map[byte]*Ring
	disabled map[byte]bool
	silent   map[byte]time.Time
	// guarded nodes' ports drop frames with a foreign source.
	guarded map[byte]bool
	lose    func() bool
	// tests and sent count each node's test frames, and all its frames.
	tests, sent map[byte]int
}

func addrOf(name byte) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, name}) }

func newSim(t rapid.TB, names string) *sim {
	s := &sim{
		t: t, now: time.Unix(1e9, 0), names: names, agents: map[byte]*Ring{}, disabled: map[byte]bool{}, silent: map[byte]time.Time{},
		guarded: map[byte]bool{}, lose: func() bool { return false }, tests: map[byte]int{}, sent: map[byte]int{},
	}
	for _, name := range []byte(names) {
		s.start(name)
	}
	return s
}

func (s *sim) start(name byte) {
	s.agents[name] = New(string(name), uint32(s.now.UnixMilli()))
	s.tellPeers()
}

func (s *sim) tellPeers() {
	for name, r := range s.agents {
		var peers []Peer
		for _, other := range []byte(s.names) {
			if other != name {
				peers = append(peers, Peer{Node: string(other), MAC: [6]byte{5: other}, Addr: addrOf(other), Local: addrOf(name), SilentSince: s.silent[other]})
			}
		}
		r.SetPeers(s.now, peers)
	}
}

func (s *sim) powerOff(name byte) {
	delete(s.agents, name)
	s.silent[name] = s.now
	s.tellPeers()
}

func (s *sim) powerOn(name byte) {
	delete(s.silent, name)
	s.tellPeers()
}

// run steps a node only when it has had a message or has asked for it, as the real loop does.
func (s *sim) run(period time.Duration) {
	end, due := s.now.Add(period), []byte(s.names)
	for steps := 0; ; steps++ {
		if steps > 1e5 {
			s.t.Fatalf("the nodes never come to rest")
		}
		if len(due) > 0 {
			due = append(due[1:], s.step(due[0])...)
			continue
		}
		next := end
		for _, r := range s.agents {
			if at := r.NextStep(s.now); !at.IsZero() && at.Before(next) {
				next = at
			}
		}
		if s.now.Equal(end) {
			return
		}
		s.now, due = next, []byte(s.names)
	}
}

func (s *sim) step(name byte) (receivers []byte) {
	if s.agents[name] == nil {
		return nil
	}
	for _, m := range s.agents[name].Step(s.now, !s.disabled[name]) {
		s.sent[name]++
		foreign := m.from != addrOf(name)
		if foreign {
			s.tests[name]++
		}
		to := m.MAC[5]
		received, ok := parseEcho(m.packet()[ipv4HeaderLength:])
		if ok && s.agents[to] != nil && !s.lose() && (!foreign || !s.guarded[name]) {
			received.MAC = [6]byte{5: name}
			s.agents[to].Receive(s.now, received)
			receivers = append(receivers, to)
		}
	}
	return receivers
}

func (s *sim) members(name byte) string {
	var names []byte
	for _, addr := range s.agents[name].Members() {
		names = append(names, addr.As4()[3])
	}
	return string(names)
}

// wantRing checks that the named nodes form a ring in that order, and that no other running node passes packets.
func (s *sim) wantRing(ring string) {
	s.t.Helper()
	for name := range s.agents {
		want := ""
		if before, after, isMember := strings.Cut(ring, string(name)); isMember {
			want = after + before
		}
		if got := s.members(name); got != want {
			s.t.Fatalf("%c passes packets along %q, want %q", name, got, want)
		}
	}
}

func (s *sim) wantProblem(name byte, words string) {
	s.t.Helper()
	if got := s.agents[name].Problem(); !strings.Contains(got, words) || (got == "") != (words == "") {
		s.t.Fatalf("%c reports %q, want %q", name, got, words)
	}
}

func TestARingFormsAtOnceAndIsThenNearlySilent(t *testing.T) {
	s := newSim(t, "abcd")
	s.run(0)
	s.wantRing("abcd")
	s.sent, s.tests = map[byte]int{}, map[byte]int{}
	s.run(time.Hour)
	s.wantRing("abcd")
	s.wantProblem('a', "")
	if s.tests['a'] > 6 || s.sent['a'] > 400 {
		t.Errorf("in an hour a node sent %d frames, %d of them with a foreign source", s.sent['a'], s.tests['a'])
	}
}

func TestASilentNodeStaysForASecond(t *testing.T) {
	s := newSim(t, "abc")
	s.run(time.Minute)
	s.powerOff('b')
	s.run(grace - time.Millisecond)
	s.wantRing("abc")
	s.run(time.Millisecond)
	s.wantRing("ac")
	s.wantProblem('a', "")

	s.powerOn('b') // Its kernel answers long before it has rules.
	s.run(time.Minute)
	s.wantRing("ac")
	s.start('b')
	s.run(0)
	s.wantRing("abc")
}

func TestARestartChangesNoRingAndTestsNoPath(t *testing.T) {
	s := newSim(t, "abc")
	s.run(time.Second)
	before := s.agents['b'].Members()
	delete(s.agents, 'b')
	s.run(Lapse / 2)
	s.wantRing("abc")
	delete(s.agents, 'c')
	s.start('b')
	s.agents['b'].Resume(s.now, func(addr netip.Addr) bool { return slices.Contains(before, addr) })
	s.tests['b'] = 0
	s.run(time.Minute)
	s.wantRing("abc")
	if s.tests['b'] > 0 {
		t.Errorf("b sent %d test frames", s.tests['b'])
	}
	s.run(Lapse)
	s.wantRing("ab")
}

func TestANodeThatCannotPassAroundADeadOneIsLeftOut(t *testing.T) {
	for _, tc := range []struct {
		name, stopped string
		dies          byte
		meanwhile     func(*sim)
		want          string
	}{
		{name: "its next member dies", stopped: "b", dies: 'c', want: "ade"},
		{name: "two agents in a row are stopped", stopped: "bc", dies: 'd', want: "ae"},
		{name: "another member dies", stopped: "b", dies: 'd', want: "abce"},
		{name: "the dead one returns", stopped: "b", dies: 'c', want: "abcde", meanwhile: func(s *sim) { s.powerOn('c'); s.start('c') }},
		{name: "its agent returns", stopped: "b", dies: 'c', want: "abde", meanwhile: func(s *sim) {
			s.start('b')
			s.agents['b'].Resume(s.now, func(netip.Addr) bool { return true })
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newSim(t, "abcde")
			s.run(time.Second)
			for _, name := range []byte(tc.stopped) {
				delete(s.agents, name)
			}
			s.run(2 * time.Minute)
			s.powerOff(tc.dies)
			s.run(5 * time.Second)
			s.wantRing(strings.ReplaceAll(s.names, string(tc.dies), ""))
			if tc.meanwhile != nil {
				tc.meanwhile(s)
			}
			for _, wait := range []time.Duration{16 * time.Second, 5 * time.Minute} {
				if s.run(wait); "a"+s.members('a') != tc.want {
					t.Fatalf("after %v more, a passes packets along %q, want the ring %q", wait, s.members('a'), tc.want)
				}
			}
		})
	}
}

func TestAnAgentWithoutARingIsLeftOutAndGetsNoTestFrame(t *testing.T) {
	s := newSim(t, "ab")
	delete(s.agents, 'b')
	s.run(joinWait)
	s.wantRing("")
	s.wantProblem('a', "b does not answer")
	if s.run(time.Hour); s.tests['a'] > 0 || s.agents['a'].Joining(s.now) {
		t.Errorf("a sent %d test frames, and joining is %t", s.tests['a'], s.agents['a'].Joining(s.now))
	}
}

func TestAGuardedPortGetsFewViolations(t *testing.T) {
	s := newSim(t, "abcdef")
	s.guarded['b'] = true
	s.run(time.Second)
	s.wantRing("acdef")
	s.wantProblem('b', "the network drops")
	s.wantProblem('a', "")
	if s.run(time.Hour); s.tests['b'] != 2*testsPerVerdict {
		t.Errorf("in an hour b sent %d test frames", s.tests['b'])
	}
	s.guarded['b'] = false
	s.run(time.Hour)
	s.wantRing("abcdef")
}

func TestAGuardThatComesLaterIsFoundWhenPacketsArePassed(t *testing.T) {
	s := newSim(t, "abc")
	s.run(time.Minute)
	s.guarded['a'] = true
	s.agents['a'].PacketsPassed()
	s.run(testsPerVerdict * firstRetry)
	s.wantRing("bc")
}

func TestWhateverHappensTheLivingAgreeInTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSim(t, "abcde")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		s.lose = func() bool { return random.IntN(5) == 0 }
		aNode := rapid.SampledFrom([]byte(s.names))
		t.Repeat(map[string]func(*rapid.T){
			"power off": func(t *rapid.T) { s.powerOff(aNode.Draw(t, "node")) },
			"boot":      func(t *rapid.T) { name := aNode.Draw(t, "node"); s.powerOn(name); s.start(name) },
			"switch":    func(t *rapid.T) { name := aNode.Draw(t, "node"); s.disabled[name] = !s.disabled[name] },
			"wait":      func(t *rapid.T) { s.run(time.Duration(rapid.IntRange(1, 3000).Draw(t, "ms")) * time.Millisecond) },
		})
		s.lose = func() bool { return false }
		s.run(laterRetests + 2*refresh) // Loss may have made a path look blocked.
		s.wantRing(strings.Map(func(name rune) rune {
			if s.agents[byte(name)] == nil || s.disabled[byte(name)] {
				return -1
			}
			return name
		}, s.names))
	})
}
