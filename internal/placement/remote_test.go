package placement

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"purelb/bgp"
	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/model"
)

func withAgents(nodes map[string]node) *Table {
	t := New("", nil)
	t.nodes = nodes
	for name := range nodes {
		t.SetLease(election.Lease{Node: name})
	}
	return t
}

func TestWhichNodesRoute(t *testing.T) {
	addr := netip.MustParseAddr("203.0.113.7")
	wide := model.Placement{Routes: []model.Route{{Prefix: netip.PrefixFrom(addr, 24)}}}
	rackB := model.Placement{Routes: []model.Route{{
		Prefix: netip.PrefixFrom(addr, 32), RouteRule: model.RouteRule{Nodes: model.Selectors{labels.SelectorFromSet(labels.Set{"rack": "b"})}},
	}}}
	local := func(endpoints ...base.Endpoint) sharer {
		return sharer{Placement: wide, localPolicy: true, endpoints: endpoints}
	}
	needing := func(endpoints ...base.Endpoint) sharer {
		return sharer{Placement: model.Placement{Routes: wide.Routes, NeedsEndpoint: true}, endpoints: endpoints}
	}
	readyA, readyB, endingA := base.Endpoint{Node: "a", Ready: true}, base.Endpoint{Node: "b", Ready: true}, base.Endpoint{Node: "a"}
	b := node{labels: map[string]string{"rack": "b"}}
	plain := map[string]node{"a": {}, "b": b}
	excludedA := map[string]node{"a": {state: election.Node{Excluded: true}}, "b": {}}
	cutOff := node{state: election.Node{NotReady: true}, noNetwork: true}
	cutOffA := map[string]node{"a": cutOff, "b": {}}
	for _, tc := range []struct {
		name    string
		sharers []sharer
		nodes   map[string]node
		want    string
	}{
		{"Cluster policy", []sharer{{Placement: wide}}, plain, "a/24 b/24"},
		{"a pool that needs an endpoint", []sharer{needing()}, plain, ""},
		{"any endpoint will do for it", []sharer{needing(endingA)}, plain, "a/24 b/24"},
		{"so will a sharer's", []sharer{needing(), needing(readyB)}, plain, "a/24 b/24"},
		{"a rule's node selector", []sharer{{Placement: rackB}}, plain, "b/32"},
		{"a drained node", []sharer{{Placement: wide}}, map[string]node{"b": b}, "b/24"},
		{"Local policy gives a host route", []sharer{local(readyA)}, plain, "a/32"},
		{"an endpoint of the other family", []sharer{local(base.Endpoint{Node: "a", Ready: true, IPv6: true})}, plain, ""},
		{"ready beats terminating", []sharer{local(endingA, readyB)}, plain, "b/32"},
		{"terminating beats none", []sharer{local(endingA)}, plain, "a/32"},
		{"terminating beats ready on a drained node", []sharer{local(endingA, readyB)}, map[string]node{"a": {}}, "a/32"},
		{"the node that serves both sharers", []sharer{local(readyA, readyB), local(readyB)}, plain, "b/32"},
		{"a node without a pod network", []sharer{{Placement: wide}}, cutOffA, "b/24"},
		{"no node with a pod network", []sharer{{Placement: wide}}, map[string]node{"a": cutOff, "b": cutOff}, "a/24 b/24"},
		{"the only endpoint has no pod network", []sharer{local(readyA)}, cutOffA, "a/32"},
		{"the better endpoint has no pod network", []sharer{local(readyA, base.Endpoint{Node: "b"})}, cutOffA, "b/32"},
		{"a node that is merely NotReady", []sharer{{Placement: wide}}, map[string]node{"a": {state: cutOff.state}, "b": {}}, "a/24 b/24"},
		{"an excluded node", []sharer{{Placement: wide}}, excludedA, "b/24"},
		{"an excluded node with the only endpoint", []sharer{local(readyA)}, excludedA, "a/32"},
	} {
		var got []string
		for _, name := range []string{"a", "b"} {
			if h := withAgents(tc.nodes).remote(addr, tc.sharers, name, true); len(h.Routes) > 0 {
				got = append(got, fmt.Sprintf("%s/%d", name, h.Routes[0].Prefix.Bits()))
			}
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestARouteIsLeftOnlyToANodeThatCanSendIt(t *testing.T) {
	peerOn := func(node, name string) (p model.BGPPeer) {
		p.Name, p.Nodes = name, model.Selectors{labels.SelectorFromSet(labels.Set{"name": node})}
		p.RouterID, p.Interface = netip.MustParseAddr("192.0.2.1"), name
		p.Families = p.DefaultFamilies()
		return p
	}
	ipv6Only := peerOn("b", "edge")
	ipv6Only.Families = []bgp.Family{{Name: bgp.IPv6Unicast}}
	withPeers := func(peers ...model.BGPPeer) func(*Table) {
		return func(t *Table) { t.SetConfig(&model.Config{BGP: &model.BGP{Peers: peers}}) }
	}
	both := withPeers(peerOn("a", "edge"), peerOn("b", "edge"))
	down := func(peers ...string) func(*Table) {
		return func(t *Table) {
			withPeers(peerOn("a", "edge"), peerOn("b", "edge"), peerOn("b", "storage"))(t)
			t.SetPeersDown("b", peers)
		}
	}
	route := model.Placement{Routes: []model.Route{{Prefix: netip.PrefixFrom(routedVIP, 32), RouteRule: model.RouteRule{Peers: []string{"edge"}}}}}
	on := func(nodes ...string) sharer {
		s := localOn("", nodes...)
		s.Placement = route
		return s
	}
	for _, tc := range []struct {
		name   string
		change func(*Table)
		leaves bool
	}{
		{"b is well", both, true},
		{"another program speaks BGP for both", withPeers(), true},
		{"b has no Lease", func(t *Table) { t.RemoveLease("b") }, false},
		{"b's Lease has run out", func(t *Table) { t.SetExpired([]string{"b"}) }, false},
		{"b is NotReady", func(t *Table) { t.nodes["b"] = node{state: election.Node{NotReady: true}} }, false},
		{"b has no peer", withPeers(peerOn("a", "edge")), false},
		{"b's peer is not told of this address", withPeers(peerOn("a", "edge"), peerOn("b", "storage")), false},
		{"b's session carries only the other family", withPeers(peerOn("a", "edge"), ipv6Only), false},
		{"b's session is down", down("edge"), false},
		{"b's session with a peer that is not told is down", down("storage"), true},
	} {
		for why, sharers := range map[string][]sharer{"is terminating": {on("a-", "b")}, "lacks a sharer": {on("a", "b"), on("b")}} {
			table := emptyTable()
			for _, name := range []string{"a", "b"} {
				table.SetNode(name, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"name": name}}})
				table.SetLease(election.Lease{Node: name})
			}
			tc.change(table)
			if leaves := len(table.remote(routedVIP, sharers, "a", true).Routes) == 0; leaves != tc.leaves {
				t.Errorf("a %s, and %s: a withdraws: %t, want %t", why, tc.name, leaves, tc.leaves)
			}
		}
	}
}

