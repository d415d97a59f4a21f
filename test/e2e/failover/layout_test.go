//go:build linux

package failover_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"purelb/test/lab"
)

// The helpers here read the nodes' kernels and the client's port. They send nothing, since an agent may take a
// question for a sign that its link works, or that a client is waiting.

// layout says which nodes have each address.
type layout map[netip.Addr][]string

func (l layout) addresses() []netip.Addr { return slices.SortedFunc(maps.Keys(l), netip.Addr.Compare) }

// on returns the addresses that n has.
func (l layout) on(n *lab.Node) []netip.Addr {
	return slices.DeleteFunc(l.addresses(), func(addr netip.Addr) bool { return !slices.Contains(l[addr], n.Name) })
}

// serveMany creates dual-stack Services, and returns their addresses. With nodes, only those may hold them.
func (c *cluster) serveMany(t *testing.T, name string, count int, nodes ...*lab.Node) (addrs []netip.Addr) {
	t.Helper()
	for i := range count {
		c.CreateService(t, lab.Service{Name: fmt.Sprint(name, i), Families: lab.DualStack, Local: len(nodes) > 0, On: nodes})
	}
	for i := range count {
		addrs = append(addrs, c.WaitAddresses(t, fmt.Sprint(name, i), 2)...)
	}
	return addrs
}

// oneHolderEach checks that each address is on exactly one running node.
func (c *cluster) oneHolderEach(t *testing.T, addrs []netip.Addr) (layout, error) {
	now := c.Holders(t, addrs...)
	for _, addr := range addrs {
		if len(now[addr]) != 1 {
			return nil, fmt.Errorf("%s is on %v", addr, now[addr])
		}
	}
	return now, nil
}

// settled waits until each address has one holder, every agent knows which, and the announcements have ended.
func (c *cluster) settled(t *testing.T, addrs []netip.Addr) (now layout) {
	t.Helper()
	capture, since := c.Client.Capture(t), time.Now()
	lab.Eventually(t, "each address to have one holder, and the announcements to end", func() (err error) {
		now, err = c.oneHolderEach(t, addrs)
		if err != nil {
			since = time.Now()
			return err
		}
		for _, f := range capture.Frames() {
			if f.Announces(f.Target) && f.Time.After(since) {
				since = f.Time
			}
		}
		if time.Since(since) < 1500*time.Millisecond {
			return fmt.Errorf("the last was at %s", since.Format(time.StampMilli))
		}
		return nil
	})
	for _, n := range c.Nodes {
		c.WaitStandbys(t, n, now.on(n)...)
	}
	return now
}

// stays checks for a while that the addresses are where they were, and nowhere else.
func (c *cluster) stays(t *testing.T, period time.Duration, before layout) {
	t.Helper()
	lab.Consistently(t, period, "every address to stay where it was", func() error { return c.isAt(t, before) })
}

func (c *cluster) isAt(t *testing.T, want layout) error {
	now := c.Holders(t, want.addresses()...)
	for _, addr := range want.addresses() {
		if !slices.Equal(now[addr], want[addr]) {
			return fmt.Errorf("%s is on %v, and was on %v", addr, now[addr], want[addr])
		}
	}
	return nil
}

// forbidClaims fails t, at its end, if a node has announced another's address since now. It sees what the nodes
// send, even where the switch drops it.
func (c *cluster) forbidClaims(t *testing.T, before layout) {
	t.Helper()
	meter, since := c.LAN.Meter(t), time.Now()
	t.Cleanup(func() {
		for _, n := range c.Nodes {
			claims := slices.DeleteFunc(meter.Sent(n, since), func(f lab.Frame) bool {
				return !f.Announces(f.Target) || before[f.Target] == nil || slices.Contains(before[f.Target], n.Name)
			})
			if len(claims) > 0 {
				t.Errorf("%s announced other nodes' addresses %d times, first with: %s", n.Name, len(claims), claims[0])
			}
		}
	})
}

// wantLastWord waits until the last announcement of each address that the client has seen, if any, is its holder's.
func wantLastWord(t *testing.T, capture *lab.Capture, holders layout) {
	t.Helper()
	lab.Within(t, byWire, "each holder to have announced last", func() error {
		for addr, holder := range holders {
			if seen := capture.Announcements(addr); len(seen) > 0 && seen[len(seen)-1].From != holder[0] {
				return fmt.Errorf("%s has %s, but the last was: %s", holder[0], addr, seen[len(seen)-1])
			}
		}
		return nil
	})
}

// clientKnows checks that the client's neighbour cache leads each address to its holder.
func (c *cluster) clientKnows(holders layout) error {
	return c.Client.Do(func() error {
		entries, err := netlink.NeighList(0, netlink.FAMILY_ALL)
		for addr, holder := range holders {
			i := slices.IndexFunc(entries, func(e netlink.Neigh) bool { return e.IP.Equal(addr.AsSlice()) })
			if i < 0 || !bytes.Equal(entries[i].HardwareAddr, c.Node(holder[0]).MAC) {
				return fmt.Errorf("%s has %s, but the client's cache is %v", holder[0], addr, entries)
			}
		}
		return err
	})
}

// wantResolved requires a client with an empty neighbour cache to reach every address.
func (c *cluster) wantResolved(t *testing.T, addrs []netip.Addr) {
	t.Helper()
	c.Client.Run(t, "ip", "neighbour", "flush", "all")
	for _, addr := range addrs {
		c.Client.Ping(t, addr).Stop()
	}
}

// shutPortAt is the number of ARP frames in one second at which Cisco's and Dell's switches shut a port.
const shutPortAt = 15

// wantPeakBelow fails the test if a node has sent so many ARP and ND frames in one second.
func wantPeakBelow(t *testing.T, limit int, meter *lab.Meter, since time.Time) {
	t.Helper()
	busiest := meter.Peak(since)
	t.Logf("the busiest second had %d frames", len(busiest))
	if len(busiest) >= limit {
		t.Errorf("a node sent %d frames in one second, want fewer than %d:", len(busiest), limit)
		for _, f := range busiest[:min(len(busiest), 60)] {
			t.Log(f)
		}
	}
}
