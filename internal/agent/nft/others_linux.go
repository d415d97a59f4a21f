package nft

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"
)

// otherRules is what other programs' rules say about one family. Reading them changes nothing.
type otherRules struct {
	// kubeProxy is set if kube-proxy has rules here, which shows that netfilter tracks the Services' connections.
	kubeProxy bool
	// tracksMidstream is the kernel's default of tracking a TCP connection whose start it has not seen.
	tracksMidstream bool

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
	found := otherRules{tracksMidstream: !bytes.HasPrefix(loose, []byte("0"))}
	proxy, err := conn.ListTableOfFamily(kubeProxyTable, f.nfproto)
	if err != nil {
		_, err = conn.ListChain(&nftables.Table{Family: f.nfproto, Name: "nat"}, kubeProxyChain)
		found.kubeProxy = err == nil || f.hasLegacyChain(kubeProxyChain)
		return found
	}
	found.kubeProxy = true
	found.hostPorts = readHostPorts(conn, f)
	found.hiddenHostPorts = f.hasLegacyChain("CNI-DN-") // how portmap names a pod's chain
	if len(found.hostPorts) > 0 || found.hiddenHostPorts {
		found.nodePortAddress, found.servesNodePorts = readNodePortAddress(conn, proxy)
	}
	return found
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
			loaded, _ := previous.(*expr.Meta)
			field, _ := previous.(*expr.Payload)
			const ipv4ProtocolOffset = 9
			switch {
			case e.Op != expr.CmpOpEq:
			case loaded != nil && loaded.Key == expr.MetaKeyL4PROTO && len(e.Data) == 1:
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
