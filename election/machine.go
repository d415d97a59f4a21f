package election

import (
	"net/netip"
	"time"
)

const pending = "election: the machine's body has not landed yet"

// Machine is one node's side of the election. It is not safe for concurrent use.
// Methods only record what they are told; Step returns the resulting work.
// Repeating what the machine already knows is cheap and changes nothing.
type Machine struct{}

// New returns the machine of the named node. It claims nothing until SetAPI(true) or Restore.
// Start-up order: New, SetProbeInterval, SetLinks, Restore (same boot only), Adopt, then the rest.
func New(node string) *Machine { panic(pending) }

// SetProbeInterval sets the time between probes of a peer (default 100 ms). With 0 nothing is sent, and Leases alone decide.
func (m *Machine) SetProbeInterval(now time.Time, d time.Duration) { panic(pending) }

// SetLinks replaces the list of this node's links, most preferred first.
func (m *Machine) SetLinks(now time.Time, links []Link) { panic(pending) }

// SetAPI says whether we are in touch with the API server. Pass true once the caches have synced, all that they hold
// has been passed in, and our Lease has been written; false when a renewal fails; true again when one succeeds.
func (m *Machine) SetAPI(now time.Time, inTouch bool) { panic(pending) }

// SetLease reports each version of each node's Lease as the watch delivers it, OUR OWN INCLUDED: a peer's Lease
// expires only after one of our own renewals has come back, which proves that the API server and the watch work.
func (m *Machine) SetLease(now time.Time, l Lease) { panic(pending) }

// RemoveLease reports that a node's Lease was deleted.
func (m *Machine) RemoveLease(now time.Time, node string) { panic(pending) }

// SetNode reports the state of a Node, ours included. For a Node that is gone pass Node{Deleted: true}.
func (m *Machine) SetNode(now time.Time, name string, n Node) { panic(pending) }

// SetVIP adds or changes a VIP. Pass every local VIP, also those that this node cannot hold.
func (m *Machine) SetVIP(now time.Time, v VIP) { panic(pending) }

// RemoveVIP forgets a VIP, and releases it if held.
func (m *Machine) RemoveVIP(now time.Time, addr netip.Addr) { panic(pending) }

// Adopt says that a VIP (known by SetVIP or Restore) is already on a link and is ours. Call it before the Step that follows
// the SetVIP or Restore. No Hold follows; a Release may, at once if the VIP is unknown or belongs on another link.
func (m *Machine) Adopt(now time.Time, addr netip.Addr, link int) { panic(pending) }

// HoldFailed says that a Hold was not carried out: the kernel refused, or another program has the address on this node.
// The caller reports it. The machine counts the VIP as not held, sends no Release, and tries again later.
func (m *Machine) HoldFailed(now time.Time, addr netip.Addr) { panic(pending) }

// Receive reports a packet. Before each Step, pass in every packet that the sockets hold (read them without blocking,
// in the goroutine that calls Step), or a stalled reader would look like a dead peer.
func (m *Machine) Receive(now time.Time, p Packet) { panic(pending) }

// Dropped says that a probe could not be sent on a link, or that its socket overflowed. Probes in flight then do not count as missed.
func (m *Machine) Dropped(link int) { panic(pending) }

// Leave starts the hand-over for a host shutdown: Lease() turns drained, and each VIP is released once its successor answers,
// or after a second without one. Keep stepping until Held() is 0. Do not call it for a mere restart of the agent.
func (m *Machine) Leave(now time.Time) { panic(pending) }

// Step does what is due and returns the work for the caller. The slice is valid until the next call of any method that takes a time.
// Batches are paced: a Step returns a few dozen VIPs' probes or claims at most.
func (m *Machine) Step(now time.Time) []Action { panic(pending) }

// NextWake returns when Step must next be called if nothing else happens. Ask after each Step. Zero means never.
func (m *Machine) NextWake() time.Time { panic(pending) }

// Revision changes whenever Lease, MayStretch, Subnets or Snapshot may have changed. It stays the same while all is idle.
func (m *Machine) Revision() uint64 { panic(pending) }

// Lease returns what this node should publish; the caller fills in Instance, Duration and Renewed. Write it at once when it is no
// longer Same as the last one, and otherwise every half Duration or sooner.
func (m *Machine) Lease() Lease { panic(pending) }

// MayStretch reports whether the Lease may be a long one, because no failover waits for it: in each subnet the wire decides,
// or there is no VIP, or no peer.
func (m *Machine) MayStretch() bool { panic(pending) }

// Subnets describes this node's subnets.
func (m *Machine) Subnets() []SubnetStatus { panic(pending) }

// Status describes one VIP. An unknown one has the Reason Removed.
func (m *Machine) Status(addr netip.Addr) Status { panic(pending) }

// Held counts the VIPs that this node holds.
func (m *Machine) Held() int { panic(pending) }

// Snapshot is what a restarted agent needs to carry on without the API server. It is made for encoding/json,
// and shares nothing that the machine changes, so another goroutine may encode it.
type Snapshot struct {
	Leases []Lease `json:"leases"`
	VIPs   []VIP   `json:"vips"`
}

// Snapshot costs time in proportion to the number of VIPs: take at most a few a second.
func (m *Machine) Snapshot() Snapshot { panic(pending) }

// Restore loads a Snapshot taken since this node booted. It holds nothing by itself: Adopt what is still in the kernel.
// Once the caches have synced, remove those of s.VIPs and s.Leases that are gone.
func (m *Machine) Restore(now time.Time, s Snapshot) { panic(pending) }

// Rank orders the candidates for a VIP, best first, given live Leases. It is for tools that explain or predict the election.
func Rank(v VIP, leases []Lease, nodes map[string]Node) []string { panic(pending) }
