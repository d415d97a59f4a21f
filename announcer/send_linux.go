package announcer

import (
	"errors"
	"net/netip"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
	"golang.org/x/sys/unix"
)

var broadcast = [6]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

// Probe asks the host at MAC "to" whether it has target. A zero MAC asks everyone.
func (w *Wire) Probe(port Port, target netip.Addr, to [6]byte) (err error) {
	dst := target
	switch {
	case target.Is4():
		// A request from 0.0.0.0 changes nobody's cache, passes rp_filter and is ignored by proxy ARP.
		return w.sendARP(port, to, arp.OperationRequest, netip.IPv4Unspecified(), [6]byte{}, target)
	case !port.source.IsValid():
		return errors.New("the interface has no IPv6 address to probe from")
	case to == [6]byte{}:
		dst, err = ndp.SolicitedNodeMulticast(target)
		if err != nil {
			return err
		}
		to = multicastMAC(dst)
	}
	return w.sendNDP(port, to, port.source, dst, &ndp.NeighborSolicitation{TargetAddress: target, Options: port.option(ndp.Source)})
}

// Announce sends one gratuitous ARP, a request or a reply, or one unsolicited neighbour advertisement.
func (w *Wire) Announce(port Port, addr netip.Addr, asReply bool) error {
	switch {
	case addr.Is6():
		all := netip.IPv6LinkLocalAllNodes()
		return w.sendNDP(port, multicastMAC(all), addr, all, &ndp.NeighborAdvertisement{Override: true, TargetAddress: addr, Options: port.option(ndp.Target)})
	case asReply: // Linux takes a reply for gratuitous only if its two MACs are equal.
		return w.sendARP(port, broadcast, arp.OperationReply, addr, port.MAC, addr)
	default:
		return w.sendARP(port, broadcast, arp.OperationRequest, addr, [6]byte{}, addr)
	}
}

// Answer replies to a question for addr that came before the kernel had it.
func (w *Wire) Answer(port Port, addr, asker netip.Addr, to [6]byte) error {
	if addr.Is4() {
		return w.sendARP(port, to, arp.OperationReply, addr, to, asker)
	}
	return w.sendNDP(port, to, addr, asker, &ndp.NeighborAdvertisement{Solicited: true, TargetAddress: addr, Options: port.option(ndp.Target)})
}

// Echo sends an echo request straight to a MAC. It passes neither this node's routes nor its firewall.
func (w *Wire) Echo(port Port, source, target netip.Addr, to [6]byte) error {
	w.echoes++
	body := []byte{icmpEchoRequest, 0, 0, 0, echoID >> 8, echoID & 0xff, byte(w.echoes >> 8), byte(w.echoes), 'p', 'u', 'r', 'e', 'l', 'b'}
	etherType := uint16(etherTypeIPv4)
	if target.Is6() {
		etherType, body[0] = etherTypeIPv6, icmp6EchoRequest
	}
	return w.send(port, to, etherType, ICMPPacket(source, target, body))
}

// Hello sends a message to the agent at a MAC. A zero MAC sends it to everyone.
func (w *Wire) Hello(port Port, payload []byte, to [6]byte) error {
	return w.send(port, to, etherTypeHello, payload)
}

func (w *Wire) sendARP(port Port, to [6]byte, op arp.Operation, sender netip.Addr, targetMAC [6]byte, target netip.Addr) error {
	p, err := arp.NewPacket(op, port.MAC[:], sender, targetMAC[:], target)
	if err != nil {
		return err
	}
	payload, err := p.MarshalBinary()
	if err != nil {
		return err
	}
	return w.send(port, to, etherTypeARP, payload)
}

func (w *Wire) sendNDP(port Port, to [6]byte, src, dst netip.Addr, m ndp.Message) error {
	body, err := ndp.MarshalMessageChecksum(m, src, dst)
	if err != nil {
		return err
	}
	return w.send(port, to, etherTypeIPv6, ipv6Packet(src, dst, ndpHopLimit, body))
}

// send has the kernel put an Ethernet header before the payload. A zero MAC means everyone.
func (w *Wire) send(port Port, to [6]byte, etherType uint16, payload []byte) error {
	if to == ([6]byte{}) {
		to = broadcast
	}
	header := &unix.RawSockaddrLinklayer{Family: unix.AF_PACKET, Protocol: networkOrder(etherType), Ifindex: int32(port.index), Halen: 6}
	copy(header.Addr[:], to[:])
	return sendPacket(w.arp, payload, header)
}

// option names the port's MAC in a neighbour discovery message.
func (p Port) option(as ndp.Direction) []ndp.Option {
	return []ndp.Option{&ndp.LinkLayerAddress{Direction: as, Addr: p.MAC[:]}}
}

// multicastMAC maps an IPv6 group to its MAC (RFC 2464, 7).
func multicastMAC(group netip.Addr) [6]byte {
	b := group.As16()
	return [6]byte{0x33, 0x33, b[12], b[13], b[14], b[15]}
}
