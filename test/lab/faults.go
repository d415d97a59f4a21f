//go:build linux

package lab

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Filter adds an nftables rule for the frames that cross the network, such as "ether type arp drop".
// It lasts until Heal, leaves the carrier up, and does not affect WhoHas.
func (n *Network) Filter(t T, rule string) {
	t.Helper()
	n.addRule(t, faultTable, "forward", fmt.Sprintf("iifname { %s } %s", n.sockets(n.lab.hosts...), rule))
}

// A network has a table of rules for what Heal ends, one for Freeze, and one for what lasts.
const (
	faultTable   = "faults"
	freezeTable  = "freeze"
	lastingTable = "lasting"
)

// addRule adds a rule to the switch. A frame passes the hook "prerouting" once and "forward" once for each port
// that it leaves by. The observer's frames pass only "output".
func (n *Network) addRule(t T, table, hook, rule string) {
	t.Helper()
	n.lab.fabric.Nft(t, fmt.Sprintf("table bridge %s_%s {\nchain %s {\ntype filter hook %[3]s priority 0\n%s\n}\n}", table, n.Name, hook, rule))
}

func (n *Network) deleteRules(t T, table string) {
	t.Helper()
	n.lab.fabric.Nft(t, fmt.Sprintf("add table bridge %[1]s_%[2]s\ndelete table bridge %[1]s_%[2]s\n", table, n.Name))
}

// Lose drops a percentage, from 1 to 100, of the network's frames, at random.
func (n *Network) Lose(t T, percent int) {
	t.Helper()
	n.Filter(t, fmt.Sprintf("numgen random mod 100 <= %d drop", percent-1))
}

// Block drops the frames from one host to another, but not those that go the other way.
func (n *Network) Block(t T, from, to *Host) {
	t.Helper()
	n.Filter(t, fmt.Sprintf("iifname { %s } oifname { %s } drop", n.sockets(from), n.sockets(to)))
}

// Partition drops the frames between two groups of hosts. Hosts in neither group still hear both.
func (n *Network) Partition(t T, a, b []*Host) {
	t.Helper()
	n.Filter(t, fmt.Sprintf("iifname { %s } oifname { %s } drop", n.sockets(a...), n.sockets(b...)))
	n.Filter(t, fmt.Sprintf("iifname { %s } oifname { %s } drop", n.sockets(b...), n.sockets(a...)))
}

// Isolate makes the hosts unable to hear each other, like isolated ports of a switch.
func (n *Network) Isolate(t T, hosts ...*Host) {
	t.Helper()
	n.Partition(t, hosts, hosts)
}

// LoseBroadcasts drops the network's broadcasts and multicasts, as storm control does: those on their way to the
// hosts named, or with none, all.
func (n *Network) LoseBroadcasts(t T, to ...*Host) {
	t.Helper()
	if len(to) == 0 {
		to = n.lab.hosts
	}
	n.Filter(t, fmt.Sprintf("oifname { %s } ether daddr & 01:00:00:00:00:00 == 01:00:00:00:00:00 drop", n.sockets(to...)))
}

// resolution matches the frames that find a neighbour's MAC, in each family.
var resolution = []string{"ether type arp", "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert }"}

// DropResolution drops ARP and neighbour discovery between the hosts, and lets all else pass.
func (n *Network) DropResolution(t T, hosts ...*Host) {
	t.Helper()
	for _, kind := range resolution {
		n.Filter(t, fmt.Sprintf("iifname { %s } oifname { %[1]s } %s drop", n.sockets(hosts...), kind))
	}
}

// Deafen lets the hosts send but not receive. They do not hear WhoHas either: ask Lab.Holders what they hold.
func (n *Network) Deafen(t T, hosts ...*Host) {
	t.Helper()
	n.addRule(t, faultTable, "postrouting", fmt.Sprintf("oifname { %s } drop", n.sockets(hosts...)))
}

// Police drops what each node's port sends beyond so many ARP frames a second, and beyond as many neighbour
// solicitations and advertisements. Answers to WhoHas do not count.
func (n *Network) Police(t T, perSecond int) {
	t.Helper()
	var rules []string
	for _, node := range n.lab.Nodes {
		for _, kind := range resolution {
			rules = append(rules, fmt.Sprintf("iifname { %s } ether daddr != %s %s limit rate over %d/second burst %[4]d packets drop",
				n.sockets(node.Host), observerMAC, kind, perSecond))
		}
	}
	n.addRule(t, faultTable, "prerouting", strings.Join(rules, "\n"))
}

// Heal ends all of the network's faults above.
func (n *Network) Heal(t T) {
	t.Helper()
	n.deleteRules(t, faultTable)
}

