package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

// The table, as nft lists it, with the last two rules again for IPv6:
//
//	chain input {
//		type filter hook input priority filter; policy accept;
//		ct state established,related accept
//		meta l4proto icmp accept
//		ip daddr . meta l4proto . th dport @ports4 accept
//		ip daddr @addresses4 counter drop
//	}
//
// kube-proxy's nftables and iptables modes redirect a Service's packets before this hook. IPVS takes them after it.
var (
	table = &nftables.Table{Family: nftables.TableFamilyINet, Name: "purelb"}
	chain = &nftables.Chain{
		Table: table, Name: "input", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookInput, Priority: nftables.ChainPriorityFilter,
	}
)

// family is how one IP version appears in the table.
type family struct {
	suffix        string
	nfproto, icmp byte
	kind          nftables.SetDatatype
	offset        uint32 // of the destination in the header
}

var families = []family{
	{"4", unix.NFPROTO_IPV4, unix.IPPROTO_ICMP, nftables.TypeIPAddr, 16},
	{"6", unix.NFPROTO_IPV6, unix.IPPROTO_ICMPV6, nftables.TypeIP6Addr, 24},
}

const (
	ruleCount = 7
	// batch keeps a message under netlink's limit of 64 KiB for one attribute.
	batch = 1000
)

var protocols = map[corev1.Protocol]byte{
	corev1.ProtocolTCP: unix.IPPROTO_TCP, corev1.ProtocolUDP: unix.IPPROTO_UDP, corev1.ProtocolSCTP: unix.IPPROTO_SCTP,
}

func (f family) has(addr netip.Addr) bool { return addr.BitLen() == 8*int(f.kind.Bytes) }

func (f family) addresses() *nftables.Set {
	return &nftables.Set{Table: table, Name: "addresses" + f.suffix, KeyType: f.kind}
}

func (f family) ports() *nftables.Set {
	key := nftables.MustConcatSetType(f.kind, nftables.TypeInetProto, nftables.TypeInetService)
	return &nftables.Set{Table: table, Name: "ports" + f.suffix, KeyType: key, Concatenation: true}
}

// key pads each part to four bytes, as registers are.
func (p port) key() string {
	key := append(p.Addr().AsSlice(), protocols[p.protocol], 0, 0, 0)
	return string(append(binary.BigEndian.AppendUint16(key, p.Port()), 0, 0))
}

var accept = &expr.Verdict{Kind: expr.VerdictAccept}

func (f family) rules() [][]expr.Any {
	const first = unix.NFT_REG32_00
	next := first + f.kind.Bytes/4
	destination := []expr.Any{
		&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: first},
		&expr.Cmp{Register: first, Data: []byte{f.nfproto}},
		&expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: f.offset, Len: f.kind.Bytes, DestRegister: first},
	}
	return [][]expr.Any{
		// Neighbour discovery and path MTU discovery need ICMP.
		{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: first}, &expr.Cmp{Register: first, Data: []byte{f.icmp}}, accept},
		slices.Concat(destination, []expr.Any{
			&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: next},
			&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2, DestRegister: next + 1},
			&expr.Lookup{SetName: f.ports().Name, SourceRegister: first}, accept,
		}),
		slices.Concat(destination, []expr.Any{
			&expr.Lookup{SetName: f.addresses().Name, SourceRegister: first}, &expr.Counter{}, &expr.Verdict{Kind: expr.VerdictDrop},
		}),
	}
}

// create makes the table, or replaces its rules and keeps its sets, in one transaction.
func create() error {
	// The kernel may choose a Service's address as the source of the node's own connections.
	replies := binaryutil.NativeEndian.PutUint32(expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED)
	rules := [][]expr.Any{{
		&expr.Ct{Key: expr.CtKeySTATE, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: replies, Xor: make([]byte, 4)},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: make([]byte, 4)}, accept,
	}}
	var conn nftables.Conn
	var err error
	conn.AddTable(table)
	conn.FlushChain(conn.AddChain(chain))
	for _, f := range families {
		err = errors.Join(err, conn.AddSet(f.addresses(), nil), conn.AddSet(f.ports(), nil))
		rules = append(rules, f.rules()...)
	}
	for _, rule := range rules {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
	}
	if err == nil {
		err = conn.Flush()
	}
	if err != nil {
		return fmt.Errorf("--protect-host-ports needs CAP_NET_ADMIN and a kernel with nf_tables and conntrack: %w", err)
	}
	return nil
}

// apply changes what differs between the kernel and the policy.
func (p *policy) apply() error {
	// Closing a netfilter socket after a write waits for the kernel, so one serves the whole pass.
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseLasting() }() // Every change was acknowledged before.
	if rules, err := conn.GetRules(table, chain); err != nil || len(rules) != ruleCount {
		if err := create(); err != nil {
			return err
		}
	}
	for _, f := range families {
		addresses, ports := map[string]bool{}, map[string]bool{}
		for addr := range p.addresses {
			if f.has(addr) {
				addresses[string(addr.AsSlice())] = true
			}
		}
		for _, open := range p.open {
			if f.has(open.Addr()) {
				ports[open.key()] = true
			}
		}
		// Ports first, so that a new Service is never cut off.
		if err := errors.Join(fill(conn, f.ports(), ports), fill(conn, f.addresses(), addresses)); err != nil {
			return err
		}
	}
	return nil
}

// fill makes a set hold exactly the keys in want, which it consumes.
func fill(conn *nftables.Conn, set *nftables.Set, want map[string]bool) error {
	have, err := conn.GetSetElements(set)
	if err != nil {
		return fmt.Errorf("reading the set %s: %w", set.Name, err)
	}
	var missing, surplus []nftables.SetElement
	for _, element := range have {
		if !want[string(element.Key)] {
			surplus = append(surplus, nftables.SetElement{Key: element.Key})
		}
		delete(want, string(element.Key))
	}
	for key := range want {
		missing = append(missing, nftables.SetElement{Key: []byte(key)})
	}
	for elements := range slices.Chunk(missing, batch) {
		err = errors.Join(err, conn.SetAddElements(set, elements), conn.Flush())
	}
	for elements := range slices.Chunk(surplus, batch) {
		err = errors.Join(err, conn.SetDeleteElements(set, elements), conn.Flush())
	}
	return err
}

// Remove deletes the table, and reports whether there was one. A kernel that will not list tables has none of ours.
func Remove() (removed bool, err error) {
	var conn nftables.Conn
	if _, err := conn.ListTableOfFamily(table.Name, table.Family); err != nil {
		return false, nil
	}
	conn.DelTable(table)
	if err := conn.Flush(); err != nil {
		return false, fmt.Errorf("deleting the nftables table inet %s: %w", table.Name, err)
	}
	return true, nil
}
