package bfd

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"purelb/internal/base/wake"
)

// The options of a socket, by IP version. A socket that sends and one that receives can have the same.
var (
	options4 = map[int]int{unix.IP_TTL: fullTTL, unix.IP_TOS: networkControl, unix.IP_RECVTTL: 1}
	options6 = map[int]int{unix.IPV6_UNICAST_HOPS: fullTTL, unix.IPV6_TCLASS: networkControl, unix.IPV6_RECVHOPLIMIT: 1}
)

// open binds a UDP socket to a local address, and to a device unless that is empty.
func open(key listenKey, local netip.AddrPort, device string) (*net.UDPConn, error) {
	network, level, options := "udp4", unix.IPPROTO_IP, options4
	if key.ipv6 {
		network, level, options = "udp6", unix.IPPROTO_IPV6, options6
	}
	conn, err := net.ListenUDP(network, net.UDPAddrFromAddrPort(local))
	if err != nil {
		return nil, err
	}
	raw, _ := conn.SyscallConn() // It fails only for a nil conn.
	_ = raw.Control(func(fd uintptr) {
		if device != "" {
			err = unix.BindToDevice(int(fd), device)
		}
		for name, value := range options {
			err = errors.Join(err, unix.SetsockoptInt(int(fd), level, name, value))
		}
	})
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// listener receives packets. Its goroutine only tells of them, so that the server can read all that wait before
// it judges a peer silent.
type listener struct {
	conn *net.UDPConn
	raw  syscall.RawConn
	// zones holds the names of links, by index.
	zones map[uint32]string
}

func listen(key listenKey, wakeUp wake.Signal) (*listener, error) {
	conn, err := open(key, netip.AddrPortFrom(netip.Addr{}, key.port()), "")
	if err != nil {
		return nil, err
	}
	raw, _ := conn.SyscallConn() // It fails only for a nil conn.
	go func() {
		// The function is called whenever a packet has come, until the socket is closed.
		_ = raw.Read(func(uintptr) bool {
			wakeUp.Notify()
			return false
		})
	}()
	return &listener{conn, raw, map[uint32]string{}}, nil
}

// drainLimit keeps a flood from holding up our own packets. It exceeds what a socket's default buffer holds.
const drainLimit = 1024

// drain hands over the packets that wait, without blocking.
func (l *listener) drain(deliver func(from netip.Addr, ttl int, b []byte)) {
	_ = l.raw.Control(func(fd uintptr) { // It fails only for a closed socket.
		var data, control [64]byte
		for range drainLimit {
			n, controlLength, _, from, err := unix.Recvmsg(int(fd), data[:], control[:], unix.MSG_DONTWAIT)
			if err != nil {
				return
			}
			// The TTL is the only control message that we ask for.
			if _, ttl, _, err := unix.ParseOneSocketControlMessage(control[:controlLength]); err == nil && len(ttl) >= 4 {
				deliver(l.address(from), int(binary.NativeEndian.Uint32(ttl)), data[:n])
			}
		}
	})
}

func (l *listener) address(from unix.Sockaddr) netip.Addr {
	switch a := from.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrFrom4(a.Addr)
	case *unix.SockaddrInet6:
		if _, known := l.zones[a.ZoneId]; !known && a.ZoneId != 0 {
			if link, err := net.InterfaceByIndex(int(a.ZoneId)); err == nil {
				l.zones[a.ZoneId] = link.Name
			}
		}
		return netip.AddrFrom16(a.Addr).WithZone(l.zones[a.ZoneId])
	}
	return netip.Addr{}
}
