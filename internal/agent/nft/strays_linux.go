package nft

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"

	"purelb/internal/agent/nft/ring"
)

const (
	// straysPriority is after connection tracking (-200) and the filter, and before any DNAT (-100).
	straysPriority = -150

	// leftPriority is after any firewall and SNAT.
	leftPriority = 1000

	// A passed packet's TTL is lastTTL plus the hops that it has left. Hosts start at 64, 128 or 255, so no
	// client's packet arrives in this range. The TTL alone marks a packet as passed, and never rises within the
	// range. So no packet can loop, whatever the nodes believe about each other.
	lastTTL  = 140
	firstTTL = lastTTL + ring.MaxMembers

	// A stray that no node knows costs an entry in conntrack for 10 s. This rate keeps a flood of them below
	// half of the smallest table that kube-proxy allows.
	unknownPerSecond = 5000

	// ruleLifetime is how long the rules work without an agent. A running agent renews them after renewAfter.
	ruleLifetime = ring.Lapse + 2*renewAfter
	renewAfter   = 2 * time.Minute

	passChain, leftChain = "pass", "postrouting"
)

// strays is the table that passes one family's stray packets round the rings. On a node that shares eth0 with two
// other members, it reads:
//
//	chain prerouting {
//		ct state established,related accept
//		ip daddr != @services accept
//		ip daddr . meta l4proto . th dport @own-ports accept
//		ct state new tcp flags & syn == 0 goto pass
//		ct state invalid tcp flags & syn == 0 tcp flags & (fin|rst) != 0 goto pass
//		ct state invalid icmp type destination-unreachable icmp code frag-needed goto pass
//		ct state invalid ip ttl 140-204 drop
//	}
//	chain pass {
//		ip ttl 140 limit rate over 5000/second drop
//		ip ttl 140 accept
//		iif eth0 ip ttl != 140-143 ip ttl set 143
//		dup to iif map @next device iif counter drop
//	}
//	chain forward {
//		ip ttl 139-204 ip daddr @services drop
//	}
//	chain postrouting {
//		ct state untracked ip ttl 140-204 ip daddr @services counter
//	}
//
// A packet that no member knows goes the whole way round. The node that it first came to then treats it as it
// would without a ring, which gives the client a reset.
type strays struct {
	*table
	family
	// services holds every service address, and next the next member on each link that has a ring.
	services, next *set
	// ownPorts has the API server's, on an address that it shares with Services.
	ownPorts *set
	// members is read by no rule. It tells the next process who was in the rings.
	members *set

	// written is what the rules were made from.
	written         map[int][]netip.Addr
	tracksMidstream bool
	renewedAt       time.Time
	// counted is what the counters said when they were last read.
	counted packets
}

// packets counts those that the rules have passed, and those of them that the node's firewall has let out.
type packets struct{ passed, left uint64 }

func newStrays(f family) *strays {
	s := &strays{table: newTable(f.nfproto, "purelb-ring"), family: f}
	s.services = s.addSet(nftables.Set{Name: "services", KeyType: f.addressType})
	s.ownPorts = s.addSet(f.portSet("own-ports"))
	s.next = s.addSet(nftables.Set{
		Name: "next", KeyType: nftables.TypeIFIndex, KeyByteOrder: binaryutil.NativeEndian, IsMap: true, DataType: f.addressType, HasTimeout: true,
	})
	s.members = s.addSet(nftables.Set{Name: "members", KeyType: f.addressType})
	return s
}

func linkKey(link int) string { return string(hostOrder(uint32(link))) }

// wasMember reports whether the last process's rules, which are still in force, had the peer in a link's ring.
func (s *strays) wasMember(link int, peer netip.Addr) bool {
	return s.next.adopted[linkKey(link)] && s.members.adopted[addressKey(peer)]
}

