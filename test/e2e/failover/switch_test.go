//go:build linux

package failover_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"purelb/test/lab"
)

// busyCluster returns three nodes, each of which holds as many dual-stack Services.
func busyCluster(t *testing.T, each int) (c *cluster, addrs []netip.Addr) {
	c = newCluster(t, lab.Options{})
	c.StartAll(t)
	c.acquainted(t)
	return c, c.spread(t, "web", each)
}

// spread gives each node as many more dual-stack Services, which any node may take over.
func (c *cluster) spread(t *testing.T, name string, each int) (addrs []netip.Addr) {
	t.Helper()
	for i := range each {
		for _, n := range c.Nodes {
			order := append(names(n), names(c.Others(n)...)...)
			pair := []netip.Addr{pick(&c.last4, order...), pick(&c.last6, order...)}
			c.create(t, fmt.Sprintf("%s-%s-%d", name, n.Name, i), pair...)
			addrs = append(addrs, pair...)
		}
	}
	return addrs
}

// busiest returns the node that has the most addresses.
func (c *cluster) busiest(now layout) *lab.Node {
	return slices.MaxFunc(c.Nodes, func(a, b *lab.Node) int { return len(now.on(a)) - len(now.on(b)) })
}

func (c *cluster) freeze(t *testing.T, period time.Duration, before layout) {
	t.Helper()
	c.LAN.Freeze(t)
	c.stays(t, period, before)
	c.LAN.Thaw(t)
}

func TestAFaultySwitchMovesNothing(t *testing.T) {
	t.Parallel()
	c, addrs := busyCluster(t, 2)
	deaf := c.Nodes[2]
	movesNothing := func(name string, fault func(*testing.T, layout)) {
		c.try(t, name, func(t *testing.T) {
			before := c.settled(t, addrs)
			c.forbidClaims(t, before)
			meter, since := c.LAN.Meter(t), time.Now()
			fault(t, before)
			c.stays(t, 2*time.Second, before)
			wantPeakBelow(t, shutPortAt, meter, since)
			c.wantResolved(t, addrs)
		})
	}
	movesNothing("short freezes", func(t *testing.T, before layout) {
		for _, period := range []time.Duration{300 * time.Millisecond, 150 * time.Millisecond, time.Second} {
			c.freeze(t, period, before)
			c.stays(t, time.Second, before)
		}
	})
	movesNothing("a freeze that outlasts the Leases", func(t *testing.T, before layout) { c.freeze(t, 35*time.Second, before) })
	movesNothing("a freeze, and then no broadcasts", func(t *testing.T, before layout) {
		c.LAN.LoseBroadcasts(t)
		c.freeze(t, 300*time.Millisecond, before)
		c.stays(t, 3*time.Second, before)
		c.LAN.Heal(t)
	})
	c.try(t, "after a reboot of the switch the addresses are where they were", func(t *testing.T) {
		before := c.settled(t, addrs)
		c.forbidClaims(t, before)
		meter, since := c.LAN.Meter(t), time.Now()
		c.LAN.Reboot(t, 1500*time.Millisecond, c.Nodes[1].Host, c.Router, c.Control, c.Nodes[0].Host, c.Nodes[2].Host)
		c.settled(t, addrs)
		lab.Must(t, c.isAt(t, before))
		wantPeakBelow(t, shutPortAt, meter, since)
		c.wantResolved(t, addrs)
	})

	// The others may take the deaf node's addresses, which it cannot serve. It must take none of theirs.
	takesNothing := func(t *testing.T) {
		theirs := c.settled(t, addrs)
		for _, addr := range theirs.on(deaf) {
			delete(theirs, addr)
		}
		c.forbidClaims(t, theirs)
		c.LAN.Deafen(t, deaf.Host)
		c.stays(t, 4*time.Second, theirs)
		c.wantResolved(t, addrs)
		capture := c.Client.Capture(t)
		c.LAN.Heal(t)
		wantLastWord(t, capture, c.settled(t, addrs))
		lab.Must(t, c.isAt(t, theirs))
	}
	c.try(t, "a deaf node takes nothing", takesNothing)
	c.try(t, "nor does one that is drained", func(t *testing.T) {
		c.CLI(t, "drain", deaf.Name).OK(t)
		takesNothing(t)
	})
}

