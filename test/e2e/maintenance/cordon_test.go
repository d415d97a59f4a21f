//go:build linux

package maintenance

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/test/lab"
)

// waitUncordoned waits until no agent's Lease speaks of a cordon.
func (s *site) waitUncordoned(t *testing.T) {
	t.Helper()
	for _, n := range s.Nodes {
		lab.Eventually(t, n.Name+" to see that it is uncordoned", func() error {
			lease, err := kube.Leases.In(s.Kube, lab.Namespace).Get(t.Context(), marks.LeasePrefix+n.Name)
			if err == nil && marks.ReadNodeNotes(lease).Cordon != marks.CordonNone {
				err = fmt.Errorf("its Lease has %v", lease.Annotations)
			}
			return err
		})
	}
}

func (s *site) upgrade(t *testing.T) {
	s.wantStill(t, func() {
		s.a.Purelb.Binary, s.b.Purelb.Binary = "", ""
		s.restart(t, s.a)
		s.restart(t, s.b)
		s.Kubectl(t, "cordon", s.b.Name)
		s.b.Purelb.WaitLog(t, "cordon moves nothing")
		s.waitSays(t, "the agents on node-c are too old", "rebalance")
		s.c.Purelb.Binary = ""
		s.restart(t, s.c)
		s.restart(t, s.a)
		s.waitRoutedBy(t, s.Nodes...)
	})
	lab.Must(t, s.routedBy(s.Nodes...)())
	s.waitSays(t, "the cordon of node-a,node-b moves nothing", "status")
}

// cordon leaves every local address on node c, and no node cordoned.
func (s *site) cordon(t *testing.T) {
	s.Kubectl(t, "uncordon", s.a.Name, s.b.Name)
	s.waitUncordoned(t)
	s.Kubectl(t, "cordon", s.b.Name)
	s.waitRoutedBy(t, s.a, s.c)

	ping := s.Client.Ping(t, s.local[0])
	defer ping.Stop()
	s.Kubectl(t, "drain", s.a.Name, "--ignore-daemonsets")
	lab.Eventually(t, "the only uncordoned node to hold everything", s.isOn(t, s.c, s.local...))
	t.Logf("the client's longest gap was %v", ping.Gap(t))
	s.waitRoutedBy(t, s.c)
	s.WaitEvent(t, "web-0", "AddressMoved", "from node-a to node-c", "Cordoned")
	s.waitSays(t, "cordoned: node-a,node-b", "status")

	s.wantStill(t, func() { s.restart(t, s.a) })
	lab.Must(t, s.routedBy(s.c)())
	s.wantStill(t, func() {
		s.Kubectl(t, "cordon", s.c.Name)
		s.waitRoutedBy(t, s.Nodes...)
	})
	s.wantStill(t, func() { s.Kubectl(t, "uncordon", s.c.Name, s.b.Name, s.a.Name) })
	s.waitUncordoned(t)
}

func (s *site) exclusionAndRoutes(t *testing.T) {
	const label = "node.kubernetes.io/exclude-from-external-load-balancers"
	s.Kubectl(t, "label", "node", s.a.Name, s.b.Name, label+"=")
	s.waitRoutedBy(t, s.c)
	s.bird.Ask(t, "disable to_c")
	s.waitRoutedBy(t, s.a, s.b)
	s.bird.Ask(t, "enable to_c")
	s.waitRoutedBy(t, s.c)
	s.Kubectl(t, "label", "node", s.a.Name, s.b.Name, label+"-")
	s.waitRoutedBy(t, s.Nodes...)
}

func (s *site) cordonAndRoutes(t *testing.T) {
	s.Kubectl(t, "cordon", s.a.Name, s.b.Name)
	s.waitRoutedBy(t, s.c)

	s.bird.Ask(t, "disable to_c")
	s.waitRoutedBy(t, s.a, s.b)
	s.bird.Ask(t, "enable to_c")
	s.waitRoutedBy(t, s.c)

	// Its Lease goes on saying that it advertises the route.
	s.c.Purelb.Kill(t)
	start := time.Now()
	lab.Eventually(t, "the cordoned nodes to advertise", func() error {
		s.bird.Ask(t, "restart to_c") // Drops what graceful restart has kept.
		return s.routedBy(s.a, s.b)()
	})
	t.Logf("the cordoned nodes advertised again after %v", time.Since(start))
	s.c.Purelb.Start(t, daemonArgs...)
	s.waitRoutedBy(t, s.c)

	s.Kubectl(t, "uncordon", s.a.Name, s.b.Name)
	s.waitRoutedBy(t, s.Nodes...)
}

func (s *site) drainReasons(t *testing.T) {
	s.CLI(t, "drain", "node/"+s.a.Name, "--timeout=1m").OK(t)
	if out := s.CLI(t, "drain", "node/"+s.b.Name, "--timeout=1m").OK(t); strings.Contains(out, "WARNING") {
		t.Errorf("node-c advertises the route, but the command says:\n%s", out)
	}
	start := time.Now()
	r := s.CLI(t, "drain", s.c.Name, "--timeout=1m")
	lab.WantText(t, r.Stdout+r.Stderr, "(default/web-0) has not moved", "node-a, node-b: drained", "no other node can take 12 address(es)",
		"no other node can advertise 203.0.113.10")
	if took := time.Since(start); r.Code != 1 || took > 30*time.Second {
		t.Errorf("the command ended with %d after %v", r.Code, took)
	}
	t.Logf("after %v:\n%s%s", time.Since(start), r.Stdout, r.Stderr)
	s.CLI(t, "undrain", "node/"+s.c.Name).OK(t)
	// A rebalance has chosen a and b for these addresses, but that is no reason to return.
	s.wantStill(t, func() {
		s.CLI(t, "undrain", s.b.Name).OK(t)
		s.CLI(t, "undrain", s.a.Name).OK(t)
	})
}
