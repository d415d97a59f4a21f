// Package outbid decides the MED with which a node advertises its routes. It is pure: no sockets and no clock.
//
// A router without BFD keeps a dead node's routes for the hold time, but prefers any with a lower MED. So all
// nodes advertise one MED, and when one dies the others lower it. The rules:
//
//   - The MED only ever falls, so no route that a router still holds can win again. There is room for a
//     death every second for more than fifty years.
//   - A node takes up any lower MED that it hears of, by a peer's Lease or on the wire. So the nodes share the
//     traffic again after a false alarm or a return.
//   - A new MED follows from the time of day. Survivors then choose the same one without a message, and choose it
//     below any that the dead node took earlier and could not tell them of.
//   - A route without a MED counts as 0 and draws all the traffic, so no node sends one until all can.
package outbid

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"purelb/bgp"
	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/base/timers"
	"purelb/internal/model/marks"
)

const (
	// firstMED is below 2^31, for routers that take a MED to be signed.
	firstMED = 2_000_000_000
	// tick is how long the time of day gives one MED.
	tick = 10 * time.Second
	// clockLead is how far ahead of ours a peer's clock may be. A message with a MED beyond that is ignored,
	// so that none can use up the range.
	clockLead = 5 * 365 * 24 * time.Hour
	// sameDeath is how long after taking up a peer's MED we may find the death that the peer found first.
	sameDeath = time.Second
	// resumeTime is how long the routers may need to replace the routes of an agent that sent no MED.
	resumeTime = 10 * time.Second
)

func medAt(t time.Time) uint32 {
	return uint32(min(max(firstMED-t.Unix()/int64(tick/time.Second), firstMED/2), firstMED))
}

// The reasons of the Outbidding condition.
const (
	ReasonOn        = "Outbidding"
	ReasonTurnedOff = "TurnedOff"
	ReasonPolicy    = "PolicySetsMED"
	ReasonWaiting   = "WaitingForNodes"
	ReasonAlone     = "NoNodeOnLink"
)

// View is what the API server last said. It is stored in the state file.
type View struct {
	// Speaking is set if this node has a BGP peer.
	Speaking bool `json:"speaking,omitzero"`
	// Off is ReasonTurnedOff or ReasonPolicy, if the configuration rules outbidding out.
	Off string `json:"off,omitzero"`
	// RouteLife is the longest that a router keeps a dead node's routes.
	RouteLife time.Duration `json:"routeLife,omitzero"`
	// Peers are the other nodes that have a BGP peer and a Lease, by name.
	Peers []Peer `json:"peers,omitzero"`
}

// Peer is another node that speaks BGP.
type Peer struct {
	Node string `json:"node"`
	// Addr is its address in a subnet that we share, if there is one.
	Addr netip.Addr `json:"addr,omitzero"`
	// SameAS is set if it shows a router the AS that we show. Routers compare MEDs only within an AS.
	SameAS bool `json:"sameAS,omitzero"`
	// ProbesOff is set if it watches no other node.
	ProbesOff bool `json:"probesOff,omitzero"`
	// Bid is nil if its agent cannot outbid.
	Bid *marks.Bid `json:"bid,omitzero"`
	// Expired is set if its Lease has run out. Drained nodes advertise nothing.
	Expired bool `json:"expired,omitzero"`
	Drained bool `json:"drained,omitzero"`
}

// State is all that the next agent needs. It is stored in the state file.
type State struct {
	// MED is sent only while On is set.
	MED  uint32 `json:"med"`
	On   bool   `json:"on,omitzero"`
	View *View  `json:"view,omitzero"`
	// Heard holds the lowest MED that each peer has told of. It is replaced, never changed.
	Heard map[string]uint32 `json:"heard,omitzero"`
}

// timesSilent says how many times a node is named as dead or lost.
func timesSilent(s election.Silence, node string) int {
	return len(base.Filter(slices.Concat(s.Dead, s.Lost), func(name string) bool { return name == node }))
}

