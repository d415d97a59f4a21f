//go:build linux

package failover_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"purelb/test/lab"
)

func TestFaults(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{KubeProxy: true})
	c.StartAll(t)
	c.acquainted(t)
	c.try(t, "a connection survives a rolling restart", c.rollingRestart)
	c.try(t, "the holder loses power and returns", c.powerLoss)
	c.try(t, "a cable is pulled and put back", c.cable)
	c.try(t, "a foreign host has the address", c.foreignHost)
	c.try(t, "a restarted agent removes its leftovers", c.leftovers)
	t.Run("the holder loses power while the API server is down", c.powerLossWithoutAPI)
}

func (c *cluster) rollingRestart(t *testing.T) {
	holder := c.Nodes[0]
	addrs := c.serveOn(t, "restart", holder)
	c.forbidMoves(t, holder, addrs...)
	connections := []lab.Connection{c.Client.Connect(t, addrs[0]), c.Client.Connect(t, addrs[1])}
	for _, n := range c.Nodes {
		n.Purelb.Stop(t)
		c.staysWith(t, time.Second, holder, addrs...)
		n.Purelb.Start(t)
		n.Purelb.WaitReady(t)
		c.staysWith(t, 500*time.Millisecond, holder, addrs...)
		for _, conn := range connections {
			if err := conn.Check(); err != nil {
				t.Fatalf("after restarting %s's agent: %v", n.Name, err)
			}
		}
	}
	waitMetric(t, "purelb_lbnodeagent_address_additions_total", 0, c.Nodes...)
}

func (c *cluster) powerLoss(t *testing.T) {
	victim := c.Nodes[1]
	addrs := c.serveOn(t, "power", victim)
	holders := c.failOver(t, victim, addrs, func() { victim.PowerOff(t) })
	for i, addr := range addrs {
		c.Client.WaitFetch(t, addr)
		c.WaitEvent(t, "power", "AddressMoved", addr.String(), "from "+victim.Name, "to "+holders[i].Name, "HolderSilent")
		c.forbidMoves(t, holders[i], addr)
	}
	var moves float64
	var lines int
	for _, n := range c.Others(victim) {
		moves += n.Purelb.Metric(t, "purelb_lbnodeagent_moves_total", `cause="HolderSilent"`)
		lines += strings.Count(n.Purelb.Log(), "address moved")
	}
	if moves != 2 || lines != 2 {
		t.Errorf("two moves gave %v in metrics and %d log lines", moves, lines)
	}

	boot(t, victim)
	c.acquainted(t)
	for i, addr := range addrs {
		c.staysWith(t, time.Second, holders[i], addr)
	}
}

// cable also plays the node that comes and goes. DHCP gives it its own address afresh each time.
func (c *cluster) cable(t *testing.T) {
	victim := c.Nodes[2]
	addrs := c.serveOn(t, "cable", victim)
	own := netip.PrefixFrom(victim.IPv4, c.LAN.Subnet4.Bits()).String()
	holders := c.failOver(t, victim, addrs, func() { victim.CableOut(t) })
	for i, addr := range addrs {
		c.forbidMoves(t, holders[i], addr)
		lab.Eventually(t, victim.Name+" to let go", func() error {
			if victim.Has(t, addr) {
				return fmt.Errorf("it still has %s", addr)
			}
			return nil
		})
	}
	for round := range 3 {
		if round > 0 {
			victim.CableOut(t)
		}
		victim.Run(t, "ip", "address", "del", own, "dev", "eth0")
		c.staysWith(t, 300*time.Millisecond, holders[0], addrs[0])
		victim.CableIn(t)
		victim.Run(t, "ip", "address", "add", own, "dev", "eth0")
		victim.Route(t, netip.MustParsePrefix("0.0.0.0/0"), c.Router.IPv4)
		for i, addr := range addrs {
			c.staysWith(t, 700*time.Millisecond, holders[i], addr)
		}
	}
	for _, addr := range addrs {
		if victim.Has(t, addr) {
			t.Errorf("%s still has %s", victim.Name, addr)
		}
		c.Client.WaitFetch(t, addr)
	}
}

