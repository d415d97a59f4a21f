package election

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"purelb/internal/base/ether"
)

// These tests run on networks that police ARP, stop, or pass frames one way only.

func bothFamilies(t *testing.T, test func(t *testing.T, first netip.Addr)) {
	t.Run("IPv4", func(t *testing.T) { test(t, vip4) })
	t.Run("IPv6", func(t *testing.T) { test(t, vip6) })
}

func withoutHellos(s *scenario) { s.noHellos = true }

// spread creates VIPs and waits until each has a holder and all is quiet.
func (s *scenario) spread(first netip.Addr, count int) []netip.Addr {
	s.t.Helper()
	addrs := s.addVIPsFrom(first, count)
	s.settle(addrs)
	return addrs
}

// gatherOn is spread with every VIP on one node.
func (s *scenario) gatherOn(n *simNode, first netip.Addr, count int) []netip.Addr {
	s.t.Helper()
	for _, other := range s.nodes {
		other.setNode(Node{Drained: other != n})
	}
	s.advance(time.Second)
	addrs := s.spread(first, count)
	for _, other := range s.nodes {
		other.setNode(Node{})
	}
	s.advance(time.Second)
	if len(n.kernel) != count {
		s.t.Fatalf("%s holds %d of %d", n, len(n.kernel), count)
	}
	return addrs
}

func (s *scenario) settle(addrs []netip.Addr) {
	s.t.Helper()
	for end := s.now + 30*time.Minute; s.now < end; {
		from := len(s.log)
		s.advance(recentPeriod)
		if from == len(s.log) && s.allServed(addrs) {
			s.mark = len(s.log)
			return
		}
	}
	s.t.Fatal("the cluster does not settle")
}

// allServed reports whether each VIP has one holder, whose announcement was the last.
func (s *scenario) allServed(addrs []netip.Addr) bool {
	return !slices.ContainsFunc(addrs, func(a netip.Addr) bool { return !s.holds(s.client[a], a) })
}

func (s *scenario) layout(addrs []netip.Addr) string {
	var all [][]*simNode
	for _, addr := range addrs {
		all = append(all, s.holders(addr))
	}
	return fmt.Sprint(all)
}

// wantPeak checks the busiest second of each port since the last call.
func (s *scenario) wantPeak(when string, limit int) {
	s.t.Helper()
	for _, n := range s.nodes {
		if peak := n.port.peak(); peak > limit {
			s.t.Errorf("%s: %s sent %d ARP frames in one second, want at most %d", when, n, peak, limit)
		}
		n.port.sent = nil
	}
}

func (s *scenario) troubles() (all []Trouble) {
	for _, n := range s.nodes {
		if n.agent != nil {
			all = append(all, n.agent.Troubles()...)
		}
	}
	return all
}

func (s *scenario) wantTrouble(within time.Duration, kind TroubleKind, addr netip.Addr) {
	s.t.Helper()
	for end := s.now + within; s.now < end; s.advance(100 * ms) {
		if slices.ContainsFunc(s.troubles(), func(t Trouble) bool { return t.Kind == kind && t.Addr == addr }) {
			return
		}
	}
	s.t.Fatalf("after %v the nodes report %v, want %s", within, s.troubles(), kind)
}

func (s *scenario) wantNoTrouble(within time.Duration) {
	s.t.Helper()
	if s.advance(within); len(s.troubles()) > 0 {
		s.t.Errorf("the nodes report %v", s.troubles())
	}
}

func TestARPBudgetByClusterSize(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{2, 3, 7, 10, 16} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			bothFamilies(t, func(t *testing.T, first netip.Addr) {
				s := newScenario(t, nodes, func(s *scenario) { s.addVIPsFrom(first.Next(), 3) })
				s.spread(first, 1)
				s.wantPeak("at the start", portLimit)

				s.removeAll()
				victim := s.nodes[nodes/2]
				addrs := s.gatherOn(victim, first, smallFailover)
				s.wantPeak("with new Services", portLimit)
				s.advance(time.Minute)
				if nodes <= 10 {
					s.wantPeak("idle", 3)
				}

				if gap := s.failOver(victim); nodes <= 10 && gap > 210*ms || !s.allServed(addrs) {
					t.Errorf("the failover took %v, and left %s", gap, s.layout(addrs))
				}
				s.settle(addrs)
				s.wantPeak("in a failover", portLimit)
				victim.powerOn()
				s.advance(time.Minute)
				s.wantPeak("at a node's return", portLimit)
				s.wantMoves()
				s.wantNoTrouble(0)
			})
		})
	}
}

