package election

import "time"

// instant is a time on the machine's clock. Each VIP has sixteen, so it pays to be a third the size of a time.Time.
// Zero stands for "not set", and is earlier than any other.
type instant time.Duration

// clockStart leaves room for the times before the machine's start.
const clockStart = instant(100 * 365 * 24 * time.Hour)

func (t instant) Add(d time.Duration) instant { return t + instant(d) }
func (t instant) Sub(u instant) time.Duration { return time.Duration(t - u) }

// earliest returns the first of the instants that are set, or zero if none is.
func earliest(instants ...instant) (first instant) {
	for _, t := range instants {
		if t != 0 && (first == 0 || t < first) {
			first = t
		}
	}
	return first
}

// instantOf and timeOf convert between the caller's clock and the machine's.
func (m *Machine) instantOf(t time.Time) instant {
	switch {
	case t.IsZero():
		return 0
	case m.callerNow.IsZero():
		return clockStart
	}
	return m.now.Add(t.Sub(m.callerNow))
}

func (m *Machine) timeOf(t instant) time.Time {
	if t == 0 {
		return time.Time{}
	}
	return m.callerNow.Add(t.Sub(m.now))
}

// reached reports whether t is set and has come.
func (m *Machine) reached(t instant) bool { return t != 0 && t <= m.now }

// within reports whether t is set and less than d ago.
func (m *Machine) within(t instant, d time.Duration) bool { return t != 0 && m.now.Sub(t) < d }
