//go:build linux

package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// PingInterval is how often a Pinger asks, and so the resolution of its gaps.
const PingInterval = 5 * time.Millisecond

// Pinger shows an address's availability as a client has it, through the client's own neighbour cache.
type Pinger struct {
	conn net.Conn

	mu      sync.Mutex
	replies []time.Time
}

// Ping pings addr from the host until Stop or the end of t. It returns after the first reply.
func (h *Host) Ping(t T, addr netip.Addr) *Pinger {
	t.Helper()
	network, request, reply := "ip4:1", icmp.Type(ipv4.ICMPTypeEcho), byte(ipv4.ICMPTypeEchoReply)
	if addr.Is6() {
		network, request, reply = "ip6:58", ipv6.ICMPTypeEchoRequest, byte(ipv6.ICMPTypeEchoReply)
	}
	message, err := (&icmp.Message{Type: request, Body: &icmp.Echo{ID: 1}}).Marshal(nil)
	Must(t, err)
	conn, err := h.Dial(ctx, network, addr.String())
	Must(t, err)
	p := &Pinger{conn: conn}
	t.Cleanup(p.Stop)
	go func() {
		for range time.Tick(PingInterval) {
			if _, err := conn.Write(message); errors.Is(err, net.ErrClosed) {
				return
			}
		}
	}()
	go p.receive(reply)
	p.waitReply(t, time.Time{})
	return p
}

func (p *Pinger) receive(reply byte) {
	buf := make([]byte, 1500)
	for {
		n, _, err := p.conn.(*net.IPConn).ReadFrom(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if n > 0 && buf[0] == reply {
			p.mu.Lock()
			p.replies = append(p.replies, time.Now())
			p.mu.Unlock()
		}
	}
}

// Stop ends the pinging.
func (p *Pinger) Stop() { p.conn.Close() }

// Gap waits until the address answers, and returns the longest time between two replies since Ping or the last Gap.
func (p *Pinger) Gap(t T) time.Duration {
	t.Helper()
	// A reply from just before a fault may be read just after it, and must not pass for the recovery.
	p.waitReply(t, time.Now().Add(10*PingInterval))
	p.mu.Lock()
	defer p.mu.Unlock()
	var gap time.Duration
	for i := 1; i < len(p.replies); i++ {
		gap = max(gap, p.replies[i].Sub(p.replies[i-1]))
	}
	p.replies = p.replies[len(p.replies)-1:]
	return gap
}

func (p *Pinger) waitReply(t T, after time.Time) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s to answer a ping", p.conn.RemoteAddr()), func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.replies) == 0 || !p.replies[len(p.replies)-1].After(after) {
			return errors.New("no reply")
		}
		return nil
	})
}
