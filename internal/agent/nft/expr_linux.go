package nft

import (
	"encoding/binary"
	"slices"

	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// This file has the words of which rules are made, named as nft prints them. A rule loads a value into the register,
// and then tests it or stores it: join(f.daddr(), in(held), drop) is "ip daddr @held drop".

// rule is a sequence of the kernel's expressions: a whole rule, or a part of one.
type rule []expr.Any

func join(parts ...rule) rule { return slices.Concat(parts...) }

// register is the first of the kernel's four-byte registers. A longer value fills the following ones too.
const register = unix.NFT_REG32_00

const (
	ipv4ChecksumOffset = 10
	portOffset         = 2 // of the destination port, in TCP, UDP and SCTP alike

	tcpFIN, tcpSYN, tcpRST = 1, 2, 4
	statusDNAT             = 0x20 // IPS_DST_NAT
)

func hostOrder(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

// These load a value.

func meta(key expr.MetaKey) rule { return rule{&expr.Meta{Key: key, Register: register}} }

func ct(key expr.CtKey) rule { return rule{&expr.Ct{Key: key, Register: register}} }

func constant(value ...byte) rule { return rule{&expr.Immediate{Register: register, Data: value}} }

func networkHeader(offset, length uint32) rule {
	return rule{&expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: length, DestRegister: register}}
}

func transportHeader(offset, length uint32) rule {
	return rule{&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: length, DestRegister: register}}
}

var tcpFlags = transportHeader(13, 1)

func (f family) ttl() rule { return networkHeader(f.ttlOffset, 1) }

func (f family) saddr() rule {
	return networkHeader(f.destinationOffset-f.addressType.Bytes, f.addressType.Bytes)
}

func (f family) daddr() rule { return networkHeader(f.destinationOffset, f.addressType.Bytes) }

// originalDaddr is "ct original ip daddr".
func (f family) originalDaddr() rule {
	return rule{rawExpr{name: "ct", attributes: []netlink.Attribute{
		number(unix.NFTA_CT_KEY, f.trackedDestination), number(unix.NFTA_CT_DREG, register), {Type: unix.NFTA_CT_DIRECTION, Data: []byte{0}},
	}}}
}

// afterAddress is the first register that a loaded address leaves free.
func (f family) afterAddress() uint32 { return register + f.addressType.Bytes/4 }

// andPort is ". meta l4proto . th dport". With the address before it, that is a key of a portSet.
func (f family) andPort() rule {
	return rule{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: f.afterAddress()},
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: portOffset, Len: 2, DestRegister: f.afterAddress() + 1},
	}
}

// These change the loaded value.

// mapped is "map @set".
func mapped(s *set) rule {
	return rule{&expr.Lookup{SetName: s.Name, SourceRegister: register, DestRegister: register, IsDestRegSet: true}}
}

// bitwise is "& mask ^ xor".
func bitwise(mask, xor []byte) rule {
	return rule{&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: uint32(len(mask)), Mask: mask, Xor: xor}}
}

// withBits is "& ~mask | value", for a mark.
func withBits(mask, value uint32) rule { return bitwise(hostOrder(^mask), hostOrder(value)) }

// These test the loaded value.

func is(value ...byte) rule { return rule{&expr.Cmp{Register: register, Data: value}} }

func isNumber(n uint32) rule { return is(hostOrder(n)...) }

// hasAny is "& mask != 0", and hasNone is "& mask == 0".
func hasAny(mask ...byte) rule {
	zero := make([]byte, len(mask))
	return append(bitwise(mask, zero), &expr.Cmp{Op: expr.CmpOpNeq, Register: register, Data: zero})
}

func hasNone(mask byte) rule { return join(bitwise([]byte{mask}, []byte{0}), is(0)) }

// in is "@set", and notIn is "!= @set".
func in(s *set) rule { return rule{&expr.Lookup{SetName: s.Name, SourceRegister: register}} }

func notIn(s *set) rule {
	return rule{&expr.Lookup{SetName: s.Name, SourceRegister: register, Invert: true}}
}

// inRange is "first-last" with CmpOpEq, and "!= first-last" with CmpOpNeq.
func inRange(op expr.CmpOp, first, last []byte) rule {
	return rule{&expr.Range{Op: op, Register: register, FromData: first, ToData: last}}
}

