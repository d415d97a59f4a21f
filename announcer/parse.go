package announcer

import (
	"encoding/binary"
	"net/netip"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
)

// Packet is what [Wire] has received.
type Packet struct {
	Kind PacketKind
	// Link is the index of the link on which it came, and MAC is the sender's.
	Link int
	MAC  [6]byte
	// Addr is the address that the sender has or, in a question, asks for.
	Addr netip.Addr
	// Asker is the address of a question's sender.
	Asker netip.Addr
	// Payload is the body of a hello or a DHCP reply. It is valid only until the next packet.
	Payload []byte
}

// PacketKind says what a [Packet] is.
type PacketKind uint8

const (
	// Answer is an ARP reply to a probe, or a solicited neighbour advertisement.
	Answer PacketKind = iota + 1
	// Announcement is a gratuitous ARP or an unsolicited neighbour advertisement.
	Announcement
	// Question is an ARP request or a neighbour solicitation to everyone, and DirectQuestion one to this node.
	Question
	DirectQuestion
	// EchoReply answers [Wire.Echo].
	EchoReply
	// Hello is another agent's [Wire.Hello].
	Hello
	// DHCPReply is a UDP datagram to a DHCP client.
	DHCPReply
)

// Each of these completes p from the body of a frame, and returns false for one that is of no use.

func parseARP(b []byte, p *Packet) bool {
	var a arp.Packet
	if a.UnmarshalBinary(b) != nil || len(a.SenderHardwareAddr) != len(p.MAC) || !a.SenderIP.Is4() {
		return false
	}
	p.Addr, p.MAC = a.SenderIP, [6]byte(a.SenderHardwareAddr)
	switch {
	case a.SenderIP == a.TargetIP:
		p.Kind = Announcement
	case a.Operation == arp.OperationRequest:
		p.Kind, p.Addr, p.Asker = Question, a.TargetIP, a.SenderIP
	case a.TargetIP.IsUnspecified():
		p.Kind = Answer
	}
	return p.Kind != 0
}

func parseIPv4(b []byte, p *Packet) bool {
	if len(b) <= ipv4HeaderLen || b[0] != ipv4VersionAndLength || b[ipv4HeaderLen] != icmpEchoReply {
		return false
	}
	p.Kind, p.Addr = EchoReply, netip.AddrFrom4([4]byte(b[12:]))
	return true
}

func parseIPv6(b []byte, p *Packet) bool {
	if len(b) <= ipv6HeaderLen {
		return false
	}
	source, end := netip.AddrFrom16([16]byte(b[8:])), ipv6HeaderLen+int(binary.BigEndian.Uint16(b[4:]))
	if b[ipv6HeaderLen] == icmp6EchoReply {
		p.Kind, p.Addr = EchoReply, source
		return true
	}
	if end > len(b) || b[7] != ndpHopLimit {
		return false
	}
	message, _ := ndp.ParseMessage(b[ipv6HeaderLen:end])
	switch m := message.(type) {
	case *ndp.NeighborSolicitation:
		p.Kind, p.Addr, p.Asker = Question, m.TargetAddress, source
	case *ndp.NeighborAdvertisement:
		p.Kind, p.Addr = Announcement, m.TargetAddress
		if m.Solicited {
			p.Kind = Answer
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

func parseHello(b []byte, p *Packet) bool {
	p.Kind, p.Payload = Hello, b
	return true
}
