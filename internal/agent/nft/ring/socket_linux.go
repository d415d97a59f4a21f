package ring

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/mdlayher/socket"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Socket sends and receives one family's messages, on every link. It is bound to none, since the kernel would
// then copy each packet that the link receives.
type Socket struct {
	conn         *socket.Conn
	etherType    uint16 // in network order
	headerLength uint32
}

// Listen opens a packet socket, which needs CAP_NET_RAW. The kernel filters what it receives, so other traffic
// never wakes the reader.
func Listen(ipv6 bool) (*Socket, error) {
	s := &Socket{headerLength: ipv4HeaderLength}
	etherType, protocolOffset, protocol, echoType := uint16(unix.ETH_P_IP), uint32(9), uint32(protocolICMP), uint32(echoReply)
	if ipv6 {
		s.headerLength, etherType, protocolOffset, protocol, echoType = ipv6HeaderLength, unix.ETH_P_IPV6, 6, protocolICMPv6, echoReplyV6
	}
	s.etherType = binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, etherType))
	drop := bpf.RetConstant{}
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: protocolOffset, Size: 1}, bpf.JumpIf{Val: protocol, SkipTrue: 1}, drop,
		bpf.LoadAbsolute{Off: s.headerLength, Size: 1}, bpf.JumpIf{Val: echoType, SkipTrue: 1}, drop,
		bpf.LoadAbsolute{Off: s.headerLength + 4, Size: 2}, bpf.JumpIf{Val: echoIdentifier, SkipTrue: 1}, drop,
		bpf.LoadExtension{Num: bpf.ExtType}, bpf.JumpIf{Val: unix.PACKET_HOST, SkipTrue: 1}, drop,
		bpf.RetConstant{Val: s.headerLength + echoLength},
	})
	if err == nil {
		// Protocol 0 receives nothing until the filter is in place.
		s.conn, err = socket.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0, "ring", nil)
	}
	if err != nil {
		return nil, fmt.Errorf("opening a packet socket: %w", err)
	}
	if err := errors.Join(s.conn.SetBPF(filter), s.conn.Bind(&unix.SockaddrLinklayer{Protocol: s.etherType})); err != nil {
		s.Close()
		return nil, fmt.Errorf("opening a packet socket: %w", err)
	}
	return s, nil
}

// Send never blocks. A message that cannot be sent counts as lost, and the Ring repeats what it must.
func (s *Socket) Send(link int, m Message) {
	to := unix.SockaddrLinklayer{Ifindex: link, Protocol: s.etherType}
	to.Halen = uint8(copy(to.Addr[:], m.MAC[:]))
	if raw, err := s.conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Sendto(int(fd), m.packet(), unix.MSG_DONTWAIT, &to) })
	}
}

// Receive calls each for every message, until the socket is closed.
func (s *Socket) Receive(each func(link int, m Message)) {
	packet := make([]byte, s.headerLength+echoLength)
	for {
		n, from, err := s.conn.Recvfrom(context.Background(), packet, 0)
		if err != nil {
			return
		}
		sender, isLink := from.(*unix.SockaddrLinklayer)
		if m, ok := parseEcho(packet[min(n, int(s.headerLength)):n]); ok && isLink {
			m.MAC = [6]byte(sender.Addr[:6])
			each(sender.Ifindex, m)
		}
	}
}

// Close ends Receive.
func (s *Socket) Close() { _ = s.conn.Close() }
