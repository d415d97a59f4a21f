package announcer

import (
	"encoding/binary"
	"net/netip"
)

const (
	etherTypeIPv4 = 0x0800
	etherTypeARP  = 0x0806
	etherTypeIPv6 = 0x86dd
	// etherTypeHello is the first of IEEE 802's two for local use.
	etherTypeHello = 0x88b5

	ipv4VersionAndLength         = 0x45
	ipv4HeaderLen, ipv6HeaderLen = 20, 40
	protoICMP, protoICMPv6       = 1, 58

	icmpEchoRequest, icmpEchoReply        = 8, 0
	icmp6EchoRequest, icmp6EchoReply      = 128, 129
	icmp6Solicitation, icmp6Advertisement = 135, 136
	// echoID never changes, so a firewall sees one established flow, and not many new ones.
	echoID = 0x706c
	// ndpHopLimit proves that a message comes from the link (RFC 4861, 7.1).
	ndpHopLimit = 255
)

// ICMPPacket fills in the checksum of a short ICMP message of even length, and puts the message in an IP packet that no router forwards.
func ICMPPacket(source, target netip.Addr, body []byte) []byte {
	const hops, dontFragment = 1, 0x40
	if target.Is6() {
		binary.BigEndian.PutUint16(body[2:], checksum(source.AsSlice(), target.AsSlice(), []byte{0, byte(len(body)), 0, protoICMPv6}, body))
		return ipv6Packet(source, target, hops, body)
	}
	binary.BigEndian.PutUint16(body[2:], checksum(body))
	return ipv4Packet(source, target, dontFragment, hops, protoICMP, body)
}

// checksum is the Internet checksum (RFC 1071) of parts of even length.
func checksum(parts ...[]byte) uint16 {
	var sum uint32
	for _, part := range parts {
		for i := 0; i < len(part); i += 2 {
			sum += uint32(binary.BigEndian.Uint16(part[i:]))
		}
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum>>16 + sum)
}

func ipv4Packet(src, dst netip.Addr, flags, hops, protocol byte, body []byte) []byte {
	size := ipv4HeaderLen + len(body)
	b := append(make([]byte, 0, size), ipv4VersionAndLength, 0, byte(size>>8), byte(size), 0, 0, flags, 0, hops, protocol, 0, 0)
	b = append(append(b, src.AsSlice()...), dst.AsSlice()...)
	binary.BigEndian.PutUint16(b[10:], checksum(b))
	return append(b, body...)
}

func ipv6Packet(src, dst netip.Addr, hops byte, icmp []byte) []byte {
	b := append(make([]byte, 0, ipv6HeaderLen+len(icmp)), 6<<4, 0, 0, 0)
	b = binary.BigEndian.AppendUint16(b, uint16(len(icmp)))
	b = append(b, protoICMPv6, hops)
	b = append(append(b, src.AsSlice()...), dst.AsSlice()...)
	return append(b, icmp...)
}
