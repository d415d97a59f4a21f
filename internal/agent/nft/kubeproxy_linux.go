package nft

import (
	"hash/crc32"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"purelb/announcer"
	"purelb/internal/base"
)

// kubeProxyTable is the table of kube-proxy's nftables mode. Its iptables and IPVS modes make kubeProxyChain.
const kubeProxyTable, kubeProxyChain = "kube-proxy", "KUBE-SERVICES"

// ReadProxyRules finds the addresses that kube-proxy has rules for, in its nftables, iptables and IPVS modes.
// It does not see legacy iptables.
func ReadProxyRules() ProxyRules {
	var found ProxyRules
	found.IPv4 = found.add(families[0])
	found.IPv6 = found.add(families[1])
	slices.SortFunc(found.Addrs, netip.Addr.Compare)
	found.Addrs = slices.Clone(slices.Compact(found.Addrs))
	return found
}

// add reads one family, and reports whether it has rules. A table, chain or set that is missing reads as empty.
func (p *ProxyRules) add(f family) bool {
	conn := &nftables.Conn{}
	rules := func(table, chain string) []*nftables.Rule {
		all, _ := conn.GetRules(&nftables.Table{Name: table, Family: f.nfproto}, &nftables.Chain{Name: chain})
		return all
	}
	addKey := func(key []byte) {
		if addr := f.addressIn(string(key)); addr.IsValid() {
			p.Addrs = append(p.Addrs, addr)
		}
	}
	if len(rules(kubeProxyTable, "services")) > 0 {
		for _, name := range []string{"service-ips", "no-endpoint-services"} {
			elements, _ := conn.GetSetElements(&nftables.Set{Table: &nftables.Table{Name: kubeProxyTable, Family: f.nfproto}, Name: name})
			for _, e := range elements {
				addKey(e.Key)
			}
		}
		return true
	}
	services := rules("nat", kubeProxyChain)
	if len(services) == 0 {
		return false
	}
	for _, r := range slices.Concat(services, rules("filter", "KUBE-EXTERNAL-SERVICES")) {
		for _, e := range r.Exprs {
			if compare, ok := e.(*expr.Cmp); ok {
				addKey(compare.Data)
			}
		}
	}
	if p.IPVS {
		return true // The link's addresses came with the other family.
	}
	if link, err := net.InterfaceByName(announcer.IPVSLink); err == nil {
		onLink, _ := link.Addrs()
		p.IPVS, p.Addrs = true, append(p.Addrs, base.Map(onLink, addressOf)...)
	}
	return true
}

// ProxyUsesLegacy reports whether kube-proxy has rules in legacy iptables.
func ProxyUsesLegacy() bool {
	return families[0].hasLegacyChain(kubeProxyChain) || families[1].hasLegacyChain(kubeProxyChain)
}

// SumProxyChains changes when kube-proxy adds or removes a chain. It has one for each port and each endpoint.
func SumProxyChains() (sum uint32) {
	chains, _ := (&nftables.Conn{}).ListChains()
	for _, c := range chains {
		if c.Table.Name == kubeProxyTable || strings.HasPrefix(c.Name, "KUBE-S") {
			sum += crc32.ChecksumIEEE([]byte(c.Name))
		}
	}
	return sum
}

// readNodePortAddress is strict, since kube-proxy does not promise to keep these names: if they are not as we
// know them, no packet is rewritten.
func readNodePortAddress(conn *nftables.Conn, proxy *nftables.Table) (addr netip.Addr, served bool) {
	if _, err := conn.GetSetByName(proxy, "service-nodeports"); err != nil {
		return netip.Addr{}, false
	}
	const limitingSet = "nodeport-ips"
	if _, err := conn.GetSetByName(proxy, limitingSet); err != nil {
		rules, _ := conn.GetRules(proxy, &nftables.Chain{Name: "services"})
		return netip.Addr{}, slices.ContainsFunc(rules, func(r *nftables.Rule) bool {
			return slices.ContainsFunc(r.Exprs, func(e expr.Any) bool { _, ok := e.(*expr.Fib); return ok })
		})
	}
	elements, _ := conn.GetSetElements(&nftables.Set{Table: proxy, Name: limitingSet})
	onNode := nodeAddresses()
	for _, e := range elements {
		candidate, _ := netip.AddrFromSlice(e.Key)
		if onNode[candidate] && (!addr.IsValid() || candidate.Less(addr)) {
			addr = candidate
		}
	}
	return addr, addr.IsValid()
}
