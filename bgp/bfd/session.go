// Package bfd is Bidirectional Forwarding Detection (RFC 5880, 5881 and 5883), in asynchronous mode and without
// echo or authentication.
//
// A session outlives a planned restart of the process, and the peer sees no change of state. The process that
// stops asks the peer to wait longer for its packets. The next process listens first, and takes the session up from
// what the peer is still sending.
package bfd

import (
	"math/rand/v2"
	"time"

	"purelb/internal/base/timers"
)

// Settings are what a user chooses for a session. They are stored as JSON.
type Settings struct {
	// Transmit and Receive are the shortest gaps between the packets that we send, and that we accept.
	Transmit time.Duration `json:"transmit"`
	Receive  time.Duration `json:"receive"`
	// Multiplier is how many of our packets the peer may miss.
	Multiplier uint8 `json:"multiplier"`
	// Passive leaves the first packet to the peer.
	Passive bool `json:"passive,omitzero"`
	// MinimumTTL is the lowest that a packet of a multihop session may have.
	MinimumTTL uint8 `json:"minimumTTL,omitzero"`
}

const (
	// slowInterval is the least gap between packets while the session is not up (RFC 5880, 6.8.3).
	slowInterval = time.Second
	// resumeWait is how long a resuming session listens for the peer, beyond our own Receive interval.
	resumeWait = 5 * time.Second
)

// session is one end of a session. It is pure: time and packets go in, and packets come out.
type session struct {
	settings Settings
	jitter   *rand.Rand

	state      State
	diagnostic uint8
	mine       uint32
	// peer is the last packet received. Its discriminator is cleared when the peer falls silent.
	peer    packet
	heardAt time.Time
	// failures counts the times that the session went down from Up, other than by either end's AdminDown.
	failures int

	// transmit and receive are the intervals in our packets. While polling, the peer has not yet confirmed them,
	// and the confirmed ones count wherever they are the safer.
	transmit, receive                   time.Duration
	confirmedTransmit, confirmedReceive time.Duration
	polling                             bool
	// pause, if set, is how long the peer is asked to wait for our next packet.
	pause time.Duration

	// sentAt is when the last periodic packet went. The next follows after this share of the interval.
	sentAt time.Time
	share  float64
	// sendNow and answerPoll ask for a packet at once.
	sendNow, answerPoll bool
	// listenUntil is set while we wait to hear whether the peer has a session with an earlier process.
	listenUntil time.Time
}

func newSession(now time.Time, settings Settings, resume bool, jitter *rand.Rand) *session {
	s := &session{settings: settings, jitter: jitter, state: Down, mine: jitter.Uint32() | 1, peer: packet{state: Down, receive: time.Microsecond}}
	if resume {
		s.listenUntil = now.Add(settings.Receive + resumeWait)
	}
	s.updateIntervals()
	return s
}

// updateIntervals starts a poll if the intervals that we want have changed. One poll runs at a time.
func (s *session) updateIntervals() {
	transmit := max(s.settings.Transmit, s.pause/time.Duration(s.settings.Multiplier))
	switch {
	case s.state != Up:
		s.transmit, s.receive, s.polling = max(s.settings.Transmit, slowInterval), s.settings.Receive, false
		s.confirmedTransmit, s.confirmedReceive = s.transmit, s.receive
	case !s.polling && (transmit != s.transmit || s.settings.Receive != s.receive):
		s.transmit, s.receive, s.polling, s.sendNow = transmit, s.settings.Receive, true, true
	}
}

func (s *session) setState(state State, diagnostic uint8) {
	s.state, s.diagnostic, s.sendNow = state, diagnostic, true
	s.updateIntervals()
}

func (s *session) goDown(diagnostic uint8, failure bool) {
	if s.state == Up && failure {
		s.failures++
	}
	s.setState(Down, diagnostic)
}

// handle takes a packet from the peer's address.
func (s *session) handle(now time.Time, p packet) {
	if !s.listenUntil.IsZero() && p.yours != 0 {
		s.mine = p.yours
		if p.state == Up {
			// The step to Up follows, with a poll for our intervals. Until the peer confirms them, it sends
			// at the pace that the earlier process asked for, which we do not know.
			s.state, s.receive, s.confirmedReceive = Init, 0, resumeWait
		}
	}
	if p.yours != 0 && p.yours != s.mine {
		return
	}
	s.peer, s.heardAt, s.listenUntil = p, now, time.Time{}
	s.answerPoll = s.answerPoll || p.poll
	if p.final && s.polling {
		s.confirmedTransmit, s.confirmedReceive, s.polling = s.transmit, s.receive, false
	}
	switch {
	case s.state == AdminDown:
	case p.state == AdminDown && s.state != Down:
		s.goDown(diagnosticPeerDown, false)
	case p.state == Down && s.state == Up:
		s.goDown(diagnosticPeerDown, true)
	case p.state == Down && s.state == Down:
		s.setState(Init, s.diagnostic)
	case p.state == Init && s.state != Up, p.state == Up && s.state == Init:
		s.setState(Up, diagnosticNone)
	}
	s.updateIntervals()
}

// detectionTime is how long the peer may be silent.
func (s *session) detectionTime() time.Duration {
	return time.Duration(s.peer.multiplier) * max(s.receive, s.confirmedReceive, s.peer.transmit)
}

// paused reports whether the peer has agreed to wait for the pause.
func (s *session) paused() bool {
	return !s.polling && s.transmit >= s.pause/time.Duration(s.settings.Multiplier)
}

// step returns the packets that are due, and when to step again. That time is zero if only a packet can change anything.
func (s *session) step(now time.Time) (out []packet, next time.Time) {
	if now.Before(s.listenUntil) {
		return nil, s.listenUntil
	}
	s.listenUntil = time.Time{}
	if s.peer.mine != 0 && now.Sub(s.heardAt) >= s.detectionTime() {
		s.peer = packet{state: Down, receive: time.Microsecond}
		if s.state >= Init {
			s.goDown(diagnosticTimeout, true)
		}
	}
	if s.peer.mine != 0 {
		next = s.heardAt.Add(s.detectionTime())
	} else if s.settings.Passive {
		return nil, next
	}
	p := packet{state: s.state, diagnostic: s.diagnostic, multiplier: s.settings.Multiplier, mine: s.mine, yours: s.peer.mine, transmit: s.transmit, receive: s.receive}
	if s.answerPoll {
		answer := p
		answer.final = true
		out = append(out, answer)
	}
	periodic := s.peer.receive != 0
	if s.sendNow || periodic && !now.Before(s.nextPeriodic()) {
		p.poll = s.polling
		// Between 75% and 90%, which RFC 5880, 6.8.7 allows for every multiplier.
		out, s.sentAt, s.share = append(out, p), now, 0.75+0.15*s.jitter.Float64()
	}
	s.sendNow, s.answerPoll = false, false
	if periodic {
		next = timers.Earliest(next, s.nextPeriodic())
	}
	return out, next
}

func (s *session) nextPeriodic() time.Time {
	interval := max(min(s.transmit, s.confirmedTransmit), s.peer.receive)
	return s.sentAt.Add(time.Duration(s.share * float64(interval)))
}
