package election

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base/ether"
)

// simNode is a host, and the objects that the API server has for it.
type simNode struct {
	sim   *sim
	name  string
	mac   MAC
	addrs []netip.Prefix
	// bare is set if the node has only the subnets of addrs. linkLocal is set where any node is bare, unless IPv6 is off.
	bare      bool
	linkLocal netip.Addr

	powered, carrier bool
	cutOff           bool // From the LAN, with carrier.
	apiCut           bool
	answersAll       bool
	deaf             bool // It sends, but receives nothing.
	dropsEcho        bool
	filtersPool      bool // It answers no ARP for VIPs.
	settings         Settings
	skew             time.Duration // Of its wall clock.
	holdTakes        time.Duration // How long a Step that adds an address delays its actions.
	kernel           map[netip.Addr]bool
	state            []byte // The state file.
	agent            *simAgent
	boots            int
	port             port
	neighbours       map[*simNode]*neighbourEntry // The kernel's.

	// control is set on a node that is given the API server's addresses, and alone on one without a kubeconfig.
	control, alone bool
	health         Health

	lease *Lease
	node  Node
}

func newSimNode(s *sim, i int) *simNode {
	name := fmt.Sprintf("node-%c", 'a'+i)
	if i >= 26 {
		name = fmt.Sprintf("node-%d", i)
	}
	id := byte(i) //nolint:gosec // There are few nodes.
	return &simNode{
		sim: s, name: name, mac: MAC{2, 0, 0, 0, 0, id + 1}, carrier: true, settings: defaultSettings, neighbours: map[*simNode]*neighbourEntry{},
		addrs: []netip.Prefix{
			netip.MustParsePrefix(fmt.Sprintf("192.0.0.%d/16", i+2)),
			netip.MustParsePrefix(fmt.Sprintf("2001:db8::1:%x/64", i+2)),
		},
	}
}

func (n *simNode) String() string           { return n.name }
func (n *simNode) onWire() bool             { return n.powered && n.carrier }
func (n *simNode) has(addr netip.Addr) bool { return n.kernel[addr] }
func (n *simNode) hasAPI() bool             { return !n.sim.apiDown && !n.apiCut && !n.alone }
func (n *simNode) running() bool            { return n.agent != nil && n.agent.stalledUntil <= n.sim.now }

func (n *simNode) answers(addr netip.Addr) bool {
	return n.has(addr) && !n.filtersPool || addr == n.linkLocal ||
		!n.bare && slices.ContainsFunc(n.addrs, func(p netip.Prefix) bool { return p.Addr() == addr }) ||
		n.answersAll && slices.ContainsFunc(n.sim.vips, func(v VIP) bool { return v.Addr == addr && addr.Is4() })
}

func (n *simNode) powerOn() {
	if !n.powered {
		n.sim.note("%s boots", n)
		n.powered, n.kernel = true, map[netip.Addr]bool{}
	}
	n.start()
}

func (n *simNode) powerOff() {
	n.sim.note("%s loses power", n)
	n.powered, n.kernel, n.state, n.agent = false, nil, nil, nil
	clear(n.neighbours)
}

func (n *simNode) setCarrier(up bool) {
	n.sim.note("%s carrier: %v", n, up)
	n.carrier = up
	clear(n.neighbours)
	n.nudge()
}

func (n *simNode) setNode(state Node) {
	n.sim.note("%s is %+v", n, state)
	n.node = state
	n.sim.publish()
}

func (n *simNode) setHealth(h Health) {
	n.sim.note("%s's API server has health %d", n, h)
	n.health = h
	n.nudge()
}

// nudge tells the agent that its link has changed.
func (n *simNode) nudge() {
	if a := n.agent; a != nil {
		a.linksDue = true
		n.sim.after(ms, a.run)
	}
}

func (n *simNode) stall(d time.Duration) {
	if a := n.agent; a != nil {
		n.sim.note("%s's agent stalls for %v", n, d)
		a.stalledUntil = max(a.stalledUntil, n.sim.now+d)
		n.sim.after(d, a.run)
	}
}

