//go:build linux

package lab

import (
	"fmt"
	"net/netip"
	"time"
)

// BGPRouters are the programs that StartBGPRouter can run.
var BGPRouters = []string{"BIRD", "FRR"}

// StartBGPRouter puts the router in AS 64700, with an IPv4 and an IPv6 session to each node in AS 64600, and the
// program's own hold time and graceful restart. Unless bfdInterval is 0, each session has BFD. It returns a
// function that stops the program.
func (l *Lab) StartBGPRouter(t T, program string, bfdInterval time.Duration, bfdMultiplier int) (stop func()) {
	t.Helper()
	var peers []netip.Addr
	for _, n := range l.Nodes {
		peers = append(peers, n.IPv4, n.IPv6)
	}
	if program == "BIRD" {
		var protocols []string
		options := "local as 64700; neighbor as 64600;"
		if bfdInterval != 0 {
			options += "bfd on;"
			protocols = append(protocols, fmt.Sprintf(`protocol bfd { interface "*" { interval %d ms; multiplier %d; }; }`, bfdInterval.Milliseconds(), bfdMultiplier))
		}
		for i, addr := range peers {
			protocols = append(protocols, BirdPeer(fmt.Sprint("peer", i), addr, options))
		}
		bird := l.Router.StartBird(t, protocols...)
		return func() { bird.Stop(t) }
	}
	bgpd, bfdd, ipv6 := fmt.Sprintf("router bgp 64700\n bgp router-id %s\n no bgp ebgp-requires-policy\n", l.Router.IPv4), "", ""
	for _, addr := range peers {
		bgpd += fmt.Sprintf(" neighbor %s remote-as 64600\n", addr)
		if bfdInterval != 0 {
			bgpd += fmt.Sprintf(" neighbor %s bfd profile nodes\n", addr)
			bfdd = fmt.Sprintf("bfd\n profile nodes\n  receive-interval %d\n  transmit-interval %[1]d\n  detect-multiplier %d\n", bfdInterval.Milliseconds(), bfdMultiplier)
		}
		if addr.Is6() {
			ipv6 += fmt.Sprintf("  neighbor %s activate\n", addr)
		}
	}
	frr := l.StartFRR(t, bgpd+" address-family ipv6 unicast\n"+ipv6, bfdd)
	return func() { frr.Stop(t) }
}
