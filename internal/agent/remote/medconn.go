//go:build linux

package remote

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

const (
	// medPort is the UDP port on which nodes tell each other their MED.
	medPort = 7472
	// fullTTL is what we send. A message that still has it comes from the link.
	fullTTL = 255
)

// medMessage is a wire format: fields may be added, but never changed.
type medMessage struct {
	Node string `json:"node"`
	MED  uint32 `json:"med"`
}

// listenForMEDs opens one socket for both families, and calls hear with each message until the socket is closed.
func listenForMEDs(hear func(medMessage)) (*net.UDPConn, error) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{Port: medPort})
	if err != nil {
		return nil, err
	}
	raw, _ := conn.SyscallConn() // It fails only for a nil conn.
	_ = raw.Control(func(fd uintptr) {
		// The last two fail on a kernel without IPv6, which needs neither.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TTL, fullTTL)
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_RECVTTL, 1)
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, fullTTL)
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT, 1)
	})
	go func() {
		for data, control := make([]byte, 512), make([]byte, 64); ; {
			n, controlLength, _, _, err := conn.ReadMsgUDPAddrPort(data, control)
			if errors.Is(err, net.ErrClosed) {
				return
			}
			var m medMessage
			if err == nil && fromLink(control[:controlLength]) && json.Unmarshal(data[:n], &m) == nil {
				hear(m)
			}
		}
	}()
	return conn, nil
}

// fromLink reads the one control message that we ask for, which is the TTL.
func fromLink(control []byte) bool {
	messages, _ := unix.ParseSocketControlMessage(control)
	return len(messages) > 0 && len(messages[0].Data) >= 4 && binary.NativeEndian.Uint32(messages[0].Data) == fullTTL
}

func (m medMessage) send(conn *net.UDPConn, to []netip.Addr) {
	data, _ := json.Marshal(m) // Plain values cannot fail.
	for _, addr := range to {
		_, _ = conn.WriteToUDPAddrPort(data, netip.AddrPortFrom(addr, medPort)) // If the message is lost, the Lease carries the MED.
	}
}