// Bidder is one node's part in outbidding.
type Bidder struct {
	State
	// resumeUntil is set while routers may hold an earlier agent's routes, which have no MED.
	resumeUntil time.Time
	// adoptedAt is when we last took up a peer's MED, and before is what we had until then.
	adoptedAt time.Time
	before    uint32
	silence   election.Silence
	// goneSince holds the peers that are silent, or whose Leases have run out.
	goneSince map[string]time.Time
	// waitingFor says why the MED is not sent yet, if the configuration allows it.
	waitingFor string
	next       time.Time
}

// New returns a bidder that carries on from saved, which is nil if the last agent left none. hadSessions says
// that the last agent spoke BGP.
func New(now time.Time, saved *State, hadSessions bool) *Bidder {
	b := &Bidder{State: State{MED: firstMED}, goneSince: map[string]time.Time{}}
	if saved != nil && saved.MED != 0 {
		b.State = *saved
	} else if hadSessions {
		b.resumeUntil = now.Add(resumeTime)
	}
	b.Step(now)
	return b
}

// SetView takes what the API server says. The bidder keeps v.
func (b *Bidder) SetView(now time.Time, v *View) {
	b.View = v
	for _, p := range v.Peers {
		if p.Bid != nil && p.Bid.MED != 0 {
			b.adopt(now, p.Node, p.Bid.MED)
		}
	}
	b.Step(now)
}

// SetSilence takes which nodes do not answer on the link. It reports whether any node has returned.
func (b *Bidder) SetSilence(now time.Time, silence election.Silence) (returned bool) {
	before := b.silence
	b.silence = silence
	var dead []string
	for _, p := range b.peers() {
		was, is := timesSilent(before, p.Node), timesSilent(silence, p.Node)
		switch {
		case is <= was || !b.On || p.Drained:
		case slices.Contains(silence.Dead, p.Node):
			dead = append(dead, p.Node)
		case cmp.Or(b.Heard[p.Node], firstMED) <= b.MED: // Otherwise the peer was outbid long ago, and our restart must change no route.
			// The peer may have outbid us while we were cut off, with the MED of this very moment.
			b.MED, b.adoptedAt = max(min(b.MED, medAt(now))-1, 1), time.Time{}
		}
		returned = returned || is < was
	}
	b.outbid(now, dead)
	b.Step(now)
	return returned
}

// Hear takes a peer's MED from the wire. It reports whether the peer should be told of ours, which is lower.
func (b *Bidder) Hear(now time.Time, node string, med uint32) (behind bool) {
	if med < medAt(now.Add(clockLead)) || !slices.ContainsFunc(b.peers(), func(p Peer) bool { return p.Node == node }) {
		return false
	}
	b.adopt(now, node, med)
	// A peer sends a MED only once it has found that all can.
	b.On = b.On || b.allowed()
	b.Step(now)
	return b.On && med > b.MED
}

func (b *Bidder) adopt(now time.Time, node string, med uint32) {
	if known, ok := b.Heard[node]; !ok || med < known {
		heard := map[string]uint32{}
		for _, p := range b.peers() { // This forgets the nodes that have left.
			if known, ok := b.Heard[p.Node]; ok {
				heard[p.Node] = known
			}
		}
		heard[node], b.Heard = med, heard
	}
	if med < b.MED {
		if now.Sub(b.adoptedAt) >= sameDeath {
			b.before = b.MED
		}
		b.MED, b.adoptedAt = med, now
	}
}

// outbid goes below any MED that the dead nodes may have advertised. It takes one step for them all: a MED that
// runs ahead of the time of day cannot be outbid by a peer that has not heard of it.
func (b *Bidder) outbid(now time.Time, dead []string) {
	if len(dead) == 0 {
		return
	}
	theirs := b.MED
	if len(dead) == 1 && now.Sub(b.adoptedAt) < sameDeath {
		theirs = b.before // The MED just adopted answers this death. A lower one would draw all the traffic for a moment.
	}
	for _, node := range dead {
		theirs = min(theirs, cmp.Or(b.Heard[node], theirs))
	}
	b.MED, b.adoptedAt = max(min(b.MED, theirs-1, medAt(now)), 1), time.Time{}
}

func (b *Bidder) peers() []Peer {
	if b.View == nil {
		return nil
	}
	return b.View.Peers
}

