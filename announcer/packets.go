package announcer

import (
	"encoding/binary"
	"net/netip"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"

	"purelb/internal/base/ether"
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

// Each parse function completes p from the body of a frame, and returns false for one that is of no use.

func parseARP(b []byte, p *ether.Packet) bool {
	var a arp.Packet
	if a.UnmarshalBinary(b) != nil || len(a.SenderHardwareAddr) != len(p.MAC) || !a.SenderIP.Is4() {
		return false
	}
	p.Addr, p.MAC = a.SenderIP, [6]byte(a.SenderHardwareAddr)
	switch {
	case a.SenderIP == a.TargetIP:
		p.Kind = ether.Announcement
	case a.Operation == arp.OperationRequest:
		p.Kind, p.Addr, p.Asker = ether.Question, a.TargetIP, a.SenderIP
	case a.TargetIP.IsUnspecified():
		p.Kind = ether.Answer
	}
	return p.Kind != 0
}

func parseIPv4(b []byte, p *ether.Packet) bool {
	if len(b) <= ipv4HeaderLen || b[0] != ipv4VersionAndLength || b[ipv4HeaderLen] != icmpEchoReply {
		return false
	}
	p.Kind, p.Addr = ether.EchoReply, netip.AddrFrom4([4]byte(b[12:]))
	return true
}

func parseIPv6(b []byte, p *ether.Packet) bool {
	if len(b) <= ipv6HeaderLen {
		return false
	}
	source, end := netip.AddrFrom16([16]byte(b[8:])), ipv6HeaderLen+int(binary.BigEndian.Uint16(b[4:]))
	if b[ipv6HeaderLen] == icmp6EchoReply {
		p.Kind, p.Addr = ether.EchoReply, source
		return true
	}
	if end > len(b) || b[7] != ndpHopLimit {
		return false
	}
	message, _ := ndp.ParseMessage(b[ipv6HeaderLen:end])
	switch m := message.(type) {
	case *ndp.NeighborSolicitation:
		p.Kind, p.Addr, p.Asker = ether.Question, m.TargetAddress, source
	case *ndp.NeighborAdvertisement:
		p.Kind, p.Addr = ether.Announcement, m.TargetAddress
		if m.Solicited {
			p.Kind = ether.Answer
		}
		// The answer to a unicast solicitation may name no MAC. The frame's then stands.
		for _, o := range m.Options {
			if lla, ok := o.(*ndp.LinkLayerAddress); ok && lla.Direction == ndp.Target && len(lla.Addr) == len(p.MAC) {
				p.MAC = [6]byte(lla.Addr)
			}
		}
	}
	return p.Kind != 0
}

func parseHello(b []byte, p *ether.Packet) bool {
	p.Kind, p.Payload = ether.Hello, b
	return true
}
