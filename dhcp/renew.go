package dhcp

import (
	"bytes"
	"fmt"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"purelb/internal/base/timers"
)

const (
	// grace is how long a node asks before it lets a lease expire. Its copy may be old, if another node has
	// renewed the lease while the API server was down, or its clock may be wrong.
	grace = 5 * time.Second
	// expiredRetry paces the requests for a lease that has expired, until the controller replaces it.
	expiredRetry = 8 * time.Second
)

// watch follows the holding of a lease's address, and ends the lease when its time is up. It returns when to look again.
func (c *Client) watch(now time.Time, l *lease) time.Time {
	if !l.Bound() || l.Ended != "" || !l.releaseAt.IsZero() {
		return time.Time{}
	}
	if held := c.host.Holds(l.Lease.Addr); held != l.held {
		// A switch that snoops lets the address through only on the port of the latest request.
		l.held, l.confirm = held, held && (l.Lease.By != c.node || !l.answered)
		c.endExchange(l)
	}
	if l.tries == 0 {
		return time.Time{}
	}
	if end := latest(l.Lease.Expires, l.firstSent.Add(grace)); now.Before(end) {
		return end
	}
	l.expiredHere = true
	c.update(l, func(r *Record) { r.Ended = Expired })
	return time.Time{}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (c *Client) renewalTurn(l *lease) turn {
	switch {
	case l.Ended == Expired && (l.expiredHere || l.Node == c.node):
		return turn{toConfirm, l.retry}
	case l.Ended != "":
		return turn{}
	case l.confirm && (l.tries == 0 || l.retry.Before(l.Lease.Renew)):
		return turn{toConfirm, l.retry}
	case l.held:
		return turn{toRenew, latest(l.Lease.Renew, l.retry)}
	case l.Node == c.node: // The holder, if there is one, goes first.
		return turn{toRenew, latest(l.Lease.Renew.Add(min(l.Lease.Rebind.Sub(l.Lease.Renew)/3, time.Hour)), l.retry)}
	}
	return turn{}
}

// renew asks by broadcast, as a client does after a reboot. That works from any node, whether or not it has
// the address, and all nodes hear the answer. A server that has lost the lease may ignore that form, so
// the holder sends every second request as a client does that is rebinding.
func (c *Client) renew(now time.Time, l *lease, link Link, noLink error) {
	if l.tries > 0 && l.sent.After(l.Lease.Renew) && l.Ended == "" {
		c.setProblem(l, fmt.Sprintf("the DHCP server %s does not renew the lease of %s, which ends at %s: check the server, and the way to it",
			l.Lease.Server, l.Lease.Addr, l.Lease.Expires.UTC().Format(time.RFC3339)))
	}
	wait := timers.Backoff(firstRetry, l.tries, min(max(l.Lease.Expires.Sub(now)/4, time.Second), 10*time.Minute))
	if l.Ended != "" {
		wait = expiredRetry
	}
	c.noteSend(now, l, link, wait)
	m := message{kind: dhcpv4.MessageTypeRequest, xid: l.xid, requested: l.Lease.Addr}
	if l.tries%2 == 0 && c.host.Holds(l.Lease.Addr) {
		m = message{kind: dhcpv4.MessageTypeRequest, xid: l.xid, current: l.Lease.Addr}
	}
	if noLink == nil && c.host.Owner(l.Lease.Addr) == "" {
		c.host.Send(link, l.encode(link, m))
	}
}

func (c *Client) renewalAnswered(now time.Time, l *lease, reply Reply, via [6]byte) {
	switch {
	case reply.kind == dhcpv4.MessageTypeAck && reply.Addr == l.Lease.Addr:
		c.bind(now, l, reply.lease(l.sent, via))
	// A second server on the LAN refuses what it never granted. It counts only once ours has been silent for long.
	case reply.kind == dhcpv4.MessageTypeNak && (reply.Server == l.Lease.Server || l.tries > 2 && now.After(l.Lease.Rebind)):
		c.endExchange(l)
		c.update(l, func(r *Record) { r.Ended, r.Problem = Refused, "" })
	}
}

// isRenewedBy reports whether a reply with r's address, to a request that this node did not send, extends r's lease.
func (r Record) isRenewedBy(reply Reply) bool {
	if reply.kind != dhcpv4.MessageTypeAck || reply.Server != r.Lease.Server || !r.mayBeFor(reply) {
		return false
	}
	if r.UseNodeMAC {
		// The MAC is that of any node, so it proves nothing. Once the lease has ended, another host may have the address.
		return reply.clientID != nil || r.Ended == ""
	}
	return bytes.Equal(reply.hardwareAddr, r.MAC())
}

// overhear learns of another node's renewal, which the API server may be unable to pass on.
func (c *Client) overhear(now time.Time, reply Reply, via [6]byte) {
	for _, l := range c.leases {
		renewsItself := l.held && l.Ended == ""
		if l.Lease.Addr != reply.Addr || renewsItself || l.Ended == Refused || !l.isRenewedBy(reply) {
			continue
		}
		heard := reply.lease(now, via)
		heard.Version = l.Lease.Version
		// A second copy of the answer to this node's own request is no news.
		if heard.Expires.After(l.Lease.Expires.Add(firstRetry)) {
			c.endExchange(l)
			l.expiredHere = false
			c.update(l, func(r *Record) { r.Lease, r.Problem, r.Ended = heard, "", "" })
		}
	}
}
