package announcer

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"purelb/internal/base"
)

// IPVSLink is where kube-proxy, in IPVS mode, puts every Service's address.
const IPVSLink = "kube-ipvs0"

// Check examines the settings of the links that carry local addresses, which are among ls, and of those
// that lead to routers which send us traffic. Each link gets at most one problem, with its name as the Field
// and a fix that mends all of it.
func (ls Links) Check(chosen Links, routers []netip.Addr) []base.Problem {
	var found []base.Problem
	for i := range ls {
		c := linkCheck{all: ls, Link: &ls[i]}
		asChosen := chosen.Named(c.Name)
		if asChosen != nil {
			c.checkARP()
			c.checkForwarding()
		}
		if asChosen != nil && !asChosen.RoutesReplies || slices.ContainsFunc(routers, c.inSubnet) {
			c.checkReversePath()
		}
		if len(c.faults) > 0 {
			found = append(found, base.Problem{
				Field:   c.Name,
				Message: strings.Join(c.faults, "; "),
				Fix:     "run `sysctl -w " + strings.Join(c.settings, " ") + "`, and keep those settings in /etc/sysctl.d" + c.alternative,
			})
		}
	}
	return found
}

// linkCheck collects what is wrong on one link, and the settings that mend it.
type linkCheck struct {
	*Link
	all              Links
	faults, settings []string
	alternative      string
}

// fault adds a message and its fix. Each setting is an IPv4 one, as NAME=VALUE. It is given for "all" and for the link, since the greater counts.
func (c *linkCheck) fault(message string, settings ...string) {
	c.faults = append(c.faults, message)
	for _, setting := range settings {
		c.set("net/ipv4/conf/all/"+setting, "net/ipv4/conf/"+c.Name+"/"+setting)
	}
}

func (c *linkCheck) set(settings ...string) {
	for _, setting := range settings {
		if !slices.Contains(c.settings, setting) {
			c.settings = append(c.settings, setting)
		}
	}
}

func (c *linkCheck) checkARP() {
	ignore, ipvs := ipv4Setting(c.Name, "arp_ignore"), c.all.Named(IPVSLink) != nil
	switch otherLink, subnet := c.linkInSameSubnet(); {
	case ignore == 2 || ignore == 8:
		c.fault(fmt.Sprintf("arp_ignore is %d on %s, so clients get no ARP reply for a /32 service address", ignore, c.Name), "arp_ignore=1")
	case c.all.AnswersForAll(c.Link):
		c.fault(fmt.Sprintf("%s has every service address and arp_ignore is %d on %s, so every node answers ARP for them", IPVSLink, ignore, c.Name), "arp_ignore=1")
	case ignore != 1 && otherLink != "":
		c.fault(fmt.Sprintf("%s and %s are both in %s and arp_ignore is %d, so a service address gets ARP replies from two MACs", c.Name, otherLink, subnet, ignore),
			"arp_ignore=1", "arp_announce=2")
	}
	if ipvs && ipv4Setting(c.Name, "arp_announce") != 2 {
		c.fault(fmt.Sprintf("%s has every service address and arp_announce is not 2 on %s, so this node's ARP requests can draw their traffic", IPVSLink, c.Name), "arp_announce=2")
		c.alternative = "; with strictARP: true, kube-proxy sets arp_ignore and arp_announce for all interfaces itself"
	}
	if ipv4Setting(c.Name, "arp_filter") != 0 && c.routedElsewhere() {
		c.fault(fmt.Sprintf("arp_filter is on and the route to the subnet of %s leaves by another interface, so clients there get no ARP reply", c.Name), "arp_filter=0")
	}
}

// checkForwarding looks only at the families in which the link has an address of ours.
func (c *linkCheck) checkForwarding() {
	has := func(is4 bool) bool {
		return slices.ContainsFunc(c.Addresses, func(x Address) bool { return x.Ours && !x.Prefix.Addr().IsLoopback() && x.Prefix.Addr().Is4() == is4 })
	}
	if has(true) && readSetting("ipv4", c.Name, "forwarding") == "0" {
		c.fault(fmt.Sprintf("IPv4 forwarding is off on %s, so no packet from there reaches a pod", c.Name), "forwarding=1")
	}
	if has(false) && readSetting("ipv6", "all", "forwarding") == "0" {
		c.fault("IPv6 forwarding is off, so no packet for an IPv6 service address reaches a pod")
		if readSetting("ipv6", c.Name, "accept_ra") == "1" { // With 1, a node that forwards ignores router advertisements, and loses its route.
			c.set("net/ipv6/conf/" + c.Name + "/accept_ra=2")
		}
		c.set("net/ipv6/conf/all/forwarding=1")
	}
}

