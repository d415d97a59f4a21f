//go:build linux

package lab

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// observerMAC is that of every bridge. WhoHas asks from there, so that it teaches no client anything.
var observerMAC = net.HardwareAddr{2, 0, 0, 0xff, 0, 3}

// Capture collects the ARP and neighbour discovery frames of one interface, in both directions.
type Capture struct {
	lab    *Lab
	socket *os.File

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
	Must(t, h.Do(func() error { return withLink(name, c.open) }))
	go c.receive()
	return c
}

func (c *Capture) open(link netlink.Link) error {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	c.socket = os.NewFile(uintptr(fd), "packet")
	const bufferSize = 16 << 20
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, bufferSize) != nil { // Only root may.
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, bufferSize)
	}
	all := binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
	return errors.Join(err,
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: link.Attrs().Index}))
}

func (c *Capture) receive() {
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return
	}
	buf, control := make([]byte, 256), make([]byte, 64)
	_ = raw.Read(func(fd uintptr) bool { // It returns when the socket is closed.
		for {
			n, _, _, _, err := unix.Recvmsg(int(fd), buf, control, 0)
			if err != nil {
				return false
			}
			f, ok := decodeFrame(buf[:n])
			var stamp unix.Timespec
			if _, err := binary.Decode(control[unix.CmsgLen(0):], binary.NativeEndian, &stamp); ok && err == nil {
				f.Time, f.From = time.Unix(stamp.Unix()), c.lab.owner(f.Source)
				c.mu.Lock()
				c.frames = append(c.frames, f)
				c.mu.Unlock()
			}
		}
	})
}

// Frames returns what has been captured so far.
func (c *Capture) Frames() []Frame {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.frames)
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

// WhoHas asks for addr by broadcast ARP or multicast NS, and returns the sorted names of the hosts that answer.
func (n *Network) WhoHas(t T, addr netip.Addr) []string {
	t.Helper()
	return n.WhoHasEach(t, addr)[addr]
}

// WhoHasEach is WhoHas for many addresses at once. Those that nobody answers for are left out.
func (n *Network) WhoHasEach(t T, addrs ...netip.Addr) map[netip.Addr][]string {
	t.Helper()
	c := n.lab.fabric.capture(t, n.Name)
	defer c.socket.Close()
	from, _ := n.addresses(3)
	asked := map[netip.Addr]bool{}
	for i, addr := range addrs {
		asked[addr] = true
		frame, err := question(addr, from)
		Must(t, err)
		_, err = c.socket.Write(frame)
		Must(t, err)
		if i%50 == 49 {
			time.Sleep(time.Millisecond) // Keeps the kernel's queues from overflowing.
		}
	}
	c.settle()
	hosts := map[netip.Addr][]string{}
	for _, f := range c.Frames() {
		addr := f.Target
		if f.Kind == ARPReply {
			addr = f.Sender
		}
		// The observer also gets advertisements that it did not ask for, of hosts' link-local addresses.
		if asked[addr] && bytes.Equal(f.Destination, observerMAC) && (f.Kind == ARPReply || f.Solicited) && !slices.Contains(hosts[addr], f.From) {
			hosts[addr] = append(hosts[addr], f.From)
			slices.Sort(hosts[addr])
		}
	}
	return hosts
}

// settle waits until the answers are in. Kernels answer within the call that sends the question, or just after
// it, so this is mostly a wait for the capture's own goroutine.
func (c *Capture) settle() {
	for {
		time.Sleep(10 * time.Millisecond)
		queued := 0
		if raw, err := c.socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { queued, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) })
		}
		if queued == 0 {
			return
		}
	}
}

// Holder returns the one node that answers for addr, on the network whose subnet holds it, or else on the LAN.
// It is an error if nobody, several, or another host answers.
func (l *Lab) Holder(t T, addr netip.Addr) (*Node, error) {
	t.Helper()
	network := l.LAN
	for _, n := range l.networks {
		if n.Subnet4.Contains(addr) || n.Subnet6.Contains(addr) {
			network = n
		}
	}
	hosts := network.WhoHas(t, addr)
	if len(hosts) != 1 || l.Node(hosts[0]) == nil {
		return nil, fmt.Errorf("%s is answered by %q", addr, hosts)
	}
	return l.Node(hosts[0]), nil
}

// WaitHolder waits until exactly one node answers for addr, and it is not one of those given.
func (l *Lab) WaitHolder(t T, addr netip.Addr, not ...*Node) (holder *Node) {
	t.Helper()
	Eventually(t, "one node to answer for "+addr.String(), func() (err error) {
		if holder, err = l.Holder(t, addr); slices.Contains(not, holder) {
			return fmt.Errorf("%s still does", holder.Name)
		}
		return err
	})
	return holder
}

// WaitUnanswered waits until nobody on the network answers for addr.
func (n *Network) WaitUnanswered(t T, addr netip.Addr) {
	t.Helper()
	Eventually(t, "nobody to answer for "+addr.String(), func() error {
		if hosts := n.WhoHas(t, addr); len(hosts) > 0 {
			return fmt.Errorf("%q still do", hosts)
		}
		return nil
	})
}
