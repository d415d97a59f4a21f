//go:build linux

// Package host tests the agent beside a node's other programs and settings, and what it says when they get in the way.
package host

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"purelb/test/lab"
)

func TestMain(m *testing.M) {
	lab.Main(m, "iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore")
}

// site has two nodes, a local pool and a routed one.
type site struct {
	*lab.Lab
	a, b *lab.Node
}

func start(t *testing.T, args ...string) site {
	l := lab.New(t, lab.Options{Nodes: 2})
	l.StartAll(t, args...)
	l.Apply(t, lab.DefaultGroup)
	l.Apply(t, lab.Group(lab.Namespace, "routed", `{remote: {v4pools: [{subnet: 203.0.113.0/24, pool: 203.0.113.10-203.0.113.20, aggregation: /32}]}}`))
	return site{l, l.Nodes[0], l.Nodes[1]}
}

// serveOn returns the address of a new Service that prefers n, once n holds it.
func (s site) serveOn(t *testing.T, name string, n *lab.Node) netip.Addr {
	t.Helper()
	s.CreateService(t, lab.Service{Name: name, On: []*lab.Node{n}, Annotations: map[string]string{"purelb.io/node-affinity": "service-endpoints"}})
	vip := s.WaitAddresses(t, name, 1)[0]
	s.waitOnly(t, n, vip)
	return vip
}

func (s site) serveRouted(t *testing.T, name, address string) netip.Addr {
	t.Helper()
	s.CreateService(t, lab.Service{Name: name, Annotations: map[string]string{"purelb.io/service-group": "routed", "purelb.io/addresses": address}})
	return s.WaitAddresses(t, name, 1)[0]
}

// on returns a check that exactly these nodes have an address.
func (s site) on(t *testing.T, vip netip.Addr, nodes ...*lab.Node) func() error {
	var want []string
	for _, n := range nodes {
		want = append(want, n.Name)
	}
	return func() error {
		if got := s.Holders(t, vip)[vip]; fmt.Sprint(got) != fmt.Sprint(want) {
			return fmt.Errorf("%s is on %v, want %v", vip, got, want)
		}
		return nil
	}
}

func (s site) waitOnly(t *testing.T, n *lab.Node, vip netip.Addr) {
	t.Helper()
	lab.Eventually(t, "one holder", s.on(t, vip, n))
}

// waitStatus waits until `purelb status` says all these words, and returns what it says.
func (s site) waitStatus(t *testing.T, words ...string) (text string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("status to say %q", words), func() error {
		text = s.CLI(t, "status").Stdout
		for _, word := range words {
			if !strings.Contains(text, word) {
				return fmt.Errorf("it says:\n%s", text)
			}
		}
		return nil
	})
	return text
}

func (s site) waitNoProblem(t *testing.T) {
	t.Helper()
	s.a.Purelb.WaitMetric(t, "purelb_lbnodeagent_node_problems", 0)
	s.b.Purelb.WaitMetric(t, "purelb_lbnodeagent_node_problems", 0)
}