func TestADrainStrandsAnAddressWhileTheOthersHaveNoSession(t *testing.T) {
	s := newSite()
	edge := make([]model.BGPPeer, 1)
	edge[0].Name, edge[0].Families = "edge", edge[0].DefaultFamilies()
	s.nodes = map[string]node{"a": {state: election.Node{Drained: true}}, "b": {peers: edge}, "c": {peers: edge}}
	for _, name := range []string{"b", "c"} {
		if s.Stranded(routedVIP, "a") {
			t.Errorf("the address is stranded while %s has a session", name)
		}
		s.SetPeersDown(name, []string{"edge"})
	}
	if !s.Stranded(routedVIP, "a") {
		t.Error("no other node has a session, but the address is not stranded")
	}
	s.nodes = map[string]node{"a": {state: election.Node{Drained: true}, peers: edge}, "b": {}, "c": {}}
	if !s.Stranded(routedVIP, "a") {
		t.Error("no other node has a peer, but the address is not stranded")
	}
}

func TestAnAddressAnnouncedBothWaysStaysOffTheInterface(t *testing.T) {
	addr := netip.MustParseAddr("203.0.113.7")
	both := model.Placement{Local: []model.LocalRule{{}}, Routes: []model.Route{{Prefix: netip.PrefixFrom(addr, 32)}}}
	if h := withAgents(map[string]node{"a": {}}).remote(addr, []sharer{{Placement: both}}, "a", true); !h.RouteOnly {
		t.Errorf("got %+v, with which every node would answer ARP", h)
	}
}
