//go:build linux

package failover_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
	"purelb/test/lab"
)

// TestARPBudget counts ARP and neighbour discovery together, at the switch. Every address is on node-a or node-b,
// so that one port carries the whole of a failover.
func TestARPBudget(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{})
	pair := c.Nodes[:2]
	meter := c.LAN.Meter(t)
	withinBudget := func(name string, run func(*testing.T)) {
		c.try(t, name, func(t *testing.T) {
			since := time.Now()
			run(t)
			wantPeakBelow(t, shutPortAt, meter, since)
		})
	}
	// gather moves every address to one of the pair, and leaves the other as its only standby.
	gather := func(t *testing.T, n *lab.Node) []netip.Addr {
		addrs := c.addresses(t)
		for _, nodes := range [][]*lab.Node{{n}, pair} {
			for _, name := range c.serviceNames(t) {
				c.SetEndpoints(t, name, nodes...)
			}
			lab.Eventually(t, "every address to be on "+n.Name, func() error { return c.allOn(t, n, addrs) })
		}
		c.settled(t, addrs)
		return addrs
	}
	parent := t
	// gathered is for a subtest that needs what the last one did, and must not fail because that one has.
	gathered := func(t *testing.T, n *lab.Node) []netip.Addr {
		if parent.Failed() {
			return gather(t, n)
		}
		return c.addresses(t)
	}

	for i := range 3 {
		c.CreateService(t, lab.Service{Name: fmt.Sprint("early", i), Families: lab.DualStack, Local: true, On: pair[:1]})
	}
	withinBudget("a start", func(t *testing.T) {
		c.StartAll(t)
		c.settled(t, c.addresses(t))
	})
	withinBudget("a new Service", func(t *testing.T) {
		c.serveMany(t, "new", 1, pair[0])
		gather(t, pair[0])
	})
	c.try(t, "idle", func(t *testing.T) {
		addrs, since := gathered(t, pair[0]), time.Now()
		c.stays(t, 6*time.Second, c.Holders(t, addrs...))
		if rate := meter.Rate(since); rate > 3 {
			t.Errorf("an idle node sent %.1f frames a second: %v", rate, meter.Peak(since))
		}
	})
	withinBudget("a failover of eight addresses, and the node's return", func(t *testing.T) {
		addrs := gathered(t, pair[0])
		c.failOver(t, pair[0], addrs[:2], func() { pair[0].PowerOff(t) })
		after := c.settled(t, addrs)
		boot(t, pair[0])
		c.acquainted(t)
		c.stays(t, 3*time.Second, after)
	})
	withinBudget("a restart", func(t *testing.T) {
		before := c.settled(t, c.addresses(t))
		pair[1].Purelb.Restart(t)
		c.stays(t, 2*time.Second, before)
	})
	withinBudget("many new Services", func(t *testing.T) {
		c.serveMany(t, "many", 6, pair[1])
		gather(t, pair[1])
	})
	c.try(t, "a larger failover adds one frame for each address", func(t *testing.T) {
		addrs, since := gathered(t, pair[1]), time.Now()
		c.failOver(t, pair[1], addrs[:2], func() { pair[1].PowerOff(t) })
		c.settled(t, addrs)
		wantPeakBelow(t, shutPortAt+len(addrs), meter, since)
		var announced []netip.Addr
		var lastFirst time.Time
		for _, f := range meter.Sent(pair[0], since) {
			if f.Announces(f.Target) && !slices.Contains(announced, f.Target) {
				announced, lastFirst = append(announced, f.Target), f.Time
			}
		}
		if len(announced) != len(addrs) || lastFirst.Sub(since) > byWire {
			t.Errorf("%d of %d addresses were announced, the last after %v", len(announced), len(addrs), lastFirst.Sub(since))
		}
		wantPeakBelow(t, shutPortAt, meter, lastFirst.Add(time.Nanosecond))
	})
	c.try(t, "maxARPRate caps that too", func(t *testing.T) {
		const limit = 12
		c.Apply(t, agentConfig(fmt.Sprintf("failover: {maxARPRate: %d}", limit)))
		waitMetric(t, "purelb_lbnodeagent_selector_state", 1, c.Nodes...)
		addrs := gather(t, pair[0])
		capture, since := c.Client.Capture(t), time.Now()
		pair[0].PowerOff(t)
		lab.Eventually(t, "every address to be announced", func() error {
			if i := slices.IndexFunc(addrs, func(addr netip.Addr) bool { return len(capture.Announcements(addr)) == 0 }); i >= 0 {
				return fmt.Errorf("%s is not", addrs[i])
			}
			return c.allOn(t, pair[1], addrs)
		})
		wantPeakBelow(t, limit+1, meter, since)
	})
}

func (c *cluster) allOn(t *testing.T, n *lab.Node, addrs []netip.Addr) error {
	want := layout{}
	for _, addr := range addrs {
		want[addr] = names(n)
	}
	return c.isAt(t, want)
}

// addresses waits for those of every Service, each of which is dual-stack.
func (c *cluster) addresses(t *testing.T) (addrs []netip.Addr) {
	t.Helper()
	for _, name := range c.serviceNames(t) {
		addrs = append(addrs, c.WaitAddresses(t, name, 2)...)
	}
	return addrs
}

func (c *cluster) serviceNames(t *testing.T) (all []string) {
	t.Helper()
	services, err := kube.Services.In(c.Kube, "default").List(t.Context())
	lab.Must(t, err)
	for _, svc := range services {
		if svc.Spec.Type == corev1.ServiceTypeLoadBalancer {
			all = append(all, svc.Name)
		}
	}
	return all
}
