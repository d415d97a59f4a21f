package announcer

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"purelb/internal/base"
)

// ipvsLink is where kube-proxy, in IPVS mode, puts every Service's address.
const ipvsLink = "kube-ipvs0"

// Check examines the settings of the chosen links, which are among ls.
func (ls Links) Check(chosen Links) []base.Problem {
	var found []base.Problem
	for i := range chosen {
		l := &chosen[i]
		switch ignore := ipv4Setting(l.Name, "arp_ignore"); {
		case ignore == 2 || ignore == 8:
			found = append(found, base.Problem{
				Message: fmt.Sprintf("arp_ignore is %d on %s, so clients get no ARP reply for a /32 service address", ignore, l.Name),
				Fix:     fmt.Sprintf("run sysctl -w net.ipv4.conf.all.arp_ignore=1 net/ipv4/conf/%s/arp_ignore=1", l.Name),
			})
		case ls.AnswersForAll(l):
			found = append(found, base.Problem{
				Message: fmt.Sprintf("%s has every service address and arp_ignore is %d on %s, so every node answers ARP for them", ipvsLink, ignore, l.Name),
				Fix:     "set strictARP: true in kube-proxy's IPVS configuration, or run sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2",
			})
		case ignore == 0:
			found = append(found, ls.checkTwins(l)...)
		}
		if ls.Named(ipvsLink) != nil && !ls.AnswersForAll(l) && ipv4Setting(l.Name, "arp_announce") != 2 {
			found = append(found, base.Problem{
				Message: fmt.Sprintf("%s has every service address and arp_announce is not 2 on %s, so this node's ARP requests can draw their traffic", ipvsLink, l.Name),
				Fix:     "set strictARP: true in kube-proxy's IPVS configuration, or run sysctl -w net.ipv4.conf.all.arp_announce=2",
			})
		}
	}
	return found
}

// AnswersForAll reports whether the node answers ARP on l for every IPv4
// service address, held or not. An answer from it then proves nothing.
func (ls Links) AnswersForAll(l *Link) bool {
	if ls.Named(ipvsLink) == nil {
		return false
	}
	return !slices.Contains([]int{1, 2, 8}, ipv4Setting(l.Name, "arp_ignore"))
}

// checkTwins finds other links in one of l's IPv4 subnets. Each would answer
// for l's addresses with its own MAC.
func (ls Links) checkTwins(l *Link) []base.Problem {
	none := func(netip.Addr) bool { return false }
	var found []base.Problem
	for _, own := range l.Own(none) {
		for i := range ls {
			twin := &ls[i]
			if own.Addr().Is6() || twin.Index == l.Index || !twin.Neighbours || !slices.ContainsFunc(twin.Own(none), own.Overlaps) {
				continue
			}
			found = append(found, base.Problem{
				Message: fmt.Sprintf("%s and %s are both in %s and arp_ignore is 0, so a service address gets ARP replies from two MACs", l.Name, twin.Name, own.Masked()),
				Fix:     "run sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2",
			})
		}
	}
	return found
}

// ipv4Setting returns the value in force on a link: the greater of its own and
// that of "all". An unreadable one counts as the kernel's default, 0.
func ipv4Setting(link, name string) int {
	value := 0
	for _, dir := range []string{"all", link} {
		text, _ := os.ReadFile(filepath.Join("/proc/sys/net/ipv4/conf", dir, name))
		n, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		value = max(value, n)
	}
	return value
}
