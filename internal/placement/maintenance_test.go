package placement

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/model/marks"
)

var routedVIP = netip.MustParseAddr("203.0.113.7")

// site is a, b and c with up-to-date agents, as a sees them. It has one local and one routed address.
type site struct {
	*Table
	endpoints []base.Endpoint
}

func newSite() *site {
	s, lan := &site{Table: emptyTable()}, netip.MustParsePrefix("192.0.2.1/24")
	s.Endpoints = func(string) ([]base.Endpoint, bool) { return s.endpoints, true }
	s.SetLinks(Links{Usable: []Link{{Link: &announcer.Link{Index: 2}, Own: []netip.Prefix{lan}}}})
	for _, name := range []string{"a", "b", "c"} {
		s.SetNode(name, &corev1.Node{})
		s.SetLease(election.Lease{Node: name, Subnets: []election.Presence{{Prefix: lan.Masked()}}})
		s.SetCordon(name, marks.CordonNone, []netip.Prefix{netip.PrefixFrom(routedVIP, 32)})
	}
	s.editServices(func(*corev1.Service) {})
	return s
}

func (s *site) editServices(edit func(*corev1.Service)) {
	for key, addr := range map[string]netip.Addr{"local": testVIP, "routed": routedVIP} {
		svc := balancer(addr.String(), 80)
		edit(svc)
		s.SetService(key, svc)
	}
}

func (s *site) annotate(key, value string) {
	s.editServices(func(svc *corev1.Service) { svc.Annotations[key] = value })
}

func (s *site) localPolicy(nodes ...string) {
	s.endpoints = localOn("", nodes...).endpoints
	s.editServices(func(svc *corev1.Service) { svc.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal })
}

func (s *site) cordon(name string, state marks.Cordon) {
	s.SetNode(name, &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}})
	s.SetCordon(name, state, s.agents[name].advertised)
}

func (s *site) setState(state election.Node, names ...string) {
	for _, name := range names {
		s.nodes[name] = node{state: state}
	}
}

func TestWhatACordonedNodeGivesUp(t *testing.T) {
	for _, tc := range []struct {
		name          string
		change        func(*site)
		local, routed bool
	}{
		{"all is well", func(*site) {}, true, true},
		{"an old cordon", func(s *site) { s.cordon("a", marks.CordonIgnored) }, false, false},
		{"uncordoned, with a Lease that lags", func(s *site) { s.SetNode("a", &corev1.Node{}) }, false, false},
		{"an outdated agent", func(s *site) { s.SetCordon("c", "", nil) }, false, false},
		{"an outdated agent that is gone", func(s *site) { s.SetCordon("c", "", nil); s.SetExpired([]string{"c"}) }, true, true},
		{"all are cordoned, and one has yet to say so", func(s *site) { s.cordon("b", marks.CordonHeeded); s.cordon("c", marks.CordonNone) }, false, false},
		{"the others are NotReady", func(s *site) { s.setState(election.Node{NotReady: true}, "b", "c") }, false, false},
		{"the others are drained", func(s *site) { s.setState(election.Node{Drained: true}, "b", "c") }, false, false},
		{"the others are excluded", func(s *site) { s.setState(election.Node{Excluded: true}, "b", "c") }, true, true},
		{"no session is up", func(s *site) { s.SetCordon("b", marks.CordonNone, nil); s.SetCordon("c", marks.CordonNone, nil) }, true, false},
		{"the others have just died", func(s *site) { s.SetStopped([]string{"b"}); s.SetExpired([]string{"c"}) }, true, false},
		{"the only endpoint", func(s *site) { s.localPolicy("a") }, false, false},
		{"the only ready endpoint", func(s *site) { s.localPolicy("a", "b-") }, false, false},
		{"the only ready endpoint beside an agent", func(s *site) { s.localPolicy("a", "b", "c-"); s.SetExpired([]string{"b"}) }, false, false},
		{"another ready endpoint", func(s *site) { s.localPolicy("a", "b") }, true, true},
		{"mere affinity", func(s *site) { s.localPolicy("a"); s.annotate(marks.AnnotationNodeAffinity, "service-endpoints") }, true, true},
		{"pinned", func(s *site) { s.annotate(marks.AnnotationPreferredNodes, "a") }, true, true},
	} {
		s := newSite()
		s.cordon("a", marks.CordonHeeded)
		tc.change(s)
		local, routed := s.VIP(testVIP).Local.Preference("a").Cordoned, len(s.VIP(routedVIP).Remote.Routes) == 0
		if local != tc.local || routed != tc.routed {
			t.Errorf("%s: hands over %v, withdraws %v; want %v and %v", tc.name, local, routed, tc.local, tc.routed)
		}
	}
}

// A holder without an agent cannot let go, so a cordoned node that took its address back would answer beside it.
func TestACordonedNodeTakesNothingFromAHolderWithoutAnAgent(t *testing.T) {
	for holder, wantCordoned := range map[string]bool{"a": false, "b": true} {
		s := newSite()
		s.cordon("a", marks.CordonHeeded)
		s.SetExpired([]string{"b", "c"})
		s.editServices(func(svc *corev1.Service) {
			svc.Annotations[marks.AnnotationPreferredNodes] = "a"
			svc.Annotations[marks.AnnotationAnnouncing+"IPv4"] = marks.Holder{Node: holder, Interface: "eth0", Addr: testVIP}.String()
		})
		if got := s.VIP(testVIP).Local.Preference("a").Cordoned; got != wantCordoned {
			t.Errorf("while %s holds the address, a ranks as cordoned: %t, want %t", holder, got, wantCordoned)
		}
	}
}

