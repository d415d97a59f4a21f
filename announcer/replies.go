package announcer

import (
	"encoding/binary"
	"hash/crc32"
	"net/netip"

	"go4.org/netipx"
)

// The packets of a connection that came in for a [ReplyRoute] carry its mark while they are routed. kube-proxy
// and the usual network plugins use higher bits.
const (
	ReplyMarkMask = 0x7f
	// ReplyMarkBit is set in each of the marks.
	ReplyMarkBit   = 0x40
	MaxReplyRoutes = ReplyMarkMask + 1 - ReplyMarkBit
)

// ReplyMark returns the mark of the route with that index in a list.
func ReplyMark(index int) uint32 { return ReplyMarkBit + uint32(index) }

// ReplyRoute sends the replies of some service addresses back through the link on which their clients came.
type ReplyRoute struct {
	Link int
	Name string
	// Ranges has the service addresses.
	Ranges []netipx.IPRange
	// Subnet has the clients that are on the link itself. If it is Guessed, they may have other addresses too.
	Subnet  netip.Prefix
	Guessed bool
	// Gateway, if valid, leads to all other clients.
	Gateway netip.Addr
	// Anchor is set for an IPv4 route on a link that has no IPv4 address of the node's own.
	Anchor bool
}

// NextHop is another node, to which this one passes IPv4 packets although one of the two has no IPv4 address on the link.
type NextHop struct {
	Link int
	MAC  [6]byte
}

// hopBlock is reserved by IANA, so no host has an address in it.
var hopBlock = netip.MustParsePrefix("240.0.0.0/5")

// Addr returns the address in hopBlock that stands for the node in the kernel's tables. It never appears in a packet.
func (h NextHop) Addr() netip.Addr {
	hash := crc32.ChecksumIEEE(binary.BigEndian.AppendUint32(h.MAC[:], uint32(h.Link)))
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, 240<<24|hash>>hopBlock.Bits())))
}
