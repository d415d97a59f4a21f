package firewall

import (
	"net/netip"
	"testing"
	"time"
)

func TestAnAddressLingersFromWhenItLeftItsService(t *testing.T) {
	addr, left := netip.MustParseAddr("192.0.2.1"), time.Now()
	p := policy{addresses: map[netip.Addr]time.Time{addr: {}}}
	for _, after := range []time.Duration{0, linger, linger + time.Second} {
		p.update(left.Add(after), nil, nil, nil)
		if _, filtered := p.addresses[addr]; filtered != (after <= linger) {
			t.Errorf("%v after it left, filtered is %t", after, filtered)
		}
	}
}
