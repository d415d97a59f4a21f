//go:build linux

package main

import (
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"purelb/test/lab"
)

// soakConnections is how many connections are open at once. Each lives through about two of every fault.
const soakConnections = 150

// longConnection is a TCP connection that is in use until it breaks or is closed.
type longConnection struct {
	lab.Connection
	to netip.Addr
	// through is the node whose conntrack has the connection.
	through *lab.Node
	echoes  atomic.Int64
	ended   atomic.Pointer[error]
}

// connect opens one more connection to each lasting address, and closes the oldest.
func (s *soak) connect() {
	for _, addr := range slices.Concat(s.local, s.routed) {
		client := s.Client
		if slices.Contains(s.routed, addr) {
			client = s.remote
		}
		from := client.WaitFetch(s.b, addr).From
		i := slices.IndexFunc(s.Nodes, func(n *lab.Node) bool { return n.IPv4 == from || n.IPv6 == from })
		if i < 0 {
			s.b.Fatalf("a request to %s reached the backend from %s, which is no node", addr, from)
		}
		c := &longConnection{Connection: client.Connect(s.b, addr), to: addr, through: s.Nodes[i]}
		go c.use()
		s.connections = append(s.connections, c)
		s.opened++
	}
	for ; len(s.connections) > soakConnections; s.connections = s.connections[1:] {
		lab.Must(s.b, s.connections[0].Close())
	}
}

func (c *longConnection) use() {
	for ; ; time.Sleep(200 * time.Millisecond) {
		if err := c.Check(); err != nil {
			c.ended.Store(&err)
			return
		}
		c.echoes.Add(1)
	}
}

// checkConnections waits until each connection has either worked anew or broken, and counts the broken ones.
func (s *soak) checkConnections() {
	goals := map[*longConnection]int64{}
	for _, c := range s.connections {
		goals[c] = c.echoes.Load() + 2 // The next echo may have been sent already.
	}
	lab.Eventually(s.b, "each connection to work or break", func() error {
		if slices.ContainsFunc(s.connections, func(c *longConnection) bool { return c.ended.Load() == nil && c.echoes.Load() < goals[c] }) {
			return errors.New("one does neither")
		}
		return nil
	})
	s.connections = slices.DeleteFunc(s.connections, func(c *longConnection) bool {
		err := c.ended.Load()
		switch {
		case err == nil:
			return false
		case c.through == s.cutOff:
			s.lostWithNode++
		default:
			s.logf("a connection to %s through %s broke: %v", c.to, c.through.Name, *err)
			s.broken++
		}
		lab.Must(s.b, c.Close())
		return true
	})
}