// setRings makes the rules for each link's other members, of which the first is the next hop.
func (s *strays) setRings(now time.Time, rings map[int][]netip.Addr, tracksMidstream bool) {
	changed := len(s.chains) == 0 || tracksMidstream != s.tracksMidstream || !maps.EqualFunc(rings, s.written, slices.Equal)
	if !changed && now.Sub(s.renewedAt) < renewAfter {
		return
	}
	s.written, s.tracksMidstream, s.renewedAt = rings, tracksMidstream, now
	next, members := map[string]*element{}, map[string]*element{}
	for link, addrs := range rings {
		next[linkKey(link)] = &element{value: addressKey(addrs[0]), expires: now.Add(ruleLifetime)}
		for _, addr := range addrs {
			members[addressKey(addr)] = plain
		}
	}
	s.next.replace(next)
	s.members.replace(members)
	if changed {
		// A passed packet that no DNAT has taken would be routed back to where it came from.
		forward := join(s.ttlIn(expr.CmpOpEq, lastTTL-1, firstTTL), s.daddr(), in(s.services), drop)
		left := join(ctState(expr.CtStateBitUNTRACKED), s.ttlIn(expr.CmpOpEq, lastTTL, firstTTL), s.daddr(), in(s.services), counter)
		s.counted = packets{}
		s.setChains(
			chain{"prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, straysPriority, s.findRules()},
			chain{name: passChain, rules: s.passRules()},
			chain{"forward", nftables.ChainTypeFilter, nftables.ChainHookForward, *nftables.ChainPriorityFilter, []rule{forward}},
			chain{leftChain, nftables.ChainTypeFilter, nftables.ChainHookPostrouting, leftPriority, []rule{left}})
	}
}

// disable deletes the table.
func (s *strays) disable() {
	s.written = nil
	s.next.replace(nil)
	s.members.replace(nil)
	s.setChains()
}

// findRules tell strays from other packets.
//
// Conntrack calls a packet from the middle of an unknown connection "new". It calls a packet of a known connection
// "invalid" if it is out of its window, and that one must stay here, since another node would answer with a reset.
// An unknown connection's FIN or RST is "invalid" too, so these two are always passed.
func (s *strays) findRules() []rule {
	isNew, isInvalid := ctState(expr.CtStateBitNEW), ctState(expr.CtStateBitINVALID)
	unknownButInvalid := join(midstream, tcpFlags, hasAny(tcpFIN|tcpRST))
	if !s.tracksMidstream {
		unknownButInvalid = midstream
	}
	return []rule{
		join(tracked, accept),
		join(s.daddr(), notIn(s.services), accept),
		join(s.daddr(), s.andPort(), in(s.ownPorts), accept),
		join(isNew, midstream, goTo(passChain)),
		join(isInvalid, unknownButInvalid, goTo(passChain)),
		// Without this message, a kept download would stall on a path with a smaller MTU.
		join(isInvalid, l4proto(s.icmp), transportHeader(0, uint32(len(s.tooBig))), is(s.tooBig...), goTo(passChain)),
		join(isInvalid, s.ttlIn(expr.CmpOpEq, lastTTL, firstTTL), drop),
	}
}

func (s *strays) passRules() []rule {
	// Only the end has a limit, since all of a kept upload is strays.
	atEnd := join(s.ttl(), is(lastTTL))
	overLimit := rule{&expr.Limit{Type: expr.LimitTypePkts, Over: true, Rate: unknownPerSecond, Unit: expr.LimitTimeSecond, Burst: unknownPerSecond}}
	rules := []rule{join(atEnd, overLimit, drop), join(atEnd, accept)}
	links := slices.Sorted(maps.Keys(s.written))
	if len(links) == 0 {
		links = []int{0} // No link has this index. A kernel that will not set a TTL says so before we join a ring.
	}
	for _, link := range links {
		start := lastTTL + len(s.written[link]) + 1
		rules = append(rules, join(iif(link), s.ttlIn(expr.CmpOpNeq, lastTTL, start), s.setTTL(start)))
	}
	return append(rules, join(s.dupTo(s.next), counter, drop))
}

// readCounters returns the packets since the last call.
func (s *strays) readCounters(conn *nftables.Conn) packets {
	// A packet leaves before it counts as passed. So in this order, none seems lost for being on its way.
	before := s.counted
	passed, err := s.sumCounters(conn, passChain)
	if err != nil || passed == before.passed {
		return packets{} // A missing table is repaired anyway.
	}
	left, err := s.sumCounters(conn, leftChain)
	if err != nil {
		return packets{}
	}
	if passed < before.passed || left < before.left {
		before = packets{} // A repair has written the rules anew.
	}
	s.counted = packets{passed, min(left, before.left+passed-before.passed)}
	return packets{passed - before.passed, s.counted.left - before.left}
}

func (s *strays) sumCounters(conn *nftables.Conn, chain string) (sum uint64, err error) {
	rules, err := conn.GetRules(s.Table, &nftables.Chain{Name: chain})
	for _, r := range rules {
		for _, e := range r.Exprs {
			if c, ok := e.(*expr.Counter); ok {
				sum += c.Packets
			}
		}
	}
	return sum, err
}
