package nft

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// This file names the pieces of which rules are made. The comment on each gives the words that nft prints for it.

// rule is a sequence of the kernel's expressions: a whole rule, or a part of one.
type rule []expr.Any

func join(parts ...rule) rule { return slices.Concat(parts...) }

// register is the first of the kernel's four-byte registers. A longer value fills the following ones too.
const register = unix.NFT_REG32_00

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

func (f family) has(addr netip.Addr) bool { return families[familyOf(addr)].nfproto == f.nfproto }

const (
	ipv4ChecksumOffset = 10
	portOffset         = 2 // of the destination port, in TCP, UDP and SCTP alike
	tcpFlagsOffset     = 13

	tcpFIN, tcpSYN, tcpRST = 1, 2, 4
)

var (
	accept  = rule{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop    = rule{&expr.Verdict{Kind: expr.VerdictDrop}}
	counter = rule{&expr.Counter{}}
	// tracked is "ct state established,related".
	tracked = stateIn(expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED)
	// translated is "ct status dnat".
	translated = join(rule{&expr.Ct{Key: expr.CtKeySTATUS, Register: register}}, bitsAre(expr.CmpOpNeq, hostOrder(statusDNAT)...))
)

const statusDNAT = 0x20 // IPS_DST_NAT

func goTo(chain string) rule { return rule{&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain}} }

func hostOrder(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

func equals(value ...byte) rule { return rule{&expr.Cmp{Register: register, Data: value}} }

// bitsAre compares the register's bits under mask with zero.
func bitsAre(op expr.CmpOp, mask ...byte) rule {
	zero := make([]byte, len(mask))
	return rule{
		&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: uint32(len(mask)), Mask: mask, Xor: zero},
		&expr.Cmp{Op: op, Register: register, Data: zero},
	}
}

// stateIn is "ct state".
func stateIn(states uint32) rule {
	return join(rule{&expr.Ct{Key: expr.CtKeySTATE, Register: register}}, bitsAre(expr.CmpOpNeq, hostOrder(states)...))
}

func loadMeta(key expr.MetaKey) rule { return rule{&expr.Meta{Key: key, Register: register}} }

// protocolIs is "meta l4proto".
func protocolIs(protocol byte) rule { return join(loadMeta(expr.MetaKeyL4PROTO), equals(protocol)) }

// arrivesOn is "iif".
func arrivesOn(link int) rule {
	return join(loadMeta(expr.MetaKeyIIF), equals(hostOrder(uint32(link))...))
}

func loadTransport(offset, length uint32) rule {
	return rule{&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: length, DestRegister: register}}
}

// anyFlag is "tcp flags & mask != 0", and noFlag is "tcp flags & mask == 0".
func anyFlag(mask byte) rule {
	return join(loadTransport(tcpFlagsOffset, 1), bitsAre(expr.CmpOpNeq, mask))
}

func noFlag(mask byte) rule {
	return join(loadTransport(tcpFlagsOffset, 1), bitsAre(expr.CmpOpEq, mask))
}

// in is "@set" for the loaded value, and notIn is "!= @set".
func in(s *set) rule { return rule{&expr.Lookup{SetName: s.Name, SourceRegister: register}} }

func notIn(s *set) rule {
	return rule{&expr.Lookup{SetName: s.Name, SourceRegister: register, Invert: true}}
}

// mapped is "map @set": it replaces the loaded value by the one that the map has for it.
func mapped(s *set) rule {
	return rule{&expr.Lookup{SetName: s.Name, SourceRegister: register, DestRegister: register, IsDestRegSet: true}}
}

func loadValue(value ...byte) rule { return rule{&expr.Immediate{Register: register, Data: value}} }

// matches is "meta nfproto", for a table that sees both families.
func (f family) matches() rule { return join(loadMeta(expr.MetaKeyNFPROTO), equals(byte(f.nfproto))) }

func (f family) loadHeader(offset, length uint32) rule {
	return rule{&expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: length, DestRegister: register}}
}

// loadAddress is "ip daddr".
func (f family) loadAddress() rule { return f.loadHeader(f.destinationOffset, f.addressType.Bytes) }

// afterAddress is the first register that a loaded address leaves free.
func (f family) afterAddress() uint32 { return register + f.addressType.Bytes/4 }

// loadAddressAndPort is "ip daddr . meta l4proto . th dport", the key of a set of portType.
func (f family) loadAddressAndPort() rule { return join(f.loadAddress(), f.appendPort()) }

