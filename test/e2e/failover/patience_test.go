//go:build linux

package failover_test

import (
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"purelb/test/lab"
)

// Four holders suffer four faults during the same minute, which outlasts their Leases. A foreign host stays away as long.
func TestAMinuteOfTrouble(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 5})
	c.StartAll(t)
	c.acquainted(t)
	killed, paused, deaf, frozen := c.Nodes[0], c.Nodes[1], c.Nodes[2], c.Nodes[3]
	steady := map[*lab.Node][]netip.Addr{}
	for _, n := range []*lab.Node{killed, paused, deaf} {
		steady[n] = c.serveOn(t, n.Name, n)
		c.forbidMoves(t, n, steady[n]...)
	}
	unmoved := func() (err error) {
		for n, addrs := range steady {
			err = errors.Join(err, c.heldBy(t, n, addrs...))
		}
		return err
	}
	moving := c.serveOn(t, "frozen", frozen)
	printer, taken := c.serveTaken(t)

	printer.PowerOff(t)
	killed.Purelb.Kill(t)
	paused.Purelb.Pause(t)
	c.CutAPI(t, deaf.Host)
	// A paused virtual machine neither runs nor answers, and keeps its carrier.
	pings := []*lab.Pinger{c.Client.Ping(t, moving[0]), c.Client.Ping(t, moving[1])}
	frozen.Purelb.Pause(t)
	c.LAN.Partition(t, lab.Hosts(frozen), append(lab.Hosts(c.Others(frozen)...), c.Client, c.Router, c.Control))
	for i, ping := range pings {
		if gap := ping.Gap(t); gap > byWire {
			t.Errorf("the frozen node's %s was unreachable for %v", moving[i], gap)
		}
		ping.Stop()
	}

	lab.Consistently(t, time.Minute, "one holder for each address, and the same", func() error {
		time.Sleep(200 * time.Millisecond) // Spares the machine; forbidMoves sees what polling misses.
		return unmoved()
	})

	c.LAN.Heal(t)
	frozen.Purelb.Resume(t)
	paused.Purelb.Resume(t)
	killed.Purelb.Start(t)
	c.HealAPI(t)
	c.wantDuplicatesToEnd(t, moving)
	killed.Purelb.WaitReady(t)
	c.acquainted(t)
	lab.Consistently(t, 2*time.Second, "nothing to move when the trouble ends", unmoved)
	for _, addr := range taken {
		c.WaitHolder(t, addr)
	}
	waitMetric(t, "purelb_lbnodeagent_addresses_in_conflict", 0, c.Nodes...)
}

func TestTwoNodesAndTheirAPIServer(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 2, APIOn: "node-a"})
	for _, n := range c.Nodes {
		n.Purelb.Env = shortLeases
	}
	c.StartAll(t)
	c.acquainted(t)
	a, b := c.Nodes[0], c.Nodes[1]
	onA, onB := c.serveOn(t, "on-a", a), c.serveOn(t, "on-b", b)
	unmoved := func(t *testing.T, period time.Duration) {
		t.Helper()
		lab.Consistently(t, period, "both nodes to keep their addresses", func() error {
			return errors.Join(c.heldBy(t, a, onA...), c.heldBy(t, b, onB...))
		})
	}
	watch := func(t *testing.T) {
		c.forbidMoves(t, a, onA...)
		c.forbidMoves(t, b, onB...)
	}
	c.try(t, "the nodes split and heal", func(t *testing.T) {
		c.LAN.Block(t, a.Host, b.Host)
		lab.Eventually(t, "both nodes to hold every address", func() error {
			if !a.Has(t, onB[1]) || !b.Has(t, onA[1]) {
				return errors.New("not yet")
			}
			return nil
		})
		c.LAN.Heal(t)
		c.wantDuplicatesToEnd(t, slices.Concat(onA, onB))
		onA, onB = c.serveOn(t, "on-a-again", a), c.serveOn(t, "on-b-again", b)
	})
	c.try(t, "requests stall again and again", func(t *testing.T) {
		watch(t)
		for range 2 {
			a.Nft(t, "table inet stall { chain input { type filter hook input priority 0; tcp dport 6443 drop; }; }")
			waitMetric(t, "purelb_election_lease_healthy", 0, a, b)
			unmoved(t, 2*time.Second)
			a.Nft(t, "delete table inet stall")
			waitMetric(t, "purelb_election_lease_healthy", 1, a, b)
		}
	})
	c.try(t, "agents restart during an outage of 25 s", func(t *testing.T) {
		watch(t)
		c.StopAPI(t)
		unmoved(t, 10*time.Second)
		a.Purelb.Stop(t)
		b.Purelb.Kill(t)
		for _, n := range c.Nodes {
			n.Purelb.Start(t)
			n.Purelb.WaitLog(t, "adopted the addresses")
		}
		unmoved(t, 15*time.Second)
		c.Client.Run(t, "ip", "neighbour", "flush", "all")
		for _, addr := range slices.Concat(onA, onB) {
			c.Client.Ping(t, addr).Stop()
		}
		c.StartAPI(t)
		waitMetric(t, "purelb_election_lease_healthy", 1, a, b)
		unmoved(t, 2*time.Second)
	})
	t.Run("the node that runs the API server dies", func(t *testing.T) {
		c.forbidMoves(t, b, onB...)
		// The survivor has only its state file to go by.
		c.StopAPI(t)
		b.Purelb.Kill(t)
		b.Purelb.Start(t)
		b.Purelb.WaitLog(t, "adopted the addresses")
		c.failOver(t, a, onA, func() { a.PowerOff(t) })
		if err := c.heldBy(t, b, slices.Concat(onA, onB)...); err != nil {
			t.Error(err)
		}
	})
}

// wantDuplicatesToEnd waits until one node answers for each address, and the client reaches it.
func (c *cluster) wantDuplicatesToEnd(t *testing.T, addrs []netip.Addr) {
	t.Helper()
	for _, addr := range addrs {
		lab.Within(t, byWire, "the duplicate to end", func() error { _, err := c.Holder(t, addr); return err })
		c.Client.Ping(t, addr).Stop()
	}
}
