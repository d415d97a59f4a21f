package announcer

import (
	"encoding/binary"
	"net/netip"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
)

const (
	etherTypeARP  = 0x0806
	etherTypeIPv6 = 0x86dd

	ipv6HeaderLen = 40
	protoICMPv6   = 58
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
		var err error
		if dst, err = ndp.SolicitedNodeMulticast(target); err != nil {
			return frame{}, err
		}
		to = multicastMAC(dst)
	}
	return ndpFrame(to, port.source, dst, &ndp.NeighborSolicitation{
		TargetAddress: target,
		Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: port.MAC[:]}},
	})
}

// announceFrames tells everyone that addr is at the port's MAC.
func announceFrames(port Port, addr netip.Addr) ([]frame, error) {
	if addr.Is6() {
		all := netip.IPv6LinkLocalAllNodes()
		f, err := ndpFrame(multicastMAC(all), addr, all, &ndp.NeighborAdvertisement{
			Override:      true,
			TargetAddress: addr,
			Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: port.MAC[:]}},
		})
		return []frame{f}, err
	}
	// Some equipment heeds only requests, some only replies. Linux takes a
	// reply for gratuitous only if its two MACs are equal.
	request, err := arpFrame(broadcast, arp.OperationRequest, port.MAC, addr, [6]byte{}, addr)
	if err != nil {
		return nil, err
	}
	reply, err := arpFrame(broadcast, arp.OperationReply, port.MAC, addr, port.MAC, addr)
	return []frame{request, reply}, err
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
	if err != nil {
		return frame{}, err
	}
	b := append(make([]byte, 0, ipv6HeaderLen+len(body)), 6<<4, 0, 0, 0)
	b = binary.BigEndian.AppendUint16(b, uint16(len(body)))
	b = append(b, protoICMPv6, ndpHopLimit)
	b = append(append(b, src.AsSlice()...), dst.AsSlice()...)
	return frame{to, etherTypeIPv6, append(b, body...)}, nil
}

// multicastMAC maps an IPv6 group to its MAC (RFC 2464, 7).
func multicastMAC(group netip.Addr) [6]byte {
	b := group.As16()
	return [6]byte{0x33, 0x33, b[12], b[13], b[14], b[15]}
}

// Reply is an answer to a probe, or another host's announcement.
type Reply struct {
	// Link is the index of the link on which it came.
	Link int
	// Addr is at MAC, says the reply.
	Addr netip.Addr
	MAC  [6]byte
	// Announcement is set if nobody asked: it is gratuitous or unsolicited.
	Announcement bool
}

// parseARP completes r from an ARP packet.
func parseARP(b []byte, r *Reply) bool {
	var p arp.Packet
	if p.UnmarshalBinary(b) != nil || len(p.SenderHardwareAddr) != len(r.MAC) || !p.SenderIP.Is4() {
		return false
	}
	r.Addr, r.MAC, r.Announcement = p.SenderIP, [6]byte(p.SenderHardwareAddr), p.SenderIP == p.TargetIP
	return true
}

// parseNA completes r from an IPv6 packet with a neighbour advertisement. The
// answer to a unicast solicitation may name no MAC; r then keeps the frame's.
func parseNA(b []byte, r *Reply) bool {
	if len(b) < ipv6HeaderLen {
		return false
	}
	end := ipv6HeaderLen + int(binary.BigEndian.Uint16(b[4:]))
	if end > len(b) {
		return false
	}
	m, _ := ndp.ParseMessage(b[ipv6HeaderLen:end])
	na, ok := m.(*ndp.NeighborAdvertisement)
	if !ok {
		return false
	}
	r.Addr, r.Announcement = na.TargetAddress, !na.Solicited
	for _, o := range na.Options {
		if lla, ok := o.(*ndp.LinkLayerAddress); ok && lla.Direction == ndp.Target && len(lla.Addr) == len(r.MAC) {
			r.MAC = [6]byte(lla.Addr)
		}
	}
	return true
}
