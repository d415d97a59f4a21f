package announcer

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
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
	sockets []socket
	// arp is the descriptor of the socket for ARP, which also sends every frame. alarm is that of a timer of the kernel's.
	arp, alarm int
	// files own the descriptors, and tell us when one is readable. We do the reading ourselves.
	files       []*os.File
	ip          ipSockets
	overhearing bool
	echoes      uint16
	readable    wake.Signal
	buf         [1280]byte
}

type socket struct {
	fd    int
	parse func([]byte, *ether.Packet) bool
}

// OpenWire opens the packet sockets, which needs CAP_NET_RAW.
func OpenWire() (*Wire, error) {
	w := &Wire{readable: wake.NewSignal()}
	return w.unlessFailed(
		w.ip.open(),
		w.openAlarm(),
		w.openSocket(etherTypeIPv4, ipv4Filter, parseIPv4),
		w.openSocket(etherTypeIPv6, ipv6Filter, parseIPv6),
		w.openSocket(etherTypeARP, arpFilter, parseARP),
		w.openSocket(etherTypeHello, everything, parseHello),
	)
}

// unlessFailed returns w if every step of opening it succeeded. Otherwise it closes w, and returns the first error.
func (w *Wire) unlessFailed(steps ...error) (*Wire, error) {
	err := cmp.Or(steps...)
	if err == nil {
		return w, nil
	}
	w.Close()
	if errors.Is(err, unix.EPERM) {
		err = missingCapability("NET_RAW")
	}
	return nil, fmt.Errorf("open a packet socket: %w", err)
}

func (w *Wire) openSocket(etherType uint16, filter []bpf.Instruction, parse func([]byte, *ether.Packet) bool) error {
	// Protocol 0 receives nothing until the filter is in place.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	w.sockets = append(w.sockets, socket{fd, parse})
	if etherType == etherTypeARP {
		w.arp = fd
	}
	enlargeBuffer(fd)
	// A burst of announcements counts against the send buffer until it has left.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 2<<20)
	return cmp.Or(AttachFilter(fd, filter), unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: networkOrder(etherType)}), w.wakeFor(fd))
}

func (w *Wire) openAlarm() (err error) {
	w.alarm, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return err
	}
	return w.wakeFor(w.alarm)
}

// wakeFor has [Wire.Readable] receive a value whenever fd is readable, until [Wire.Close] closes fd.
func (w *Wire) wakeFor(fd int) error {
	file := os.NewFile(uintptr(fd), "wire")
	w.files = append(w.files, file)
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

// networkOrder converts between the host's byte order and the network's, in either direction.
func networkOrder(v uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, v))
}

// Close releases the sockets.
func (w *Wire) Close() {
	for _, file := range w.files {
		_ = file.Close()
	}
	_ = unix.Close(w.ip.v4)
	_ = unix.Close(w.ip.v6)
}

// Overhear sets whether [Wire.Receive] also passes on other hosts' ordinary ARP requests.
func (w *Wire) Overhear(on bool) error {
	if on == w.overhearing {
		return nil
	}
	w.overhearing = on
	if on {
		return AttachFilter(w.arp, everything)
	}
	return AttachFilter(w.arp, arpFilter)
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

// WakeAfter has [Wire.Readable] receive a value after some time, in place of any earlier request. A timer
// of Go's would wake several of the runtime's threads each time, and could be a millisecond late.
func (w *Wire) WakeAfter(d time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(max(d, 1).Nanoseconds())}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(w.alarm), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0) // An open timer cannot fail.
}

// Dropped returns how many packets the kernel has thrown away since the last
// call because we did not read them in time.
func (w *Wire) Dropped() (count int) {
	for _, s := range w.sockets {
		var stats unix.TpacketStats
		size := uint32(unsafe.Sizeof(stats))
		_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(s.fd), unix.SOL_PACKET, unix.PACKET_STATISTICS,
			uintptr(unsafe.Pointer(&stats)), uintptr(unsafe.Pointer(&size)), 0) // A failure leaves stats at 0.
		count += int(stats.Drops)
	}
	return count
}
