// Package dhcp gets and keeps IPv4 leases for addresses that move between nodes.
//
// The controller decides which leases should exist, and describes each in a [Record]. It needs no access to
// the LAN. Each agent runs a [Client], which asks for the leases that name its node and renews those whose
// address it holds. The Client has no socket, goroutine or clock.
package dhcp

import (
	"crypto/sha256"
	"net"
	"net/netip"
	"time"
)

// Record is one lease, or the wish for one. It is a stored format, in a Service's status and in the state file.
type Record struct {
	// The controller writes these.
	Key
	// Serial tells the record from an earlier one with the same Key.
	Serial   int64  `json:"serial"`
	Pool     string `json:"pool"`
	Hostname string `json:"hostname,omitempty"`
	// UseNodeMAC puts the asking node's MAC in requests. The client identifier stays the same.
	UseNodeMAC bool `json:"useNodeMAC,omitempty"`
	// Node asks for the lease, and renews it when no holder does.
	Node string `json:"node,omitempty"`
	// Want is the only address that will do. Prefer is the one to ask for otherwise.
	Want   netip.Addr `json:"want,omitzero"`
	Prefer netip.Addr `json:"prefer,omitzero"`

	// Agents write these.
	Lease Lease `json:"lease,omitzero"`
	// Problem says why there is no lease yet, or why it is not being renewed, and the fix.
	Problem string `json:"problem,omitempty"`
	Ended   End    `json:"ended,omitempty"`
}

// Key names a client of the DHCP server.
type Key struct {
	// Identity is the text from which the client's MAC is derived.
	Identity string `json:"identity"`
	// Interface is empty for the nodes' default link.
	Interface string `json:"interface,omitempty"`
}

// MAC returns the client's hardware address: 02, which marks it as locally administered, and the first five
// bytes of the Identity's SHA-256. Reservations depend on it, so the rule must never change.
func (k Key) MAC() net.HardwareAddr {
	sum := sha256.Sum256([]byte(k.Identity))
	return append(net.HardwareAddr{2}, sum[:5]...)
}

// Lease is what a server has granted.
type Lease struct {
	Addr   netip.Addr `json:"address"`
	Server netip.Addr `json:"server"`
	// Via is the MAC from which the server's answer came: its own, or a relay's.
	Via [6]byte `json:"via"`
	// By is the node that got the answer. It is empty in the copy of a node that only overheard it.
	By string `json:"by"`
	// Version grows with each answer, even if the nodes' clocks disagree.
	Version int64 `json:"version"`
	// Renew and Rebind are RFC 2131's T1 and T2.
	Renew   time.Time `json:"renew"`
	Rebind  time.Time `json:"rebind"`
	Expires time.Time `json:"expires"`
}

// End says why a lease is over. It is empty while the lease lasts.
type End string

// The ways in which a lease ends while its Service still wants it.
const (
	Refused End = "was refused by the server"
	Expired End = "has expired"
)

// Bound reports whether the record has, or had, a lease.
func (r Record) Bound() bool { return r.Lease.Addr.IsValid() }

// Supersedes reports whether r is a later state than other, which has the same Key.
func (r Record) Supersedes(other Record) bool {
	switch {
	case r.Serial != other.Serial:
		return r.Serial > other.Serial
	case r.Lease.Version != other.Lease.Version:
		return r.Lease.Version > other.Lease.Version
	}
	return r.Ended != "" && other.Ended == ""
}

// WithOutcome returns r with the fields that agents write taken from other.
func (r Record) WithOutcome(other Record) Record {
	r.Lease, r.Problem, r.Ended = other.Lease, other.Problem, other.Ended
	return r
}

// IsNews reports whether a node whose own copy is r should write its outcome over the published one.
// No two nodes can take turns in overwriting each other.
func (r Record) IsNews(node string, published Record) bool {
	switch {
	case r.Key != published.Key || r.Serial != published.Serial || published.Supersedes(r):
		return false
	case !published.Bound():
		return published.Node == node && (r.Bound() || r.Problem != "" && r.Problem != published.Problem)
	}
	return r.Supersedes(published) || r.Problem != "" && published.Problem == ""
}
