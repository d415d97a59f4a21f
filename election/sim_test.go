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
	clientAddr = netip.MustParseAddr("192.0.0.200")
	clientMAC  = MAC{2, 0, 0, 0, 9, 3}
	foreignMAC = MAC{2, 0, 0, 0, 9, 2}
	vip4       = netip.MustParseAddr("192.0.2.10")   // Ranks node-c, node-b, node-a.
	vip6       = netip.MustParseAddr("2001:db8::10") // Ranks node-b, node-a, node-c.
)

type sim struct {
	rand   *rand.Rand
	now    time.Duration
	events events
	nodes  []*simNode

	lan

	// The API server.
	apiDown bool
	vips    []VIP
	// controlPlane has its floating addresses.
	controlPlane []netip.Addr

	// Mutations remove a rule by keeping its packets from the machines.
	noProbeBeforeClaim, noDuplicateRule bool

	log       []record
	trace     []string
	violation string
	onChange  func(r record)
}

// record is a claim, a release, a conflict or an announcement.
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
		rand: rand.New(rand.NewPCG(seed, 0)), //nolint:gosec // Must be reproducible.
		lan:  newLAN(),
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

func (s *sim) recentTrace() string { return strings.Join(s.trace[max(0, len(s.trace)-150):], "\n") }

func (s *sim) setVIP(v VIP) {
	if i := slices.IndexFunc(s.vips, func(o VIP) bool { return o.Addr == v.Addr }); i >= 0 {
		s.vips[i] = v
	} else {
		s.vips = append(s.vips, v)
	}
	s.note("VIP %s: %v, others %v", v.Addr, v.Nodes, v.Others)
	s.publish()
}

func (s *sim) addVIPs(n int) []netip.Addr { return s.addVIPsFrom(vip4, n) }

func (s *sim) addVIPsFrom(first netip.Addr, n int) []netip.Addr {
	var addrs []netip.Addr
	for addr := first; len(addrs) < n; addr = addr.Next() {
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
