//go:build linux

package bgp

import (
	"testing"

	"purelb/test/lab"
)

func TestExcludedNodeRoutesWhileNoOtherAgentRuns(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Nodes: 2})
	excluded, other := l.Nodes[0], l.Nodes[1]
	for _, n := range l.Nodes {
		n.Purelb.Env = []string{"PURELB_LEASE_DURATION=4s", "PURELB_RENEW_DEADLINE=2s", "PURELB_RETRY_PERIOD=500ms"}
	}
	l.StartAll(t)
	l.Apply(t, routedGroup)
	l.CreateService(t, lab.Service{Name: "web"})
	addr := l.WaitAddresses(t, "web", 1)[0]
	waitOn(t, excluded, "kube-lb0", host(addr))
	l.Kubectl(t, "label", "node", excluded.Name, "node.kubernetes.io/exclude-from-external-load-balancers=")
	waitOff(t, excluded, addr)

	other.Purelb.Kill(t) // Its Node stays Ready, and its Lease stays in place.
	waitOn(t, excluded, "kube-lb0", host(addr))
	other.Purelb.Start(t)
	waitOff(t, excluded, addr)
}
