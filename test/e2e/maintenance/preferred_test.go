//go:build linux

package maintenance

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/ops/rebalance"
	"purelb/internal/placement"
	"purelb/test/lab"
)

func (s *site) rebalance(t *testing.T) {
	lab.Must(t, s.loadsAre(t, 0, 0, 12)())
	s.wantStill(t, func() { lab.WantText(t, s.CLI(t, "rebalance", "--dry-run").OK(t), "8 addresses would move") })

	var plan rebalance.Plan
	lab.Must(t, json.Unmarshal([]byte(s.CLI(t, "rebalance", "-o", "json").OK(t)), &plan))
	lab.Eventually(t, "four addresses on each node", s.loadsAre(t, 4, 4, 4))
	if len(plan.Moves) != 8 {
		t.Errorf("the moves are %v, want 8", plan.Moves)
	}
	for _, m := range plan.Moves {
		lab.Must(t, s.isOn(t, s.Node(m.To), m.IP)())
	}
	s.wantStill(t, func() {
		s.restart(t, s.c)
		s.restart(t, s.a)
		lab.WantText(t, s.CLI(t, "rebalance").OK(t), "Nothing to move")
	})
}

const weightedPool = `
{apiVersion: v1, kind: Namespace, metadata: {name: metallb-system}}
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: weighted, namespace: metallb-system}
spec: {addresses: [192.168.1.90/32], autoAssign: false}
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata: {name: weighted, namespace: metallb-system}
spec: {ipAddressPools: [weighted], preferredNodeSelectors: [{weight: 5, preference: {matchLabels: {fast: "yes"}}}]}
`

// TestPreferredNodes has a lab of its own, so that its long wait for a steady node overlaps TestMaintenance.
func TestPreferredNodes(t *testing.T) {
	t.Parallel()
	s := &site{Lab: lab.New(t, lab.Options{Enable: []string{"metallb"}})}
	s.a, s.b, s.c = s.Nodes[0], s.Nodes[1], s.Nodes[2]
	s.Apply(t, lab.DefaultGroup+"---"+routedGroup+"---"+weightedPool)
	s.c.Purelb.Start(t, daemonArgs...)
	s.createServices(t, 3)
	lab.Eventually(t, "node-c to hold everything", s.isOn(t, s.c, s.local...))
	for _, n := range []*lab.Node{s.a, s.b} {
		n.Purelb.Start(t, daemonArgs...)
	}
	s.WaitStandbys(t, s.c, s.local...)

	weighted := s.CreateExpecting(t, lab.Service{Name: "weighted", Annotations: map[string]string{"metallb.io/address-pool": "weighted"}}, "192.168.1.90")[0]
	s.WaitHolder(t, weighted)

	pinned := s.local[:2]
	moved := t.Run("a change moves at once", func(t *testing.T) { s.changePreferences(t, pinned, weighted) })
	t.Run("a preference without effect is reported", s.ignoredPreferences)
	if moved {
		t.Run("a flapping node gets nothing back until it is steady", func(t *testing.T) { s.flap(t, pinned, weighted) })
	}
}

func (s *site) prefer(t *testing.T, service, nodes string) {
	t.Helper()
	s.Kubectl(t, "annotate", "--overwrite", "service", service, "purelb.io/preferred-nodes="+nodes)
}

// changePreferences leaves the addresses on node a, with node b as the second choice for the pinned ones.
func (s *site) changePreferences(t *testing.T, pinned []netip.Addr, weighted netip.Addr) {
	// Neither node has been fit for long, so only the changes themselves explain a quick move.
	start := time.Now()
	s.prefer(t, "web-0", "node-b")
	lab.Eventually(t, "the pinned addresses to move", s.isOn(t, s.b, pinned...))
	s.prefer(t, "web-0", "node-a, node-b")
	s.Kubectl(t, "label", "node", s.a.Name, "fast=yes")
	lab.Eventually(t, "the pinned and the weighted addresses to move", s.isOn(t, s.a, pinned[0], pinned[1], weighted))
	if took := time.Since(start); took > placement.SteadyTime*2/3 {
		t.Errorf("the changes took %v", took)
	}
	s.WaitEvent(t, "web-0", "AddressMoved", "from node-b to node-a", "Preferred")
}

func (s *site) ignoredPreferences(t *testing.T) {
	s.prefer(t, "web-1", "node-c,nodee-a")
	s.WaitEvent(t, "web-1", "PreferenceIgnored", `no node "nodee-a"`, `did you mean "node-a"`)
	s.waitSays(t, `no node "nodee-a"`, "inspect", "default/web-1")
	s.prefer(t, "routed", "node-a")
	s.WaitEvent(t, "routed", "PreferenceIgnored", "remote address")
}

func (s *site) flap(t *testing.T, pinned []netip.Addr, weighted netip.Addr) {
	onA, onB := s.isOn(t, s.a, pinned[0], pinned[1], weighted), s.isOn(t, s.b, pinned...)
	// A busy machine may stall an agent as it starts, and for 5 s that counts against it as a cut-off port does.
	lab.Consistently(t, 5*time.Second, "the addresses to stay where they are wanted", onA)

	// Node a flaps: first its port, and then its Node.
	s.LAN.Partition(t, lab.Hosts(s.a), append(lab.Hosts(s.b, s.c), s.Router, s.Control, s.Client))
	doubled := func() error {
		if holders := s.Holders(t, pinned[0], pinned[1], weighted); len(holders[pinned[0]]) < 2 || len(holders[pinned[1]]) < 2 || len(holders[weighted]) < 2 {
			return fmt.Errorf("they are on %v", holders)
		}
		return nil
	}
	lab.Eventually(t, "the second choice to take over", doubled)
	// A silence too short for node a to notice is a false failover, after which the longer holder keeps the address.
	lab.Consistently(t, 2*time.Second, "node-a to stay cut off", doubled)
	s.LAN.Heal(t)
	lab.Eventually(t, "the returning node to yield", onB)
	lab.Consistently(t, 3*time.Second, "the addresses to stay off the flapping node", onB)
	s.a.SetReady(t, corev1.ConditionFalse)
	lab.Consistently(t, time.Second, "the addresses to stay off the flapping node", onB)
	start := time.Now()
	s.a.SetReady(t, corev1.ConditionTrue)
	lab.Consistently(t, placement.SteadyTime-5*time.Second-time.Since(start), "the addresses to wait", onB)
	lab.Eventually(t, "the addresses to return", onA)
	t.Logf("they returned after %v", time.Since(start))
	lab.Must(t, s.isOn(t, s.c, s.local[2:]...)())
}
