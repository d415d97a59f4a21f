//go:build linux

package lab

import (
	"bytes"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
)

// Meter counts the ARP and neighbour discovery frames that the nodes send, as the switch's ports receive them:
// before any fault, and across a node's reboot. It leaves out what the lab's client and WhoHas cause.
type Meter struct {
	network *Network
	capture *Capture
}

// Meter starts a meter that lasts until t ends.
func (n *Network) Meter(t T) *Meter {
	t.Helper()
	c := &Capture{lab: n.lab}
	Must(t, n.lab.fabric.Do(func() error {
		return withLink(n.Name, func(bridge netlink.Link) error {
			c.ignored = bridge.Attrs().Index // It gets a second copy of each broadcast.
			return c.open(0)
		})
	}))
	go c.receive()
	t.Cleanup(func() { c.socket.Close() })
	return &Meter{n, c}
}

// Sent returns the frames that a node has sent since a time, oldest first.
func (m *Meter) Sent(node *Node, since time.Time) []Frame {
	mac, client := m.network.ports(node.Host)[0].MAC, m.network.lab.Client
	frames := slices.DeleteFunc(m.capture.Frames(), func(f Frame) bool {
		forClient := bytes.Equal(f.Destination, client.MAC) || f.Target == client.IPv4 || f.Target == client.IPv6 || f.Target == client.LinkLocal
		return !bytes.Equal(f.Source, mac) || f.Time.Before(since) || f.toObserver() || forClient
	})
	slices.SortStableFunc(frames, func(a, b Frame) int { return a.Time.Compare(b.Time) })
	return frames
}

// Peak returns the frames of the busiest second that any one node has had since a time.
func (m *Meter) Peak(since time.Time) (busiest []Frame) {
	for _, node := range m.network.lab.Nodes {
		frames, first := m.Sent(node, since), 0
		for last, f := range frames {
			for f.Time.Sub(frames[first].Time) >= time.Second {
				first++
			}
			if window := frames[first : last+1]; len(window) > len(busiest) {
				busiest = window
			}
		}
	}
	return busiest
}

// Rate returns the mean frames a second, since a time, of the node that has sent the most.
func (m *Meter) Rate(since time.Time) float64 {
	most := 0
	for _, node := range m.network.lab.Nodes {
		most = max(most, len(m.Sent(node, since)))
	}
	return float64(most) / time.Since(since).Seconds()
}
