package dhcp

import (
	"bytes"
	"cmp"
	"net/netip"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"purelb/internal/base/timers"
)

const (
	// gap is the least time between two packets of a node, ARP probes included. Switches that snoop commonly
	// shut a port at 10 to 15 DHCP packets a second, and the node's own client needs room too.
	gap = 200 * time.Millisecond
	// firstRetry doubles with each unanswered request (RFC 2131, 4.1).
	firstRetry = 4 * time.Second
	// maxDiscovering bounds the DISCOVERs that await an answer. A server may spend seconds on each, to ping the address.
	maxDiscovering = 4
	// releaseDelay lets the controller put back a record that someone has wiped.
	releaseDelay = 2 * time.Second
)

// Host is the node on which a Client runs. No method may block.
type Host interface {
	// Link returns the interface for r, or says why the node has none.
	Link(r Record) (Link, error)
	// Holds reports whether the node answers for addr.
	Holds(addr netip.Addr) bool
	// Owner names the node whose own address this is, or returns "".
	Owner(addr netip.Addr) string
	// Used reports whether the cluster has another use for addr.
	Used(addr netip.Addr) bool
	Send(link Link, d Datagram)
	// Probe asks by ARP who has addr. An answer goes to [Client.Answered].
	Probe(link Link, addr netip.Addr)
	// Changed hears of each change to a record. before is zero for a new one, and after for one that is forgotten.
	Changed(before, after Record)
}

// Client does one node's share of the work on all leases. It is for one goroutine.
type Client struct {
	node   string
	host   Host
	leases map[Key]*lease
	// byTransaction has the leases that await a reply.
	byTransaction map[Transaction]*lease
	// sendAt is the earliest time for the next packet.
	sendAt time.Time
}

// lease is a Record and this node's work on it.
type lease struct {
	Record
	exchange
	// held is set while this node holds the address. confirm is set while the server has yet to hear that, or a new host name.
	held, confirm bool
	// answered is set once this process has had the lease granted. Until then the record may be one that was released.
	answered bool
	// expiredHere is set if this node has seen the lease expire, and goes on asking for it.
	expiredHere bool
	// restarts counts the attempts to get a lease that failed after an offer.
	restarts int
	// releaseAt is set once no Service wants the lease. unwanted is what to give back then.
	releaseAt time.Time
	unwanted  Lease
}

// exchange is the state of one conversation with the server.
type exchange struct {
	phase phase
	xid   Transaction
	link  Link
	// tries counts the packets of this phase. The first left at firstSent, and the latest at sent.
	tries                  int
	firstSent, sent, retry time.Time
	// offer is the address that is being requested, probed or declined.
	offer Lease
	// rejected is set if a server has made an offer that is of no use.
	rejected bool
}

// phase is the step that a lease without an address has reached.
type phase int

const (
	discovering phase = iota
	requesting
	probing
	declining
)

// NewClient returns the Client of the named node.
func NewClient(node string, host Host) *Client {
	return &Client{node: node, host: host, leases: map[Key]*lease{}, byTransaction: map[Transaction]*lease{}}
}

// Set adds or updates a record. What this node knows of the lease stays, unless r supersedes it.
func (c *Client) Set(r Record) {
	l := c.leases[r.Key]
	if l != nil && l.Serial != r.Serial {
		c.forget(l) // No RELEASE, which could overtake the new request and cancel its lease.
		l = nil
	}
	if l == nil {
		l = &lease{}
		c.leases[r.Key] = l
	}
	l.releaseAt = time.Time{}
	if l.Key != r.Key || r.Supersedes(l.Record) {
		c.endExchange(l)
		l.expiredHere = false
	} else {
		r = r.WithOutcome(l.Record)
		l.confirm = l.confirm || l.held && (r.Hostname != l.Hostname || r.UseNodeMAC != l.UseNodeMAC)
	}
	if r.Node != l.Node && !r.Bound() {
		c.endExchange(l)
	}
	c.update(l, func(own *Record) { *own = r })
}

// Drop says that no Service wants a lease any more. The node that requested it last gives it back, even
// if it had yet to hear the answer, or to finish probing.
func (c *Client) Drop(now time.Time, key Key) {
	switch l := c.leases[key]; {
	case l == nil || !l.releaseAt.IsZero():
	case l.Lease.By == c.node && l.Ended == "", l.phase != discovering:
		l.releaseAt, l.unwanted = now.Add(releaseDelay), cmp.Or(l.offer, l.Lease)
		c.endExchange(l)
	default:
		c.forget(l)
	}
}

// Overdue counts the leases that this node is trying in vain to renew.
func (c *Client) Overdue() (n int) {
	for _, l := range c.leases {
		if l.Bound() && l.Problem != "" && l.tries > 0 {
			n++
		}
	}
	return n
}

func (c *Client) forget(l *lease) {
	c.endExchange(l)
	delete(c.leases, l.Key)
	c.update(l, func(r *Record) { *r = Record{} })
}

// update is the only way in which a record changes.
func (c *Client) update(l *lease, change func(*Record)) {
	before := l.Record
	change(&l.Record)
	if l.Record != before {
		c.host.Changed(before, l.Record)
	}
}