func (s *scenario) removeAll() {
	s.vips = nil
	s.publish()
	s.advance(time.Second)
}

func TestLargeFailoverAddsOneFrameForEachAddress(t *testing.T) {
	t.Parallel()
	bothFamilies(t, func(t *testing.T, first netip.Addr) {
		s := newScenario(t, 2)
		addrs := s.gatherOn(s.b, first, 500)
		s.wantPeak("with 500 new Services", portLimit)
		s.b.powerOff()
		if s.advance(300 * ms); !s.allServed(addrs) {
			t.Error("not every address is announced after 0.3 s")
		}
		s.wantPeak("in the first second", 500+portLimit)
		s.settle(addrs)
		s.wantPeak("afterwards", portLimit)
	})
}

func TestMaxARPRateCapsEveryFrame(t *testing.T) {
	for _, rate := range []int{3, 10, 50} {
		s := newScenario(t, 3, func(s *scenario) {
			for _, n := range s.nodes {
				n.settings.MaxARPRate = rate
			}
		})
		addrs := s.gatherOn(s.c, vip4, 200)
		s.c.powerOff()
		if s.advance(500 * ms); !s.allHeldOnce(addrs) {
			t.Errorf("at %d a second, the addresses are not held after 0.5 s", rate)
		}
		s.settle(addrs)
		s.wantPeak("capped", rate)
	}
}

func TestFramesThatLeaveLateCountFromThen(t *testing.T) {
	const rate = 12
	s := newScenario(t, 3, func(s *scenario) {
		for _, n := range s.nodes {
			n.settings.MaxARPRate = rate
		}
	})
	addrs := s.gatherOn(s.c, vip4, 60)
	s.a.holdTakes, s.b.holdTakes = 150*ms, 150*ms
	s.c.powerOff()
	s.settle(addrs)
	s.wantPeak("on busy nodes", rate)
}

func TestAMonitorsQuestionsDoNotMakeAForeignAddressLookFree(t *testing.T) {
	s := newScenario(t, 3)
	addrs := s.addVIPs(100)
	s.foreign[addrs[99]] = 0
	for range 30 {
		s.advance(100 * ms)
		for _, n := range s.nodes {
			n.deliver(ether.Packet{Kind: ether.Question, Link: simLink, Addr: addrs[99], Asker: clientAddr, MAC: clientMAC}, 0)
		}
	}
	if slices.ContainsFunc(s.actions(Hold), func(r record) bool { return r.Addr == addrs[99] }) {
		t.Error("the foreign host's address was claimed")
	}
}

func TestAddressesOfANodeWithoutAnAgentAreNeverClaimedUnchecked(t *testing.T) {
	s := newScenario(t, 1)
	for i, addr := range s.addVIPs(50) {
		s.vips[i].MustCheck, s.foreign[addr] = true, 0
	}
	for range 100 {
		s.advance(100 * ms)
		for _, v := range s.vips {
			s.a.deliver(ether.Packet{Kind: ether.Question, Link: simLink, Addr: v.Addr, Asker: clientAddr, MAC: clientMAC}, 0)
		}
	}
	s.wantMoves()
}

