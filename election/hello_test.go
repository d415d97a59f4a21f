package election

import (
	"encoding/hex"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"purelb/internal/base/ether"
)

// Agents of different releases exchange these bytes.
func TestHelloFormat(t *testing.T) {
	want := hello{flagAsk | flagCutOff, gateway, 1, 2, 3, []entry{{held, vip6, 258 * ms}, {released, vip4, 0}}}
	const text = "504c4201" + "0011" + "00000000000000000000ffffc0000001" + "0000000000000001" + "0000000000000002" + "00000003" + "02" +
		"01" + "20010db8000000000000000000000010" + "00000102" + "02" + "00000000000000000000ffffc000020a" + "00000000"
	b := want.encode()
	if got := hex.EncodeToString(b); got != text {
		t.Errorf("encoded as %s, want %s", got, text)
	}
	if got, ok := decodeHello(append(b, 0, 0)); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("decoded as %+v", got)
	}
	for size := range b {
		if _, ok := decodeHello(b[:size]); ok {
			t.Errorf("the first %d bytes pass for a hello", size)
		}
	}
	if got := fingerprint(vip4); got != 0x6fe206c8dd75b487 {
		t.Errorf("the fingerprint is %#x", got)
	}
}

func TestClusterRecoversFromDamagedHellos(t *testing.T) {
	s := newScenario(t, 3)
	addrs := s.spread(vip4, 6)
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // Must be reproducible.
	for range 2000 {
		b := hello{from: s.b.addrs[0].Addr(), entries: []entry{{held, addrs[random.IntN(6)], time.Hour}}}.encode()
		for range 3 {
			b[random.IntN(len(b))] = byte(random.Uint32())
		}
		s.a.deliver(ether.Packet{Kind: ether.Hello, Link: simLink, MAC: s.b.mac, Payload: b}, 0)
		s.advance(5 * ms)
	}
	s.settle(addrs)
}