// checkReversePath finds strict filtering on a link by which replies do not leave.
func (c *linkCheck) checkReversePath() {
	if ipv4Setting(c.Name, "rp_filter") != 1 {
		return
	}
	defaultElsewhere := !c.Default && slices.ContainsFunc(c.all, func(l Link) bool { return l.Default })
	switch {
	case c.routedElsewhere():
		c.fault(fmt.Sprintf("rp_filter is 1 on %s and the route to its subnet leaves by another interface, so the kernel drops its clients' packets", c.Name))
	case defaultElsewhere && (slices.ContainsFunc(c.Gateways, netip.Addr.Is4) || hasFilteredPackets()):
		// Without a gateway or any drop, all clients may well be on the link itself.
		c.fault(fmt.Sprintf("rp_filter is 1 on %s and the default route leaves by another interface, so the kernel drops the packets of clients behind a router there", c.Name))
	default:
		return
	}
	c.set("net/ipv4/conf/" + c.Name + "/rp_filter=2")
}

func hasFilteredPackets() bool {
	self, err := procfs.Self()
	if err != nil {
		return false
	}
	counters, err := self.Netstat()
	return err == nil && counters.IPReversePathFilter != nil && *counters.IPReversePathFilter > 0
}

// ownIPv4 returns the node's own IPv4 address in each subnet of the link.
func (l *Link) ownIPv4() []netip.Prefix {
	return slices.DeleteFunc(l.Own(func(netip.Addr) bool { return false }), func(p netip.Prefix) bool { return p.Addr().Is6() })
}

func (c *linkCheck) inSubnet(addr netip.Addr) bool {
	return slices.ContainsFunc(c.ownIPv4(), func(p netip.Prefix) bool { return p.Contains(addr) })
}

// linkInSameSubnet names another link in one of the link's IPv4 subnets. It would answer for the link's addresses with its own MAC.
func (c *linkCheck) linkInSameSubnet() (name string, subnet netip.Prefix) {
	for _, own := range c.ownIPv4() {
		for _, other := range c.all {
			if other.Index != c.Index && other.Neighbours && slices.ContainsFunc(other.ownIPv4(), own.Overlaps) {
				return other.Name, own.Masked()
			}
		}
	}
	return "", netip.Prefix{}
}

// routedElsewhere reports whether the node reaches a neighbour on the link through another link.
func (c *linkCheck) routedElsewhere() bool {
	hasAddress := func(addr netip.Addr) func(Link) bool {
		return func(l Link) bool {
			return slices.ContainsFunc(l.Addresses, func(x Address) bool { return x.Prefix.Addr() == addr })
		}
	}
	for _, own := range c.ownIPv4() {
		neighbour := own.Masked().Addr().Next()
		for slices.ContainsFunc(c.all, hasAddress(neighbour)) {
			neighbour = neighbour.Next()
		}
		if !c.Carrier || !own.Contains(neighbour) {
			continue
		}
		// Connecting a UDP socket sends nothing, and shows the source address of the route.
		conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(neighbour, 9)))
		if err != nil {
			continue
		}
		source := conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
		_ = conn.Close()
		if !hasAddress(source)(*c.Link) {
			return true
		}
	}
	return false
}

// AnswersForAll reports whether the node answers ARP on l for every IPv4
// service address, held or not. An answer from it then proves nothing.
func (ls Links) AnswersForAll(l *Link) bool {
	return ls.Named(IPVSLink) != nil && !slices.Contains([]int{1, 2, 8}, ipv4Setting(l.Name, "arp_ignore"))
}

// ipv4Setting returns the value in force on a link: the greater of its own and
// that of "all". An unreadable one counts as the kernel's default, 0.
func ipv4Setting(link, name string) int {
	forAll, _ := strconv.Atoi(readSetting("ipv4", "all", name))
	forLink, _ := strconv.Atoi(readSetting("ipv4", link, name))
	return max(forAll, forLink)
}

func readSetting(family, link, name string) string {
	text, _ := os.ReadFile(filepath.Join("/proc/sys/net", family, "conf", link, name))
	return strings.TrimSpace(string(text))
}
