package election

import (
	"net/netip"
	"time"
)

// Action is work for the caller of [Machine.Step], to be done in order.
type Action struct {
	Kind Kind
	Addr netip.Addr
	Link int
	// MAC is where a packet goes, or the other party to a Conflict.
	MAC MAC
	// Source is this node's address for an Echo, and the client's for an Answer.
	Source netip.Addr
	// Payload is the body of a Hello.
	Payload []byte
	// AsReply makes an IPv4 Announce an ARP reply. Otherwise it is a request.
	AsReply bool
	// Reason is the cause of a Hold or a Release.
	Reason Reason
	// From is set on a Hold that is a move: it names the previous holder. Took is
	// the time since that node last answered, or since it became unfit. Only the
	// new holder reports a move, so each is reported once.
	From string
	Took time.Duration
}

// Kind says what an [Action] asks for.
type Kind uint8

const (
	// Probe asks who has Addr: by ARP from 0.0.0.0, or by neighbour solicitation
	// from the link-local address. The frame goes to MAC; if that is zero, to the
	// broadcast address or the solicited-node group.
	Probe Kind = iota + 1
	// Echo sends an ICMP echo request from Source to Addr, in a frame to MAC.
	Echo
	// Hello sends Payload to the agent at MAC, or if that is zero, to everyone.
	Hello
	// Confirm tells the kernel that the neighbour Addr is reachable, so that the
	// kernel sends no ARP of its own to find that out.
	Confirm
	// Hold adds Addr to Link. The caller keeps it there, and renews it, until Release.
	Hold
	// Release removes Addr from Link, which may be gone by now.
	Release
	// Announce sends one gratuitous ARP or unsolicited neighbour advertisement.
	Announce
	// Answer tells the client at MAC, which has asked for Addr, that it is here.
	Answer
	// Kept says that Addr stays here although another node may have claimed it
	// meanwhile, and named itself on the Service.
	Kept
	// Listen asks to receive clients' solicitations for the IPv6 address Addr on
	// Link, even while it is not held, and Unlisten ends that.
	Listen
	Unlisten
	// Conflict reports that a host which is no node answers for Addr. The holder,
	// or else the best candidate, reports it once for each MAC.
	Conflict
)

// Reason explains an [Action] or a [Status]. It suits a metric's label.
type Reason string

// Why a VIP was claimed, or released.
const (
	// unclaimed: the VIP had no known holder.
	unclaimed Reason = "Unclaimed"
	// HolderSilent: the holder stopped answering altogether.
	HolderSilent Reason = "HolderSilent"
	// HolderLetGo: the holder is alive, but no longer answers for the VIP.
	HolderLetGo Reason = "HolderLetGo"
	// Drained: the holder was drained, or is shutting down.
	Drained Reason = "Drained"
	// Excluded: the holder has the exclusion label, and another candidate has not.
	Excluded Reason = "Excluded"
	// NodeLost: the holder's Node is deleted, or NotReady with an expired Lease.
	NodeLost Reason = "NodeLost"
	// NoProxy: the holder's service proxy is not working, and another candidate's is.
	NoProxy Reason = "NoProxy"
	// Ineligible: the node is barred from this VIP.
	Ineligible Reason = "Ineligible"
	// BetterTier: another candidate is in a better tier than the holder.
	BetterTier Reason = "BetterTier"
	// Cordoned: the holder is cordoned, and a candidate that is not can serve the VIP.
	Cordoned Reason = "Cordoned"
	// Preferred: another candidate has a greater weight than the holder.
	Preferred Reason = "Preferred"
	// Rebalanced: another candidate has just been made the VIP's home.
	Rebalanced Reason = "Rebalanced"
	// APIServerDown: the holder of the API server's address is Unready.
	APIServerDown Reason = "APIServerDown"
	// LeaseExpired: Leases alone decide, and the holder's ran out.
	LeaseExpired Reason = "LeaseExpired"
	// Outranked: Leases alone decide, and another node ranks first.
	Outranked Reason = "Outranked"
	// duplicate: two nodes answered, and this one gave way.
	duplicate Reason = "Duplicate"
	// addressInUse: a host that is no node, or another program here, has the address.
	addressInUse Reason = "AddressInUse"
	// noSubnet: no link of this node has both carrier and the VIP's subnet.
	noSubnet Reason = "NoSubnet"
	// Removed: the address is no longer a local VIP.
	Removed Reason = "Removed"
)

// Further values of [Status].Reason.
const (
	// Holding: this node holds the VIP.
	Holding Reason = "Holding"
	// standingBy: another node holds the VIP.
	standingBy Reason = "Standby"
	// waiting: no holder is known; this node is probing, or waiting for its turn or for a witness.
	waiting Reason = "Waiting"
	// noAPI: this node has not reached the API server since it booted.
	noAPI Reason = "NoAPI"
)

// Status is what this node knows about one VIP.
type Status struct {
	Reason Reason
	// Holder is the node that holds the VIP, if known.
	Holder string
	// Conflict is the MAC of a host that is no node and answers for the VIP.
	Conflict MAC
	// Deaf says that the VIP has had to go without a holder because this node hears nothing on the link.
	Deaf bool
}

// Mode says what decides who holds the VIPs of a subnet.
type Mode string

// The modes, fastest first.
const (
	// Wire: probes decide.
	Wire Mode = "Wire"
	// NoEcho: probes decide, but slowly, because a peer answers no ICMP echo.
	NoEcho Mode = "NoEcho"
	// PeerUnheard: a peer with a live Lease has never answered a probe, as on
	// isolated switch ports. Between it and this node, Leases decide.
	PeerUnheard Mode = "PeerUnheard"
	// ProbesOff: this node's probe interval is 0.
	ProbesOff Mode = "ProbesOff"
	// AnswersAll: this node answers for VIPs that it does not hold.
	AnswersAll Mode = "AnswersAll"
	// NoIPv6: this node has to reach a peer by link-local address, and has none.
	NoIPv6 Mode = "NoIPv6"
	// peerLeasesOnly: a peer runs PureLB, or is in ProbesOff, AnswersAll or NoIPv6.
	peerLeasesOnly Mode = "PeerLeasesOnly"
)

// ByLeases reports whether a failover waits for a Lease to expire.
func (mode Mode) ByLeases() bool { return mode != Wire && mode != NoEcho && mode != "" }

// SubnetStatus is what this node knows about one of its subnets.
type SubnetStatus struct {
	Prefix netip.Prefix
	Mode   Mode
	// Culprits are the peers that cause the Mode.
	Culprits []string
}
