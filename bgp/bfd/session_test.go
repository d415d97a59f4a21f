package bfd

import (
	"math/rand/v2"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// link joins two sessions by a simulated wire and clock. An end that is nil has no process.
type link struct {
	now    time.Time
	ends   [2]*session
	random *rand.Rand
	// lose says whether the next packet from an end is lost.
	lose func(from int) bool
	sent [2]int
}

var quick = Settings{Transmit: 50 * time.Millisecond, Receive: 50 * time.Millisecond, Multiplier: 3}

func newLink(seed uint64, a, b Settings) *link {
	l := &link{now: time.Unix(1e9, 0), random: rand.New(rand.NewPCG(seed, 0)), lose: func(int) bool { return false }}
	l.ends = [2]*session{newSession(l.now, a, false, l.random), newSession(l.now, b, false, l.random)}
	return l
}

// run advances the clock, and steps each end only when it asks for that or gets a packet.
func (l *link) run(d time.Duration) {
	for end := l.now.Add(d); ; {
		next := end
		for from, s := range l.ends {
			if s == nil {
				continue
			}
			packets, due := s.step(l.now)
			for _, p := range packets {
				l.sent[from]++
				if received, ok := parse(p.marshal()); ok && l.ends[1-from] != nil && !l.lose(from) {
					l.ends[1-from].handle(l.now, received)
					due = l.now.Add(time.Microsecond)
				}
			}
			if !due.IsZero() && due.Before(next) {
				next = due
			}
		}
		l.now = next
		if !next.Before(end) {
			return
		}
	}
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func (l *link) want(t failer, end int, state State, failures int) {
	t.Helper()
	if s := l.ends[end]; s.state != state || s.failures != failures {
		t.Fatalf("end %d is %s after %d failures, want %s after %d: %+v", end, s.state, s.failures, state, failures, s)
	}
}

func TestSilenceIsFoundInTheDetectionTime(t *testing.T) {
	l := newLink(1, quick, quick)
	l.run(time.Second)
	l.want(t, 0, Up, 0)
	l.ends[1] = nil
	l.run(100 * time.Millisecond)
	l.want(t, 0, Up, 0)
	l.run(51 * time.Millisecond)
	l.want(t, 0, Down, 1)
	l.sent[0] = 0
	l.run(time.Minute)
	if l.sent[0] < 60 || l.sent[0] > 80 {
		t.Errorf("a session that is down sent %d packets in a minute, want one a second less jitter", l.sent[0])
	}
}

func TestAdminDownIsNoFailure(t *testing.T) {
	l := newLink(1, quick, quick)
	l.run(time.Second)
	l.ends[1].setState(AdminDown, diagnosticAdmin)
	l.run(time.Minute)
	l.want(t, 0, Down, 0)
	l.want(t, 1, AdminDown, 0)
}

func TestAPassiveEndSpeaksSecond(t *testing.T) {
	passive := quick
	passive.Passive = true
	l := newLink(1, passive, passive)
	l.run(time.Minute)
	if l.sent != [2]int{} {
		t.Errorf("two passive ends sent %v packets", l.sent)
	}
	l.ends[1].settings = quick
	l.run(time.Second)
	l.want(t, 0, Up, 0)
}

func TestAPauseEndsIfNoProcessFollows(t *testing.T) {
	l := newLink(1, quick, quick)
	l.run(time.Second)
	l.ends[0].pause = time.Minute
	l.run(time.Second)
	l.ends[0] = nil
	l.run(58 * time.Second)
	l.want(t, 1, Up, 0)
	l.run(2 * time.Second)
	l.want(t, 1, Down, 1)
	l.ends[0] = newSession(l.now, quick, true, l.random)
	l.run(2 * time.Second)
	l.want(t, 1, Up, 1)
}

var anySettings = rapid.Custom(func(t *rapid.T) Settings {
	interval := func(name string) time.Duration {
		return time.Duration(rapid.IntRange(10, 2000).Draw(t, name)) * time.Millisecond
	}
	return Settings{Transmit: interval("transmit"), Receive: interval("receive"), Multiplier: rapid.Uint8Range(3, 6).Draw(t, "multiplier")}
})

// A session survives scattered losses, new intervals and planned restarts, and comes back after any outage.
func TestRandomSchedules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := newLink(rapid.Uint64().Draw(t, "seed"), anySettings.Draw(t, "a"), anySettings.Draw(t, "b"))
		var lastLost [2]int
		scattered := func(from int) bool {
			lost := l.sent[from]-lastLost[from] > 8 && l.random.IntN(3) == 0
			if lost {
				lastLost[from] = l.sent[from]
			}
			return lost
		}
		l.lose = scattered
		l.run(10 * time.Second)
		for range 8 {
			end := rapid.IntRange(0, 1).Draw(t, "end")
			switch s := l.ends[end]; rapid.SampledFrom([]string{"settings", "restart", "outage"}).Draw(t, "event") {
			case "settings":
				s.settings = anySettings.Draw(t, "new")
				s.updateIntervals()
			case "restart":
				s.pause = time.Minute
				for s.updateIntervals(); !s.paused() && s.state == Up; {
					l.run(10 * time.Millisecond)
				}
				l.want(t, end, Up, 0)
				l.ends[end] = nil
				l.run(time.Duration(rapid.IntRange(0, 55).Draw(t, "away")) * time.Second)
				l.ends[end] = newSession(l.now, anySettings.Draw(t, "next"), true, l.random)
			case "outage":
				both := rapid.Bool().Draw(t, "both ways")
				l.lose = func(from int) bool { return both || from == end }
				l.run(l.ends[1-end].detectionTime() + time.Millisecond)
				if s := l.ends[1-end]; s.state == Up || s.failures != 1 {
					t.Fatalf("the outage went unnoticed: %+v", s)
				}
				l.lose = scattered
				l.run(30 * time.Second)
				l.ends[0].failures, l.ends[1].failures = 0, 0
			}
			l.run(15 * time.Second)
			for end, s := range l.ends {
				l.want(t, end, Up, 0)
				peer := l.ends[1-end].settings
				if want := time.Duration(peer.Multiplier) * max(peer.Transmit, s.settings.Receive); s.detectionTime() != want {
					t.Fatalf("end %d has a detection time of %v, want %v", end, s.detectionTime(), want)
				}
			}
		}
	})
}

func TestBadPacketsAreDiscarded(t *testing.T) {
	good := packet{state: Up, poll: true, multiplier: 3, mine: 1, yours: 2, transmit: time.Second, receive: time.Millisecond}
	if got, ok := parse(good.marshal()); !ok || got != good {
		t.Errorf("got %+v, want %+v", got, good)
	}
	for name, edit := range map[string]struct{ at, value byte }{
		"version": {0, 2 << 5}, "authentication": {1, 0xc4}, "multipoint": {1, 0xc1}, "no multiplier": {2, 0},
		"short": {3, 23}, "long": {3, 25}, "no sender": {7, 0}, "up with no receiver": {11, 0},
	} {
		b := good.marshal()
		b[edit.at] = edit.value
		if _, ok := parse(b); ok {
			t.Errorf("%s: the packet was accepted", name)
		}
	}
	l := newLink(1, quick, quick)
	l.run(time.Second)
	l.ends[0].handle(l.now, packet{state: Down, multiplier: 3, mine: 1, yours: l.ends[0].mine + 1})
	l.want(t, 0, Up, 0)
}
