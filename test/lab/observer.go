//go:build linux

package lab

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// observerMAC is that of every bridge. WhoHas asks from there, so that it teaches no client anything.
var observerMAC = net.HardwareAddr{2, 0, 0, 0xff, 0, 3}

// WhoHas asks for addr by broadcast ARP or multicast NS, and returns the sorted names of the hosts that answer.
func (n *Network) WhoHas(t T, addr netip.Addr) []string {
	t.Helper()
	return n.WhoHasEach(t, addr)[addr]
}

// WhoHasEach is WhoHas for many addresses at once. Those that nobody answers for are left out.
func (n *Network) WhoHasEach(t T, addrs ...netip.Addr) map[netip.Addr][]string {
	t.Helper()
	frames := n.ask(t, addrs)
	asked := map[netip.Addr]bool{}
	for _, addr := range addrs {
		asked[addr] = true
	}
	hosts := map[netip.Addr][]string{}
	for _, f := range frames {
		addr := f.Target
		if f.Kind == ARPReply {
			addr = f.Sender
		}
		// The observer also gets advertisements that it did not ask for, of hosts' link-local addresses.
		if asked[addr] && f.toObserver() && (f.Kind == ARPReply || f.Solicited) && !slices.Contains(hosts[addr], f.From) {
			hosts[addr] = append(hosts[addr], f.From)
			slices.Sort(hosts[addr])
		}
	}
	return hosts
}

// ask sends a question for each address, and returns what the observer has heard once every answer is in.
//
// A busy kernel may put off its answers, but each processor takes its packets in order. So the questions leave from
// one processor, and the last is for the router, which always answers.
func (n *Network) ask(t T, addrs []netip.Addr) (frames []Frame) {
	t.Helper()
	c := n.lab.fabric.capture(t, n.Name)
	defer c.socket.Close()
	from, _ := n.addresses(3)
	last := func(f Frame) bool { return f.toObserver() && f.Kind == ARPReply && f.Target.IsUnspecified() }
	Must(t, onSpareThread(func() error {
		if err := bindToProcessor(); err != nil {
			return err
		}
		send := func(frame []byte, err error) error {
			if err == nil {
				_, err = c.socket.Write(frame)
			}
			return err
		}
		for i, addr := range addrs {
			if err := send(question(addr, from)); err != nil {
				return err
			}
			if i%50 == 49 {
				time.Sleep(time.Millisecond) // Keeps the kernel's queues from overflowing.
			}
		}
		for start := time.Now(); time.Since(start) < Patience; {
			if err := send(arpRequest(n.Gateway.MAC, n.Gateway.IPv4, netip.IPv4Unspecified())); err != nil {
				return err
			}
			time.Sleep(10 * time.Millisecond)
			frames = c.Frames()
			if slices.ContainsFunc(frames, last) {
				return nil
			}
		}
		return fmt.Errorf("the router does not answer on %s", n.Name)
	}))
	return frames
}

// bindToProcessor keeps the calling thread on the first processor that it may use.
func bindToProcessor() error {
	var allowed, first unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	first.Set(cpu)
	return unix.SchedSetaffinity(0, &first)
}

func (f Frame) toObserver() bool { return bytes.Equal(f.Destination, observerMAC) }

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

// Holders returns the names of the nodes that have each address on a link. Unlike WhoHas it sends nothing, so it
// sees through any fault, and no agent takes it for a client that is asking.
func (l *Lab) Holders(t T, addrs ...netip.Addr) map[netip.Addr][]string {
	t.Helper()
	holders := map[netip.Addr][]string{}
	for _, n := range l.Nodes {
		has := n.Addresses(t)
		for _, addr := range addrs {
			if _, ok := has[addr]; ok && !n.off {
				holders[addr] = append(holders[addr], n.Name)
			}
		}
	}
	return holders
}

// WaitHolder waits until exactly one node answers for addr, and it is not one of those given.
func (l *Lab) WaitHolder(t T, addr netip.Addr, not ...*Node) (holder *Node) {
	t.Helper()
	Eventually(t, "one node to answer for "+addr.String(), func() (err error) {
		holder, err = l.Holder(t, addr)
		if slices.Contains(not, holder) {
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
