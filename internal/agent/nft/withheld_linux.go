package nft

import (
	"net/netip"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// withheldLifetime is how long a port stays withheld after it was last renewed. It outlasts a restart of the agent,
// as an address does. If no agent comes back, kube-proxy gets the port, which may have been granted meanwhile.
const withheldLifetime = 5 * time.Minute

// withheld keeps kube-proxy from diverting some ports of the nodes' own addresses, in one family. The first DNAT
// wins, so just before kube-proxy's we make one that changes nothing, for packets that arrive and for the node's own:
//
//	ip daddr . meta l4proto . th dport @ports dnat to ip daddr
//
// No rule of ours can stop kube-proxy from refusing a connection, as it does for a Service without endpoints.
// The table exists only while a port is withheld, or empty if the agent stopped then.
type withheld struct {
	*table
	family
	ports    *set
	lifetime time.Duration
	// current is the element of every port, so that all expire together.
	current *element
	// told is set once update has been called. Until then the ports are those of the last process.
	told bool
}

func newWithheld(f family) *withheld {
	w := &withheld{table: newTable(f.nfproto, "purelb-withheld"), family: f, lifetime: withheldLifetime, current: &element{}}
	ports := f.portSet("ports")
	ports.HasTimeout = true
	w.ports = w.addSet(ports)
	return w
}

// adopt takes over the ports of the last process, so that they are renewed while the API server is away.
func (w *withheld) adopt(conn *nftables.Conn, now time.Time) {
	w.table.adopt(conn, now)
	if len(w.ports.wanted) > 0 {
		w.matchChains()
	}
}

func (w *withheld) update(all map[netip.Addr][]Port) {
	keys := map[string]*element{}
	for addr, ports := range all {
		for _, port := range ports {
			if w.has(addr) {
				keys[portKey(addr, port)] = w.current
			}
		}
	}
	w.ports.replace(keys)
	w.told = true
	w.matchChains()
}

// matchChains makes the table exist exactly while it has ports.
func (w *withheld) matchChains() {
	switch {
	case len(w.ports.wanted) == 0:
		w.setChains()
	case len(w.chains) == 0:
		dnat := rule{&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(w.nfproto), RegAddrMin: register}}
		rules, priority := []rule{join(w.daddr(), w.andPort(), in(w.ports), w.daddr(), dnat)}, *nftables.ChainPriorityNATDest-1
		w.setChains(
			chain{"prerouting", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, priority, rules},
			chain{"output", nftables.ChainTypeNAT, nftables.ChainHookOutput, priority, rules})
	}
}

// renew gives the ports a new lifetime once a fifth of it has passed. It returns when that is next due, or the zero time.
func (w *withheld) renew(now time.Time) time.Time {
	if len(w.ports.wanted) == 0 {
		return time.Time{}
	}
	due := func() time.Time { return w.current.expires.Add(-w.lifetime * 4 / 5) }
	if !now.Before(due()) {
		w.current = &element{expires: now.Add(w.lifetime)}
		for key := range w.ports.wanted {
			w.ports.put(key, w.current)
		}
	}
	return due()
}

// problem says why ports that should be withheld are not.
func (w *withheld) problem() string {
	if w.err == nil || len(w.chains) == 0 {
		return ""
	}
	return w.err.Error()
}
