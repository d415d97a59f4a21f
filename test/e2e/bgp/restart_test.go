//go:build linux

package bgp

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"purelb/test/lab"
)

// bothDial restarts the agent so that it and the router dial at the same moment. Which connection is the faster is
// chance, so there are many sessions, each with a next hop of its own.
func (c *single) bothDial(t *testing.T) {
	const sessions = 24
	var protocols []string
	var hops [2][]netip.Addr
	spec := []string{gracefulGlobal, "neighbors:"}
	for i := range sessions {
		family := i % 2
		add := func(h *lab.Host, n int) netip.Addr {
			p := netip.MustParsePrefix(fmt.Sprintf([]string{"192.168.1.%d/24", "2001:db8:1::%d/64"}[family], n))
			h.Run(t, "ip", "address", "add", p.String(), "dev", "eth0", "nodad")
			t.Cleanup(func() { h.Run(t, "ip", "address", "del", p.String(), "dev", "eth0") })
			return p.Addr()
		}
		ours, theirs := add(c.node.Host, 130+i), add(c.Router, 160+i)
		hops[family] = append(hops[family], ours)
		protocols = append(protocols, lab.BirdPeer(fmt.Sprint("both", i), ours, fmt.Sprintf("local %s as 64700; neighbor as 64600; graceful restart on;", theirs)))
		spec = append(spec, fmt.Sprintf("- {config: {neighborAddress: %q, peerAsn: 64700}, transport: {localAddress: %q}, %s}", theirs, ours, quickRetry))
	}
	c.bird.Configure(t, protocols...)
	configure(t, c.Lab, spec...)
	allPaths := func() error {
		return errors.Join(hasHops(c.Router, mainTable, host(c.web[0]), hops[0]...)(), hasHops(c.Router, mainTable, host(c.web[1]), hops[1]...)())
	}
	waitHealthy(t, c.Lab, c.node, sessions)
	lab.Eventually(t, "the router has every path", allPaths)

	unchanged := watchRouter(t, c.Lab, c.web)
	c.node.Purelb.Stop(t)
	lab.Eventually(t, "the router sets its timers to dial", func() error {
		if state := c.bird.Ask(t, "show protocols"); strings.Count(state, "Active") != sessions {
			return fmt.Errorf("it says %s", state)
		}
		return nil
	})
	c.bird.Pause(t)
	c.node.Purelb.Start(t)
	c.node.Purelb.WaitLog(t, "BGP started")
	lab.Consistently(t, 1200*time.Millisecond, "the paths stay until both ends are due to dial", allPaths)
	c.bird.Resume(t)
	waitHealthy(t, c.Lab, c.node, sessions)
	lab.Consistently(t, 2500*time.Millisecond, "the paths stay", allPaths)
	unchanged()
	if n := strings.Count(c.node.Purelb.Log(), "BGP session is up"); n != sessions {
		t.Errorf("%d sessions came up %d times", sessions, n)
	}
	c.bird.Configure(t)
	waitThrough(t, c.Lab, c.web)
}
