package announcer

import (
	"encoding/binary"
	"net/netip"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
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

var broadcast = [6]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

// frame is a packet with what the kernel needs for its Ethernet header.
type frame struct {
	to        [6]byte
	etherType uint16
	payload   []byte
}

// probeFrame asks for target. A zero "to" asks everyone.
func probeFrame(port Port, target netip.Addr, to [6]byte) (frame, error) {
	everyone := to == [6]byte{}
	if target.Is4() {
		if everyone {
			to = broadcast
		}
		// A request from 0.0.0.0 changes nobody's cache, passes rp_filter and
		// is ignored by proxy ARP.
		return arpFrame(to, arp.OperationRequest, port.MAC, netip.IPv4Unspecified(), [6]byte{}, target)
	}
	dst := target
	if everyone {
		group, err := ndp.SolicitedNodeMulticast(target)
		if err != nil {
			return frame{}, err
		}
		dst, to = group, multicastMAC(group)
	}
	return ndpFrame(to, port.source, dst, &ndp.NeighborSolicitation{
		TargetAddress: target,
		Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: port.MAC[:]}},
	})
}

// announceFrame tells everyone that addr is at the port's MAC. For IPv4 it is an ARP request, or a reply.
func announceFrame(port Port, addr netip.Addr, asReply bool) (frame, error) {
	switch {
	case addr.Is6():
		all := netip.IPv6LinkLocalAllNodes()
		return ndpFrame(multicastMAC(all), addr, all, &ndp.NeighborAdvertisement{
			Override:      true,
			TargetAddress: addr,
			Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: port.MAC[:]}},
		})
	case asReply: // Linux takes a reply for gratuitous only if its two MACs are equal.
		return arpFrame(broadcast, arp.OperationReply, port.MAC, addr, port.MAC, addr)
	default:
		return arpFrame(broadcast, arp.OperationRequest, port.MAC, addr, [6]byte{}, addr)
	}
}

// answerFrame tells one host that has asked for addr that it is at the port's MAC.
func answerFrame(port Port, addr, asker netip.Addr, to [6]byte) (frame, error) {
	if addr.Is4() {
		return arpFrame(to, arp.OperationReply, port.MAC, addr, to, asker)
	}
	return ndpFrame(to, addr, asker, &ndp.NeighborAdvertisement{
		Solicited:     true,
		TargetAddress: addr,
		Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: port.MAC[:]}},
	})
}

// echoFrame is an echo request that no router forwards.
func echoFrame(source, target netip.Addr, to [6]byte, sequence uint16) frame {
	body := []byte{icmpEchoRequest, 0, 0, 0, echoID >> 8, echoID & 0xff, byte(sequence >> 8), byte(sequence), 'p', 'u', 'r', 'e', 'l', 'b'}
	etherType := uint16(etherTypeIPv4)
	if target.Is6() {
		etherType, body[0] = etherTypeIPv6, icmp6EchoRequest
	}
	return frame{to, etherType, ICMPPacket(source, target, body)}
}

// ICMPPacket fills in the checksum of a short ICMP message of even length, and puts the message in an IP packet that no router forwards.
func ICMPPacket(source, target netip.Addr, body []byte) []byte {
	const hops = 1
	addrs := append(source.AsSlice(), target.AsSlice()...)
	if target.Is6() {
		binary.BigEndian.PutUint16(body[2:], checksum(addrs, []byte{0, byte(len(body)), 0, protoICMPv6}, body))
		return ipv6Packet(source, target, hops, body)
	}
	binary.BigEndian.PutUint16(body[2:], checksum(body))
	header := append([]byte{ipv4VersionAndLength, 0, 0, byte(ipv4HeaderLen + len(body)), 0, 0, 0x40, 0, hops, protoICMP, 0, 0}, addrs...)
	binary.BigEndian.PutUint16(header[10:], checksum(header))
	return append(header, body...)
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

func arpFrame(to [6]byte, op arp.Operation, senderMAC [6]byte, sender netip.Addr, targetMAC [6]byte, target netip.Addr) (frame, error) {
	p, err := arp.NewPacket(op, senderMAC[:], sender, targetMAC[:], target)
	if err != nil {
		return frame{}, err
	}
	payload, err := p.MarshalBinary()
	return frame{to, etherTypeARP, payload}, err
}

func ndpFrame(to [6]byte, src, dst netip.Addr, m ndp.Message) (frame, error) {
	body, err := ndp.MarshalMessageChecksum(m, src, dst)
	return frame{to, etherTypeIPv6, ipv6Packet(src, dst, ndpHopLimit, body)}, err
}

func ipv6Packet(src, dst netip.Addr, hops byte, icmp []byte) []byte {
	b := append(make([]byte, 0, ipv6HeaderLen+len(icmp)), 6<<4, 0, 0, 0)
	b = binary.BigEndian.AppendUint16(b, uint16(len(icmp)))
	b = append(b, protoICMPv6, hops)
	b = append(append(b, src.AsSlice()...), dst.AsSlice()...)
	return append(b, icmp...)
}

// multicastMAC maps an IPv6 group to its MAC (RFC 2464, 7).
func multicastMAC(group netip.Addr) [6]byte {
	b := group.As16()
	return [6]byte{0x33, 0x33, b[12], b[13], b[14], b[15]}
}
