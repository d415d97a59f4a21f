package election

import (
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base/ether"
)

// lan is the simulated switch, with the gateway, a client and any foreign hosts.
type lan struct {
	loss float64
	// jitter is the most that a frame is delayed on each way. kept says that moves break no connection.
	jitter   time.Duration
	kept     bool
	blocked  map[[2]*simNode]bool
	isolated bool // Nodes reach the client and the gateway, not each other.
	frozen   bool // The switch forwards nothing.
	// policer is the most ARP frames a second that the switch takes from a node. 0 takes all, and -1 none.
	policer int
	// noBroadcasts loses all broadcasts, noHints the announcements on their way to nodes, and noHellos all hellos.
	noBroadcasts, noHints, noHellos bool

	route       netip.Addr // The nodes' default gateway, if they have one.
	gatewayDown bool
	foreign     map[netip.Addr]time.Duration // Other hosts' addresses, and how slowly they answer.
	// client is the neighbour cache of a client that heeds announcements.
	client map[netip.Addr]*simNode
	// suppressing makes the switch answer broadcasts from that cache.
	suppressing bool
}

func newLAN() lan {
	return lan{blocked: map[[2]*simNode]bool{}, route: gateway, foreign: map[netip.Addr]time.Duration{}, client: map[netip.Addr]*simNode{}}
}

// port meters the ARP frames that a node sends, its kernel's included, but for replies to the client.
type port struct {
	sent, admitted []time.Duration
	// others counts the echo requests and hellos.
	others int
}

// peak returns the most frames in any one second.
func (p *port) peak() (most int) {
	first := 0
	for i, at := range p.sent {
		for at-p.sent[first] >= time.Second {
			first++
		}
		most = max(most, i-first+1)
	}
	return most
}

// admit reports whether the switch takes an ARP frame from a node.
func (s *sim) admit(n *simNode) bool {
	p := &n.port
	if s.policer == 0 {
		return true
	}
	p.admitted = slices.DeleteFunc(p.admitted, func(at time.Duration) bool { return s.now-at >= time.Second })
	if len(p.admitted) >= s.policer {
		return false
	}
	p.admitted = append(p.admitted, s.now)
	return true
}

// sendARP counts an ARP frame, and reports whether it enters the LAN.
func (s *sim) sendARP(n *simNode) bool {
	if !n.onWire() {
		return false
	}
	n.port.sent = append(n.port.sent, s.now)
	return s.admit(n) && s.sends(n)
}

func (s *sim) sends(n *simNode) bool    { return n.onWire() && !n.cutOff && !s.frozen }
func (s *sim) receives(n *simNode) bool { return s.sends(n) && !n.deaf }

func (s *sim) passes(from, to *simNode) bool {
	return s.sends(from) && s.receives(to) && !s.isolated && (len(s.blocked) == 0 || !s.blocked[[2]*simNode{from, to}])
}

func (s *sim) lost() bool { return s.loss > 0 && s.rand.Float64() < s.loss }

func (s *sim) delay() time.Duration {
	if s.jitter == 0 {
		return 0
	}
	return s.between(0, s.jitter)
}

// arrives decides the fate of one frame.
func (s *sim) arrives(from, to *simNode) bool { return s.passes(from, to) && !s.lost() }