func TestClientDoesNotWaitForTheBudget(t *testing.T) {
	s := newScenario(t, 3)
	addrs := s.addVIPs(500)
	s.advance(200 * ms)
	s.clientAsks(addrs[499])
	if s.advance(1100 * ms); s.client[addrs[499]] == nil {
		t.Error("an address that one client asks for waits behind the others")
	}
	s.foreign[addrs[498]] = 0
	for _, addr := range addrs {
		s.clientAsks(addr)
	}
	if s.advance(2500 * ms); !s.allHeldOnce(addrs[:498]) {
		t.Error("the addresses that clients keep asking for are not all held")
	}
	s.advance(time.Minute) // Postponed checks leave no trace that would keep settle waiting.
	s.settle(addrs[:498])
	s.mark = 0
	if len(s.holders(addrs[498])) > 0 || slices.ContainsFunc(s.actions(Announce), func(r record) bool { return r.Addr == addrs[498] }) {
		t.Error("a foreign host's address was kept or announced")
	}
	s.wantPeak("with 500 new Services", portLimit)
}

func TestAQuestionCountsThatCameBeforeItsVIP(t *testing.T) {
	s := newScenario(t, 3)
	addrs := s.addVIPs(500)
	s.advance(200 * ms)
	first := addrs[499].Next()
	for addr, n := first, 0; n < 100; addr, n = addr.Next(), n+1 {
		s.clientAsks(addr)
	}
	s.advance(20 * ms)
	late := s.addVIPsFrom(first, 100)
	if s.advance(1200 * ms); !s.allHeldOnce(late) {
		t.Error("the addresses are not all held after the client's second question")
	}
	s.wantPeak("with 600 new Services", portLimit)
}

// holdUnchecked adds more VIPs than the budget can check, and has a client ask until they are held.
func (s *scenario) holdUnchecked(count int) []netip.Addr {
	addrs := s.addVIPs(count)
	for _, addr := range addrs {
		s.clientAsks(addr)
	}
	if s.advance(5 * time.Second); !s.allHeldOnce(addrs) {
		s.t.Fatal("the addresses that clients keep asking for are not all held")
	}
	return addrs
}

func TestNewVIPDoesNotWaitForTheChecksOfHeldOnes(t *testing.T) {
	s := newScenario(t, 3)
	addrs := s.holdUnchecked(500)
	next := addrs[499].Next()
	for range 10 {
		one := s.addVIPsFrom(next, 1)
		if took := s.until(time.Minute, func() bool { return s.allHeldOnce(one) }); took > 30*ms {
			t.Errorf("%s waited %v", next, took)
		}
		next = next.Next()
		s.advance(time.Second)
	}
	s.settle(addrs)
	s.wantPeak("with 510 new Services", portLimit)
}

func TestPostponedChecksGoBeforeTheirAnnouncements(t *testing.T) {
	s := newScenario(t, 3)
	addrs := s.holdUnchecked(500)
	free, taken := addrs[:450], addrs[450:]
	for _, addr := range taken { // These are last in line for their checks.
		s.foreign[addr] = 0
	}
	took := s.until(2*time.Minute, func() bool {
		return !slices.ContainsFunc(taken, func(addr netip.Addr) bool { return len(s.holders(addr)) > 0 })
	})
	if took > 40*time.Second {
		t.Errorf("foreign hosts' addresses were held for %v", took)
	}
	s.advance(time.Minute)
	announcements := s.actions(Announce)
	for _, addr := range free {
		if !slices.ContainsFunc(announcements, func(r record) bool { return r.Addr == addr }) {
			t.Errorf("%s was never announced", addr)
		}
	}
	s.wantPeak("with 500 new Services", portLimit)
}

func TestHostsThatDropEcho(t *testing.T) {
	t.Parallel()
	for _, hellos := range []bool{true, false} {
		for phase := range 8 {
			s := newScenario(t, 6, func(s *scenario) {
				s.noHellos = !hellos
				for _, n := range s.nodes {
					n.dropsEcho = true
				}
			})
			addrs := s.gatherOn(s.c, vip4, 6)
			s.advance(time.Minute + time.Duration(phase)*250*ms)
			if got := s.a.agent.Subnets()[0]; got.Mode != NoEcho || len(got.Culprits) != 5 || !s.a.agent.MayStretch() {
				t.Errorf("the subnet is reported as %+v", got)
			}
			s.c.powerOff()
			if gap := s.until(5*time.Second, func() bool { return s.allServed(addrs) }); gap >= 3*time.Second {
				t.Errorf("hellos %v: the failover took %v", hellos, gap)
			}
			s.settle(addrs)
			s.wantPeak(fmt.Sprint("hellos ", hellos), portLimit)
		}
	}
}

