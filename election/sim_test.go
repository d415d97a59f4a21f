package election

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// The simulation runs real machines, through their exported methods only, on a
// simulated clock, LAN, kernel and API server. A seed fixes everything.

const (
	simLink     = 2
	simLifetime = 300 * time.Second
	simLease    = 10 * time.Second
	ms          = time.Millisecond
)

var (
	epoch      = time.Unix(1_000_000, 0)
	gateway    = netip.MustParseAddr("192.0.0.1")
	gatewayMAC = MAC{2, 0, 0, 0, 9, 1}
	foreignMAC = MAC{2, 0, 0, 0, 9, 2}
	vip4       = netip.MustParseAddr("192.0.2.10")   // Ranks node-c, node-b, node-a.
	vip6       = netip.MustParseAddr("2001:db8::10") // Ranks node-b, node-a, node-c.
)

type sim struct {
	rand   *rand.Rand
	now    time.Duration
	events events
	nodes  []*simNode

	// The LAN.
	loss     float64
	blocked  map[[2]*simNode]bool
	isolated bool                         // Nodes reach the client and the gateway, not each other.
	foreign  map[netip.Addr]time.Duration // Other hosts' addresses, and how slowly they answer.
	// suppressing makes the switch answer broadcasts from client, which is also
	// the neighbour cache of a client that heeds announcements.
	suppressing bool
	noHints     bool // Nodes do not hear announcements.
	client      map[netip.Addr]*simNode

	// The API server.
	apiDown bool
	vips    []VIP

	// Mutations remove a rule by keeping its packets from the machines.
	noProbeBeforeClaim, noDuplicateRule bool

	log       []record
	trace     []string
	violation string
	onChange  func(r record)
}

// record is an action other than a probe.
type record struct {
	Action
	at   time.Duration
	node *simNode
}

type event struct {
	at  time.Duration
	seq int
	run func()
}

type events struct {
	list []*event
	seq  int
}

func (e *events) Len() int      { return len(e.list) }
func (e *events) Swap(i, j int) { e.list[i], e.list[j] = e.list[j], e.list[i] }

func (e *events) Less(i, j int) bool {
	a, b := e.list[i], e.list[j]
	return a.at < b.at || a.at == b.at && a.seq < b.seq
}

func (e *events) Push(x any) {
	if ev, ok := x.(*event); ok {
		e.list = append(e.list, ev)
	}
}

func (e *events) Pop() any {
	last := e.list[len(e.list)-1]
	e.list = e.list[:len(e.list)-1]
	return last
}

// newSim returns nodes that are switched off.
func newSim(seed uint64, nodes int) *sim {
	s := &sim{
		rand:    rand.New(rand.NewPCG(seed, 0)), //nolint:gosec // Must be reproducible.
		blocked: map[[2]*simNode]bool{},
		foreign: map[netip.Addr]time.Duration{},
		client:  map[netip.Addr]*simNode{},
	}
	for i := range nodes {
		s.nodes = append(s.nodes, newSimNode(s, i))
	}
	return s
}

func (s *sim) time() time.Time { return epoch.Add(s.now) }

func (s *sim) after(d time.Duration, run func()) {
	s.events.seq++
	heap.Push(&s.events, &event{s.now + d, s.events.seq, run})
}

func (s *sim) between(lo, hi time.Duration) time.Duration {
	return lo + time.Duration(s.rand.Int64N(int64(hi-lo)))
}

func (s *sim) advance(d time.Duration) {
	end := s.now + d
	for len(s.events.list) > 0 && s.events.list[0].at <= end && s.violation == "" {
		ev := s.events.list[0]
		heap.Pop(&s.events)
		s.now = ev.at
		ev.run()
	}
	if s.violation == "" {
		s.now = end
	}
}

// until advances to the first millisecond at which ok holds, and returns how
// long that took. It gives up just past limit.
func (s *sim) until(limit time.Duration, ok func() bool) time.Duration {
	start := s.now
	for !ok() && s.now-start <= limit && s.violation == "" {
		s.advance(ms)
	}
	return s.now - start
}

func (s *sim) note(format string, args ...any) {
	s.trace = append(s.trace, fmt.Sprintf("%9.4f  ", s.now.Seconds())+fmt.Sprintf(format, args...))
}

