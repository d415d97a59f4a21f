package announcer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Wire sends probes and announcements, and receives the answers to probes and
// others' announcements, on every link of the network namespace in which it was
// opened. Its sockets are bound to no link, so links may come and go. Nothing
// blocks. It is for one goroutine.
type Wire struct {
	arp, ndp *socket
	readable chan struct{}
	buf      [256]byte
}

type socket struct {
	// fd is file's descriptor. We read it ourselves; file only tells us when.
	fd    int
	file  *os.File
	parse func([]byte, *Reply) bool
}

// The kernel runs these filters, so that other traffic never wakes us. Offsets
// count from the end of the Ethernet header.
var (
	drop, accept = bpf.RetConstant{Val: 0}, bpf.RetConstant{Val: 0xffff}

	// arpFilter passes gratuitous ARP, and replies to 0.0.0.0.
	arpFilter = []bpf.Instruction{
		bpf.LoadAbsolute{Off: 14, Size: 4}, bpf.TAX{}, // Sender's address.
		bpf.LoadAbsolute{Off: 24, Size: 4}, // Target's address.
		bpf.JumpIfX{Cond: bpf.JumpEqual, SkipFalse: 1}, accept,
		bpf.JumpIf{Val: 0, SkipTrue: 1}, drop,
		bpf.LoadAbsolute{Off: 6, Size: 2}, bpf.JumpIf{Val: 2, SkipTrue: 1}, drop,
		accept,
	}
	// ndpFilter passes neighbour advertisements.
	ndpFilter = []bpf.Instruction{
		bpf.LoadAbsolute{Off: 6, Size: 2}, bpf.JumpIf{Val: protoICMPv6<<8 | ndpHopLimit, SkipTrue: 1}, drop,
		bpf.LoadAbsolute{Off: ipv6HeaderLen, Size: 1}, bpf.JumpIf{Val: 136, SkipTrue: 1}, drop,
		accept,
	}
)

// OpenWire opens the packet sockets, which needs CAP_NET_RAW.
func OpenWire() (*Wire, error) {
	w := &Wire{readable: make(chan struct{}, 1)}
	var err error
	if w.arp, err = w.listen(etherTypeARP, arpFilter, parseARP); err == nil {
		if w.ndp, err = w.listen(etherTypeIPv6, ndpFilter, parseNA); err == nil {
			return w, nil
		}
		_ = w.arp.file.Close()
	}
	if errors.Is(err, unix.EPERM) {
		err = missingCapability("NET_RAW")
	}
	return nil, fmt.Errorf("open a packet socket: %w", err)
}

func (w *Wire) listen(etherType uint16, filter []bpf.Instruction, parse func([]byte, *Reply) bool) (*socket, error) {
	// Protocol 0 receives nothing until the filter is in place.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	s := &socket{fd, os.NewFile(uintptr(fd), "packet"), parse}
	enlargeBuffer(fd)
	// A burst of announcements counts against the send buffer until it has left.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 2<<20)
	raw, err := s.file.SyscallConn()
	if err == nil {
		err = attachFilter(fd, filter)
	}
	if err == nil {
		err = unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: networkOrder(etherType)})
	}
	if err != nil {
		_ = s.file.Close()
		return nil, err
	}
	go func() {
		// The runtime calls back whenever a packet arrives, until the file is closed.
		_ = raw.Read(func(uintptr) bool {
			w.wake()
			return false
		})
	}()
	return s, nil
}

func (w *Wire) wake() {
	select {
	case w.readable <- struct{}{}:
	default:
	}
}

func attachFilter(fd int, program []bpf.Instruction) error {
	raw, err := bpf.Assemble(program)
	if err != nil {
		return err
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		filter[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER,
		&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
}

func networkOrder(v uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, v))
}

// Close releases the sockets.
func (w *Wire) Close() {
	_ = w.arp.file.Close()
	_ = w.ndp.file.Close()
}

// Probe asks the host at MAC "to" whether it has target. A zero MAC asks everyone.
func (w *Wire) Probe(port Port, target netip.Addr, to [6]byte) error {
	if target.Is6() && !port.source.IsValid() {
		return fmt.Errorf("probe for %s: the interface has no IPv6 address", target)
	}
	f, err := probeFrame(port, target, to)
	if err == nil {
		err = w.send(port, f)
	}
	if err != nil {
		return fmt.Errorf("probe for %s: %w", target, err)
	}
	return nil
}

// Announce sends one round of gratuitous ARP, a request and a reply, or one
// unsolicited neighbour advertisement.
func (w *Wire) Announce(port Port, addr netip.Addr) error {
	frames, err := announceFrames(port, addr)
	for i := 0; err == nil && i < len(frames); i++ {
		err = w.send(port, frames[i])
	}
	if err != nil {
		return fmt.Errorf("announce %s: %w", addr, err)
	}
	return nil
}

func (w *Wire) send(port Port, f frame) error {
	to := &unix.RawSockaddrLinklayer{Family: unix.AF_PACKET, Protocol: networkOrder(f.etherType), Ifindex: int32(port.index), Halen: 6}
	copy(to.Addr[:], f.to[:])
	return sendPacket(w.arp.fd, f.payload, to)
}

// Readable receives a value when [Wire.Receive] may have something.
func (w *Wire) Readable() <-chan struct{} { return w.readable }

// Receive passes on the replies that are waiting in the kernel. A caller that
// does so before it judges a probe unanswered cannot mistake its own delay for
// silence.
func (w *Wire) Receive(each func(Reply)) {
	// The limit keeps a flood from holding the caller for ever.
	const limit = 16384
	for _, s := range []*socket{w.arp, w.ndp} {
		count := 0
		for ; count < limit; count++ {
			var sender unix.RawSockaddrLinklayer
			n, ok := receivePacket(s.fd, w.buf[:], &sender)
			if !ok {
				break
			}
			r := Reply{Link: int(sender.Ifindex), MAC: [6]byte(sender.Addr[:6])}
			// A bridge or a promiscuous link also shows answers meant for others.
			if s.parse(w.buf[:n], &r) && (sender.Pkttype == unix.PACKET_HOST || r.Announcement && sender.Pkttype != unix.PACKET_OTHERHOST) {
				each(r)
			}
		}
		if count == limit {
			w.wake()
		}
	}
}

// Dropped returns how many replies the kernel has thrown away since the last
// call because we did not read them in time.
func (w *Wire) Dropped() int {
	return droppedPackets(w.arp.fd) + droppedPackets(w.ndp.fd)
}
