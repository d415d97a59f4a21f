//go:build linux

package lab

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Capture collects the ARP and neighbour discovery frames of one interface, in both directions.
type Capture struct {
	lab    *Lab
	socket *os.File
	raw    syscall.RawConn
	// ignored is the index of a link whose frames are left out, or 0.
	ignored int

	mu     sync.Mutex
	frames []Frame
}

// Capture starts a capture that lasts until t ends. A port sees broadcasts, multicasts and its own unicasts.
func (p *Port) Capture(t T) *Capture {
	t.Helper()
	c := p.host.capture(t, p.Interface)
	t.Cleanup(func() { c.socket.Close() })
	return c
}

func (h *Host) capture(t T, name string) *Capture {
	t.Helper()
	c := &Capture{lab: h.lab}
	Must(t, h.Do(func() error {
		return withLink(name, func(link netlink.Link) error { return c.open(link.Attrs().Index) })
	}))
	go c.receive()
	return c
}

// open listens on the link with that index. With 0, it takes what arrives on any link, and nothing that leaves.
func (c *Capture) open(index int) error {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	c.socket = os.NewFile(uintptr(fd), "packet")
	c.raw, err = c.socket.SyscallConn()
	if err != nil {
		return err
	}
	const bufferSize = 16 << 20
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, bufferSize) != nil { // Only root may.
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, bufferSize)
	}
	if index == 0 {
		err = errors.Join(err, unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1))
	}
	all := binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
	return errors.Join(err,
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: index}))
}

// drain stores the frames that wait in the socket. The lock covers the reads too, so that none is ever in between.
func (c *Capture) drain(fd uintptr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	buf, control := make([]byte, 256), make([]byte, 64)
	for {
		n, _, _, from, err := unix.Recvmsg(int(fd), buf, control, 0)
		if err != nil {
			return
		}
		if link, ok := from.(*unix.SockaddrLinklayer); ok && link.Ifindex == c.ignored {
			continue
		}
		f, ok := decodeFrame(buf[:n])
		var stamp unix.Timespec
		if _, err := binary.Decode(control[unix.CmsgLen(0):], binary.NativeEndian, &stamp); ok && err == nil {
			f.Time, f.From = time.Unix(stamp.Unix()), c.lab.owner(f.Source)
			c.frames = append(c.frames, f)
		}
	}
}

// receive keeps the socket from overflowing, until it is closed.
func (c *Capture) receive() {
	_ = c.raw.Read(func(fd uintptr) bool {
		c.drain(fd)
		return false
	})
}

// Frames returns every frame that has reached the interface so far.
func (c *Capture) Frames() []Frame { return c.framesFrom(0) }

func (c *Capture) framesFrom(first int) []Frame {
	_ = c.raw.Control(c.drain) // It fails once the socket is closed.
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.frames[first:])
}

// Announcements returns the frames so far that announce addr.
func (c *Capture) Announcements(addr netip.Addr) []Frame {
	return slices.DeleteFunc(c.Frames(), func(f Frame) bool { return !f.Announces(addr) })
}

// SetMAC changes the interface's MAC, in a way that lets WhoHas and captures still name its host.
func (p *Port) SetMAC(t T, mac net.HardwareAddr) {
	t.Helper()
	Must(t, p.host.Do(func() error {
		return withLink(p.Interface, func(link netlink.Link) error { return netlink.LinkSetHardwareAddr(link, mac) })
	}))
	p.host.lab.mu.Lock()
	defer p.host.lab.mu.Unlock()
	p.MAC = mac
}

func (l *Lab) owner(mac net.HardwareAddr) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.ports {
		if bytes.Equal(p.MAC, mac) {
			return p.host.Name
		}
	}
	return mac.String()
}
