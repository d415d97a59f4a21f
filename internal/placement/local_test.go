package placement

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/model"
)

var testVIP = netip.MustParseAddr("192.0.2.10")

// threeNodes is seen from a, whose eth0 has the address's subnet. Only a and b have an eth1.
func threeNodes() *Table {
	lan := election.Presence{Prefix: netip.MustParsePrefix("192.0.2.0/24"), Link: "eth0"}
	plant := election.Presence{Prefix: netip.MustParsePrefix("198.51.100.0/24"), Link: "eth1"}
	t := New("a", nil)
	t.nodes = map[string]node{
		"a": {labels: map[string]string{"rack": "1"}}, "b": {labels: map[string]string{"rack": "2"}}, "c": {labels: map[string]string{"rack": "2", "fast": "yes"}},
	}
	t.SetLease(election.Lease{Node: "b", Subnets: []election.Presence{lan, plant}})
	t.SetLease(election.Lease{Node: "c", Subnets: []election.Presence{lan}})
	t.SetLinks(Links{Usable: []Link{
		{Link: &announcer.Link{Index: 1, Name: "eth0"}, Own: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24")}, Chosen: true},
		{Link: &announcer.Link{Index: 2, Name: "eth1"}, Own: []netip.Prefix{netip.MustParsePrefix("198.51.100.1/24")}, Chosen: false},
	}})
	return t
}

func withRules(rules ...model.LocalRule) sharer {
	return sharer{Placement: model.Placement{Local: rules}}
}

// localOn is a Service with the Local policy and ready endpoints on the nodes,
// or a terminating one where a name ends in "-".
func localOn(key string, nodes ...string) sharer {
	s := withRules(model.LocalRule{})
	s.key, s.localPolicy = key, true
	for _, node := range nodes {
		name, terminating := strings.CutSuffix(node, "-")
		s.endpoints = append(s.endpoints, base.Endpoint{Node: name, Ready: !terminating})
	}
	return s
}

// order writes each node that may hold the address, with its rank.
func order(p *Local) string {
	var out []string
	for _, x := range []string{"a", "b", "c"} {
		better := 0
		for _, y := range []string{"a", "b", "c"} {
			px, py := p.Preference(x), p.Preference(y)
			if !py.Barred && (py.Tier < px.Tier || py.Tier == px.Tier && py.Weight > px.Weight) {
				better++
			}
		}
		if !p.Preference(x).Barred {
			out = append(out, fmt.Sprintf("%s%d", x, better+1))
		}
	}
	return strings.Join(out, " ")
}

func TestOrderOfNodes(t *testing.T) {
	selects := func(key, value string) labels.Selector { return labels.SelectorFromSet(labels.Set{key: value}) }
	affinity := func(nodes ...string) sharer {
		s := localOn("x", nodes...)
		s.localPolicy, s.affinity = false, true
		return s
	}
	needing := func(nodes ...string) sharer {
		s := localOn("x", nodes...)
		s.localPolicy, s.NeedsEndpoint = false, true
		return s
	}
	otherFamily := localOn("x", "a", "b")
	otherFamily.endpoints[0].IPv6 = true
	for name, tt := range map[string]struct {
		sharers []sharer
		want    string
	}{
		"plain":                      {[]sharer{withRules(model.LocalRule{})}, "a1 b1 c1"},
		"Local":                      {[]sharer{localOn("x", "b", "c")}, "b1 c1"},
		"Local without endpoints":    {[]sharer{localOn("x")}, ""},
		"endpoint on no node":        {[]sharer{localOn("x", "")}, ""},
		"terminating":                {[]sharer{localOn("x", "a-", "b-", "b")}, "a2 b1"},
		"endpoint of another family": {[]sharer{otherFamily}, "b1"},
		"sharers meet on one node":   {[]sharer{localOn("x", "a", "b-"), localOn("y", "b-", "c")}, "a2 b1 c2"},
		"one sharer has no pods":     {[]sharer{localOn("x", "a"), localOn("y")}, "a1"},
		"Local beside Cluster":       {[]sharer{localOn("x", "c"), withRules(model.LocalRule{})}, "a2 b2 c1"},
		"affinity":                   {[]sharer{affinity("b")}, "a2 b1 c2"},
		"affinity without endpoints": {[]sharer{affinity()}, "a1 b1 c1"},
		"needs an endpoint":          {[]sharer{needing()}, ""},
		"has the one that it needs":  {[]sharer{needing("b-")}, "a1 b1 c1"},
		"has it on no node":          {[]sharer{needing("")}, "a1 b1 c1"},
		"its sharer has one":         {[]sharer{needing(), needing("b")}, "a1 b1 c1"},
		"node selector":              {[]sharer{withRules(model.LocalRule{Nodes: model.Selectors{selects("rack", "2")}})}, "b1 c1"},
		"interface":                  {[]sharer{withRules(model.LocalRule{Interfaces: []string{"eth1"}, AnySubnet: true})}, "a1 b1"},
		"interface off the subnet":   {[]sharer{withRules(model.LocalRule{Interfaces: []string{"eth1"}})}, ""},
		"weights add up": {[]sharer{withRules(
			model.LocalRule{Preferred: []model.Preference{{Nodes: selects("rack", "1"), Weight: 50}, {Nodes: selects("rack", "2"), Weight: 30}}},
			model.LocalRule{Preferred: []model.Preference{{Nodes: selects("fast", "yes"), Weight: 30}}},
		)}, "a2 b3 c1"},
	} {
		if got := order(threeNodes().local(testVIP, tt.sharers, true)); got != tt.want {
			t.Errorf("%s: ranks are %q, want %q", name, got, tt.want)
		}
	}
}

func TestPinnedLink(t *testing.T) {
	const ours, peers, nobodys = 0, 1, 2 // Whose subnet has the address.
	for name, tt := range map[string]struct {
		rule         model.LocalRule
		subnet, want int
	}{
		"in our subnet":                     {model.LocalRule{AnySubnet: true}, ours, 0},
		"in a peer's subnet only":           {model.LocalRule{AnySubnet: true}, peers, 0},
		"in no subnet":                      {model.LocalRule{AnySubnet: true}, nobodys, 1},
		"in no subnet, where that's needed": {model.LocalRule{}, nobodys, 0},
		"on a named interface":              {model.LocalRule{AnySubnet: true, Interfaces: []string{"eth1"}}, ours, 2},
		"on the named one with the subnet":  {model.LocalRule{AnySubnet: true, Interfaces: []string{"eth1", "eth0"}}, ours, 0},
	} {
		top := threeNodes()
		if tt.subnet != ours {
			top.links.Usable[0].Own = []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24")}
		}
		if tt.subnet == nobodys {
			clear(top.leases)
		}
		if got := top.local(testVIP, []sharer{withRules(tt.rule)}, true).Link; got != tt.want {
			t.Errorf("%s: pinned to link %d, want %d", name, got, tt.want)
		}
	}
}

func TestSkipDADIsForIPv6Only(t *testing.T) {
	s := withRules(model.LocalRule{})
	s.SkipDAD = true
	for _, addr := range []netip.Addr{testVIP, netip.MustParseAddr("2001:db8::10")} {
		if got := threeNodes().local(addr, []sharer{s}, true).SkipCheck; got != addr.Is6() {
			t.Errorf("%s: SkipCheck is %v", addr, got)
		}
	}
}