func TestHolderThatBeginsToDropEchoKeepsItsVIP(t *testing.T) {
	for _, agentRuns := range []bool{true, false} {
		s := newScenario(t, 10).serve(VIP{Addr: vip4})
		holder := s.holders(vip4)[0]
		if !agentRuns {
			holder.kill()
		}
		holder.dropsEcho = true
		s.advance(time.Minute)
		s.wantMoves()
		holder.dropsEcho = false
		s.advance(10 * time.Second)
		if gap := s.failOver(holder); gap > 210*ms {
			t.Errorf("with echo back, a failover takes %v", gap)
		}
	}
}

func TestBehindAPolicer(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{15, 100} {
		for _, hellos := range []bool{true, false} {
			t.Run(fmt.Sprintf("%d a second, hellos %v", limit, hellos), func(t *testing.T) {
				bothFamilies(t, func(t *testing.T, first netip.Addr) {
					s := newScenario(t, 3, func(s *scenario) { s.policer, s.noHellos = limit, !hellos })
					addrs := s.spread(first, 150)
					s.advance(2 * time.Minute)
					s.frozen = true
					s.advance(300 * ms)
					s.frozen = false
					s.advance(time.Minute)
					s.wantMoves()
					s.wantNoTrouble(0)
					lost := len(s.c.kernel)
					s.c.powerOff()
					if s.advance(500 * ms); !s.allHeldOnce(addrs) {
						t.Errorf("0.5 s after a power loss: %s", s.layout(addrs))
					}
					s.advance(2 * time.Minute)
					if moves := len(s.actions(Hold)); !s.allServed(addrs) || hellos && moves != lost {
						t.Errorf("%d claims for %d addresses left %s", moves, lost, s.layout(addrs))
					}
				})
			})
		}
	}
}

func TestDeafNodeTakesNothing(t *testing.T) {
	bothFamilies(t, func(t *testing.T, first netip.Addr) {
		for _, nodes := range []int{2, 3, 10} {
			s := newScenario(t, nodes)
			addrs := s.spread(first, 3*nodes)
			s.a.deaf = true
			if s.advance(500 * ms); slices.ContainsFunc(addrs, func(a netip.Addr) bool { return s.client[a] == s.a }) {
				t.Error("the deaf node's addresses have not moved")
			}
			s.a.kill()
			s.a.start()
			s.b.setNode(Node{Excluded: true})
			s.advance(5 * time.Minute)
			if i := slices.IndexFunc(s.log[s.mark:], func(r record) bool { return r.node == s.a && r.Kind != Release }); i >= 0 {
				t.Errorf("the deaf node acted: %+v", s.log[s.mark+i])
			}
			s.b.setNode(Node{})
			s.advance(time.Second)
			s.a.deaf = false
			if s.advance(time.Second); !s.allHeldOnce(addrs) || len(s.a.kernel) > 0 {
				t.Errorf("1 s after it hears again: %s", s.layout(addrs))
			}
			s.settle(addrs)
		}
	})
}

func TestFreezeMovesNothing(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{2, 3, 10} {
		for _, setup := range []func(*scenario){func(*scenario) {}, withoutHellos} {
			s := newScenario(t, nodes, setup)
			addrs := append(s.spread(vip4, 15), s.spread(vip6, 15)...)
			freeze := func(d time.Duration) {
				s.frozen = true
				s.advance(d)
				s.frozen = false
				s.advance(s.between(2*time.Second, 3*time.Second))
			}
			for d := 20 * ms; d < 500*ms; d += 13 * ms {
				freeze(d)
			}
			freeze(5 * time.Minute)
			s.noBroadcasts = true
			freeze(300 * ms)
			s.noBroadcasts = false
			s.wantMoves()
			s.wantPeak("around freezes", portLimit)
			s.settle(addrs)
		}
	}
}