func TestBehindAPolicer(t *testing.T) {
	t.Parallel()
	c, addrs := busyCluster(t, 3)
	for _, limit := range []int{15, 100} {
		c.try(t, fmt.Sprintf("at %d frames a second", limit), func(t *testing.T) {
			before := c.settled(t, addrs)
			c.LAN.Police(t, limit)
			t.Run("a quiet cluster and a freeze move nothing", func(t *testing.T) {
				c.forbidClaims(t, before)
				meter, since := c.LAN.Meter(t), time.Now()
				c.stays(t, 2*time.Second, before)
				c.freeze(t, 300*time.Millisecond, before)
				c.stays(t, 2*time.Second, before)
				wantPeakBelow(t, shutPortAt, meter, since)
				c.wantResolved(t, addrs)
			})
			t.Run("a power loss settles", func(t *testing.T) {
				victim := c.busiest(before)
				victim.PowerOff(t)
				after := c.settled(t, addrs)
				lab.Must(t, c.clientKnows(after))
				c.wantResolved(t, addrs)
				c.forbidClaims(t, after)
				boot(t, victim)
				c.stays(t, 2*time.Second, after)
			})
		})
	}
}

func TestDuplicatesEnd(t *testing.T) {
	t.Parallel()
	c, addrs := busyCluster(t, 2)

	// A node that still hears the router rightly takes the addresses of those that it cannot hear, and they take its own.
	split := func(t *testing.T, whileHealing func(*testing.T)) {
		before := c.settled(t, addrs)
		c.wantResolved(t, addrs)
		capture, apart := c.Client.Capture(t), c.busiest(before)
		c.LAN.Partition(t, lab.Hosts(apart), lab.Hosts(c.Others(apart)...))
		lab.Eventually(t, "every address to be doubled", func() error {
			for addr, holders := range c.Holders(t, addrs...) {
				if len(holders) < 2 {
					return fmt.Errorf("%s is only on %v", addr, holders)
				}
			}
			return nil
		})
		time.Sleep(2 * time.Second) // The new holders' announcements, which would give the duplicates away, end.
		whileHealing(t)
		lab.Within(t, byWire, "the longer holders to be the only ones", func() error { return c.isAt(t, before) })
		c.LAN.Heal(t)
		lab.Within(t, byWire, "the client to know", func() error { return c.clientKnows(before) })
		c.settled(t, addrs)
		wantLastWord(t, capture, before)
		lab.Must(t, c.isAt(t, before))
	}
	c.try(t, "the longer holder keeps the address, and announces last", func(t *testing.T) {
		split(t, func(t *testing.T) { c.LAN.Heal(t) })
	})
	c.try(t, "they end without broadcasts between the nodes", func(t *testing.T) {
		split(t, func(t *testing.T) {
			c.LAN.Freeze(t) // It hides the moment between the two faults.
			c.LAN.Heal(t)
			c.LAN.LoseBroadcasts(t, lab.Hosts(c.Nodes...)...)
			c.LAN.Thaw(t)
		})
	})
	// flap takes the busiest holder's link away for a second, between stop and resume.
	flap := func(t *testing.T, stop, resume func(*lab.Daemon)) {
		before := c.settled(t, addrs)
		c.wantResolved(t, addrs)
		capture, holder := c.Client.Capture(t), c.busiest(before)
		stop(holder.Purelb)
		holder.CableOut(t)
		time.Sleep(time.Second)
		holder.CableIn(t)
		time.Sleep(2 * time.Second)
		resume(holder.Purelb)
		after := c.settled(t, addrs)
		wantLastWord(t, capture, after)
		lab.Must(t, c.clientKnows(after))
	}
	c.try(t, "a holder's agent is paused while its link goes for a second", func(t *testing.T) {
		flap(t, func(d *lab.Daemon) { d.Pause(t) }, func(d *lab.Daemon) { d.Resume(t) })
	})
	c.try(t, "a holder's agent is dead while its link goes for a second", func(t *testing.T) {
		flap(t, func(d *lab.Daemon) { d.Kill(t) }, func(d *lab.Daemon) {
			d.Start(t)
			d.WaitReady(t)
		})
	})
}