// holders returns the nodes that have addr on a link with carrier.
func (s *sim) holders(addr netip.Addr) []*simNode {
	var nodes []*simNode
	for _, n := range s.nodes {
		if n.onWire() && n.has(addr) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (s *sim) nodeAt(mac MAC) *simNode {
	if i := slices.IndexFunc(s.nodes, func(n *simNode) bool { return n.mac == mac }); i >= 0 {
		return s.nodes[i]
	}
	return nil
}

// probe carries a probe to whoever it reaches, and their kernels' replies back.
func (s *sim) probe(from *simNode, a Action) {
	broadcast := a.MAC == MAC{}
	if !s.sendARP(from) || broadcast && (s.noBroadcasts || s.noProbeBeforeClaim && !from.has(a.Addr) && a.Addr != gateway) {
		return
	}
	answer := func(mac MAC) ether.Packet {
		return ether.Packet{Kind: ether.Answer, Link: simLink, Addr: a.Addr, MAC: mac}
	}
	hostAnswers := func(mac MAC, delay time.Duration) {
		if probeLost, replyLost := s.lost(), s.lost(); !probeLost && !replyLost && s.receives(from) {
			from.deliver(answer(mac), delay)
		}
	}
	if last := s.client[a.Addr]; broadcast && s.suppressing && last != nil {
		hostAnswers(last.mac, 0)
		return
	}
	if a.Addr == gateway && s.route.IsValid() && !s.gatewayDown {
		hostAnswers(gatewayMAC, 0)
	}
	if a.Addr == clientAddr {
		hostAnswers(clientMAC, 0)
	}
	if delay, ok := s.foreign[a.Addr]; ok && (broadcast || a.MAC == foreignMAC) {
		hostAnswers(foreignMAC, delay)
	}
	for _, n := range s.nodes {
		if n == from || !broadcast && a.MAC != n.mac || !s.arrives(from, n) {
			continue
		}
		n.deliver(ether.Packet{Kind: ether.DirectQuestion, Link: simLink, Addr: a.Addr, Asker: netip.IPv4Unspecified(), MAC: from.mac}, 0)
		if n.answers(a.Addr) && s.sendARP(n) && s.arrives(n, from) {
			from.deliver(answer(n.mac), s.delay()+s.delay())
		}
	}
}

func (s *sim) announce(from *simNode, addr netip.Addr) {
	if !s.sendARP(from) || s.noBroadcasts {
		return
	}
	s.client[addr] = from
	for _, n := range s.nodes {
		if n != from && !s.noHints && s.arrives(from, n) {
			n.deliver(ether.Packet{Kind: ether.Announcement, Link: simLink, Addr: addr, MAC: from.mac}, 0)
		}
	}
}

func (s *sim) echo(from *simNode, a Action) {
	from.port.others++
	to := s.nodeAt(a.MAC)
	if to != nil && s.arrives(from, to) && !to.dropsEcho && to.answers(a.Addr) && to.resolve(from) && s.arrives(to, from) {
		from.deliver(ether.Packet{Kind: ether.EchoReply, Link: simLink, Addr: a.Addr, MAC: to.mac}, s.delay()+s.delay())
	}
}

func (s *sim) hello(from *simNode, a Action) {
	from.port.others++
	for _, to := range s.nodes {
		meant := to.mac == a.MAC || a.MAC == MAC{} && to != from && !s.noBroadcasts
		if meant && !s.noHellos && s.arrives(from, to) {
			to.deliver(ether.Packet{Kind: ether.Hello, Link: simLink, MAC: from.mac, Payload: a.Payload}, s.delay())
		}
	}
}

// clientAsks has the client forget addr, and ask for it once a second until it gets an answer, as Linux does.
func (s *sim) clientAsks(addr netip.Addr) {
	delete(s.client, addr)
	var ask func(left int)
	ask = func(left int) {
		for _, n := range s.nodes {
			if s.client[addr] != nil || !s.receives(n) || s.noBroadcasts {
				continue
			}
			n.deliver(ether.Packet{Kind: ether.Question, Link: simLink, Addr: addr, Asker: clientAddr, MAC: clientMAC}, 0)
			if n.answers(addr) && s.admit(n) {
				s.client[addr] = n
			}
		}
		if s.client[addr] == nil && left > 0 {
			s.after(time.Second, func() { ask(left - 1) })
		}
	}
	ask(10)
}

// neighbourEntry is what a kernel knows of another node's MAC.
type neighbourEntry struct {
	mac                  MAC // Zero while unresolved.
	confirmedAt, askedAt time.Duration
	// freshUse says that the entry was confirmed when last used. If not, staleUseAt is the first such use.
	freshUse   bool
	staleUseAt time.Duration
}

func (n *simNode) neighbour(other *simNode) *neighbourEntry {
	if n.neighbours[other] == nil {
		n.neighbours[other] = &neighbourEntry{askedAt: -time.Hour}
	}
	return n.neighbours[other]
}

// resolve is the kernel finding another node by ARP, at most once a second, before it can send there.
// It verifies an entry that nothing has confirmed for half a minute, 5 s after it is next used.
func (n *simNode) resolve(other *simNode) bool {
	s, e := n.sim, n.neighbour(other)
	if s.now-e.confirmedAt < 30*time.Second {
		e.freshUse = true
	} else if e.freshUse {
		e.freshUse, e.staleUseAt = false, s.now
	}
	stale := !e.freshUse && s.now-e.staleUseAt > 5*time.Second
	if (e.mac == MAC{} || stale) && s.now-e.askedAt >= time.Second {
		broadcast := e.mac == MAC{}
		e.askedAt = s.now
		if s.sendARP(n) && (!broadcast || !s.noBroadcasts) && s.arrives(n, other) && (broadcast || e.mac == other.mac) {
			*other.neighbour(n) = neighbourEntry{mac: n.mac, confirmedAt: s.now, askedAt: s.now, freshUse: true}
			if s.sendARP(other) && s.arrives(other, n) {
				e.mac, e.confirmedAt, e.freshUse = other.mac, s.now, true
			}
		}
		if stale && s.now-e.confirmedAt > time.Second && s.now-e.staleUseAt > 8*time.Second {
			e.mac = MAC{}
		}
	}
	return e.mac == other.mac
}

func (n *simNode) confirm(addr netip.Addr) {
	for other, e := range n.neighbours {
		if other.addrs[0].Addr() == addr || other.linkLocal == addr {
			e.confirmedAt = n.sim.now
		}
	}
}
