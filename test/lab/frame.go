//go:build linux

package lab

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ethernet"
	"github.com/mdlayher/ndp"
	"golang.org/x/sys/unix"
)

// Kind is the kind of a Frame.
type Kind string

// The kinds of frame that the lab decodes.
const (
	ARPRequest    Kind = "ARP request"
	ARPReply      Kind = "ARP reply"
	Solicitation  Kind = "neighbour solicitation"
	Advertisement Kind = "neighbour advertisement"
)

// Frame is an ARP or neighbour discovery frame.
type Frame struct {
	// Time is the kernel's stamp.
	Time time.Time
	Kind Kind
	// From is the host that the source MAC belongs to, or else the MAC itself.
	From                string
	Source, Destination net.HardwareAddr
	// Sender is the ARP sender, or the IPv6 source. Target is the ARP or ND target.
	Sender, Target netip.Addr
	// TargetMAC is ARP's target hardware address, or an advertisement's link-layer option.
	TargetMAC net.HardwareAddr
	// Override and Solicited are an advertisement's flags.
	Override, Solicited bool
}

func (f Frame) String() string {
	return fmt.Sprintf("%s %s from %s to %s, sender %s, target %s",
		f.Time.Format("15:04:05.000"), f.Kind, f.From, f.Destination, f.Sender, f.Target)
}

// Announces reports whether the frame is a gratuitous ARP, or an unsolicited advertisement, for addr.
func (f Frame) Announces(addr netip.Addr) bool {
	if addr.Is4() {
		return f.Sender == addr && f.Target == addr
	}
	return f.Kind == Advertisement && !f.Solicited && f.Target == addr
}

const ipv6HeaderLen = 40

func decodeFrame(raw []byte) (Frame, bool) {
	var e ethernet.Frame
	if e.UnmarshalBinary(raw) != nil {
		return Frame{}, false
	}
	f := Frame{Source: e.Source, Destination: e.Destination}
	switch e.EtherType {
	case ethernet.EtherTypeARP:
		var p arp.Packet
		if p.UnmarshalBinary(e.Payload) != nil {
			return f, false
		}
		f.Kind, f.Sender, f.Target, f.TargetMAC = ARPRequest, p.SenderIP, p.TargetIP, p.TargetHardwareAddr
		if p.Operation == arp.OperationReply {
			f.Kind = ARPReply
		}
	case ethernet.EtherTypeIPv6:
		f.decodeND(e.Payload)
	}
	return f, f.Kind != ""
}

func (f *Frame) decodeND(packet []byte) {
	if len(packet) < ipv6HeaderLen || packet[6] != unix.IPPROTO_ICMPV6 {
		return
	}
	f.Sender = netip.AddrFrom16([16]byte(packet[8:24]))
	message, _ := ndp.ParseMessage(packet[ipv6HeaderLen:]) // Nil for other ICMP.
	switch m := message.(type) {
	case *ndp.NeighborSolicitation:
		f.Kind, f.Target = Solicitation, m.TargetAddress
	case *ndp.NeighborAdvertisement:
		f.Kind, f.Target, f.Override, f.Solicited = Advertisement, m.TargetAddress, m.Override, m.Solicited
		for _, option := range m.Options {
			if lla, ok := option.(*ndp.LinkLayerAddress); ok {
				f.TargetMAC = lla.Addr
			}
		}
	}
}

// question builds the frame with which the observer asks everyone for addr. ARP gives from as the sender.
func question(addr, from netip.Addr) ([]byte, error) {
	if addr.Is4() {
		return arpRequest(ethernet.Broadcast, addr, from)
	}
	source := linkLocal(observerMAC)
	group, err := ndp.SolicitedNodeMulticast(addr)
	if err != nil {
		return nil, err
	}
	payload, err := ndp.MarshalMessageChecksum(&ndp.NeighborSolicitation{
		TargetAddress: addr,
		Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: observerMAC}},
	}, source, group)
	header := []byte{6 << 4, 0, 0, 0, 0, byte(len(payload)), unix.IPPROTO_ICMPV6, 255}
	packet := slices.Concat(header, source.AsSlice(), group.AsSlice(), payload)
	return frameTo(append([]byte{0x33, 0x33}, group.AsSlice()[12:]...), unix.ETH_P_IPV6, packet), err
}

func arpRequest(to net.HardwareAddr, addr, from netip.Addr) ([]byte, error) {
	p, err := arp.NewPacket(arp.OperationRequest, observerMAC, from, make(net.HardwareAddr, 6), addr)
	if err != nil {
		return nil, err
	}
	payload, err := p.MarshalBinary()
	return frameTo(to, unix.ETH_P_ARP, payload), err
}

func frameTo(destination net.HardwareAddr, etherType uint16, payload []byte) []byte {
	return append(binary.BigEndian.AppendUint16(slices.Concat(destination, observerMAC), etherType), payload...)
}
