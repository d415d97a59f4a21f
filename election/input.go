package election

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"
)

// MAC is an Ethernet address. The zero value stands for none.
type MAC [6]byte

func (m MAC) String() string { return net.HardwareAddr(m[:]).String() }

func (m MAC) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

func (m *MAC) UnmarshalText(text []byte) error {
	hw, err := net.ParseMAC(string(text))
	if err != nil || len(hw) != len(m) {
		return fmt.Errorf("MAC %q: want six bytes, as in 02:00:00:00:00:01", text)
	}
	*m = MAC(hw)
	return nil
}

// Link is one of this node's network interfaces.
type Link struct {
	// Index is the kernel's interface index. It identifies the link.
	Index   int
	Name    string
	MAC     MAC
	Carrier bool
	// Addrs are the node's own addresses with their prefix lengths, never VIPs
	// or IPv6 link-local addresses. A link without any subnet holds no VIP; it only
	// tells the machine and its peers that the MAC is this node's, which matters
	// when a second NIC on the same LAN answers ARP for the first.
	Addrs []netip.Prefix
	// Bare are further subnets, in which the node has no address. LinkLocal is its IPv6 link-local address, by which
	// it is probed wherever either node has a bare subnet.
	Bare      []netip.Prefix
	LinkLocal netip.Addr
	// Named says that a range names the link, so that peers without an address are to be expected there.
	Named bool
	// Gateway is a router on this link, of either family, if there is one.
	Gateway netip.Addr
	// AnswersAll says that the kernel answers ARP on this link for VIPs that we
	// do not hold: kube-proxy's IPVS mode without strictARP.
	AnswersAll bool
}

// Node is what a Node object says about a node. The zero value is a healthy
// node, and is assumed until the machine is told otherwise.
type Node struct {
	NotReady bool `json:"notReady,omitempty"`
	// Excluded is the label node.kubernetes.io/exclude-from-external-load-balancers.
	Excluded bool `json:"excluded,omitempty"`
	// Drained nodes hand their VIPs over, and hold one only if no other node can.
	Drained bool `json:"drained,omitempty"`
	Deleted bool `json:"deleted,omitempty"`
	// Cordoned bears on the API server's address alone. For a Service's, see [Preference].
	Cordoned bool `json:"cordoned,omitempty"`
	// NoProxy nodes have no working service proxy, so a VIP there is dead. They rank below drained ones.
	NoProxy bool `json:"noProxy,omitempty"`
}

// Lease is what a node tells its peers through the API server.
type Lease struct {
	Node string `json:"node"`
	// Instance identifies the agent that wrote the Lease.
	Instance string        `json:"instance,omitempty"`
	Duration time.Duration `json:"duration"`
	// Renewed is by the writer's clock, so the machine only notes that it changes.
	Renewed time.Time `json:"renewed"`
	Drained bool      `json:"drained,omitempty"`
	// Plain marks a Lease written by PureLB, whose Subnets have only a Prefix.
	Plain   bool       `json:"plain,omitempty"`
	Subnets []Presence `json:"subnets,omitempty"`
	// Unplugged are the subnets that the node has lost with its carrier. It may
	// return to them while the API server is down, so peers go on probing it there.
	Unplugged []Presence `json:"unplugged,omitempty"`
	// OtherMACs are those of the node's links that are not in Subnets.
	OtherMACs []MAC `json:"otherMACs,omitempty"`
}

// Presence says how a node is attached to one subnet.
type Presence struct {
	Prefix netip.Prefix `json:"subnet"`
	Addr   netip.Addr   `json:"address,omitzero"`
	MAC    MAC          `json:"mac,omitzero"`
	Link   string       `json:"link,omitempty"`
	Mode   Mode         `json:"mode,omitempty"`
	// LinkLocal is set on a link where some node may have no Addr.
	LinkLocal netip.Addr `json:"linkLocal,omitzero"`
}

// Same reports whether two Leases say the same about their node, whoever wrote
// them, when, and for how long.
func (l Lease) Same(o Lease) bool {
	return l.Node == o.Node && l.Drained == o.Drained && l.Plain == o.Plain &&
		slices.Equal(l.Subnets, o.Subnets) && slices.Equal(l.Unplugged, o.Unplugged) && slices.Equal(l.OtherMACs, o.OtherMACs)
}

// VIP is a local address, and the nodes that should hold it. With only Addr set,
// every node that has its subnet is an equal candidate.
type VIP struct {
	Addr netip.Addr `json:"addr"`
	// Link, if not zero, pins the VIP to that link of this node, whether or not
	// one of the link's subnets contains it. The candidates are then the nodes
	// that share a subnet with the link, so the link needs one.
	Link int `json:"link,omitempty"`
	// Nodes gives the preference for some nodes, and Others for the rest. The
	// machine keeps the map, so do not change it afterwards. VIPs may share one.
	Nodes  map[string]Preference `json:"nodes,omitempty"`
	Others Preference            `json:"others,omitzero"`
	// SkipCheck claims a new VIP without waiting for a foreign host to answer.
	SkipCheck bool `json:"skipCheck,omitempty"`
	// MustCheck says that a node without a Lease probably has the VIP, so that no claim may come before the check.
	MustCheck bool `json:"mustCheck,omitempty"`
	// ControlPlane marks the API server's address, of which there is at most one in each family. Only
	// the nodes that set it are candidates, and [Machine.SetHealth] takes the place of the other fields.
	ControlPlane bool `json:"controlPlane,omitempty"`
}

// Preference says how well a node suits one VIP.
type Preference struct {
	// Barred nodes never hold the VIP: they have no endpoint under the Local
	// policy, or a node selector leaves them out.
	Barred bool `json:"barred,omitempty"`
	// Tier orders nodes, lowest first, and moves the VIP when a node of a lower
	// tier is available: a ready endpoint is 0 and a terminating one is 1.
	Tier int `json:"tier,omitempty"`
	// Cordoned nodes hand the VIP over as drained ones do, but rank above those.
	Cordoned bool `json:"cordoned,omitempty"`
	// Weight orders the nodes of one tier, highest first. Home comes first among those of one weight.
	Weight int  `json:"weight,omitempty"`
	Home   bool `json:"home,omitempty"`
	// Preempts lets Weight and Home move the VIP away from a fit holder, when that is Due. Only
	// this node's own Due is read.
	Preempts bool `json:"preempts,omitempty"`
	Due      Due  `json:"-"`
}

// Settings are what the node's LBNodeAgent says about the election.
type Settings struct {
	// ProbeInterval is the time between two echoes to a peer. With 0 no peer is
	// probed, and Leases alone decide.
	ProbeInterval time.Duration
	// MayHurry lets the watch be quicker than that where connections are kept.
	MayHurry bool
	// MaxARPRate, if not zero, caps the ARP frames a second on each link, even in a large failover.
	MaxARPRate int
	// Rounds is how often a claimed VIP is announced, if at all. The first round
	// waits for InitialDelay, and each other for RoundInterval.
	Rounds                      int
	InitialDelay, RoundInterval time.Duration
}