func TestSwitchRebootMovesNothing(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{2, 3, 10} {
		for _, pause := range []time.Duration{0, 700 * ms, 50 * time.Second / time.Duration(nodes)} {
			s := newScenario(t, nodes)
			addrs := append(s.spread(vip4, 15), s.spread(vip6, 15)...)
			before := s.layout(addrs)
			s.setAPIDown(true)
			for _, n := range s.nodes {
				n.setCarrier(false)
			}
			s.advance(20 * time.Second)
			for _, n := range s.nodes {
				n.setCarrier(true)
				n.cutOff = true // Spanning tree has yet to let the port forward.
				s.after(s.between(0, 3*time.Second), func() { n.cutOff = false })
				s.advance(pause)
			}
			s.setAPIDown(false)
			s.advance(2 * time.Minute)
			if after := s.layout(addrs); after != before || !s.allServed(addrs) || len(s.actions(Hold)) != len(addrs) {
				t.Errorf("%d nodes, ports %v apart: %d claims turned %s into %s", nodes, pause, len(s.actions(Hold)), before, after)
			}
			s.wantPeak("around a switch's reboot", portLimit)
		}
	}
}

func TestHolderThatDiesDuringAFreezeIsReplaced(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.frozen = true
	s.c.powerOff()
	s.advance(300 * ms)
	s.frozen = false
	s.advance(10 * time.Second)
	s.wantMoves(HolderSilent)
}

func TestTwoNodesOnABareCableFailOver(t *testing.T) {
	bothFamilies(t, func(t *testing.T, first netip.Addr) {
		s := newScenario(t, 2, func(s *scenario) { s.route = netip.Addr{} }).serve(VIP{Addr: first})
		if gap := s.failOver(s.holders(first)[0]); gap > 210*ms {
			t.Errorf("the failover took %v", gap)
		}
	})
}

func TestClientIsAWitnessWhereThereIsNoGateway(t *testing.T) {
	s := newScenario(t, 2, func(s *scenario) { s.route = netip.Addr{} }).serve(VIP{Addr: vip4})
	s.clientAsks(vip4)
	s.advance(recentPeriod)
	s.frozen = true
	s.advance(time.Second)
	s.frozen = false
	s.advance(time.Second)
	s.wantMoves()
	if gap := s.failOver(s.holders(vip4)[0]); gap > 210*ms {
		t.Errorf("the failover took %v", gap)
	}
}

func TestLastSurvivorTakesOverOnceAClientAsks(t *testing.T) {
	bothFamilies(t, func(t *testing.T, first netip.Addr) {
		s := newScenario(t, 3)
		addrs := s.gatherOn(s.c, first, 3)
		s.setAPIDown(true)
		s.gatewayDown = true
		s.b.powerOff()
		s.c.powerOff()
		s.advance(2 * time.Minute)
		s.wantMoves()
		s.clientAsks(first)
		s.wantHolder(first, s.a, 1200*ms)
		if s.advance(maxGrace + time.Second); !s.allServed(addrs) {
			t.Errorf("the addresses that nobody asked for are left at %s", s.layout(addrs))
		}
	})
}

