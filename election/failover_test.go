package election

import (
	"net/netip"
	"testing"
	"time"
)

func TestNewVIPGoesToTheLowestHashQuickly(t *testing.T) {
	s := newScenario(t, 3)
	s.setVIP(VIP{Addr: vip4})
	s.setVIP(VIP{Addr: vip6})
	s.wantHolder(vip4, s.c, 30*ms) // Up to 15 ms of that is the watch.
	s.wantHolder(vip6, s.b, 15*ms)
	s.advance(time.Minute)
	announcements := len(s.actions(Announce))
	s.wantMoves(unclaimed, unclaimed)
	s.wantMode(s.a, Wire)
	if got, want := s.a.agent.Status(vip4), (Status{Reason: standingBy, Holder: "node-c"}); got != want {
		t.Errorf("node-a's status is %+v, want %+v", got, want)
	}
	if announcements != 9 {
		t.Errorf("%d announcements, want three rounds for each family", announcements)
	}
}

func TestPowerLoss(t *testing.T) {
	for name, setup := range map[string]func(*scenario){
		"plain":                   func(*scenario) {},
		"without the API":         func(s *scenario) { s.setAPIDown(true); s.advance(10 * time.Minute) },
		"behind ARP suppression":  func(s *scenario) { s.suppressing = true },
		"after a restart, no API": func(s *scenario) { s.setAPIDown(true); s.b.kill(); s.b.start(); s.advance(time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, 3).serve(VIP{Addr: vip4})
			setup(s)
			s.c.powerOff()
			s.wantHolder(vip4, s.b, 210*ms)
			if move := s.actions(Hold)[0]; move.From != "node-c" || move.Took < 100*ms || move.Took > 220*ms {
				t.Errorf("the move is reported as %+v", move.Action)
			}
			s.setAPIDown(false)
			s.advance(time.Minute)
			s.wantMoves(HolderSilent)
		})
	}
}

func TestNextInLineClaimsIfTheBestHasNoAgent(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.b.kill()
	s.c.powerOff()
	s.wantHolder(vip4, s.a, 400*ms)
}

func TestNodeThatComesAndGoesMovesTheVIPOnce(t *testing.T) {
	for name, fault := range map[string]func(n *simNode, on bool){
		"carrier": func(n *simNode, on bool) { n.setCarrier(!on) },
		"power": func(n *simNode, on bool) {
			if n.powerOff(); !on {
				n.powerOn()
			}
		},
		"dead port": func(n *simNode, on bool) { n.cutOff = on },
		"paused virtual machine": func(n *simNode, on bool) {
			n.cutOff = on
			if on {
				n.stall(7 * time.Second)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, 3).serve(VIP{Addr: vip4})
			s.onChange = func(r record) {
				if r.node == s.b && r.Kind == Release {
					t.Errorf("node-b let go: %s", r.Reason)
				}
			}
			for range 5 {
				fault(s.c, true)
				s.advance(7 * time.Second)
				fault(s.c, false)
				s.wantHolder(vip4, s.b, 400*ms)
				s.advance(3 * time.Second)
			}
		})
	}
}

func TestShortLinkFlapMovesNothing(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.c.setCarrier(false)
	s.advance(10 * ms)
	s.c.setCarrier(true)
	s.advance(time.Second)
	s.wantHolder(vip4, s.c, 0)
}

func TestStandbyCutOffDuringAnOutageTakesNothing(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.c.powerOff()
	s.advance(time.Second)
	s.c.powerOn()
	s.advance(time.Second)
	s.setAPIDown(true)
	s.c.cutOff = true
	s.advance(time.Minute)
	s.c.cutOff = false
	s.advance(time.Second)
	s.wantHolder(vip4, s.b, 0)
}

func TestKilledAgentsKernelKeepsTheVIPUntilItLapses(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.c.kill()
	s.advance(simLifetime - ms)
	s.wantMoves()
	s.until(2*time.Second, func() bool { return len(s.actions(Hold)) > 0 })
	s.wantMoves(HolderLetGo)
}

func TestControlPlaneTroubleMovesNothing(t *testing.T) {
	for name, interval := range map[string]time.Duration{"by wire": defaultSettings.ProbeInterval, "by Leases": 0} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, 3, func(s *scenario) {
				s.a.skew, s.c.skew = time.Hour, -time.Hour
				for _, n := range s.nodes {
					n.settings.ProbeInterval = interval
				}
			}).serve(VIP{Addr: vip4})
			for range 40 {
				s.setAPIDown(true)
				s.advance(s.between(time.Second, 30*time.Second))
				s.setAPIDown(false)
				s.c.skew += s.between(-time.Hour, time.Hour)
				s.advance(s.between(2*time.Second, 8*time.Second))
			}
			s.b.stall(time.Minute)
			s.advance(2 * time.Minute)
			s.wantMoves()
		})
	}
}

