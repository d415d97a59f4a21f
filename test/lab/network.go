//go:build linux

package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Network is one Ethernet segment. The router is host number 1 on each.
type Network struct {
	Name             string
	Subnet4, Subnet6 netip.Prefix
	// Gateway is the router's port on this network.
	Gateway *Port

	lab *Lab
}

// Port is a host's interface, with the cable that joins it to a network.
type Port struct {
	// Interface is its name on the host.
	Interface             string
	MAC                   net.HardwareAddr
	IPv4, IPv6, LinkLocal netip.Addr

	host    *Host
	network *Network
	socket  string // the cable's other end, on the bridge
}

// AddNetwork adds a network, with a name of at most 15 characters, and attaches the router to it.
func (l *Lab) AddNetwork(t T, name, subnet4, subnet6 string) *Network {
	t.Helper()
	n := &Network{Name: name, lab: l, Subnet4: netip.MustParsePrefix(subnet4), Subnet6: netip.MustParsePrefix(subnet6)}
	l.networks = append(l.networks, n)
	Must(t, l.fabric.Do(func() error {
		bridge := &netlink.Bridge{
			LinkAttrs:         netlink.LinkAttrs{Name: name, HardwareAddr: observerMAC, TxQLen: -1},
			MulticastSnooping: new(false),
		}
		// The observer sends nothing unasked: an agent would take any frame for a sign that its link works.
		return errors.Join(netlink.LinkAdd(bridge), sysctl("net/ipv6/conf/"+name+"/router_solicitations", "0"),
			bringUp(name, netip.PrefixFrom(linkLocal(observerMAC), 64)))
	}))
	n.Gateway = n.Attach(t, l.Router, 1)
	return n
}

// AddRemoteClient adds a host, 10.0.0.100 and 2001:db8:ff::100, that reaches the LAN through the router.
func (l *Lab) AddRemoteClient(t T) *Host {
	t.Helper()
	return l.AddNetwork(t, "wan", "10.0.0.0/24", "2001:db8:ff::/64").AddHost(t, "remote-client", 100)
}

// AddHost adds a host whose addresses end in number, with default routes through the router.
func (n *Network) AddHost(t T, name string, number int) *Host {
	t.Helper()
	h := n.lab.NewHost(t, name)
	n.Attach(t, h, number)
	h.atBoot(t, func(t T) { h.routeDefault(t, n.Gateway.IPv4, n.Gateway.IPv6) })
	return h
}

// Attach gives a host its next interface, on this network, with addresses that end in number (1 to 254).
func (n *Network) Attach(t T, h *Host, number int) *Port {
	t.Helper()
	l := n.lab
	mac := net.HardwareAddr{2, 0, 0, byte(slices.Index(l.networks, n)), byte(len(h.Ports)), byte(number)}
	p := &Port{Interface: fmt.Sprintf("eth%d", len(h.Ports)), MAC: mac, LinkLocal: linkLocal(mac), host: h, network: n}
	p.IPv4, p.IPv6 = n.addresses(number)
	l.mu.Lock()
	p.socket = fmt.Sprintf("port%d", len(l.ports))
	l.ports = append(l.ports, p)
	l.mu.Unlock()
	h.Ports = append(h.Ports, p)
	h.Port = h.Ports[0]
	h.atBoot(t, p.create)
	return p
}

// addresses returns those of a host number, which read alike in both families: .11 and ::11.
func (n *Network) addresses(number int) (v4, v6 netip.Addr) {
	b := n.Subnet4.Addr().As4()
	b[3] += byte(number)
	return netip.AddrFrom4(b), netip.MustParseAddr(n.Subnet6.Addr().String() + strconv.Itoa(number))
}

func linkLocal(m net.HardwareAddr) netip.Addr {
	return netip.AddrFrom16([16]byte{0xfe, 0x80, 8: m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]})
}

// Replug removes the interface and makes it again, as when a driver is reloaded. It has a new index, and only
// the lab's addresses. Routes through it are gone.
func (p *Port) Replug(t T) {
	t.Helper()
	p.remove(t)
	p.create(t)
}

