package nft

import (
	"encoding/binary"
	"net/netip"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
)

// family holds what differs between IPv4 and IPv6.
type family struct {
	suffix      string
	nfproto     nftables.TableFamily
	addressType nftables.SetDatatype
	icmp        byte
	// tooBig is how the ICMP message "packet too big" starts: its type and, for IPv4, its code.
	tooBig                       []byte
	destinationOffset, ttlOffset uint32
	// trackedDestination is conntrack's key for the destination address.
	trackedDestination uint32
}

var families = [2]family{
	{"4", nftables.TableFamilyIPv4, nftables.TypeIPAddr, unix.IPPROTO_ICMP, []byte{3, 4}, 16, 8, unix.NFT_CT_DST_IP},
	{"6", nftables.TableFamilyIPv6, nftables.TypeIP6Addr, unix.IPPROTO_ICMPV6, []byte{2}, 24, 7, unix.NFT_CT_DST_IP6},
}

// familyOf returns the address's index in families.
func familyOf(addr netip.Addr) int {
	if addr.Is4() {
		return 0
	}
	return 1
}

func (f family) is6() bool { return f.nfproto == nftables.TableFamilyIPv6 }

func (f family) has(addr netip.Addr) bool { return addr.Is6() == f.is6() }

// portSet describes a set of addresses with ports.
func (f family) portSet(name string) nftables.Set {
	return nftables.Set{Name: name, Concatenation: true, KeyType: nftables.MustConcatSetType(f.addressType, nftables.TypeInetProto, nftables.TypeInetService)}
}

func addressKey(addr netip.Addr) string { return string(addr.AsSlice()) }

// portKey is a key of a portSet. Each part is padded to four bytes, as the registers are.
func portKey(addr netip.Addr, port Port) string {
	key := append(addr.AsSlice(), port.Protocol, 0, 0, 0)
	return string(append(binary.BigEndian.AppendUint16(key, port.Number), 0, 0))
}

// addressIn returns the address with which a key starts. It is invalid if the key is too short.
func (f family) addressIn(key string) netip.Addr {
	if len(key) < int(f.addressType.Bytes) {
		return netip.Addr{}
	}
	addr, _ := netip.AddrFromSlice([]byte(key[:f.addressType.Bytes]))
	return addr
}
