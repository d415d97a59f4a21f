package election

import "net/netip"

type peerState uint8

const (
	untried peerState = iota // Never heard, and not yet asked for long.
	unheard                  // Never heard, so its silence means nothing.
	alive
	// missing is a peer that fell silent while we heard nobody else either. It keeps its VIPs.
	missing
	dead
)

// peer is another node, as seen through one of our links.
type peer struct {
	member *member
	link   *link
	listed Presence   // Where the peer's Lease puts it.
	source netip.Addr // Our address in that subnet.
	mac    MAC        // The MAC from which the peer last answered.
	// holds are the VIPs that we believe the peer to hold.
	holds vipList
	// holdings is what the peer's agent says.
	holdings holdings

	state                 peerState
	firstAskedAt, heardAt instant
	probedAt              instant
	round                 uint // The last round that included it.
	burst                 burst
	echo                  echoState
	meeting
	// death is set while the peer is dead.
	death death
	// findDuplicatesAt is when to look for VIPs that both of us hold, after a time apart.
	findDuplicatesAt instant
	// confirmedAt is when our kernel was last told that the peer is reachable.
	confirmedAt instant
	// linkLocal is where its neighbour solicitations come from, so our kernel has an entry for that too.
	linkLocal netip.Addr

	question question // For the peer's own address.
	arp      arpRecord
}

// death records how a peer was found dead.
type death struct {
	at instant
	// byARP says that ARP went unanswered too.
	byARP bool
	// instance is the agent that ran there.
	instance string
}

func (p *peer) name() string     { return p.member.lease.Node }
func (p *peer) heard() bool      { return p.state >= alive }
func (p *peer) has(mac MAC) bool { return p.mac == mac || p.member.hasMAC(mac) }

// locate notes what the peer's Lease says. A MAC learned from the wire stands
// until the Lease changes.
func (p *peer) locate(at Presence, source netip.Addr) {
	if at.MAC != p.listed.MAC {
		p.mac = at.MAC
	}
	p.listed, p.source = at, source
}
