package election

import (
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"purelb/internal/base/ether"
)

// controlNodes gives every node vip4 as the API server's address, a ready server, and no kubeconfig.
func controlNodes(s *scenario) {
	s.controlPlane = []netip.Addr{vip4}
	for _, n := range s.nodes {
		n.control, n.alone, n.health = true, true, Ready
	}
}

func withKubeconfigs(s *scenario) {
	for _, n := range s.nodes {
		n.alone = false
	}
}

func newControlPlane(t *testing.T, setup ...func(*scenario)) *scenario {
	t.Helper()
	s := newScenario(t, 3, append([]func(*scenario){controlNodes}, setup...)...)
	s.wantHolder(vip4, s.c, 0)
	s.wantMoves(unclaimed)
	return s
}

func TestControlPlaneFailsOverWithoutKubernetes(t *testing.T) {
	for name, setup := range map[string]func(*scenario){
		"no kubeconfig":    func(*scenario) {},
		"with Leases":      withKubeconfigs,
		"behind a policer": func(s *scenario) { s.policer = 15 },
		"with probes off": func(s *scenario) {
			withKubeconfigs(s)
			for _, n := range s.nodes {
				n.settings.ProbeInterval = 0
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newControlPlane(t, setup)
			s.c.powerOff()
			s.wantHolder(vip4, s.b, 210*ms)
			s.c.powerOn()
			s.advance(time.Minute)
			s.wantMoves(HolderSilent)
			for _, n := range s.nodes {
				if peak := n.port.peak(); peak >= 15 {
					t.Errorf("%s sent %d ARP frames in a second", n, peak)
				}
			}
		})
	}
}

func TestControlPlaneFollowsHealth(t *testing.T) {
	s := newControlPlane(t)
	s.c.setHealth(Doubtful)
	s.advance(time.Minute)
	s.wantMoves()
	s.wantHandOver(s.b, APIServerDown, func() { s.c.setHealth(Unready) })
	s.c.setHealth(Ready)
	s.advance(time.Minute)
	s.wantMoves()

	// etcd loses its quorum, and the holder is the first to be sure.
	s.a.setHealth(Doubtful)
	s.c.setHealth(Doubtful)
	s.advance(100 * ms)
	s.b.setHealth(Unready)
	s.advance(time.Second)
	s.a.setHealth(Unready)
	s.c.setHealth(Unready)
	s.advance(time.Minute)
	s.wantMoves()
	s.wantHandOver(s.c, Drained, func() { s.b.agent.Leave(s.time()); s.b.nudge() })
	s.wantHandOver(s.a, APIServerDown, func() { s.a.setHealth(Ready) })
}

func TestControlPlaneLeavesADrainedNodeButNeverGoesToAWorker(t *testing.T) {
	s := newControlPlane(t, withKubeconfigs, func(s *scenario) { s.b.control = false })
	s.wantHandOver(s.a, Drained, func() { s.c.setNode(Node{Drained: true}) })
	s.a.setNode(Node{Cordoned: true})
	s.c.powerOff()
	s.c.powerOn() // It does not know at first that it is drained.
	s.advance(time.Minute)
	s.wantMoves()
	s.wantHandOver(s.c, APIServerDown, func() { s.a.setHealth(Unready) })
	s.c.powerOff()
	s.wantHolder(vip4, s.a, 210*ms)
}

func TestControlPlaneRestartsMoveNothing(t *testing.T) {
	s := newControlPlane(t)
	for _, forget := range []bool{false, true} {
		for _, n := range s.nodes {
			n.kill()
			if forget {
				n.state = nil
			}
			s.advance(10 * time.Second)
			n.start()
			s.advance(5 * time.Second)
		}
	}
	s.wantMoves()
	s.c.powerOff()
	s.wantHolder(vip4, s.b, 210*ms)
}

func TestControlPlaneIsNotClaimedByTheDeafOrFromAForeignHost(t *testing.T) {
	for name, tc := range map[string]struct{ fault, mend func(*scenario) }{
		"a port that does not forward yet": {func(s *scenario) { s.frozen = true }, func(s *scenario) { s.frozen = false }},
		"a deaf node":                      {func(s *scenario) { s.a.deaf = true }, func(s *scenario) { s.a.deaf = false }},
		"a foreign host":                   {func(s *scenario) { s.foreign[vip4] = 0 }, func(s *scenario) { clear(s.foreign) }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, 1, controlNodes, tc.fault)
			s.advance(time.Minute)
			s.wantMoves()
			if status := s.a.agent.Status(vip4); status.Deaf == (status.Conflict == foreignMAC) {
				t.Errorf("the status gives no cause: %+v", status)
			}
			tc.mend(s)
			s.wantHolder(vip4, s.a, foreignMemory+5*time.Second)
		})
	}
}

func TestControlNodeBehindASlowPortMeetsTheHolderBeforeItAsks(t *testing.T) {
	s := newControlPlane(t)
	for blocked := 5 * time.Second; blocked < 10*time.Second; blocked += 370 * ms {
		s.a.powerOff()
		s.advance(recentPeriod + blocked/7)
		s.a.cutOff = true
		s.a.powerOn()
		s.advance(blocked)
		s.a.cutOff = false
		s.advance(recentPeriod)
	}
	if conflicts := s.actions(Conflict); len(conflicts) > 0 {
		t.Errorf("the holder was taken for a foreign host %d times", len(conflicts))
	}
	s.wantMoves()
}