// An outdated agent on b withdraws its route for a, whatever is wrong with a's proxy or hostPorts.
func TestARouteIsNotLeftToAnOutdatedAgentThatLeavesItToUs(t *testing.T) {
	for fault, afflict := range map[string]func(*site){
		"no proxy":   func(s *site) { s.SetNoProxy("a", true) },
		"a hostPort": func(s *site) { s.SetShadowed("a", []marks.HostPort{{Protocol: corev1.ProtocolTCP, Number: 80}}) },
	} {
		for _, tc := range []struct {
			name          string
			change        func(*site)
			outdatedSends bool
		}{
			{"is as good", func(s *site) { s.localPolicy("a", "b") }, true},
			{"is terminating", func(s *site) { s.localPolicy("a", "b-") }, false},
			{"is excluded", func(s *site) { s.localPolicy("a", "b"); s.setState(election.Node{Excluded: true}, "b") }, false},
		} {
			for cordon, want := range map[marks.Cordon]bool{marks.CordonNone: true, "": tc.outdatedSends} {
				s := newSite()
				afflict(s)
				tc.change(s)
				s.SetCordon("b", cordon, nil)
				if withdraws := len(s.VIP(routedVIP).Remote.Routes) == 0; withdraws != want {
					t.Errorf("a has %s; b %s, and is outdated: %t; a withdraws: %t, want %t", fault, tc.name, cordon == "", withdraws, want)
				}
			}
		}
	}
}

func TestPreferredNodes(t *testing.T) {
	s := newSite()
	for text, want := range map[string]string{"a,b": "a b c", " c , a,": "c a b", "b\nc": "b c a", "gone,B,b,a,b": "b a c"} {
		s.annotate(marks.AnnotationPreferredNodes, text)
		if got := strings.Join(s.Candidates(testVIP), " "); got != want || len(s.Fittest(testVIP)) != 1 {
			t.Errorf("%q ranks %q, want %q; it may move among %v", text, got, want, s.Fittest(testVIP))
		}
	}
	s.annotate(marks.AnnotationPreferredNodes, "a")
	if local, routed := s.PreferredNodesProblem("local"), s.PreferredNodesProblem("routed"); local != nil || routed == nil {
		t.Errorf("the local address has the problem %v, and the routed one %v", local, routed)
	}
	s.SetCordon("c", "", nil)
	if pref := s.VIP(testVIP).Local.Preference("a"); pref != (election.Preference{}) {
		t.Errorf("beside an outdated agent, which would rank otherwise, a has %+v", pref)
	}
}

func TestMoveTimer(t *testing.T) {
	s, now := newSite(), time.Unix(1_000_000, 0)
	var p MoveTimer
	var due election.Due
	apply := func(isNews bool) {
		l := s.VIP(testVIP).Local
		p.Apply(now, "a", l, isNews)
		due = l.Preference("a").Due
	}
	want := func(what string, wait time.Duration, want election.Due) {
		t.Helper()
		now = now.Add(wait)
		if _, ok := p.Next(now); ok {
			apply(true)
		}
		if due != want {
			t.Fatalf("%s: Due is %v, want %v", what, due, want)
		}
	}
	s.annotate(marks.AnnotationPreferredNodes, "a")
	apply(false)
	want("just started", SteadyTime-time.Second, election.NotDue)
	want("steady", time.Second, election.DueByWeight)
	for range 5 {
		p.Disturb(now)
		want("flapping", SteadyTime-time.Second, election.NotDue)
	}
	s.annotate(marks.AnnotationPreferredNodes, "a,b")
	apply(true)
	want("a changed annotation", 0, election.DueByWeight)

	now = now.Add(time.Hour)
	s.endpoints = []base.Endpoint{{Node: "a"}}
	s.Service("local").Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	apply(true)
	s.endpoints[0].Ready = true
	apply(true)
	want("a flapping endpoint", SteadyTime-time.Second, election.NotDue)

	s.annotate(marks.AnnotationRebalanced, marks.Home{Addr: testVIP, Node: "a", At: now}.String())
	apply(true)
	want("a rebalance", 0, election.DueAtHome)
	want("an old rebalance", SteadyTime, election.DueByWeight)

	s.SetCordon("b", "", nil)
	apply(true)
	now = now.Add(time.Hour)
	s.SetCordon("b", marks.CordonNone, nil)
	apply(true)
	want("the last agent has just been upgraded", SteadyTime-time.Second, election.NotDue)
	want("it has joined the ring long since", time.Second, election.DueByWeight)
}

func TestWhyAnAddressStays(t *testing.T) {
	for want, change := range map[string]func(*site){
		"":                       func(s *site) { s.cordon("b", marks.CordonHeeded); s.RemoveLease("c") },
		"b, c: drained":          func(s *site) { s.setState(election.Node{Drained: true}, "b", "c") },
		"b, c: no endpoint":      func(s *site) { s.localPolicy("a") },
		"b: no agent":            func(s *site) { s.RemoveLease("b"); s.SetNoProxy("c", true) },
		"b: no working":          func(s *site) { s.SetLease(election.Lease{Node: "b"}); s.RemoveLease("c") },
		"b, c: kube-proxy":       func(s *site) { s.SetNoProxy("b", true); s.SetNoProxy("c", true) },
		"there is no other node": func(s *site) { s.SetNode("b", nil); s.SetNode("c", nil) },
	} {
		s := newSite()
		change(s)
		if got := s.WhyStays(testVIP, "a"); !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