// appendPort is ". meta l4proto . th dport", after a loaded address.
func (f family) appendPort() rule {
	return rule{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: f.afterAddress()},
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: portOffset, Len: 2, DestRegister: f.afterAddress() + 1},
	}
}

func (f family) portType() nftables.SetDatatype {
	return nftables.MustConcatSetType(f.addressType, nftables.TypeInetProto, nftables.TypeInetService)
}

func addressKey(addr netip.Addr) string { return string(addr.AsSlice()) }

// portKey is a key of portType. Each part is padded to four bytes, as the registers are.
func portKey(addr netip.Addr, port Port) string {
	key := append(addr.AsSlice(), port.Protocol, 0, 0, 0)
	return string(append(binary.BigEndian.AppendUint16(key, port.Number), 0, 0))
}

// addressIn returns the address with which a key starts.
func (f family) addressIn(key string) netip.Addr {
	addr, _ := netip.AddrFromSlice([]byte(key[:min(len(key), int(f.addressType.Bytes))]))
	return addr
}

// ttlIs is "ip ttl from-to" with CmpOpEq, and "ip ttl != from-to" with CmpOpNeq.
func (f family) ttlIs(op expr.CmpOp, from, to int) rule {
	return join(f.loadHeader(f.ttlOffset, 1), rule{&expr.Range{Op: op, Register: register, FromData: []byte{byte(from)}, ToData: []byte{byte(to)}}})
}

// setTTL is "ip ttl set", or "ip6 hoplimit set".
func (f family) setTTL(ttl int) rule {
	write := &expr.Payload{
		OperationType: expr.PayloadWrite, SourceRegister: register,
		Base: expr.PayloadBaseNetworkHeader, Offset: f.ttlOffset, Len: 1,
	}
	if f.nfproto == nftables.TableFamilyIPv6 {
		return join(loadValue(byte(ttl)), rule{write})
	}
	// The kernel corrects a checksum by whole 16-bit words, so the byte after the TTL is written back as it is.
	write.Len, write.CsumType, write.CsumOffset = 2, expr.CsumTypeInet, ipv4ChecksumOffset
	return join(f.loadHeader(f.ttlOffset, 2), rule{
		&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: 2, Mask: []byte{0, 0xff}, Xor: []byte{byte(ttl), 0}}, write,
	})
}

// storeAddress is "ip daddr set", with the loaded value.
func (f family) storeAddress() rule {
	if f.nfproto == nftables.TableFamilyIPv6 {
		return store(unix.NFT_PAYLOAD_NETWORK_HEADER, f.destinationOffset, f.addressType.Bytes)
	}
	return store(unix.NFT_PAYLOAD_NETWORK_HEADER, f.destinationOffset, f.addressType.Bytes,
		number(unix.NFTA_PAYLOAD_CSUM_TYPE, unix.NFT_PAYLOAD_CSUM_INET), number(unix.NFTA_PAYLOAD_CSUM_OFFSET, ipv4ChecksumOffset))
}

// storePort is "th dport set", with the loaded value.
func storePort() rule { return store(unix.NFT_PAYLOAD_TRANSPORT_HEADER, portOffset, 2) }

// store writes a field of the packet, and corrects the TCP or UDP checksum.
func store(base, offset, length uint32, more ...netlink.Attribute) rule {
	return rule{rawExpr{name: "payload", attributes: append(more,
		number(unix.NFTA_PAYLOAD_SREG, register), number(unix.NFTA_PAYLOAD_BASE, base), number(unix.NFTA_PAYLOAD_OFFSET, offset),
		number(unix.NFTA_PAYLOAD_LEN, length), number(unix.NFTA_PAYLOAD_CSUM_FLAGS, unix.NFT_PAYLOAD_L4CSUM_PSEUDOHDR))}}
}

// loadOriginalAddress is "ct original ip daddr".
func (f family) loadOriginalAddress() rule {
	return rule{rawExpr{name: "ct", attributes: []netlink.Attribute{
		number(unix.NFTA_CT_KEY, f.trackedDestination), number(unix.NFTA_CT_DREG, register), {Type: unix.NFTA_CT_DIRECTION, Data: []byte{0}},
	}}}
}

// sendCopy is "dup to iif map @next device iif". The kernel lowers the copy's TTL by one, and changes nothing else.
func (f family) sendCopy(next *set) rule {
	return join(loadMeta(expr.MetaKeyIIF), mapped(next), rule{
		&expr.Meta{Key: expr.MetaKeyIIF, Register: f.afterAddress()},
		&expr.Dup{RegAddr: register, RegDev: f.afterAddress(), IsRegDevSet: true},
	})
}
