package marks

import (
	"net/netip"
	"slices"
)

// ControlPlane is what a node's Lease says of the API server's floating address.
type ControlPlane struct {
	Addresses []netip.Addr `json:"addresses"`
	// Ports are the TCP ports that lead to the holder itself, and that no Service may have there.
	Ports []uint16 `json:"ports"`
	// Held are the Addresses that this node holds.
	Held []netip.Addr `json:"held,omitempty"`
	// Reserved are the node's subnets that are in its Lease only for the Addresses' sake. It holds no other address there.
	Reserved []netip.Prefix `json:"reserved,omitempty"`
	// APIServer is empty on a node that takes no part. Detail says why it is unready.
	APIServer APIServerState `json:"apiServer,omitempty"`
	Detail    string         `json:"detail,omitempty"`
}

// APIServerState is what a control node has found out about its own API server.
type APIServerState string

// The states.
const (
	APIServerReady APIServerState = "Ready"
	// APIServerAlive answers, but refuses to say whether it is ready.
	APIServerAlive   APIServerState = "ReadinessUnknown"
	APIServerUnready APIServerState = "NotReady"
)

// Equal reports whether two notes, of which either may be nil, say the same.
func (c *ControlPlane) Equal(o *ControlPlane) bool {
	if c == nil || o == nil {
		return c == o
	}
	return slices.Equal(c.Addresses, o.Addresses) && slices.Equal(c.Ports, o.Ports) && slices.Equal(c.Held, o.Held) &&
		slices.Equal(c.Reserved, o.Reserved) && c.APIServer == o.APIServer && c.Detail == o.Detail
}