// Freeze stops the switch from forwarding until Thaw. Every port keeps its carrier, and no node hears WhoHas.
func (n *Network) Freeze(t T) {
	t.Helper()
	others := slices.DeleteFunc(slices.Clone(n.lab.hosts), func(h *Host) bool { return h == n.lab.Router })
	n.addRule(t, freezeTable, "postrouting", fmt.Sprintf("oifname { %s } drop\noifname { %s } ether saddr != %s drop",
		n.sockets(others...), n.sockets(n.lab.Router), observerMAC))
}

// Thaw undoes Freeze, and leaves other faults in place.
func (n *Network) Thaw(t T) {
	t.Helper()
	n.deleteRules(t, freezeTable)
}

// Stall pauses a node's whole machine for a moment, as a hypervisor may: its agent stands still, and the frames to
// and from it are lost. The kernel ends the loss, within a tick of the time given, however busy the processors are.
func (n *Node) Stall(t T, period time.Duration) {
	t.Helper()
	const tick = 4 * time.Millisecond // The kernel rounds a timeout down, at 250 ticks a second to a multiple of this.
	table := "bridge stall_" + n.socket
	if !n.canStall {
		n.canStall = true
		n.lab.fabric.Nft(t, fmt.Sprintf(`table %s {
			set ports { type ifname; flags timeout; }
			chain forward { type filter hook forward priority 0; iifname @ports drop; oifname @ports drop; }
		}`, table))
	}
	n.Purelb.Signal(t, syscall.SIGSTOP)
	n.lab.fabric.Nft(t, fmt.Sprintf("add element %s ports { %q timeout %dms }", table, n.socket, (period+tick-time.Millisecond).Milliseconds()))
	time.Sleep(period)
	n.Purelb.Resume(t)
}

// Reboot takes the carrier from every port at once. It then gives it back to the hosts named, one after each
// pause, and after one more pause to all the rest.
func (n *Network) Reboot(t T, pause time.Duration, first ...*Host) {
	t.Helper()
	n.Freeze(t) // A real switch stops all its ports in the same instant.
	for _, p := range n.ports(n.lab.hosts...) {
		p.CableOut(t)
	}
	n.Thaw(t)
	for _, h := range first {
		time.Sleep(pause)
		n.ports(h)[0].CableIn(t)
	}
	time.Sleep(pause)
	for _, p := range n.ports(n.lab.hosts...) {
		p.CableIn(t)
	}
}

// AddBareNetwork is AddNetwork for a segment without a gateway: its hosts never hear the router.
func (l *Lab) AddBareNetwork(t T, name, subnet4, subnet6 string) *Network {
	t.Helper()
	n := l.AddNetwork(t, name, subnet4, subnet6)
	n.addRule(t, lastingTable, "forward", fmt.Sprintf("iifname { %s } drop", n.sockets(l.Router)))
	return n
}

// DropEcho gives the host a firewall that drops pings, until OpenFirewall or its next boot.
func (h *Host) DropEcho(t T) {
	t.Helper()
	h.Nft(t, `table inet lab_firewall { chain echo {
		type filter hook input priority 0
		icmp type echo-request drop
		icmpv6 type echo-request drop
	}; }`)
}

// DropQuestionsFor gives the host a firewall that drops ARP requests and neighbour solicitations for the
// addresses, until OpenFirewall or its next boot.
func (h *Host) DropQuestionsFor(t T, addrs ...netip.Addr) {
	t.Helper()
	var arp, nd []string
	for _, addr := range addrs {
		if addr.Is4() {
			arp = append(arp, fmt.Sprintf("arp daddr ip %s drop", addr))
		} else {
			nd = append(nd, fmt.Sprintf("icmpv6 type nd-neighbor-solicit @th,64,128 0x%x drop", addr.AsSlice()))
		}
	}
	const table = "table %s lab_firewall { chain questions {\ntype filter hook input priority 0\n%s\n}; }\n"
	h.Nft(t, fmt.Sprintf(table, "arp", strings.Join(arp, "\n"))+fmt.Sprintf(table, "inet", strings.Join(nd, "\n")))
}

// OpenFirewall undoes DropEcho and DropQuestionsFor.
func (h *Host) OpenFirewall(t T) {
	t.Helper()
	const remove = "add table %[1]s lab_firewall\ndelete table %[1]s lab_firewall\n"
	h.Nft(t, fmt.Sprintf(remove, "arp")+fmt.Sprintf(remove, "inet"))
}

func (n *Network) ports(hosts ...*Host) []*Port {
	return slices.DeleteFunc(slices.Clone(n.lab.ports), func(p *Port) bool { return p.network != n || !slices.Contains(hosts, p.host) })
}

func (n *Network) sockets(hosts ...*Host) string {
	var names []string
	for _, p := range n.ports(hosts...) {
		names = append(names, strconv.Quote(p.socket))
	}
	return strings.Join(names, ", ")
}

// Hosts returns the hosts of some nodes, for Partition and Isolate.
func Hosts(nodes ...*Node) []*Host {
	var hosts []*Host
	for _, n := range nodes {
		hosts = append(hosts, n.Host)
	}
	return hosts
}
