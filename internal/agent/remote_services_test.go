//go:build linux

package agent

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"purelb/internal/kube"
	"purelb/internal/model"
)

func TestWhichNodesRoute(t *testing.T) {
	addr := netip.MustParseAddr("203.0.113.7")
	wide := model.Placement{Routes: []model.Route{{Prefix: netip.PrefixFrom(addr, 24)}}}
	rackB := model.Placement{Routes: []model.Route{{
		Prefix: netip.PrefixFrom(addr, 32), RouteRule: model.RouteRule{Nodes: model.Selectors{labels.SelectorFromSet(labels.Set{"rack": "b"})}},
	}}}
	local := func(endpoints ...kube.Endpoint) sharer {
		return sharer{Placement: wide, localPolicy: true, endpoints: endpoints}
	}
	needing := func(endpoints ...kube.Endpoint) sharer {
		return sharer{Placement: model.Placement{Routes: wide.Routes, NeedsEndpoint: true}, endpoints: endpoints}
	}
	readyA, readyB, endingA := kube.Endpoint{Node: "a", Ready: true}, kube.Endpoint{Node: "b", Ready: true}, kube.Endpoint{Node: "a"}
	b := routingNode{labels: map[string]string{"rack": "b"}}
	plain := map[string]routingNode{"a": {}, "b": b}
	excludedA := map[string]routingNode{"a": {excluded: true}, "b": {standIn: true}}
	for _, tc := range []struct {
		name    string
		sharers []sharer
		nodes   map[string]routingNode
		want    string
	}{
		{"Cluster policy", []sharer{{Placement: wide}}, plain, "a/24 b/24"},
		{"a pool that needs an endpoint", []sharer{needing()}, plain, ""},
		{"any endpoint will do for it", []sharer{needing(endingA)}, plain, "a/24 b/24"},
		{"so will a sharer's", []sharer{needing(), needing(readyB)}, plain, "a/24 b/24"},
		{"a rule's node selector", []sharer{{Placement: rackB}}, plain, "b/32"},
		{"a drained node", []sharer{{Placement: wide}}, map[string]routingNode{"b": b}, "b/24"},
		{"Local policy gives a host route", []sharer{local(readyA)}, plain, "a/32"},
		{"an endpoint of the other family", []sharer{local(kube.Endpoint{Node: "a", Ready: true, IPv6: true})}, plain, ""},
		{"ready beats terminating", []sharer{local(endingA, readyB)}, plain, "b/32"},
		{"terminating beats none", []sharer{local(endingA)}, plain, "a/32"},
		{"terminating beats ready on a drained node", []sharer{local(endingA, readyB)}, map[string]routingNode{"a": {}}, "a/32"},
		{"the node that serves both sharers", []sharer{local(readyA, readyB), local(readyB)}, plain, "b/32"},
		{"an excluded node", []sharer{{Placement: wide}}, excludedA, "b/24"},
		{"an excluded node with the only endpoint", []sharer{local(readyA)}, excludedA, "a/32"},
	} {
		var got []string
		for _, node := range []string{"a", "b"} {
			if h := route(addr, tc.sharers, node, tc.nodes); h != nil {
				got = append(got, fmt.Sprintf("%s/%d", node, h.Routes[0].Prefix.Bits()))
			}
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestAnAddressAnnouncedBothWaysStaysOffTheInterface(t *testing.T) {
	addr := netip.MustParseAddr("203.0.113.7")
	both := model.Placement{Local: []model.LocalRule{{}}, Routes: []model.Route{{Prefix: netip.PrefixFrom(addr, 32)}}}
	if h := route(addr, []sharer{{Placement: both}}, "a", map[string]routingNode{"a": {}}); !h.RouteOnly {
		t.Errorf("got %+v, with which every node would answer ARP", h)
	}
}
