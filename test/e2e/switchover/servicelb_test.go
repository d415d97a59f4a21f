//go:build linux

package switchover

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
	"purelb/test/lab"
)

// fromServiceLB is the one switch that must renumber, since ServiceLB's addresses are the nodes' own.
func fromServiceLB(t *testing.T, c cluster) {
	nodes, pooled := []netip.Addr{c.Nodes[0].IPv4, c.Nodes[1].IPv4}, []netip.Addr{netip.MustParseAddr("192.168.1.128")}
	startServiceLB := func(t *testing.T) {
		c.Apply(t, workload("DaemonSet", "kube-system", "svclb-web-0a1b2c3d", "svccontroller.k3s.cattle.io/svcname: web", "{name: c, image: i}"))
		c.setStatus(t, "web", nodes...)
	}
	// renumber runs a step that gives the Service other addresses, while a client asks for those.
	renumber := func(t *testing.T, to []netip.Addr, step func()) {
		stopWatching, start := c.Client.WatchARP(t, to...), time.Now()
		step()
		for _, addr := range to {
			c.Client.WaitFetch(t, addr)
		}
		served, silence := time.Since(start), stopWatching()
		if got := lab.Addresses(c.Service(t, "web")); !slices.Equal(got, to) {
			t.Errorf("it has %v, want %v", got, to)
		}
		t.Logf("1 of 1 Services renumbered, %v without an ARP answer, served after %v", silence.Round(time.Millisecond), served.Round(time.Millisecond))
	}
	c.Apply(t, lab.DefaultGroup)
	c.CreateService(t, lab.Service{Name: "web", Edit: func(svc *corev1.Service) { svc.Finalizers = []string{marks.CloudFinalizer} }})
	startServiceLB(t)
	defer c.reset(t)

	lab.Step(t, "nothing changes while it runs", func(t *testing.T) {
		c.Undisturbed(t, map[string][]netip.Addr{"web": nodes}, func() {
			c.StartAll(t, "all")
			c.WaitEvent(t, "web", "ForeignController")
		})
	})
	lab.Step(t, "the switch", func(t *testing.T) {
		renumber(t, pooled, func() { c.Kubectl(t, "delete", "daemonsets", "--all", "-n", "kube-system") })
		c.waitGreen(t)
		if left := c.Service(t, "web").Finalizers; len(left) > 0 {
			t.Errorf("%v would block its deletion", left)
		}
	})
	t.Run("the way back", func(t *testing.T) {
		renumber(t, nodes, func() {
			c.StopAll(t)
			startServiceLB(t)
			c.cleanUpNodes(t)
		})
		if answers := c.LAN.WhoHasEach(t, pooled...)[pooled[0]]; len(answers) > 0 {
			t.Errorf("%v still answer for %s", answers, pooled[0])
		}
	})
}