// The API server's clients are mostly the nodes themselves.
func TestControlPlaneMovesWhenANodeKeepsAskingForIt(t *testing.T) {
	bothFamilies(t, func(t *testing.T, addr netip.Addr) {
		s := newScenario(t, 3, controlNodes, func(s *scenario) { s.controlPlane = []netip.Addr{addr} })
		holder := s.holders(addr)[0]
		left := slices.DeleteFunc(slices.Clone(s.nodes), func(n *simNode) bool { return n == holder })
		holder.powerOff() // With the switch, on one power strip.
		s.frozen = true
		s.advance(30 * time.Second)
		s.frozen = false
		s.advance(2 * time.Second)
		ask := func(asker netip.Addr) {
			for range 2 {
				left[0].deliver(ether.Packet{Kind: ether.Question, Link: simLink, Addr: addr, Asker: asker, MAC: left[1].mac}, 0)
				s.advance(time.Second)
			}
		}
		probe, kernel := netip.IPv4Unspecified(), left[1].addrs[0].Addr()
		if addr.Is6() {
			probe, kernel = netip.MustParseAddr("fe80::1"), left[1].addrs[1].Addr()
		}
		if ask(probe); len(s.holders(addr)) > 0 {
			t.Error("an agent's probes pass for a client's questions")
		}
		ask(kernel)
		s.wantHolder(addr, left[0], time.Second)
	})
}

func TestControlPlaneStaysThroughASwitchsReboot(t *testing.T) {
	for i, pause := range slices.Repeat([]time.Duration{0, 700 * ms, 15 * time.Second}, 2) {
		s := newControlPlane(t, []func(*scenario){controlNodes, withKubeconfigs}[i/3])
		for _, n := range s.nodes {
			n.setCarrier(false)
		}
		s.advance(20 * time.Second)
		for _, n := range s.nodes {
			n.setCarrier(true)
			s.advance(pause)
		}
		s.wantHolder(vip4, s.c, 500*ms)
		s.advance(2 * time.Minute)
		s.wantMoves(unclaimed)
	}
}

func TestControlPlaneIsNeverAnotherNodesOwnAddress(t *testing.T) {
	s := newScenario(t, 2, controlNodes, withKubeconfigs, func(s *scenario) {
		s.controlPlane, s.b.control = []netip.Addr{s.b.addrs[0].Addr()}, false
	})
	s.b.powerOff()
	s.advance(3 * foreignMemory)
	s.wantMoves()
}

// TestControlPlaneSchedules is TestRandomSchedules for the API server's addresses, beside a Service's.
func TestControlPlaneSchedules(t *testing.T) {
	t.Parallel()
	for seed := uint64(1); seed <= *schedulesFlag/2; seed++ {
		s := newSchedule(seed)
		if s.runControlPlane(seed%2 == 0); s.violation != "" {
			t.Fatalf("seed %d:\n%s", seed, s.recentTrace())
		}
	}
}

func (s *schedule) runControlPlane(alone bool) {
	s.controlPlane = []netip.Addr{netip.MustParseAddr("192.0.3.1"), netip.MustParseAddr("2001:db8::3:1")}
	control := s.nodes[:min(len(s.nodes), 3)]
	for _, n := range s.nodes {
		n.control, n.health = slices.Contains(control, n), Ready
		n.alone = alone && n.control
		s.after(s.between(0, 300*ms), n.powerOn)
	}
	s.pass(s.between(100*ms, 3*time.Second))
	for range 2 + s.rand.IntN(9) {
		if n := s.anyNode(); s.rand.IntN(3) == 0 {
			n.setHealth(Health(s.rand.IntN(3)))
			s.undo(func() { n.setHealth(Ready) })
		} else {
			s.fault()
		}
		s.pass(s.between(0, time.Second))
	}
	s.pass(7 * time.Second)
	s.restartAgents()
	addr := s.controlPlane[s.rand.IntN(2)]
	holders := s.holders(addr)
	if len(holders) != 1 || !holders[0].control {
		s.fail("once faults stop, %s is held by %v", addr, holders)
		return
	}
	holders[0].powerOff()
	s.pass(500 * ms)
	if holders := s.holders(addr); len(control) > 1 && !slices.Contains(holders, s.client[addr]) {
		s.fail("P4: after 0.5 s %s is held by %v, and the client sends to %v", addr, holders, s.client[addr])
	}
}

func TestBeaconsSurviveEncodingAndDamage(t *testing.T) {
	sent := beacon{
		Fitness: Fitness{Unready, true}, ask: true, leaving: true, node: "node-a", link: "eth0",
		vips: []netip.Addr{vip4, vip6}, own: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24"), netip.MustParsePrefix("2001:db8::1/64")},
	}
	data := sent.encode()
	if got, ok := decodeBeacon(append(slices.Clone(data), 0, 0)); !ok || !reflect.DeepEqual(got, sent) {
		t.Fatalf("decoded %+v, want %+v", got, sent)
	}
	s, random := newControlPlane(t), rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		damaged := slices.Clone(data)
		damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		s.a.agent.Receive(s.time(), ether.Packet{Kind: ether.Hello, Link: simLink, MAC: foreignMAC, Payload: damaged[:len(damaged)-random.IntN(2)*random.IntN(len(damaged))]})
	}
	s.advance(time.Minute)
	s.wantMoves()
	if count := len(s.a.agent.members); count > maxLeaseless {
		t.Errorf("node-a remembers %d members", count)
	}
}
