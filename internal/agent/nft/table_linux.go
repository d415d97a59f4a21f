package nft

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

const ruleCount = 7

func (f family) has(addr netip.Addr) bool { return addr.BitLen() == 8*int(f.kind.Bytes) }

func (f family) addresses() *nftables.Set {
	return &nftables.Set{Table: table, Name: "addresses" + f.suffix, KeyType: f.kind}
}

func (f family) ports() *nftables.Set {
	key := nftables.MustConcatSetType(f.kind, nftables.TypeInetProto, nftables.TypeInetService)
	return &nftables.Set{Table: table, Name: "ports" + f.suffix, KeyType: key, Concatenation: true}
}

// key is the element as its set holds it. Each part is padded to four bytes, as registers are.
func (e element) key() []byte {
	if e.isAddress() {
		return e.addr.AsSlice()
	}
	key := append(e.addr.AsSlice(), e.protocol, 0, 0, 0)
	return append(binary.BigEndian.AppendUint16(key, e.port), 0, 0)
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
