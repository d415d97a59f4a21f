package nft

import (
	"encoding/binary"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// rawExpr is an expression in a form that the library cannot write, such as a changed address in an IPv6 packet.
// For its sake we send rules ourselves. The embedded interface is nil, and only lets it be part of a rule.
type rawExpr struct {
	expr.Any
	name       string
	attributes []netlink.Attribute
}

func number(kind uint16, value uint32) netlink.Attribute {
	return netlink.Attribute{Type: kind, Data: binary.BigEndian.AppendUint32(nil, value)}
}

func marshalExpr(family nftables.TableFamily, e expr.Any) ([]byte, error) {
	raw, isRaw := e.(rawExpr)
	if !isRaw {
		return expr.Marshal(byte(family), e)
	}
	attrs := netlink.NewAttributeEncoder()
	attrs.String(unix.NFTA_EXPR_NAME, raw.name)
	attrs.Do(netlink.Nested|unix.NFTA_EXPR_DATA, func() ([]byte, error) { return netlink.MarshalAttributes(raw.attributes) })
	return attrs.Encode()
}

// replaceRules replaces every rule of a table in one transaction. The chains stay hooked, so each packet meets
// either the old rules or the new. It is called within [kernel.do].
func (k *kernel) replaceRules(t *nftables.Table, chains []chain) error {
	message := func(kind int, family nftables.TableFamily, flags netlink.HeaderFlags, attrs []byte) netlink.Message {
		header := []byte{byte(family), unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES} // struct nfgenmsg
		return netlink.Message{Header: netlink.Header{Type: netlink.HeaderType(kind), Flags: netlink.Request | flags}, Data: append(header, attrs...)}
	}
	const subsystem = unix.NFNL_SUBSYS_NFTABLES << 8
	tableName, err := netlink.MarshalAttributes([]netlink.Attribute{{Type: unix.NFTA_RULE_TABLE, Data: []byte(t.Name + "\x00")}})
	if err != nil {
		return err
	}
	batch := []netlink.Message{message(unix.NFNL_MSG_BATCH_BEGIN, 0, 0, nil), message(subsystem|unix.NFT_MSG_DELRULE, t.Family, 0, tableName)}
	for _, c := range chains {
		for _, r := range c.rules {
			attrs := netlink.NewAttributeEncoder()
			attrs.String(unix.NFTA_RULE_TABLE, t.Name)
			attrs.String(unix.NFTA_RULE_CHAIN, c.name)
			attrs.Nested(unix.NFTA_RULE_EXPRESSIONS, func(list *netlink.AttributeEncoder) error {
				for _, e := range r {
					list.Do(netlink.Nested|unix.NFTA_LIST_ELEM, func() ([]byte, error) { return marshalExpr(t.Family, e) })
				}
				return nil
			})
			encoded, err := attrs.Encode()
			if err != nil {
				return err
			}
			batch = append(batch, message(subsystem|unix.NFT_MSG_NEWRULE, t.Family, netlink.Create|netlink.Append, encoded))
		}
	}
	// Any error comes before this one acknowledgement.
	batch[len(batch)-1].Header.Flags |= netlink.Acknowledge
	if _, err := k.socket.SendMessages(append(batch, message(unix.NFNL_MSG_BATCH_END, 0, 0, nil))); err != nil {
		return err
	}
	_, err = k.socket.Receive()
	return err
}