func (s *sim) fail(format string, args ...any) {
	if s.violation == "" {
		s.violation = fmt.Sprintf(format, args...)
		s.note("VIOLATION: %s", s.violation)
	}
}

func (s *sim) story() string { return strings.Join(s.trace[max(0, len(s.trace)-150):], "\n") }

// holders returns the nodes that would answer a client for addr.
func (s *sim) holders(addr netip.Addr) []*simNode {
	var nodes []*simNode
	for _, n := range s.nodes {
		if n.onWire() && n.has(addr) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (s *sim) passes(from, to *simNode) bool {
	return from.onWire() && to.onWire() && !from.cutOff && !to.cutOff && !s.isolated &&
		(len(s.blocked) == 0 || !s.blocked[[2]*simNode{from, to}])
}

func (s *sim) lost() bool { return s.loss > 0 && s.rand.Float64() < s.loss }

// probe carries a probe to whoever it reaches, and their kernels' replies back.
func (s *sim) probe(from *simNode, a Action) {
	from.sent++
	broadcast := a.MAC == MAC{}
	if from.cutOff || broadcast && s.noProbeBeforeClaim && !from.has(a.Addr) {
		return
	}
	reply := func(mac MAC, delay time.Duration) {
		if probeLost, replyLost := s.lost(), s.lost(); !probeLost && !replyLost {
			from.deliver(Packet{Link: simLink, Addr: a.Addr, MAC: mac}, delay)
		}
	}
	if last := s.client[a.Addr]; broadcast && s.suppressing && last != nil {
		reply(last.mac, 0)
		return
	}
	if a.Addr == gateway {
		reply(gatewayMAC, 0)
	}
	if delay, ok := s.foreign[a.Addr]; ok && (broadcast || a.MAC == foreignMAC) {
		reply(foreignMAC, delay)
	}
	for _, n := range s.nodes {
		if n != from && (broadcast || a.MAC == n.mac) && s.passes(from, n) && n.answers(a.Addr) {
			n.sent++
			if s.passes(n, from) {
				reply(n.mac, 0)
			}
		}
	}
}

// announce sends the agent's default three rounds.
func (s *sim) announce(from *simNode, addr netip.Addr) {
	for round := range 3 {
		s.after(time.Duration(round)*500*ms, func() {
			if !from.onWire() || from.cutOff || !from.has(addr) {
				return
			}
			s.client[addr] = from
			for _, n := range s.nodes {
				if n != from && !s.noHints && s.passes(from, n) && !s.lost() {
					n.deliver(Packet{Link: simLink, Addr: addr, MAC: from.mac, Announcement: true}, 0)
				}
			}
		})
	}
}

func (s *sim) setVIP(v VIP) {
	if i := slices.IndexFunc(s.vips, func(o VIP) bool { return o.Addr == v.Addr }); i >= 0 {
		s.vips[i] = v
	} else {
		s.vips = append(s.vips, v)
	}
	s.note("VIP %s: %v, others %v", v.Addr, v.Nodes, v.Others)
	s.publish()
}

func (s *sim) addVIPs(n int) []netip.Addr {
	var addrs []netip.Addr
	for addr := vip4; len(addrs) < n; addr = addr.Next() {
		addrs = append(addrs, addr)
		s.vips = append(s.vips, VIP{Addr: addr})
	}
	s.publish()
	return addrs
}

func (s *sim) removeVIP(addr netip.Addr) {
	s.vips = slices.DeleteFunc(s.vips, func(v VIP) bool { return v.Addr == addr })
	s.note("VIP %s removed", addr)
	s.publish()
}

func (s *sim) setAPIDown(down bool) {
	s.apiDown = down
	s.note("API server down: %v", down)
}

// publish has every agent's watches deliver the changes, each after its own delay.
func (s *sim) publish() {
	for _, n := range s.nodes {
		if a := n.agent; a != nil && !a.syncPlanned {
			a.syncPlanned = true
			s.after(s.between(ms, 15*ms), func() {
				a.syncPlanned, a.syncDue = false, true
				a.run()
			})
		}
	}
}
