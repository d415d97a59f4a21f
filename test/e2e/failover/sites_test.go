//go:build linux

package failover_test

import (
	"fmt"
	"testing"
	"time"

	"purelb/election"
	"purelb/test/lab"
)

func TestDifficultSites(t *testing.T) {
	t.Parallel()
	c, addrs := busyCluster(t, 1)

	c.try(t, "a last survivor whose gateway died too takes over once a client asks", func(t *testing.T) {
		before, survivor := c.settled(t, addrs), c.Nodes[0]
		c.Client.Run(t, "ip", "neighbour", "flush", "all")
		c.LAN.Freeze(t) // They all go in the same instant.
		for _, h := range []*lab.Host{c.Router, c.Control} {
			h.CableOut(t)
			t.Cleanup(func() { h.CableIn(t) })
		}
		for _, n := range c.Others(survivor) {
			n.PowerOff(t)
		}
		c.LAN.Thaw(t)
		time.Sleep(time.Second)
		asked := time.Now()
		for _, addr := range before.addresses() {
			c.Client.Ping(t, addr).Stop()
		}
		t.Logf("the client had reached every address %v after it first asked", time.Since(asked).Round(time.Millisecond))
		lab.Must(t, c.allOn(t, survivor, addrs))
	})

	c.try(t, "two nodes on a bare cable fail over", func(t *testing.T) {
		cable, pair := c.AddBareNetwork(t, "cable", "192.168.2.0/24", "2001:db8:2::/64"), c.Nodes[:2]
		for i, n := range pair {
			cable.Attach(t, n.Host, 11+i)
		}
		c.Apply(t, agentConfig("interfaces: [eth1]")+"---\n"+lab.Group(lab.Namespace, "cable", `{local: {
  v4pool: {subnet: 192.168.2.0/24, pool: 192.168.2.128/28}, v6pool: {subnet: "2001:db8:2::/64", pool: "2001:db8:2::1:0/112"}}}`))
		waitMetric(t, "purelb_election_local_subnet_count", 4, pair...)
		c.CreateService(t, lab.Service{Name: "cable", Families: lab.DualStack, Local: true, On: pair[:1], Annotations: map[string]string{"purelb.io/service-group": "cable"}})
		onCable := c.WaitAddresses(t, "cable", 2)
		lab.Eventually(t, "node-a to hold them", func() error { return c.allOn(t, pair[0], onCable) })
		c.SetEndpoints(t, "cable", pair...)
		pair[1].WaitKnows(t, pair[0], onCable...)
		c.stays(t, 2*time.Second, c.Holders(t, onCable...))
		pair[0].PowerOff(t)
		lab.Within(t, byWire, "node-b to take over", func() error { return c.allOn(t, pair[1], onCable) })
		c.DeleteService(t, "cable")
	})

	c.try(t, "a large routing table and starting pods slow nothing down", func(t *testing.T) {
		victim, successor := c.Nodes[1], c.Nodes[2]
		moving := c.serveMany(t, "routes", 1, victim)
		c.settled(t, moving)
		c.SetEndpoints(t, "routes0", victim, successor)
		before := successor.Purelb.Usage(t).Resident
		defer successor.ChurnPods(t).Kill(t)
		successor.AddRoutes(t, 300_000)
		successor.Purelb.Restart(t)
		c.settled(t, moving)
		c.failOver(t, victim, moving, func() { victim.PowerOff(t) })
		if after := successor.Purelb.Usage(t).Resident; after > 2*before {
			t.Errorf("the agent has grown from %d to %d MiB", before>>20, after>>20)
		}
	})
}

func TestHostsThatDropEcho(t *testing.T) {
	t.Parallel()
	c, addrs := busyCluster(t, 1)
	before := c.settled(t, addrs)
	meter, since := c.LAN.Meter(t), time.Now()
	saysWhy := func(t *testing.T) {
		t.Helper()
		for _, n := range c.Nodes {
			c.wantMode(t, n, election.NoEcho)
		}
		lab.WantText(t, c.CLI(t, "status").Stdout, "echo", "node-a")
	}

	c.try(t, "a new firewall moves nothing, and status says that failover is slower", func(t *testing.T) {
		c.forbidClaims(t, before)
		for _, n := range c.Nodes {
			n.DropEcho(t)
		}
		c.Router.DropEcho(t)
		saysWhy(t)
		c.stays(t, 3*time.Second, before)
	})
	c.try(t, "failover works", func(t *testing.T) {
		victim := c.busiest(before)
		capture, off := c.Client.Capture(t), victim.PowerOff(t)
		lab.Within(t, 2*byWire, "the addresses to be announced elsewhere", func() error {
			for _, addr := range before.on(victim) {
				if len(capture.Announcements(addr)) == 0 {
					return fmt.Errorf("%s is not", addr)
				}
			}
			return nil
		})
		t.Logf("it took %v", time.Since(off).Round(time.Millisecond))
		after := c.settled(t, addrs)
		c.forbidClaims(t, after)
		victim.PowerOn(t)
		victim.DropEcho(t)
		victim.Purelb.Start(t)
		saysWhy(t)
		c.stays(t, 2*time.Second, after)
	})
	c.try(t, "echo is used again when it works", func(t *testing.T) {
		for _, n := range c.Nodes {
			n.OpenFirewall(t)
		}
		for _, n := range c.Nodes {
			c.wantMode(t, n, election.Wire)
		}
	})
	wantPeakBelow(t, shutPortAt, meter, since)
}
