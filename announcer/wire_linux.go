package announcer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"purelb/internal/base/ether"
	"purelb/internal/base/wake"
)

// Wire sends and receives the election's frames, on every link of the network namespace
// in which it was opened. Its sockets are bound to no link, so links may come and go.
// Nothing blocks. It is for one goroutine.
type Wire struct {
	// sockets are read in order, so that an echo reply comes before any other answer that its sender gave later.
	sockets     []*socket
	arp         *socket
	ip          ipSockets
	overhearing bool
	echoes      uint16
	readable    wake.Signal
	// alarm is a timer of the kernel's.
	alarm *socket
	buf   [1280]byte
}

type socket struct {
	// fd is file's descriptor. We read it ourselves; file only tells us when.
	fd    int
	file  *os.File
	parse func([]byte, *ether.Packet) bool
}

// OpenWire opens the packet sockets, which needs CAP_NET_RAW.
func OpenWire() (*Wire, error) {
	w := &Wire{readable: wake.NewSignal()}
	var err error
	w.ip, err = openIPSockets()
	open := func(etherType uint16, filter []bpf.Instruction, parse func([]byte, *ether.Packet) bool) (s *socket) {
		if err == nil {
			s, err = w.listen(etherType, filter, parse)
		}
		if err == nil {
			w.sockets = append(w.sockets, s)
		}
		return s
	}
	open(etherTypeIPv4, ipv4Filter, parseIPv4)
	open(etherTypeIPv6, ipv6Filter, parseIPv6)
	w.arp = open(etherTypeARP, arpFilter, parseARP)
	open(etherTypeHello, everything, parseHello)
	if err == nil {
		err = w.openAlarm()
	}
	if err == nil {
		return w, nil
	}
	w.Close()
	if errors.Is(err, unix.EPERM) {
		err = missingCapability("NET_RAW")
	}
	return nil, fmt.Errorf("open a packet socket: %w", err)
}

func (w *Wire) listen(etherType uint16, filter []bpf.Instruction, parse func([]byte, *ether.Packet) bool) (*socket, error) {
	// Protocol 0 receives nothing until the filter is in place.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	s := &socket{fd, os.NewFile(uintptr(fd), "packet"), parse}
	enlargeBuffer(fd)
	// A burst of announcements counts against the send buffer until it has left.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 2<<20)
	err = AttachFilter(fd, filter)
	if err == nil {
		err = unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: networkOrder(etherType)})
	}
	if err == nil {
		err = w.wakeFor(s.file)
	}
	if err != nil {
		_ = s.file.Close()
		return nil, err
	}
	return s, nil
}

func (w *Wire) openAlarm() error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return err
	}
	w.alarm = &socket{fd: fd, file: os.NewFile(uintptr(fd), "timer")}
	return w.wakeFor(w.alarm.file)
}

// WakeAfter has [Wire.Readable] receive a value after some time, in place of any earlier wish. A timer
// of Go's would wake several of the runtime's threads each time, and could be a millisecond late.
func (w *Wire) WakeAfter(d time.Duration) { setTimer(w.alarm.fd, max(d, 1)) }

func (w *Wire) wakeFor(file *os.File) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	go func() {
		// The runtime calls back whenever there is something new to read, until the file is closed.
		_ = raw.Read(func(uintptr) bool {
			w.readable.Notify()
			return false
		})
	}()
	return nil
}

func networkOrder(v uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, v))
}