// kill ends the agent. Its addresses stay until their lifetime ends.
func (n *simNode) kill() {
	if n.agent == nil {
		return
	}
	n.sim.note("%s's agent is killed", n)
	var err error
	n.state, err = json.Marshal(n.agent.Snapshot())
	if err != nil {
		n.sim.fail("saving state: %v", err)
	}
	n.agent = nil
	boots := n.boots
	n.sim.after(simLifetime, func() {
		if n.boots == boots {
			clear(n.kernel)
		}
	})
}

func (n *simNode) start() {
	if n.agent != nil || !n.powered {
		return
	}
	s := n.sim
	s.note("%s's agent starts", n)
	a := &simAgent{Machine: New(n.name), node: n, vips: map[netip.Addr]bool{}, linksDue: true, wakeAt: -1}
	n.agent = a
	n.boots++
	a.Configure(s.time(), n.settings)
	if s.kept {
		a.KeepsConnections([]int{simLink})
	}
	a.readLinks()
	if n.state != nil {
		var saved Snapshot
		if err := json.Unmarshal(n.state, &saved); err != nil {
			s.fail("reading state: %v", err)
		}
		a.Restore(s.time(), saved)
		for _, v := range saved.VIPs {
			a.learn(v.Addr)
		}
	}
	if n.control {
		for _, addr := range s.controlPlane {
			a.SetVIP(s.time(), VIP{Addr: addr, ControlPlane: true})
			a.learn(addr)
		}
	}
	a.renewLater(s.between(10*ms, 100*ms))
	a.run()
}

func (n *simNode) deliver(p ether.Packet, delay time.Duration) {
	s, a := n.sim, n.agent
	switch {
	case a == nil || s.noDuplicateRule && (n.has(p.Addr) || p.Kind == ether.Hello):
	case p.Kind == ether.Question && p.Addr.Is4() && !p.Asker.IsUnspecified() && !a.Overhearing():
	case delay > 0:
		s.after(delay, func() { n.deliver(p, 0) })
	default:
		a.inbox = append(a.inbox, p)
		if len(a.inbox) == 1 {
			s.after(s.between(ms/10, ms), a.run)
		}
	}
}

// simAgent is the loop around a machine.
type simAgent struct {
	*Machine
	node         *simNode
	inbox        []ether.Packet
	vips         map[netip.Addr]bool
	stalledUntil time.Duration
	wakeAt       time.Duration
	renewAt      time.Duration
	seen         uint64 // The last Revision.
	synced       bool

	linksDue, syncDue, syncPlanned bool
}

func (a *simAgent) run() {
	n := a.node
	s := n.sim
	if n.agent != a || !n.running() {
		return
	}
	a.readLinks()
	a.SetHealth(s.time(), n.health)
	if s.now >= a.renewAt {
		a.renew()
	}
	if a.syncDue && a.synced && n.hasAPI() {
		a.sync()
	}
	slices.SortStableFunc(a.inbox, func(x, y ether.Packet) int { return falseFirst(x.Kind != ether.EchoReply, y.Kind != ether.EchoReply) })
	for _, p := range a.inbox {
		if p.MAC != n.mac { // A switch that suppresses ARP may answer with our own MAC.
			a.Receive(s.time(), p)
		}
	}
	a.inbox = a.inbox[:0]
	actions := a.Step(s.time())
	carryOut := func() {
		for _, action := range actions {
			a.apply(action)
		}
		a.Sent(s.time())
	}
	if n.holdTakes > 0 && slices.ContainsFunc(actions, func(action Action) bool { return action.Kind == Hold }) {
		s.after(n.holdTakes, carryOut)
		n.stall(n.holdTakes)
		return
	}
	carryOut()
	if a.seen != a.Revision() && a.synced && n.hasAPI() {
		a.seen = a.Revision()
		if n.lease == nil || !a.Lease().Same(*n.lease) {
			a.renewLater(5 * ms)
		}
	}
	a.sleep()
}

