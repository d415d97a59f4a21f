package announcer

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"purelb/internal/base/ether"
	"purelb/internal/base/wake"
)

const (
	udpHeaderLen                   = 8
	dhcpServerPort, dhcpClientPort = 67, 68
)

// dhcpFilter passes whole UDP datagrams to the client's port.
var dhcpFilter = []bpf.Instruction{
	bpf.LoadAbsolute{Off: 9, Size: 1},
	bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: unix.IPPROTO_UDP, SkipTrue: 6},
	bpf.LoadAbsolute{Off: 6, Size: 2},
	bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: 0x3fff, SkipTrue: 4}, // A fragment.
	bpf.LoadMemShift{Off: 0},
	bpf.LoadIndirect{Off: 2, Size: 2},
	bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: dhcpClientPort, SkipTrue: 1},
	accept,
	drop,
}

// OpenDHCPWire returns a Wire for [Wire.SendDHCP] and IPv4 probes, which notifies readable. It binds no UDP
// port, so the host's own DHCP client keeps port 68 and all that comes to it.
func OpenDHCPWire(readable wake.Signal) (*Wire, error) {
	w := &Wire{readable: readable, ip: ipSockets{v4: -1, v6: -1}}
	return w.unlessFailed(w.openSocket(etherTypeIPv4, dhcpFilter, parseDHCP), w.openSocket(etherTypeARP, arpFilter, parseARP))
}

// SendDHCP sends a client's message to the host at MAC via. A zero MAC means everyone.
func (w *Wire) SendDHCP(port Port, from, to netip.Addr, via [6]byte, message []byte) error {
	const hops = 64
	size := udpHeaderLen + len(message)
	udp := append([]byte{0, dhcpClientPort, 0, dhcpServerPort, byte(size >> 8), byte(size), 0, 0}, message...)
	padded := append(udp[:size:size], make([]byte, size%2)...)
	binary.BigEndian.PutUint16(udp[6:], checksum(from.AsSlice(), to.AsSlice(), []byte{0, unix.IPPROTO_UDP}, udp[4:6], padded))
	return w.send(port, via, etherTypeIPv4, ipv4Packet(from, to, 0, hops, unix.IPPROTO_UDP, udp))
}

// parseDHCP leaves the UDP checksum alone, since a virtual link delivers it unfinished.
func parseDHCP(b []byte, p *ether.Packet) bool {
	if len(b) < ipv4HeaderLen {
		return false
	}
	udp := b[min(int(b[0]&0xf)*4, len(b)):]
	if len(udp) < udpHeaderLen {
		return false
	}
	size := int(binary.BigEndian.Uint16(udp[4:]))
	if size < udpHeaderLen || size > len(udp) {
		return false
	}
	p.Kind, p.Payload = ether.DHCPReply, udp[udpHeaderLen:size]
	return true
}
