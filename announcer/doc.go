// Package announcer is the node's contact with the kernel and the wire. It
// decides nothing.
//
// [Host] reads links and puts addresses on them. It changes only addresses that
// are ours, and refuses the rest with [ErrForeign]. A [Keeper] keeps them there:
// it renews, repairs and inherits them. [Wire] asks who has an
// address, by ARP or neighbour solicitation, and tells the neighbours when one
// has moved. [Links.Check] names host settings that would defeat either.
// [Replies] routes replies back through a link on which the node has no address.
//
// Host, Wire and Replies exist on Linux only.
package announcer