func (a *simAgent) sleep() {
	s, wake := a.node.sim, a.NextWake()
	at := max(wake.Sub(epoch), s.now+ms/20)
	if wake.IsZero() || a.wakeAt > s.now && a.wakeAt <= at {
		return
	}
	a.wakeAt = at
	s.after(at-s.now, func() {
		if a.wakeAt == at {
			a.run()
		}
	})
}

func (a *simAgent) readLinks() {
	if n := a.node; a.linksDue {
		a.linksDue = false
		l := Link{
			Index: simLink, Name: "eth0", MAC: n.mac, Carrier: n.carrier, Addrs: n.addrs, Gateway: n.sim.route, AnswersAll: n.answersAll,
			LinkLocal: n.linkLocal, Named: n.linkLocal.IsValid(),
		}
		if !n.carrier {
			l.LinkLocal = netip.Addr{} // As when the link is set down.
		}
		if n.bare {
			l.Addrs, l.Bare = nil, []netip.Prefix{n.addrs[0].Masked(), n.addrs[1].Masked()}
		}
		a.SetLinks(n.sim.time(), []Link{l})
	}
}

func (a *simAgent) renewLater(d time.Duration) {
	a.renewAt = a.node.sim.now + d
	a.node.sim.after(d, a.run)
}

func (a *simAgent) renew() {
	n, s := a.node, a.node.sim
	if !n.hasAPI() {
		a.synced = false
		a.SetAPI(s.time(), false)
		a.renewLater(2 * time.Second)
		return
	}
	lease := a.Lease()
	lease.Duration, lease.Renewed = simLease, s.time().Add(n.skew)
	n.lease = &lease
	a.sync()
	a.synced = true
	a.SetAPI(s.time(), true)
	s.publish()
	a.renewLater(simLease / 2)
}

func (a *simAgent) sync() {
	s := a.node.sim
	a.syncDue = false
	for _, n := range s.nodes {
		if n.lease != nil {
			a.SetLease(s.time(), *n.lease)
		} else {
			a.RemoveLease(s.time(), n.name)
		}
		a.SetNode(s.time(), n.name, n.node)
	}
	gone := maps.Clone(a.vips)
	maps.Copy(gone, a.node.kernel)
	for _, v := range s.vips {
		a.SetVIP(s.time(), v)
		a.learn(v.Addr)
		delete(gone, v.Addr)
	}
	for _, addr := range s.controlPlane {
		delete(gone, addr)
	}
	for _, addr := range slices.SortedFunc(maps.Keys(gone), netip.Addr.Compare) {
		a.learn(addr)
		a.RemoveVIP(s.time(), addr)
		delete(a.vips, addr)
	}
}

// learn adopts an address that an earlier agent left in the kernel.
func (a *simAgent) learn(addr netip.Addr) {
	if !a.vips[addr] && a.node.has(addr) {
		a.Adopt(a.node.sim.time(), addr, simLink)
	}
	a.vips[addr] = true
}

func (a *simAgent) apply(action Action) {
	n, s := a.node, a.node.sim
	switch action.Kind {
	case Probe:
		s.probe(n, action)
		return
	case Echo:
		s.echo(n, action)
		return
	case Hello:
		s.hello(n, action)
		return
	case Answer:
		if action.MAC == clientMAC && s.admit(n) && s.sends(n) {
			s.client[action.Addr] = n
		}
		return
	case Confirm:
		n.confirm(action.Addr)
		return
	case Kept, Listen, Unlisten:
		return
	case Hold:
		s.note("%s holds %s: %s %s", n, action.Addr, action.Reason, action.From)
		n.kernel[action.Addr] = true
	case Release:
		s.note("%s releases %s: %s", n, action.Addr, action.Reason)
		delete(n.kernel, action.Addr)
	case Announce:
		s.announce(n, action.Addr)
	case Conflict:
		s.note("%s reports %s in use by %s", n, action.Addr, action.MAC)
	}
	r := record{action, s.now, n}
	s.log = append(s.log, r)
	if s.onChange != nil {
		s.onChange(r)
	}
}
