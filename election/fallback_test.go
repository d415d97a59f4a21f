package election

import (
	"testing"
	"time"
)

func TestLeasesAloneDecide(t *testing.T) {
	for name, tc := range map[string]struct {
		setup        func(*scenario)
		modeA, modeB Mode
	}{
		"isolated ports":         {func(s *scenario) { s.isolated = true }, PeerUnheard, PeerUnheard},
		"probes off on one node": {func(s *scenario) { s.a.settings.ProbeInterval = 0 }, ProbesOff, peerLeasesOnly},
		"IPVS":                   {func(s *scenario) { s.a.answersAll = true }, AnswersAll, peerLeasesOnly},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, 3, tc.setup).serve(VIP{Addr: vip4})
			s.wantHolder(vip4, s.c, 0)
			s.wantMode(s.a, tc.modeA)
			s.wantMode(s.b, tc.modeB)
			s.c.kill()
			s.c.start()
			s.advance(time.Minute)
			s.wantMoves()

			s.c.powerOff()
			s.advance(simLease / 2)
			s.wantMoves()
			s.wantHolder(vip4, s.b, simLease)
			s.wantMoves(LeaseExpired)
			s.c.powerOn()
			s.wantHolder(vip4, s.c, 400*ms)
			s.c.setNode(Node{Drained: true})
			s.wantHolder(vip4, s.b, 150*ms)
		})
	}
}

func TestProbesOffOnlyAnnounces(t *testing.T) {
	s := newScenario(t, 2, func(s *scenario) { s.a.settings.ProbeInterval, s.b.settings.ProbeInterval = 0, 0 }).serve(VIP{Addr: vip4})
	s.advance(time.Minute)
	if frames := len(s.a.port.sent) + len(s.b.port.sent) + s.a.port.others + s.b.port.others; frames != 6 {
		t.Errorf("%d frames sent, want the three rounds of announcements", frames)
	}
}

func TestNewNodeBehindSpanningTreeTakesNothing(t *testing.T) {
	s := newScenario(t, 3, func(s *scenario) { s.c.apiCut = true }).serve(VIP{Addr: vip4})
	s.c.cutOff, s.c.apiCut = true, false
	s.advance(30 * time.Second)
	s.c.cutOff = false
	s.advance(time.Second)
	s.wantHolder(vip4, s.b, 0)
	for _, r := range s.actions(Release) {
		if r.node == s.b {
			t.Errorf("node-b let go: %s", r.Reason)
		}
	}
}

func TestSharingASubnetWithPureLB(t *testing.T) {
	s := newScenario(t, 3, func(s *scenario) { s.c.apiCut = true })
	s.c.kill()
	s.c.lease = &Lease{Node: "node-c", Plain: true, Duration: time.Hour, Subnets: []Presence{
		{Prefix: s.c.addrs[0].Masked()}, {Prefix: s.c.addrs[1].Masked()},
	}}
	s.serve(VIP{Addr: vip4}).serve(VIP{Addr: vip6})
	s.wantMode(s.a, peerLeasesOnly)
	s.wantHolder(vip6, s.b, 0)
	if got := s.b.agent.Status(vip4); got.Holder != "node-c" || len(s.holders(vip4)) > 0 {
		t.Errorf("status %+v and holders %v, want vip4 left to PureLB", got, s.holders(vip4))
	}
	s.c.lease = nil // As when PureLB's agent stops.
	s.publish()
	s.wantHolder(vip4, s.b, 300*ms)
	s.advance(time.Second)
	s.wantMode(s.a, Wire)
}