func (c *Client) setProblem(l *lease, text string) {
	c.update(l, func(r *Record) { r.Problem = text })
}

// endExchange abandons the conversation with the server, if there is one. The next one's first packet is due at once.
func (c *Client) endExchange(l *lease) {
	delete(c.byTransaction, l.xid)
	l.exchange = exchange{}
}

// begin starts a phase, whose first packet is due at once.
func (e *exchange) begin(p phase) { e.phase, e.tries, e.retry = p, 0, time.Time{} }

// Step sends the most urgent packet that is due, and returns when to step again; zero for never. Call it also
// after any other method, and when the node claims or releases an address.
func (c *Client) Step(now time.Time) (next time.Time) {
	awaited := 0 // DISCOVERs that may still get an answer.
	for _, l := range c.leases {
		if until := l.sent.Add(firstRetry); !l.Bound() && l.phase == discovering && now.Before(until) {
			awaited, next = awaited+1, timers.Earliest(next, until)
		}
	}
	var first *lease
	var best turn
	for _, l := range c.leases {
		next = timers.Earliest(next, c.watch(now, l))
		switch t := c.turnOf(l); {
		case t.urgency == never, t.urgency == toDiscover && awaited >= maxDiscovering:
		case t.due.After(now):
			next = timers.Earliest(next, t.due)
		case first == nil || t.urgency > best.urgency || t.urgency == best.urgency && t.due.Before(best.due):
			first, best = l, t
		}
	}
	if first == nil {
		return next
	}
	if !now.Before(c.sendAt) {
		c.act(now, first)
	}
	return timers.Earliest(next, c.sendAt)
}

// turn says when a lease's next packet is due, and which go before it.
type turn struct {
	urgency urgency
	due     time.Time
}

// urgency orders the packets that are due, the greatest first. toFinish is for a new lease that has had an offer.
type urgency int

const (
	never urgency = iota
	toDiscover
	toConfirm
	toRelease
	toRenew
	toFinish
)

func (c *Client) turnOf(l *lease) turn {
	switch {
	case !l.releaseAt.IsZero():
		return turn{toRelease, l.releaseAt}
	case l.Bound():
		return c.renewalTurn(l)
	case l.Node != c.node:
		return turn{}
	case l.phase == discovering:
		return turn{toDiscover, l.retry}
	}
	return turn{toFinish, l.retry}
}

// act sends the packet that is due for l.
func (c *Client) act(now time.Time, l *lease) {
	link, err := c.host.Link(l.Record)
	if err != nil || l.phase != probing { // A probe goes through noteSend, and the last step of probing sends nothing.
		c.sendAt = now.Add(gap)
	}
	switch {
	case !l.releaseAt.IsZero():
		// A Service whose record was wiped still uses the address.
		if addr := l.unwanted.Addr; err == nil && c.host.Owner(addr) == "" && !c.host.Used(addr) {
			r := l.WithOutcome(Record{Lease: l.unwanted})
			c.host.Send(link, r.encode(link, message{kind: dhcpv4.MessageTypeRelease, xid: NewTransaction(), current: addr, server: r.Lease.Server}))
		}
		c.forget(l)
	case l.Bound():
		c.renew(now, l, link, err)
	case err != nil:
		c.endExchange(l)
		l.retry = now.Add(firstRetry)
		c.setProblem(l, err.Error())
	default:
		c.acquire(now, l, link)
	}
}

// noteSend notes a packet that is about to leave, and gives the conversation a transaction if it has none.
func (c *Client) noteSend(now time.Time, l *lease, link Link, wait time.Duration) {
	for c.byTransaction[l.xid] != l {
		l.xid = NewTransaction()
		if c.byTransaction[l.xid] == nil {
			c.byTransaction[l.xid] = l
		}
	}
	c.sendAt = now.Add(gap)
	if l.tries == 0 {
		l.firstSent = now
	}
	l.link, l.tries, l.sent, l.retry = link, l.tries+1, now, now.Add(wait)
}

// Receive takes a UDP payload that came to port 68 on a link, in a frame from via.
func (c *Client) Receive(now time.Time, link int, via [6]byte, payload []byte) {
	reply, ok := ParseReply(payload)
	if !ok {
		return
	}
	l := c.byTransaction[reply.Transaction]
	switch {
	case l == nil:
		c.overhear(now, reply, via)
	case link != l.link.Index || !bytes.Equal(reply.hardwareAddr, l.hardwareAddr(l.link)) || !l.mayBeFor(reply):
	case l.Bound():
		c.renewalAnswered(now, l, reply, via)
	default:
		c.acquisitionAnswered(now, l, reply, via)
	}
}

// mayBeFor reports whether the reply echoes r's client identifier, or none, as older servers do.
func (r Record) mayBeFor(reply Reply) bool {
	return reply.clientID == nil || bytes.Equal(reply.clientID, r.clientID())
}

// bind records a lease that this node has been granted.
func (c *Client) bind(now time.Time, l *lease, granted Lease) {
	granted.By, granted.Version = c.node, max(l.Lease.Version+1, now.UnixMilli())
	c.endExchange(l)
	l.confirm, l.expiredHere, l.answered = false, false, true
	c.update(l, func(r *Record) { r.Lease, r.Problem, r.Ended = granted, "", "" })
}