func TestHolderCutFromTheAPIKeepsItsVIPUntilItsNodeIsLost(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.c.apiCut = true
	s.advance(time.Minute)
	s.wantMoves()
	s.c.setNode(Node{NotReady: true})
	s.wantHolder(vip4, s.b, 800*ms)
	s.advance(time.Minute)
	s.wantMoves(NodeLost)
}

func TestRebootedNodeClaimsNothingWithoutTheAPI(t *testing.T) {
	s := newScenario(t, 1).serve(VIP{Addr: vip4})
	s.setAPIDown(true)
	s.a.powerOff()
	s.a.powerOn()
	s.a.agent.SetVIP(s.time(), VIP{Addr: vip4})
	s.advance(time.Minute)
	if got := s.a.agent.Status(vip4).Reason; got != noAPI {
		t.Errorf("status is %s", got)
	}
	s.wantMoves()
	s.setAPIDown(false)
	s.wantHolder(vip4, s.a, 3*time.Second)
}

func TestDeadNodesStaleLeaseDoesNotBlockFailover(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.c.powerOff()
	s.a.powerOff()
	s.advance(time.Second)
	s.a.powerOn() // It has never heard node-c, whose Lease looks live.
	s.advance(2 * time.Second)
	s.setAPIDown(true)
	s.b.powerOff()
	s.wantHolder(vip4, s.a, 210*ms)
}

func TestPlannedMovesHaveNoGap(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.wantHandOver(s.b, Drained, func() { s.c.setNode(Node{Drained: true}) })
	s.c.setNode(Node{})
	s.advance(time.Second)
	s.wantHandOver(s.c, Excluded, func() { s.b.setNode(Node{Excluded: true}) })
	s.b.setNode(Node{})
	s.wantHandOver(s.a, Ineligible, func() { s.setVIP(onlyOn(map[string]int{"node-a": 0})) })
	s.wantHandOver(s.b, BetterTier, func() { s.setVIP(onlyOn(map[string]int{"node-a": 1, "node-b": 0})) })
	s.serve(VIP{Addr: vip4})
	s.wantHandOver(s.c, NodeLost, func() { s.b.setNode(Node{Deleted: true}) })
	s.wantHandOver(s.a, Drained, func() { s.c.agent.Leave(s.time()); s.c.nudge() })
	if s.c.agent.Held() != 0 {
		t.Error("node-c still counts a VIP")
	}
}

func TestPreferencesThatMoveNothing(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4, Nodes: map[string]Preference{"node-a": {Weight: 1}}})
	s.wantHolder(vip4, s.a, 0)
	s.setVIP(VIP{Addr: vip4, Nodes: map[string]Preference{"node-b": {Weight: 1}}})
	s.a.setNode(Node{NotReady: true})
	s.advance(time.Minute)
	for _, n := range s.nodes {
		n.setNode(Node{Excluded: true, Drained: true})
	}
	s.advance(time.Minute)
	s.wantMoves()
	s.wantHolder(vip4, s.a, 0)
}

func TestNoEndpointMeansNoHolder(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.setVIP(onlyOn(nil))
	s.advance(20 * ms)
	if got := s.holders(vip4); len(got) > 0 {
		t.Errorf("held by %v", got)
	}
}

func TestShutdownWithoutTheAPI(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.setAPIDown(true)
	s.c.agent.Leave(s.time())
	s.c.nudge()
	s.wantHolder(vip4, s.b, handOverLimit+250*ms)
}

func TestDrainedHolderWithoutAnAgent(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.c.kill()
	s.c.setNode(Node{Drained: true})
	s.advance(time.Minute)
	s.client[vip4] = s.c // As when the client asks, and node-c answers first.
	if s.until(2*time.Second, func() bool { return s.client[vip4] == s.b }) > 2*time.Second {
		t.Error("node-b has stopped announcing")
	}
	s.c.start()
	s.wantHolder(vip4, s.b, 200*ms)
	s.wantMoves(Drained)
}

func TestForeignHost(t *testing.T) {
	for name, delay := range map[string]time.Duration{"quick": 0, "slower than the check": 60 * ms} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, 3)
			s.foreign[vip4] = delay
			s.setVIP(VIP{Addr: vip4})
			s.advance(time.Minute)
			reports := s.actions(Conflict)
			if len(reports) != 1 || reports[0].MAC != foreignMAC || len(s.holders(vip4)) > 0 {
				t.Fatalf("reports %v, holders %v", reports, s.holders(vip4))
			}
			if st := s.c.agent.Status(vip4); st.Reason != addressInUse || st.Conflict != foreignMAC {
				t.Errorf("status is %+v", st)
			}
			if claims := len(s.actions(Hold)); delay == 0 && claims > 0 || claims > len(s.nodes) {
				t.Errorf("claimed %d times", claims)
			}
			clear(s.foreign)
			if s.advance(foreignMemory - recentPeriod); len(s.holders(vip4)) > 0 {
				t.Error("claimed while the host is briefly away")
			}
			s.advance(2 * recentPeriod)
			if len(s.holders(vip4)) != 1 {
				t.Errorf("held by %v after the host has left", s.holders(vip4))
			}
		})
	}
}

