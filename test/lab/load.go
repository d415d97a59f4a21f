//go:build linux

package lab

import (
	"fmt"
	"slices"
)

// AddRoutes gives the host so many routes through the router, as a full BGP table would. A fifth are IPv6.
func (h *Host) AddRoutes(t T, count int) {
	t.Helper()
	gateway := h.network.Gateway
	commands := make([]string, count)
	for i := range commands {
		if i%5 == 0 {
			commands[i] = fmt.Sprintf("route add 3fff:%x:%x::/48 via %s", i>>16, i&0xffff, gateway.IPv6)
		} else {
			commands[i] = fmt.Sprintf("route add %d.%d.%d.0/24 via %s", 16+i>>16, i>>8&0xff, i&0xff, gateway.IPv4)
		}
	}
	for batch := range slices.Chunk(commands, 50_000) {
		h.IP(t, batch...)
	}
}

// ChurnPods adds and removes a link every 2 s, as a network plugin does for a pod, until the process is killed.
func (h *Host) ChurnPods(t T) *Process {
	t.Helper()
	return h.Start(t, "sh", "-ec", `while :; do
		ip link add veth0123abcd up type veth peer name veth4567abcd
		ip link set veth4567abcd up
		ip route add 10.245.0.2/32 dev veth0123abcd
		sleep 2
		ip link del veth0123abcd
	done`)
}