func TestDuplicatesEndWithTheLongerHolder(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*scenario){
		"both agents run":            func(*scenario) {},
		"no broadcasts":              func(s *scenario) { s.noBroadcasts = true },
		"behind a policer":           func(s *scenario) { s.policer = 15 },
		"no hellos":                  withoutHellos,
		"the holder's agent is down": func(s *scenario) { s.b.kill() },
		"the taker restarts":         func(s *scenario) { s.a.kill(); s.a.start() },
		"the holder restarts":        func(s *scenario) { s.b.kill(); s.b.start() },
	} {
		t.Run(name, func(t *testing.T) {
			bothFamilies(t, func(t *testing.T, first netip.Addr) {
				s := newScenario(t, 2)
				addrs := s.gatherOn(s.b, first, 500)
				s.blocked[[2]*simNode{s.a, s.b}] = true
				if s.advance(2 * time.Second); len(s.a.kernel) != 500 {
					t.Fatalf("node-a took %d", len(s.a.kernel))
				}
				fault(s)
				s.advance(300 * ms)
				clear(s.blocked)
				if s.advance(time.Second); len(s.a.kernel) > 0 || len(s.b.kernel) != 500 {
					t.Fatalf("after 1 s node-a has %d and node-b %d", len(s.a.kernel), len(s.b.kernel))
				}
				if s.noBroadcasts {
					return // No announcement can arrive.
				}
				s.b.start()
				s.settle(addrs)
			})
		})
	}
}

func TestPausedHolderAnnouncesWhatWasClaimedMeanwhile(t *testing.T) {
	for name, stop := range map[string]func(*simNode){"paused": func(n *simNode) { n.stall(10 * time.Second) }, "killed": (*simNode).kill} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, 3).serve(VIP{Addr: vip6})
			s.setAPIDown(true)
			stop(s.b)
			s.b.cutOff = true
			s.advance(time.Second)
			s.b.cutOff = false
			s.advance(9 * time.Second)
			s.b.start()
			s.wantHolder(vip6, s.b, 200*ms)
		})
	}
}

func TestTroublesAreReportedUntilTheyEnd(t *testing.T) {
	bothFamilies(t, func(t *testing.T, addr netip.Addr) {
		s := newScenario(t, 3)
		s.gatherOn(s.c, addr, 1)
		s.wantNoTrouble(time.Minute)

		s.a.kernel[addr] = true // By another program.
		s.wantTrouble(10*time.Second, StaleCopy, addr)
		delete(s.a.kernel, addr)
		s.wantNoTrouble(recentPeriod)

		for _, n := range s.nodes {
			n.filtersPool = true
		}
		s.wantTrouble(10*time.Second, Unanswered, addr)
		s.advance(time.Minute)
		for _, n := range s.nodes {
			n.filtersPool = false
		}
		s.wantNoTrouble(recentPeriod)

		s.policer = -1
		s.wantTrouble(10*time.Second, RequestsDropped, netip.Addr{})
		s.advance(5 * time.Minute)
		s.policer = 0
		s.wantNoTrouble(20 * time.Second)
		s.wantMoves()
		s.wantPeak("in trouble", portLimit)

		s.blocked[[2]*simNode{s.c, s.a}], s.blocked[[2]*simNode{s.c, s.b}] = true, true
		s.wantTrouble(simLease, Split, addr)
		clear(s.blocked)
		s.wantNoTrouble(time.Second)
	})
}

func TestDroppedBurstIsReported(t *testing.T) {
	s := newScenario(t, 3)
	s.gatherOn(s.c, vip4, 100)
	s.policer = 15
	s.c.powerOff()
	s.wantTrouble(recentPeriod, AnnouncementsDropped, netip.Addr{})
	s.wantNoTrouble(burstMemory + recentPeriod)
}

func TestNeighboursAreWatchedWithoutAVIP(t *testing.T) {
	s := newScenario(t, 3)
	for _, n := range s.nodes {
		n.agent.WatchPeers(s.time(), true)
		n.nudge()
	}
	s.advance(time.Second)
	s.frozen = true
	s.advance(time.Second)
	s.frozen = false
	s.advance(time.Second)
	if got := s.a.agent.Neighbours(); slices.ContainsFunc(got, func(n Neighbour) bool { return !n.Alive }) {
		t.Errorf("a freeze has left one of %+v for dead", got)
	}
	s.c.powerOff()
	s.advance(200 * ms)
	got := s.a.agent.Neighbours()
	if !slices.Equal(s.a.agent.Stopped(), []string{"node-c"}) || len(got) != 2 || !got[0].Alive || got[0].MAC != s.b.mac || got[1].Alive {
		t.Errorf("the neighbours are %+v", got)
	}
}