// These load a value and test it.

func ctState(states uint32) rule { return join(ct(expr.CtKeySTATE), hasAny(hostOrder(states)...)) }

// tracked is "ct state established,related".
var tracked = ctState(expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED)

func l4proto(protocol byte) rule { return join(meta(expr.MetaKeyL4PROTO), is(protocol)) }

// midstream is "tcp flags & syn == 0".
var midstream = join(l4proto(TCP), tcpFlags, hasNone(tcpSYN))

func iif(link int) rule { return join(meta(expr.MetaKeyIIF), isNumber(uint32(link))) }

// matches is "meta nfproto", for a table that sees both families.
func (f family) matches() rule { return join(meta(expr.MetaKeyNFPROTO), is(byte(f.nfproto))) }

func (f family) ttlIn(op expr.CmpOp, first, last int) rule {
	return join(f.ttl(), inRange(op, []byte{byte(first)}, []byte{byte(last)}))
}

// These store the loaded value.

var (
	setMark   = rule{&expr.Meta{Key: expr.MetaKeyMARK, Register: register, SourceRegister: true}}
	setCtMark = rule{&expr.Ct{Key: expr.CtKeyMARK, Register: register, SourceRegister: true}}
	// fixTransportSum and fixIPv4Sum have setField correct those checksums.
	fixTransportSum = []netlink.Attribute{number(unix.NFTA_PAYLOAD_CSUM_FLAGS, unix.NFT_PAYLOAD_L4CSUM_PSEUDOHDR)}
	fixIPv4Sum      = []netlink.Attribute{number(unix.NFTA_PAYLOAD_CSUM_TYPE, unix.NFT_PAYLOAD_CSUM_INET), number(unix.NFTA_PAYLOAD_CSUM_OFFSET, ipv4ChecksumOffset)}
	setDport        = setField(unix.NFT_PAYLOAD_TRANSPORT_HEADER, portOffset, 2, fixTransportSum)
)

func setField(header, offset, length uint32, checksums []netlink.Attribute) rule {
	return rule{rawExpr{name: "payload", attributes: append([]netlink.Attribute{
		number(unix.NFTA_PAYLOAD_SREG, register), number(unix.NFTA_PAYLOAD_BASE, header), number(unix.NFTA_PAYLOAD_OFFSET, offset), number(unix.NFTA_PAYLOAD_LEN, length),
	}, checksums...)}}
}

func (f family) setDaddr() rule {
	checksums := fixTransportSum
	if !f.is6() {
		checksums = slices.Concat(fixIPv4Sum, fixTransportSum)
	}
	return setField(unix.NFT_PAYLOAD_NETWORK_HEADER, f.destinationOffset, f.addressType.Bytes, checksums)
}

// These are whole statements.

var (
	accept  = rule{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop    = rule{&expr.Verdict{Kind: expr.VerdictDrop}}
	counter = rule{&expr.Counter{}}
)

func goTo(chain string) rule { return rule{&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain}} }

// setTTL is "ip ttl set", or "ip6 hoplimit set".
func (f family) setTTL(ttl int) rule {
	if f.is6() {
		return join(constant(byte(ttl)), setField(unix.NFT_PAYLOAD_NETWORK_HEADER, f.ttlOffset, 1, nil))
	}
	// The kernel corrects a checksum by whole 16-bit words, so the byte after the TTL is written back as it is.
	return join(networkHeader(f.ttlOffset, 2), bitwise([]byte{0, 0xff}, []byte{byte(ttl), 0}), setField(unix.NFT_PAYLOAD_NETWORK_HEADER, f.ttlOffset, 2, fixIPv4Sum))
}

// dupTo is "dup to iif map @next device iif". The kernel lowers the copy's TTL by one, and changes nothing else.
func (f family) dupTo(next *set) rule {
	return join(meta(expr.MetaKeyIIF), mapped(next), rule{
		&expr.Meta{Key: expr.MetaKeyIIF, Register: f.afterAddress()},
		&expr.Dup{RegAddr: register, RegDev: f.afterAddress(), IsRegDevSet: true},
	})
}
