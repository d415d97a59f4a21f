package nft

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"

	"purelb/internal/agent/nft/ring"
	"purelb/internal/base/timers"
)

const (
	// pollPassed is how often the counters of passed packets are read.
	pollPassed = time.Second
	// retryFirewall is how long a node whose own firewall drops passed packets stays out of the rings.
	retryFirewall = time.Minute
)

// rings joins one family's rings, one for each link, to the table that carries them out.
type rings struct {
	*strays
	node   string
	byLink map[int]*ring.Ring
	// socket is nil until there is a peer.
	socket    *ring.Socket
	socketErr error
	pollAt    time.Time
	// noProxy is set if there are service addresses, but no sign that conntrack has their connections.
	noProxy bool
	// firewalledAt is when passed packets were last found not to leave the node. It is zero once some have left.
	firewalledAt time.Time
}

// received is a ring's message with the way that it came.
type received struct {
	to   *rings
	link int
	ring.Message
}

func (r *rings) setPeers(now time.Time, peers []ring.Peer) {
	byLink := map[int][]ring.Peer{}
	for _, p := range peers {
		if r.has(p.Addr) {
			byLink[p.Link] = append(byLink[p.Link], p)
		}
	}
	maps.DeleteFunc(r.byLink, func(link int, _ *ring.Ring) bool { return byLink[link] == nil })
	for link, peers := range byLink {
		if known := r.byLink[link]; known != nil {
			known.SetPeers(now, peers)
			continue
		}
		r.byLink[link] = ring.New(r.node, rand.Uint32())
		r.byLink[link].SetPeers(now, peers)
		r.byLink[link].Resume(now, func(peer netip.Addr) bool { return r.wasMember(link, peer) })
	}
}

// listen opens the family's socket once there is a peer, and sends what it receives to messages.
func (r *rings) listen(readers *sync.WaitGroup, messages chan<- received) {
	if r.socket != nil || len(r.byLink) == 0 {
		return
	}
	r.socket, r.socketErr = ring.Listen(r.is6())
	if r.socketErr != nil {
		return
	}
	readers.Go(func() {
		r.socket.Receive(func(link int, m ring.Message) {
			select {
			case messages <- received{r, link, m}:
			default: // The peer asks again.
			}
		})
	})
}

// step advances the rings, writes the rules that they call for, and then sends their messages.
func (r *rings) step(k *kernel, now time.Time, keep bool, others otherRules) (next time.Time) {
	needed := keep && len(r.services.wanted) > 0 && len(r.byLink) > 0
	r.noProxy = needed && !others.kubeProxy
	needed = needed && !r.noProxy && r.socket != nil
	if needed && len(r.written) > 0 && !now.Before(r.pollAt) {
		r.pollAt = now.Add(pollPassed)
		k.try(func(conn *nftables.Conn) { r.notePackets(now, r.readCounters(conn)) })
	}
	if retryAt := r.firewalledAt.Add(retryFirewall); now.Before(retryAt) {
		needed, next = false, retryAt
	}
	if needed && len(r.chains) == 0 && len(r.next.adopted) == 0 {
		// The kernel must have taken the rules before the rings hear that this node can be a member.
		r.setRings(now, nil, others.tracksMidstream)
		r.sync(k, now)
	}
	messages, members := map[int][]ring.Message{}, map[int][]netip.Addr{}
	for link, each := range r.byLink {
		messages[link] = each.Step(now, needed && r.err == nil)
		if addrs := each.Members(); len(addrs) > 0 {
			members[link] = addrs
		}
		next = timers.Earliest(next, each.NextStep(now))
	}
	if needed {
		r.setRings(now, members, others.tracksMidstream)
	} else {
		r.disable()
	}
	r.sync(k, now)
	for link, onLink := range messages {
		for _, m := range onLink {
			if r.socket != nil {
				r.socket.Send(link, m)
			}
		}
	}
	if len(r.written) > 0 {
		next = timers.Earliest(next, now.Add(pollPassed))
	}
	return next
}

// notePackets acts on the packets since the last poll. Test frames bypass the node's own firewall, so only real
// packets show that it drops them. Their connections would hang, where without a ring they get a reset.
func (r *rings) notePackets(now time.Time, recent packets) {
	if recent.passed == 0 {
		return
	}
	r.firewalledAt = time.Time{}
	if recent.left == 0 {
		r.firewalledAt = now
	}
	for _, each := range r.byLink {
		each.PacketsPassed()
	}
}

// joining reports whether a ring may still gain this node in a moment.
func (r *rings) joining(now time.Time) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.byLink)), func(each *ring.Ring) bool { return each.Joining(now) })
}

// keptOn returns the links that have a complete ring in each family that has service addresses and peers there.
func keptOn(all []*rings) []int {
	complete := map[int]bool{}
	for _, r := range all {
		for link, each := range r.byLink {
			if inOtherFamily, seen := complete[link]; len(r.services.wanted) > 0 && (inOtherFamily || !seen) {
				complete[link] = each.Complete() && r.firewalledAt.IsZero()
			}
		}
	}
	maps.DeleteFunc(complete, func(_ int, is bool) bool { return !is })
	return slices.Sorted(maps.Keys(complete))
}

// problem says why this family's connections are not kept, or is empty.
func (r *rings) problem(whyNotKeep string) string {
	switch err := cmp.Or(r.socketErr, r.err); {
	case len(r.byLink) == 0 || len(r.services.wanted) == 0:
		return ""
	case whyNotKeep != "":
		return whyNotKeep
	case r.noProxy:
		return "the node has no rules of kube-proxy, so netfilter's conntrack may not have the Services' connections"
	case !r.firewalledAt.IsZero():
		return "the node's firewall drops the packets that it passes on: accept untracked packets to service addresses in the output chain"
	case err != nil:
		return "the kernel refuses the rules, which need nf_tables, nft_ct, nft_dup_ipv" + r.suffix + " and no user namespace: " + err.Error()
	}
	for _, link := range slices.Sorted(maps.Keys(r.byLink)) {
		if problem := r.byLink[link].Problem(); problem != "" {
			return problem
		}
	}
	return ""
}
