package announcer

import (
	"encoding/binary"
	"net/netip"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"

	"purelb/internal/base/ether"
)

// Each of these completes p from the body of a frame, and returns false for one that is of no use.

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
