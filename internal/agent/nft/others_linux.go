package nft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"
)

// kubeProxyTable is the table of kube-proxy's nftables mode. Its iptables and IPVS modes make kubeProxyChain.
const kubeProxyTable, kubeProxyChain = "kube-proxy", "KUBE-SERVICES"

// otherRules is what other programs' rules say about one family. Reading them changes nothing.
type otherRules struct {
	// kubeProxy is set if kube-proxy has rules here, which shows that netfilter tracks the Services' connections.
	kubeProxy bool
	// picksUp is the kernel's default of tracking a TCP connection whose start it has not seen.
	picksUp bool

	// The rest is known only in kube-proxy's nftables mode. In the others, kube-proxy comes before hostPorts.

	// hostPorts holds the ports that a DNAT rule takes on every address of the node.
	hostPorts map[Port]bool
	// hiddenHostPorts is set if legacy iptables has hostPorts. Their numbers are not read.
	hiddenHostPorts bool
	// servesNodePorts is set if kube-proxy does so: on nodePortAddress, or without one on every address.
	servesNodePorts bool
	nodePortAddress netip.Addr
}

// concernsOtherRules reports whether a change may alter what readOtherRules returns.
func (c change) concernsOtherRules() bool {
	switch c.kind {
	case unix.NFT_MSG_NEWTABLE, unix.NFT_MSG_DELTABLE: // The first is also the kind of the zero change.
		return true
	case unix.NFT_MSG_NEWRULE, unix.NFT_MSG_DELRULE:
		return c.table != kubeProxyTable
	}
	return false
}

func readOtherRules(conn *nftables.Conn, f family) otherRules {
	loose, _ := os.ReadFile("/proc/sys/net/netfilter/nf_conntrack_tcp_loose") // It is missing until conntrack is loaded.
	found := otherRules{picksUp: !bytes.HasPrefix(loose, []byte("0"))}
	proxy, err := conn.ListTableOfFamily(kubeProxyTable, f.nfproto)
	if err != nil {
		_, err = conn.ListChain(&nftables.Table{Family: f.nfproto, Name: "nat"}, kubeProxyChain)
		found.kubeProxy = err == nil || bytes.Contains(legacyNATRules(f), []byte(kubeProxyChain))
		return found
	}
	found.kubeProxy = true
	found.hostPorts = readHostPorts(conn, f)
	found.hiddenHostPorts = bytes.Contains(legacyNATRules(f), []byte("CNI-DN-")) // how portmap names a pod's chain
	if len(found.hostPorts) > 0 || found.hiddenHostPorts {
		found.nodePortAddress, found.servesNodePorts = readNodePortAddress(conn, proxy)
	}
	return found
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

// readHostPorts reads every table, other than kube-proxy's and ours, that can make a DNAT before kube-proxy does.
func readHostPorts(conn *nftables.Conn, f family) map[Port]bool {
	own, _ := conn.ListChainsOfTableFamily(f.nfproto)
	both, _ := conn.ListChainsOfTableFamily(nftables.TableFamilyINet)
	chains := slices.Concat(own, both)
	early := map[nftables.Table]bool{}
	for _, c := range chains {
		if c.Type == nftables.ChainTypeNAT && c.Hooknum != nil && *c.Hooknum == *nftables.ChainHookPrerouting &&
			*c.Priority <= *nftables.ChainPriorityNATDest && c.Table.Name != kubeProxyTable && !strings.HasPrefix(c.Table.Name, "purelb") {
			early[*c.Table] = true
		}
	}
	ports := map[Port]bool{}
	for _, c := range chains {
		if !early[*c.Table] {
			continue
		}
		rules, _ := conn.GetRules(c.Table, c) // A chain that has gone meanwhile has no hostPorts.
		for _, r := range rules {
			if port, ok := f.hostPortOf(r.Exprs); ok {
				ports[port] = true
			}
		}
	}
	return ports
}

// hostPortOf recognises a DNAT of one port on any address, as nft and iptables-nft write it.
func (f family) hostPortOf(r rule) (port Port, ok bool) {
	var previous expr.Any
	for _, e := range r {
		switch e := e.(type) {
		case *expr.Cmp:
			meta, _ := previous.(*expr.Meta)
			field, _ := previous.(*expr.Payload)
			const ipv4ProtocolOffset = 9
			switch {
			case e.Op != expr.CmpOpEq:
			case meta != nil && meta.Key == expr.MetaKeyL4PROTO && len(e.Data) == 1:
				port.Protocol = e.Data[0]
			case field == nil:
			case field.Base == expr.PayloadBaseTransportHeader && field.Offset == portOffset && len(e.Data) == 2:
				port.Number = binary.BigEndian.Uint16(e.Data)
			case field.Base == expr.PayloadBaseNetworkHeader && field.Offset == ipv4ProtocolOffset && len(e.Data) == 1:
				port.Protocol = e.Data[0]
			case field.Base == expr.PayloadBaseNetworkHeader && field.Offset == f.destinationOffset:
				return Port{}, false // It has a hostIP.
			}
		case *expr.Match:
			switch info := e.Info.(type) {
			case *xt.Tcp:
				port = Port{Protocol: TCP, Number: info.DstPorts[0]}
			case *xt.Udp:
				port = Port{Protocol: UDP, Number: info.DstPorts[0]}
			}
		case *expr.NAT:
			ok = e.Type == expr.NATTypeDestNAT
		case *expr.Target:
			ok = e.Name == "DNAT"
		}
		previous = e
	}
	return port, ok && port.Protocol != 0 && port.Number != 0
}

// legacyNATRules returns legacy iptables' nat table in the kernel's own form, in which the names of chains are
// plain text. It returns nil if there is none.
func legacyNATRules(f family) []byte {
	domain, level, names, module := unix.AF_INET, unix.SOL_IP, "ip_tables_names", "iptable_nat"
	if f.nfproto == nftables.TableFamilyIPv6 {
		domain, level, names, module = unix.AF_INET6, unix.SOL_IPV6, "ip6_tables_names", "ip6table_nat"
	}
	// Asking for a table that does not exist would create it. Only root may read the list of tables.
	tables, err := os.ReadFile("/proc/net/" + names)
	exists := slices.Contains(strings.Fields(string(tables)), "nat")
	if errors.Is(err, fs.ErrPermission) {
		_, err = os.Stat("/sys/module/" + module)
		exists = err == nil
	}
	if !exists {
		return nil
	}
	fd, err := unix.Socket(domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	get := func(option uintptr, request []byte) bool {
		copy(request, "nat")
		length := uint32(len(request))
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), option,
			uintptr(unsafe.Pointer(&request[0])), uintptr(unsafe.Pointer(&length)), 0)
		return errno == 0
	}
	// These are IPT_SO_GET_INFO with struct ipt_getinfo, which ends with the table's size, and
	// IPT_SO_GET_ENTRIES with struct ipt_get_entries, in which the size follows the table's name.
	const getInfo, infoLength, getEntries, nameLength, entriesHeader = 64, 84, 65, 32, 40
	info := make([]byte, infoLength)
	if !get(getInfo, info) {
		return nil
	}
	size := info[infoLength-4:]
	entries := make([]byte, entriesHeader+binary.NativeEndian.Uint32(size))
	copy(entries[nameLength:], size)
	if !get(getEntries, entries) {
		return nil
	}
	return entries
}
