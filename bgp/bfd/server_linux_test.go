package bfd

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"
)

func TestWhichPacketsReachASession(t *testing.T) {
	from := netip.MustParseAddr("192.0.2.1")
	for _, tc := range []struct {
		multihop, multihopPort bool
		minimumTTL             uint8
		ttl                    int
		want                   State
	}{
		{false, false, 0, 255, Init}, {false, false, 0, 254, Down}, {false, true, 0, 255, Down},
		{true, true, 0, 3, Init}, {true, true, 254, 254, Init}, {true, true, 254, 253, Down}, {true, false, 0, 255, Down},
	} {
		s := NewServer(func() {})
		p := &peer{session: newSession(time.Now(), quick, false, rand.New(rand.NewPCG(1, 1)))}
		p.Multihop, p.MinimumTTL, s.peers[from] = tc.multihop, tc.minimumTTL, p
		s.deliver(time.Now(), listenKey{multihop: tc.multihopPort}, from, tc.ttl, packet{state: Down, multiplier: 3, mine: 1}.marshal())
		if p.session.state != tc.want {
			t.Errorf("%+v: the session is %s", tc, p.session.state)
		}
	}
}
