package nft

import (
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// withheld keeps kube-proxy from diverting some ports of the nodes' own addresses, in one family. The first DNAT
// wins, so just before kube-proxy's we make one that changes nothing, for packets that arrive and for the node's own:
//
//	ip daddr . meta l4proto . th dport @ports dnat to ip daddr
//
// No rule of ours can stop kube-proxy from refusing a connection, as it does for a Service without endpoints.
// The table exists only while a port is withheld.
type withheld struct {
	*table
	family
	ports *set
}

func newWithheld(f family) *withheld {
	w := &withheld{table: newTable(f.nfproto, "purelb-withheld"), family: f}
	w.ports = w.addSet(f.portSet("ports"))
	return w
}

func (w *withheld) update(all map[netip.Addr][]Port) {
	keys := map[string]*element{}
	for addr, ports := range all {
		for _, port := range ports {
			if w.has(addr) {
				keys[portKey(addr, port)] = plain
			}
		}
	}
	w.ports.replace(keys)
	switch {
	case len(keys) == 0:
		w.setChains()
	case len(w.chains) == 0:
		dnat := rule{&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(w.nfproto), RegAddrMin: register}}
		rules, priority := []rule{join(w.daddr(), w.andPort(), in(w.ports), w.daddr(), dnat)}, *nftables.ChainPriorityNATDest-1
		w.setChains(
			chain{"prerouting", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, priority, rules},
			chain{"output", nftables.ChainTypeNAT, nftables.ChainHookOutput, priority, rules})
	}
}