// Close releases the sockets.
func (w *Wire) Close() {
	for _, s := range w.sockets {
		_ = s.file.Close()
	}
	if w.alarm != nil {
		_ = w.alarm.file.Close()
	}
	_ = unix.Close(w.ip.v4)
	_ = unix.Close(w.ip.v6)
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

// Announce sends one gratuitous ARP, a request or a reply, or one unsolicited neighbour advertisement.
func (w *Wire) Announce(port Port, addr netip.Addr, asReply bool) error {
	f, err := announceFrame(port, addr, asReply)
	if err == nil {
		err = w.send(port, f)
	}
	if err != nil {
		return fmt.Errorf("announce %s: %w", addr, err)
	}
	return nil
}

// Answer replies to a question for addr that came before the kernel had it.
func (w *Wire) Answer(port Port, addr, asker netip.Addr, to [6]byte) error {
	f, err := answerFrame(port, addr, asker, to)
	if err != nil {
		return err
	}
	return w.send(port, f)
}

// Echo sends an echo request straight to a MAC. It passes neither this node's routes nor its firewall.
func (w *Wire) Echo(port Port, source, target netip.Addr, to [6]byte) error {
	w.echoes++
	return w.send(port, echoFrame(source, target, to, w.echoes))
}

// Hello sends a message to the agent at a MAC. A zero MAC sends it to everyone.
func (w *Wire) Hello(port Port, payload []byte, to [6]byte) error {
	if to == ([6]byte{}) {
		to = broadcast
	}
	return w.send(port, frame{to, etherTypeHello, payload})
}

// Overhear sets whether [Wire.Receive] also passes on other hosts' ordinary ARP requests.
func (w *Wire) Overhear(on bool) error {
	if on == w.overhearing {
		return nil
	}
	w.overhearing = on
	if on {
		return AttachFilter(w.arp.fd, everything)
	}
	return AttachFilter(w.arp.fd, arpFilter)
}

func (w *Wire) send(port Port, f frame) error {
	to := &unix.RawSockaddrLinklayer{Family: unix.AF_PACKET, Protocol: networkOrder(f.etherType), Ifindex: int32(port.index), Halen: 6}
	copy(to.Addr[:], f.to[:])
	return sendPacket(w.arp.fd, f.payload, to)
}

// Readable receives a value when [Wire.Receive] may have something.
func (w *Wire) Readable() <-chan struct{} { return w.readable }

// Receive passes on the packets that are waiting in the kernel. A caller that
// does so before it judges a probe unanswered cannot mistake its own delay for
// silence.
func (w *Wire) Receive(each func(ether.Packet)) {
	// The limit keeps a flood from holding the caller for ever.
	const limit = 16384
	for _, s := range w.sockets {
		count := 0
		for ; count < limit; count++ {
			var sender unix.RawSockaddrLinklayer
			n, ok := receivePacket(s.fd, w.buf[:], &sender)
			if !ok {
				break
			}
			p := ether.Packet{Link: int(sender.Ifindex), MAC: [6]byte(sender.Addr[:6])}
			// A bridge or a promiscuous link also shows frames meant for others.
			if sender.Pkttype == unix.PACKET_OTHERHOST || !s.parse(w.buf[:n], &p) {
				continue
			}
			direct := sender.Pkttype == unix.PACKET_HOST
			if direct && p.Kind == ether.Question {
				p.Kind = ether.DirectQuestion
			}
			if direct || p.Kind == ether.Question || p.Kind == ether.Announcement || p.Kind == ether.DHCPReply || p.Kind == ether.Hello {
				each(p)
			}
		}
		if count == limit {
			w.readable.Notify()
		}
	}
}

// Dropped returns how many packets the kernel has thrown away since the last
// call because we did not read them in time.
func (w *Wire) Dropped() (count int) {
	for _, s := range w.sockets {
		count += droppedPackets(s.fd)
	}
	return count
}

// The calls below are made for every probe, on sockets that never block. As raw system calls they do not
// wake the runtime's monitor thread, which would cost an idle node more than the probes themselves.

func sendPacket(fd int, payload []byte, to *unix.RawSockaddrLinklayer) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&payload[0])), uintptr(len(payload)),
		unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(to)), unix.SizeofSockaddrLinklayer)
	if errno != 0 {
		return errno
	}
	return nil
}

// receivePacket reports false if no packet is waiting.
func receivePacket(fd int, buf []byte, from *unix.RawSockaddrLinklayer) (int, bool) {
	size := uint32(unix.SizeofSockaddrLinklayer)
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)),
		unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(from)), uintptr(unsafe.Pointer(&size)))
	return int(n), errno == 0
}

// setTimer cannot fail for a timer that is open.
func setTimer(fd int, after time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(after.Nanoseconds())}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(fd), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

// droppedPackets returns and clears the socket's count.
func droppedPackets(fd int) int {
	var stats unix.TpacketStats
	size := uint32(unsafe.Sizeof(stats))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_PACKET, unix.PACKET_STATISTICS,
		uintptr(unsafe.Pointer(&stats)), uintptr(unsafe.Pointer(&size)), 0) // A failure leaves it 0.
	return int(stats.Drops)
}
