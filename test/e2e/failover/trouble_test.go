//go:build linux

package failover_test

import (
	"fmt"
	"testing"

	"purelb/test/lab"
)

func TestTroubleOnTheWireIsReported(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{})
	c.StartAll(t)
	c.acquainted(t)
	holder := c.Nodes[0]
	addrs := c.serveOn(t, "web", holder)

	for _, addr := range addrs {
		c.try(t, fmt.Sprintf("every node filters the questions for %s", addr), func(t *testing.T) {
			unanswered := trouble{"AddressUnanswered", "AddressUnanswered", "purelb_lbnodeagent_addresses_unanswered"}
			for _, n := range c.Nodes {
				n.DropQuestionsFor(t, addr)
				defer n.OpenFirewall(t)
			}
			c.LAN.WaitUnanswered(t, addr)
			c.wantReported(t, unanswered, "web", addr.String())
			for _, n := range c.Nodes {
				n.OpenFirewall(t)
			}
			c.wantCleared(t, unanswered)
		})
	}

	c.try(t, "the switch drops ARP and neighbour discovery between the nodes", func(t *testing.T) {
		dropped := trouble{"ARPDropped", "ARPDropped", "purelb_lbnodeagent_arp_dropped"}
		before := c.settled(t, addrs)
		c.forbidClaims(t, before)
		c.LAN.DropResolution(t, lab.Hosts(c.Nodes...)...)
		c.wantReported(t, dropped, "web", "eth0")
		c.LAN.Heal(t)
		c.wantCleared(t, dropped)
		lab.Must(t, c.isAt(t, before))
	})

	c.try(t, "a duplicate lasts", func(t *testing.T) {
		duplicated := trouble{"AddressDuplicated", "AddressDuplicated", "purelb_lbnodeagent_addresses_duplicated"}
		// The node must give the addresses up, but has no agent to remove them.
		holder = c.WaitHolder(t, addrs[0])
		holder.Purelb.Kill(t)
		c.Kubectl(t, "label", "node", holder.Name, "node.kubernetes.io/exclude-from-external-load-balancers=")
		for _, addr := range addrs {
			c.wantReported(t, duplicated, "web", addr.String(), holder.Name)
		}
		holder.Purelb.Start(t)
		c.wantCleared(t, duplicated)
	})
}