func TestForeignHostDoesNotEvictAnEstablishedHolder(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.foreign[vip4], s.client[vip4] = 0, nil
	s.advance(time.Minute)
	if reports := s.actions(Conflict); len(reports) != 1 || reports[0].node != s.c {
		t.Errorf("reports %v", reports)
	}
	clear(s.foreign)
	s.wantHolder(vip4, s.c, 3*time.Second)
	s.wantMoves()
}

func TestFailedHoldPassesToTheNextNode(t *testing.T) {
	s := newScenario(t, 3)
	s.onChange = func(r record) {
		if r.Kind == Hold && r.node == s.c {
			delete(s.c.kernel, r.Addr)
			s.c.agent.HoldFailed(s.time(), r.Addr)
		}
	}
	s.setVIP(VIP{Addr: vip4})
	s.wantHolder(vip4, s.b, 1200*ms)
}

func TestChangedMACIsNotDeath(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	s.setAPIDown(true)
	s.c.mac[4] = 7
	s.c.nudge()
	s.advance(time.Minute)
	s.wantMoves()
	s.c.powerOff()
	s.wantHolder(vip4, s.b, 210*ms)
}

func TestOurOwnDropsAreNotSilence(t *testing.T) {
	s := newScenario(t, 2).serve(VIP{Addr: vip6})
	s.a.cutOff = true
	for range 300 {
		s.a.agent.Dropped(simLink)
		s.advance(ms)
	}
	s.a.cutOff = false
	s.advance(time.Second)
	s.wantMoves()
}

func TestSubnetsAndPinning(t *testing.T) {
	second, outside := netip.MustParseAddr("198.51.100.10"), netip.MustParseAddr("203.0.113.10")
	s := newScenario(t, 3, func(s *scenario) { s.a.addrs = append(s.a.addrs, netip.MustParsePrefix("198.51.100.2/24")) })
	s.serve(VIP{Addr: second}).serve(VIP{Addr: outside})
	s.wantHolder(second, s.a, 0)
	if got := s.a.agent.Status(outside).Reason; got != noSubnet {
		t.Errorf("a VIP outside every subnet has status %s", got)
	}
	s.serve(VIP{Addr: outside, Link: simLink})
	first := s.holders(outside)[0]
	first.powerOff()
	s.advance(250 * ms)
	if got := s.holders(outside); len(got) != 1 {
		t.Errorf("the pinned VIP is held by %v", got)
	}
}

func TestAHolderHasTimeToPutARemovedVIPBack(t *testing.T) {
	s := newScenario(t, 3).serve(VIP{Addr: vip4})
	delete(s.c.kernel, vip4)
	s.advance(600 * ms)
	s.c.kernel[vip4] = true
	s.advance(5 * time.Second)
	s.wantHolder(vip4, s.c, 0)
	s.wantMoves()
}

func TestHolderThatDiesBeforeItIsNoticed(t *testing.T) {
	s := newScenario(t, 3, withoutHellos).serve(VIP{Addr: vip6})
	s.noHints = true
	s.setVIP(VIP{Addr: vip4})
	s.wantHolder(vip4, s.c, 30*ms)
	s.c.powerOff()
	s.wantHolder(vip4, s.b, 210*ms)
	s.advance(time.Minute)
	s.wantMoves(unclaimed, unclaimed)
}

// A change to a VIP makes the standbys check it, out of step with their rounds.
func TestACheckBetweenRoundsTellsDeathFromRemoval(t *testing.T) {
	for name, fault := range map[string]func(*scenario){
		"death": func(s *scenario) {
			s.c.powerOff()
			s.wantHolder(vip4, s.b, 210*ms)
			s.wantMoves(HolderSilent)
		},
		"death with no grace to wait out": func(s *scenario) {
			s.c.kill()
			s.advance(2 * simLease)
			s.setVIP(VIP{Addr: vip4})
			s.c.powerOff()
			s.wantHolder(vip4, s.b, 210*ms)
			s.wantMoves(HolderSilent)
		},
		"removal": func(s *scenario) {
			delete(s.c.kernel, vip4)
			s.advance(600 * ms)
			s.c.kernel[vip4] = true
			s.advance(time.Second)
			s.wantMoves()
		},
	} {
		t.Run(name, func(t *testing.T) {
			for phase := 0 * ms; phase < defaultSettings.ProbeInterval; phase += 3 * ms {
				s := newScenario(t, 3).serve(VIP{Addr: vip4.Next(), Nodes: map[string]Preference{"node-a": {Weight: 1}}}).serve(VIP{Addr: vip4})
				s.advance(phase)
				s.setVIP(VIP{Addr: vip4, Others: Preference{Weight: 1}})
				fault(s)
			}
		})
	}
}