// Wanted reports whether the node speaks BGP, and the configuration allows outbidding.
func (b *Bidder) Wanted() bool { return b.View != nil && b.View.Speaking && b.View.Off == "" }

func (b *Bidder) allowed() bool {
	return b.Wanted() && !slices.ContainsFunc(b.peers(), func(p Peer) bool { return p.Bid == nil })
}

// NextStep returns when to call Step, or zero.
func (b *Bidder) NextStep() time.Time { return b.next }

// Step does what time alone has made due.
func (b *Bidder) Step(now time.Time) {
	if !now.Before(b.resumeUntil) {
		b.resumeUntil = time.Time{}
	}
	b.next, b.waitingFor = b.resumeUntil, ""
	if !b.next.IsZero() {
		b.waitingFor = "this node's agent has just been upgraded"
	}
	gone, peerIsOn := map[string]time.Time{}, false
	for _, p := range b.peers() {
		if (p.Expired || timesSilent(b.silence, p.Node) > 0) && !p.Drained {
			gone[p.Node] = cmp.Or(b.goneSince[p.Node], now)
		}
		since, isGone := gone[p.Node]
		switch expiry := since.Add(b.View.RouteLife); {
		case p.Bid == nil:
			b.waitingFor = fmt.Sprintf("the agent on %s is too old for it; upgrade that agent, or delete its Lease if the node is gone", p.Node)
		case p.Bid.MED != 0:
			peerIsOn = peerIsOn || !isGone
		case isGone && now.Before(expiry):
			b.waitingFor, b.next = cmp.Or(b.waitingFor, fmt.Sprintf("a router may still hold the routes of %s, which is down", p.Node)), timers.Earliest(b.next, expiry)
		case p.Bid.Resuming && !isGone:
			b.waitingFor = cmp.Or(b.waitingFor, fmt.Sprintf("the agent on %s has just been upgraded", p.Node))
		}
	}
	b.goneSince = gone
	switch {
	case !b.allowed():
		b.On = false
	case !b.On && peerIsOn:
		b.On = true
	case !b.On && b.waitingFor == "":
		b.On = true
		b.outbid(now, slices.Collect(maps.Keys(gone))) // These went while outbidding was off.
	}
}

// Bid returns what the node's Lease should say.
func (b *Bidder) Bid() marks.Bid {
	if b.On {
		return marks.Bid{MED: b.MED}
	}
	return marks.Bid{Resuming: !b.resumeUntil.IsZero()}
}

// Listeners returns the addresses of the peers that should be told of our MED.
func (b *Bidder) Listeners() (addrs []netip.Addr) {
	for _, p := range b.peers() {
		// A packet for a dead node would make the kernel broadcast ARP for it.
		if b.On && p.Addr.IsValid() && timesSilent(b.silence, p.Node) == 0 {
			addrs = append(addrs, p.Addr)
		}
	}
	return addrs
}

// Outbidding returns what the speaker should do, and say in its status.
func (b *Bidder) Outbidding() bgp.Outbidding {
	if b.View == nil {
		return bgp.Outbidding{}
	}
	covered := len(b.peers()) == 0 || slices.ContainsFunc(b.peers(), func(p Peer) bool {
		return p.Addr.IsValid() && p.SameAS && !p.ProbesOff && !slices.Contains(b.silence.NeverHeard, p.Node)
	})
	o := bgp.Outbidding{MED: b.Bid().MED, Uncovered: !covered || b.View.Off != ""}
	switch {
	case b.View.Off == ReasonTurnedOff:
		o.Reason, o.Message = ReasonTurnedOff, "global.outbidding is false"
	case b.View.Off != "":
		o.Reason, o.Message = ReasonPolicy, "an export policy sets a MED"
	case !b.On:
		o.Reason, o.Message = ReasonWaiting, b.waitingFor
	case !covered:
		o.Reason, o.Message = ReasonAlone, "no node would notice some node's death: that takes another in its AS that hears it on a shared link, with probeInterval above 0; or turn BFD on"
	default:
		o.Reason, o.Message = ReasonOn, "when a node dies, the others advertise a lower MED"
	}
	return o
}
