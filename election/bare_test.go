package election

import (
	"fmt"
	"net/netip"
	"testing"
	"time"
)

// takeAddressesFrom leaves some nodes only their link-local addresses.
func (s *sim) takeAddressesFrom(bare ...*simNode) {
	for _, n := range s.nodes {
		n.linkLocal = netip.MustParseAddr(fmt.Sprintf("fe80::%x", n.mac[5]))
	}
	for _, n := range bare {
		n.bare = true
	}
}

func TestFailoverWithoutAddresses(t *testing.T) {
	for _, first := range []netip.Addr{vip4, vip6} {
		for _, size := range []struct{ nodes, bare int }{{2, 2}, {3, 1}, {3, 3}, {10, 5}, {10, 10}} {
			t.Run(fmt.Sprint(first, size), func(t *testing.T) {
				s := newScenario(t, size.nodes, func(s *scenario) { s.takeAddressesFrom(s.nodes[:size.bare]...) })
				addrs := s.gatherOn(s.a, first, smallFailover)
				s.wantMode(s.b, Wire)
				s.setAPIDown(true)
				if gap := s.failOver(s.a); gap > 210*ms || !s.allServed(addrs) {
					t.Errorf("the failover took %v, and left %s", gap, s.layout(addrs))
				}
				s.settle(addrs)
				for _, n := range s.nodes {
					if peak := n.port.peak(); peak > portLimit {
						t.Errorf("%s sent %d ARP frames in a second", n, peak)
					}
				}
			})
		}
	}
}

func TestLeasesDecideWithoutAnyAddress(t *testing.T) {
	for _, bare := range []int{1, 3} {
		s := newScenario(t, 3, func(s *scenario) {
			s.takeAddressesFrom(s.nodes[:bare]...)
			s.c.linkLocal = netip.Addr{}
		}).serve(VIP{Addr: vip4})
		s.wantMode(s.c, NoIPv6)
		s.wantMode(s.a, peerLeasesOnly)
		if len(s.holders(vip4)) != 1 {
			t.Fatalf("the holders are %v", s.holders(vip4))
		}
		s.holders(vip4)[0].powerOff()
		if s.advance(2*simLease + time.Second); len(s.holders(vip4)) != 1 {
			t.Errorf("after a power loss the holders are %v", s.holders(vip4))
		}
	}
}

func TestALinkThatLosesItsLinkLocalAddress(t *testing.T) {
	s := newScenario(t, 3, func(s *scenario) { s.takeAddressesFrom(s.nodes...) }).serve(VIP{Addr: vip4})
	old := s.holders(vip4)[0]
	old.setCarrier(false)
	s.advance(2 * ms)
	lease := old.agent.Lease()
	lease.Duration, lease.Renewed = simLease, s.time()
	for _, n := range s.nodes {
		if n != old { // The Lease is quicker than the watch.
			n.agent.SetLease(s.time(), lease)
		}
	}
	s.setAPIDown(true)
	if s.advance(500 * ms); len(s.holders(vip4)) != 1 {
		t.Errorf("0.5 s after the link of %s went down, the holders are %v", old, s.holders(vip4))
	}
}
