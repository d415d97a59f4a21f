package bfd

import (
	"encoding/binary"
	"time"
)

// State is the state of one end of a session, numbered as on the wire.
type State uint8

// The states.
const (
	AdminDown State = iota
	Down
	Init
	Up
)

func (s State) String() string { return [...]string{"AdminDown", "Down", "Init", "Up"}[s] }

// The diagnostic codes that we send.
const (
	diagnosticNone     = 0
	diagnosticTimeout  = 1
	diagnosticPeerDown = 3
	diagnosticAdmin    = 7
)

const (
	packetLength = 24
	version      = 1

	flagPoll          = 0x20
	flagFinal         = 0x10
	flagAuthenticated = 0x04
	flagMultipoint    = 0x01
)

// packet is a control packet (RFC 5880, 4.1). We never set the bits for demand mode and for
// independence of the control plane, and we refuse echo.
type packet struct {
	state       State
	diagnostic  uint8
	poll, final bool
	multiplier  uint8
	// mine and yours are the discriminators of the sender and of the receiver.
	mine, yours       uint32
	transmit, receive time.Duration
}

func (p packet) marshal() []byte {
	b := []byte{version<<5 | p.diagnostic, byte(p.state) << 6, p.multiplier, packetLength}
	if p.poll {
		b[1] |= flagPoll
	}
	if p.final {
		b[1] |= flagFinal
	}
	for _, n := range []uint32{p.mine, p.yours, uint32(p.transmit.Microseconds()), uint32(p.receive.Microseconds()), 0} {
		b = binary.BigEndian.AppendUint32(b, n)
	}
	return b
}

// parse reports false for a packet that RFC 5880, 6.8.6 says to discard, whatever its session.
func parse(b []byte) (packet, bool) {
	if len(b) < packetLength || b[0]>>5 != version || b[3] < packetLength || int(b[3]) > len(b) || b[1]&(flagAuthenticated|flagMultipoint) != 0 {
		return packet{}, false
	}
	word := func(at int) uint32 { return binary.BigEndian.Uint32(b[at:]) }
	p := packet{
		state: State(b[1] >> 6), diagnostic: b[0] & 0x1f, poll: b[1]&flagPoll != 0, final: b[1]&flagFinal != 0, multiplier: b[2],
		mine: word(4), yours: word(8), transmit: time.Duration(word(12)) * time.Microsecond, receive: time.Duration(word(16)) * time.Microsecond,
	}
	return p, p.multiplier != 0 && p.mine != 0 && (p.yours != 0 || p.state <= Down)
}
