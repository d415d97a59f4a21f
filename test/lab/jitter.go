//go:build linux

package lab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Not every kernel has netem. So the switch diverts frames from each node's port to a veth pair, where a process
// of its own reads them, waits, and sends them out of the port with a mark that lets them pass.

const (
	// jitterVariable makes this program that process. It holds the longest delay, and the arguments name the ports.
	jitterVariable = "LAB_JITTER"
	jitterReady    = "ready\n"
	jitterSummary  = "delayed %d frames, at worst %d ns too long\n"
	delayedMark    = 1
)

// init takes over before the program's own main can read the arguments.
func init() {
	if longest := os.Getenv(jitterVariable); longest != "" {
		if err := runDelayer(longest, os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// Jitter is a fault that lasts until Stop.
type Jitter struct {
	network *Network
	process *Process
}

// Jitter delays each ARP, ICMP and hello frame on its way to a node by a random time up to longest, so a round
// trip between two nodes takes up to twice that. Other faults act first. No node may reboot meanwhile.
func (n *Network) Jitter(t T, longest time.Duration) *Jitter {
	t.Helper()
	fabric := n.lab.fabric
	self, err := os.Executable()
	Must(t, err)
	args := []string{"chrt", "--rr", "10", self} // Busy processors must not add to the delay.
	if err := exec.Command("chrt", "--rr", "10", "true").Run(); err != nil {
		t.Logf("without real-time priority (chrt: %v), busy processors add to the jitter", err)
		args = []string{self}
	}
	var chains strings.Builder
	for _, p := range n.ports(Hosts(n.lab.Nodes...)...) {
		in, out := p.socket+"-in", p.socket+"-out"
		Must(t, fabric.Do(func() error {
			return errors.Join(netlink.LinkAdd(veth(in, fabric, out)),
				sysctl("net/ipv6/conf/"+in+"/disable_ipv6", "1"), sysctl("net/ipv6/conf/"+out+"/disable_ipv6", "1"), linkUp(in), linkUp(out))
		}))
		waitOperational(t, fabric, in)
		args = append(args, p.socket)
		fmt.Fprintf(&chains, `chain %[1]s {
			type filter hook egress device %[1]q priority 0
			meta mark %[2]d accept
			ether saddr %[3]s accept
			ether type { arp, 0x88b5 } fwd to %[4]q
			meta l4proto { icmp, ipv6-icmp } fwd to %[4]q
		}
		`, p.socket, delayedMark, observerMAC, in)
	}
	j := &Jitter{n, fabric.Spawn(t, Command{Args: args, Env: []string{jitterVariable + "=" + longest.String()}})}
	j.process.WaitLog(t, jitterReady)
	fabric.Nft(t, fmt.Sprintf("table netdev jitter_%s {\n%s}", n.Name, &chains))
	return j
}

// Stop ends the fault. It returns how many frames were delayed, and the most that one waited beyond its time.
func (j *Jitter) Stop(t T) (frames int, late time.Duration) {
	t.Helper()
	n := j.network
	n.lab.fabric.Nft(t, "delete table netdev jitter_"+n.Name)
	j.process.Stop(t)
	for _, p := range n.ports(Hosts(n.lab.Nodes...)...) {
		Must(t, n.lab.fabric.Do(func() error { return withLink(p.socket+"-in", netlink.LinkDel) }))
	}
	if _, err := fmt.Sscanf(j.process.Log(), jitterReady+jitterSummary, &frames, &late); err != nil {
		t.Fatalf("the process that delays frames said: %s", j.process.Log())
	}
	return frames, late
}

// delayer is the state of the process that delays frames.
type delayer struct {
	longest time.Duration
	failed  chan error

	mu     sync.Mutex
	frames int
	late   time.Duration
}

// runDelayer delays the ports' frames until SIGTERM.
func runDelayer(longest string, ports []string) (err error) {
	d := &delayer{failed: make(chan error)}
	if d.longest, err = time.ParseDuration(longest); err != nil {
		return err
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM)
	for _, port := range ports {
		if err := d.serve(port); err != nil {
			return fmt.Errorf("%s: %w", port, err)
		}
	}
	fmt.Print(jitterReady)
	select {
	case err := <-d.failed:
		return err
	case <-stop:
	}
	time.Sleep(d.longest) // The last frames are still to leave.
	d.mu.Lock()
	defer d.mu.Unlock()
	fmt.Printf(jitterSummary, d.frames, d.late.Nanoseconds())
	return nil
}

// serve starts to pass on the frames that are diverted from one port.
func (d *delayer) serve(port string) error {
	from, fromErr := net.InterfaceByName(port + "-out")
	to, toErr := net.InterfaceByName(port)
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK, 0)
	if err := errors.Join(fromErr, toErr, err); err != nil {
		return err
	}
	socket, all := os.NewFile(uintptr(fd), port), binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
	go func() {
		buffer := make([]byte, 1<<16)
		for {
			n, err := socket.Read(buffer)
			if err != nil {
				d.failed <- err
				return
			}
			d.sendLater(fd, append([]byte(nil), buffer[:n]...), to.Index)
		}
	}()
	return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, delayedMark),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: from.Index}))
}

func (d *delayer) sendLater(fd int, frame []byte, link int) {
	due := time.Now().Add(rand.N(d.longest))
	time.AfterFunc(time.Until(due), func() {
		if unix.Sendto(fd, frame, 0, &unix.SockaddrLinklayer{Ifindex: link}) != nil {
			return // The cable is out.
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.frames, d.late = d.frames+1, max(d.late, time.Since(due))
	})
}
