package marks

import (
	"fmt"

	"purelb/election"
	"purelb/internal/base"
)

// The reasons of the Events, and the codes of the findings, for faults of the network.
const (
	ReasonDuplicated = "AddressDuplicated"
	ReasonUnanswered = "AddressUnanswered"
	ReasonARPDropped = "ARPDropped"
)

// ExplainTrouble words a trouble that a node reports. The reason is empty for a kind that a later release has added.
func ExplainTrouble(node string, t election.Trouble) (reason string, p base.Problem) {
	const fixSwitch = "on the switch, trust the nodes' ports for ARP inspection, or raise their ARP limit above the number of addresses on one node"
	switch t.Kind {
	case election.StaleCopy:
		return ReasonDuplicated, base.Problemf(fmt.Sprintf("start the agent on %s, or remove the address there with `ip address del`", t.Peer),
			"both %s and %s answer for %s, and no agent on %[2]s lets go of it", node, t.Peer, t.Addr)
	case election.Split:
		return ReasonDuplicated, base.Problemf("let frames pass both ways between the two nodes' ports",
			"both %s and %s hold %s, because they cannot hear each other on %s", node, t.Peer, t.Addr, t.Link)
	case election.Unanswered:
		return ReasonUnanswered, base.Problemf(fmt.Sprintf("allow the pool in the switch's ARP inspection and in any ARP filter on %s, and run `purelb doctor` there", t.Peer),
			"%s holds %s, but %s gets no ARP or NDP answer for it on %s", t.Peer, t.Addr, node, t.Link)
	case election.RequestsDropped:
		return ReasonARPDropped, base.Problemf(fixSwitch,
			"ARP between %s and %s is being dropped on %s, although both are up", node, t.Peer, t.Link)
	case election.AnnouncementsDropped:
		return ReasonARPDropped, base.Problemf(fixSwitch+", or set spec.local.failover.maxARPRate in the LBNodeAgent to that limit",
			"gratuitous ARP from %s was dropped on its way to %s on %s, so clients learn of moves late", t.Peer, node, t.Link)
	}
	return "", base.Problem{}
}
