package election

import (
	"net/netip"
	"slices"
	"time"
)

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
	// return to them while the API server is down, so peers keep an ear there.
	Unplugged []Presence `json:"unplugged,omitempty"`
	// OtherMACs are those of the node's links that are not in Subnets.
	OtherMACs []MAC `json:"otherMACs,omitempty"`
}

// Presence is a node's place in one subnet.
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