func (p *Port) create(t T) {
	t.Helper()
	fabric := p.host.lab.fabric
	Must(t, fabric.Do(func() error {
		bridge, err := netlink.LinkByName(p.network.Name)
		if err != nil {
			return err
		}
		socket := veth(p.socket, p.host, p.Interface)
		socket.PeerHardwareAddr, socket.MasterIndex = p.MAC, bridge.Attrs().Index
		return errors.Join(netlink.LinkAdd(socket), sysctl("net/ipv6/conf/"+p.socket+"/disable_ipv6", "1"), linkUp(p.socket))
	}))
	Must(t, p.host.Do(func() error {
		return bringUp(p.Interface, netip.PrefixFrom(p.IPv4, p.network.Subnet4.Bits()),
			netip.PrefixFrom(p.IPv6, p.network.Subnet6.Bits()), netip.PrefixFrom(p.LinkLocal, 64))
	}))
	waitOperational(t, p.host, p.Interface)
	waitOperational(t, fabric, p.socket)
}

func (p *Port) remove(t T) {
	t.Helper()
	Must(t, p.host.lab.fabric.Do(func() error { return withLink(p.socket, netlink.LinkDel) }))
}

// CableOut takes the carrier away from the interface.
func (p *Port) CableOut(t T) {
	t.Helper()
	Must(t, p.host.lab.fabric.Do(func() error { return withLink(p.socket, netlink.LinkSetDown) }))
}

// CableIn undoes CableOut.
func (p *Port) CableIn(t T) {
	t.Helper()
	Must(t, p.host.lab.fabric.Do(func() error { return linkUp(p.socket) }))
	waitOperational(t, p.host.lab.fabric, p.socket)
}

// veth describes a pair of links whose other end is in the host peer.
func veth(name string, peer *Host, peerName string) *netlink.Veth {
	link := netlink.NewVeth(netlink.NewLinkAttrs())
	link.Name, link.PeerName, link.PeerNamespace = name, peerName, netlink.NsFd(peer.namespaces["net"].Fd())
	return link
}

// waitOperational waits until the kernel has acted on a link's carrier; until then frames are dropped.
func waitOperational(t T, h *Host, name string) {
	t.Helper()
	Eventually(t, name+" of "+h.Name+" to come up", func() error {
		return h.Do(func() error {
			return withLink(name, func(link netlink.Link) error {
				if state := link.Attrs().OperState; state != netlink.OperUp {
					return fmt.Errorf("it is %v", state)
				}
				return nil
			})
		})
	})
}

// bringUp sets a link up with addresses that are usable at once. Duplicate address detection stays on for others.
func bringUp(name string, prefixes ...netip.Prefix) error {
	return withLink(name, func(link netlink.Link) error {
		err := sysctl("net/ipv6/conf/"+name+"/keep_addr_on_down", "1")
		for _, p := range prefixes {
			addr := &netlink.Addr{IPNet: ipNet(p)}
			if p.Addr().Is6() {
				addr.Flags = unix.IFA_F_NODAD
			}
			err = errors.Join(err, netlink.AddrAdd(link, addr))
		}
		return errors.Join(err, netlink.LinkSetUp(link))
	})
}

func linkUp(name string) error { return withLink(name, netlink.LinkSetUp) }

func withLink(name string, fn func(netlink.Link) error) error {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = fn(link)
	}
	if err != nil {
		return fmt.Errorf("link %s: %w", name, err)
	}
	return nil
}

func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

// Route adds or replaces a route of the host.
func (h *Host) Route(t T, to netip.Prefix, via netip.Addr) {
	t.Helper()
	Must(t, h.Do(func() error { return netlink.RouteReplace(&netlink.Route{Dst: ipNet(to), Gw: via.AsSlice()}) }))
}

func (h *Host) routeDefault(t T, via4, via6 netip.Addr) {
	t.Helper()
	h.Route(t, netip.PrefixFrom(netip.IPv4Unspecified(), 0), via4)
	h.Route(t, netip.PrefixFrom(netip.IPv6Unspecified(), 0), via6)
}

// Nft loads nftables rules on the host.
func (h *Host) Nft(t T, rules string) {
	t.Helper()
	h.Exec(t, Command{Args: []string{"nft", "-f", "-"}, Stdin: rules}).OK(t)
}