// serveTaken creates a dual-stack Service whose addresses a printer has, and waits until that is reported.
func (c *cluster) serveTaken(t *testing.T) (printer *lab.Host, addrs []netip.Addr) {
	t.Helper()
	order := names(c.Nodes...)
	addrs = []netip.Addr{pick(&c.last4, order...), pick(&c.last6, order...)}
	printer = c.LAN.AddHost(t, "printer", 50)
	printer.Run(t, "ip", "address", "add", addrs[0].String()+"/24", "dev", "eth0")
	printer.Run(t, "ip", "address", "add", addrs[1].String()+"/64", "dev", "eth0", "nodad")
	c.create(t, "taken", addrs...)
	for _, addr := range addrs {
		c.WaitEvent(t, "taken", "AddressConflict", addr.String(), printer.MAC.String())
	}
	return printer, addrs
}

// foreignHost leaves it to TestAMinuteOfTrouble to see the addresses claimed once their host has stayed away.
func (c *cluster) foreignHost(t *testing.T) {
	capture := c.Client.Capture(t)
	printer, addrs := c.serveTaken(t)
	defer c.DeleteService(t, "taken")
	wantUnclaimed := func(what string, answers int) {
		lab.Consistently(t, 3*time.Second, what, func() error {
			for _, addr := range addrs {
				if seen, who := capture.Announcements(addr), c.LAN.WhoHas(t, addr); len(seen) > 0 || len(who) != answers {
					return fmt.Errorf("%s is answered by %v and was announced by %v", addr, who, seen)
				}
			}
			return nil
		})
	}
	wantUnclaimed("the addresses to be left to their host", 1)
	printer.PowerOff(t)
	wantUnclaimed("the addresses to wait for a host that may be rebooting", 0)
}

func (c *cluster) leftovers(t *testing.T) {
	victim, others := c.Nodes[0], netip.MustParseAddr("192.168.1.251")
	addrs := c.serveOn(t, "leftover", victim)
	victim.Run(t, "ip", "address", "add", others.String()+"/32", "dev", "eth0", "valid_lft", "300", "preferred_lft", "300")
	victim.Purelb.Kill(t)
	// Its kernel answers on, so only the news that it is unfit moves the addresses.
	c.Kubectl(t, "label", "node", victim.Name, "node.kubernetes.io/exclude-from-external-load-balancers=")
	for _, addr := range addrs {
		c.WaitEvent(t, "leftover", "AddressMoved", addr.String(), "Excluded")
		if left := victim.Addresses(t)[addr].Valid; left <= 0 || left > 300*time.Second {
			t.Errorf("the leftover %s would lapse in %v", addr, left)
		}
	}
	victim.Purelb.Start(t)
	for _, addr := range addrs {
		c.WaitHolder(t, addr, victim)
	}
	if !victim.Has(t, others) || !victim.Has(t, victim.IPv4) {
		t.Errorf("the agent removed what was not its own: %v is left", victim.Addresses(t))
	}
	c.Kubectl(t, "label", "node", victim.Name, "node.kubernetes.io/exclude-from-external-load-balancers-")
}

func (c *cluster) powerLossWithoutAPI(t *testing.T) {
	victim := c.Nodes[1]
	addrs := c.serveOn(t, "outage", victim)
	for _, n := range c.Nodes { // Each kube-proxy must have its rules before the API server goes.
		n.WaitFetch(t, addrs[0])
		n.WaitFetch(t, addrs[1])
	}
	c.StopAPI(t)
	c.failOver(t, victim, addrs, func() { victim.PowerOff(t) })
	for _, addr := range addrs {
		c.Client.WaitFetch(t, addr)
	}
}
