package dhcp

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"purelb/internal/base/timers"
)

const (
	// probes go out probeWait apart before an address counts as free. The election probes again before it claims.
	probes    = 2
	probeWait = 300 * time.Millisecond
	// maxRequests is how often an offer is requested before we start over.
	maxRequests = 3
	// declineWait is RFC 2131's. It doubles, so that a host which answers for every address cannot make us use up the server's range.
	declineWait = 10 * time.Second
)

// acquire takes the next step towards a new lease.
func (c *Client) acquire(now time.Time, l *lease, link Link) {
	offer := l.offer
	switch {
	case l.phase == discovering:
		if l.tries >= 2 && !l.rejected {
			c.setProblem(l, l.Silence(link))
		}
		l.rejected = false
		c.noteSend(now, l, link, timers.Backoff(firstRetry, l.tries, time.Minute))
		c.host.Send(link, l.Discover(link, l.xid))
	case l.phase == requesting && l.tries == maxRequests:
		c.startOver(now, l, fmt.Sprintf("the DHCP server %s offers %s, but does not answer the request for it: read its log", offer.Server, offer.Addr))
	case l.phase == requesting:
		c.noteSend(now, l, link, firstRetry)
		c.host.Send(link, l.encode(link, message{kind: dhcpv4.MessageTypeRequest, xid: l.xid, requested: offer.Addr, server: offer.Server}))
	case l.phase == probing && l.tries == probes:
		c.bind(now, l, offer)
	case l.phase == probing:
		c.noteSend(now, l, link, probeWait)
		c.host.Probe(link, offer.Addr)
	case l.phase == declining:
		if c.host.Owner(offer.Addr) == "" {
			c.host.Send(link, l.encode(link, message{kind: dhcpv4.MessageTypeDecline, xid: l.xid, requested: offer.Addr, server: offer.Server}))
		}
		c.startOver(now, l, fmt.Sprintf("the DHCP server %s gave %s, which is in use and was declined: take it out of the server's range", offer.Server, offer.Addr))
	}
}

// startOver gives up an offer, and asks for another after a while.
func (c *Client) startOver(now time.Time, l *lease, problem string) {
	c.endExchange(l)
	l.retry = now.Add(timers.Backoff(declineWait, l.restarts, 10*time.Minute))
	l.restarts++
	c.setProblem(l, problem)
}

func (c *Client) acquisitionAnswered(now time.Time, l *lease, reply Reply, via [6]byte) {
	fromChosen := l.phase == requesting && l.tries > 0 && reply.Server == l.offer.Server
	switch {
	case l.phase == discovering && reply.kind == dhcpv4.MessageTypeOffer:
		if problem := c.checkOffer(l, reply); problem != "" {
			l.rejected = true // Another server may yet make a better offer.
			c.setProblem(l, problem)
			return
		}
		l.begin(requesting)
		l.offer = reply.lease(now, via)
	case fromChosen && reply.kind == dhcpv4.MessageTypeNak:
		c.startOver(now, l, fmt.Sprintf("the DHCP server %s offered %s and then refused it: read its log", reply.Server, l.offer.Addr))
	case fromChosen && reply.kind == dhcpv4.MessageTypeAck && reply.Addr == l.offer.Addr:
		l.offer = reply.lease(l.firstSent, via)
		l.begin(probing)
		if c.host.Used(reply.Addr) {
			l.begin(declining)
		}
	}
}

func (c *Client) checkOffer(l *lease, offer Reply) string {
	for _, other := range c.leases {
		// To decline such an offer would cancel the other lease.
		if other != l && (other.offer.Addr == offer.Addr || other.Lease.Addr == offer.Addr && other.Ended == "" && other.releaseAt.IsZero()) {
			return fmt.Sprintf("the DHCP server %s offers %s, which it has given to %s: it has lost its leases, or goes by MAC and needs spec.dhcp.useNodeMAC off",
				offer.Server, offer.Addr, other.Identity)
		}
	}
	return l.CheckOffer(l.link, offer, c.host.Owner(offer.Addr))
}

// Answered says that a host on a link claims addr by ARP. It reports whether that calls for a step.
func (c *Client) Answered(link int, addr netip.Addr) bool {
	for _, l := range c.byTransaction {
		if l.phase == probing && l.offer.Addr == addr && l.link.Index == link {
			l.begin(declining)
			return true
		}
	}
	return false
}
