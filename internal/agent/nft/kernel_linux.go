package nft

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"purelb/internal/base/wake"
)

// answerLimit bounds the wait for the kernel's answers. The library expects one for each message of a
// transaction, but a kernel that refuses the whole transaction sends only one.
const answerLimit = 5 * time.Second

// kernel is a connection to nftables, for one goroutine at a time.
type kernel struct {
	// conn stays open between uses, since closing a netfilter socket after a write waits for the kernel.
	conn   *nftables.Conn
	socket *netlink.Conn
	// sender is the number by which the kernel's notifications name conn as the cause of a change.
	sender atomic.Uint32
}

// do runs fn on the connection. After an error it connects afresh, since answers may be left unread.
func (k *kernel) do(fn func(*nftables.Conn) error) error {
	if k.conn == nil {
		conn, err := nftables.New(nftables.AsLasting(), nftables.WithSockOptions(k.prepare))
		if err != nil {
			return fmt.Errorf("connecting to nftables: %w", err)
		}
		k.conn = conn
	}
	err := k.socket.SetReadDeadline(time.Now().Add(answerLimit))
	if err == nil {
		err = fn(k.conn)
	}
	if err != nil {
		k.close()
	}
	return err
}

// try is do for work that has no error of its own. Without nftables, fn is not called.
func (k *kernel) try(fn func(*nftables.Conn)) {
	_ = k.do(func(conn *nftables.Conn) error {
		fn(conn)
		return nil
	})
}

func (k *kernel) prepare(socket *netlink.Conn) error {
	k.socket = socket
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var name unix.Sockaddr
	var nameErr error
	err = raw.Control(func(fd uintptr) { name, nameErr = unix.Getsockname(int(fd)) })
	if err := errors.Join(err, nameErr); err != nil {
		return err
	}
	k.sender.Store(name.(*unix.SockaddrNetlink).Pid)
	return nil
}

func (k *kernel) close() {
	if k.conn != nil {
		_ = k.conn.CloseLasting() // Every change was acknowledged before.
		k.conn = nil
	}
}

// firstCause shortens the library's error for a transaction, which has a line for each message that failed.
func firstCause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// change says that another program has changed a table. The zero value means that any table may have changed.
type change struct {
	family nftables.TableFamily
	table  string
	// kind is unix.NFT_MSG_NEWRULE or the like.
	kind int
}

// listenForChanges returns a socket that hears of every change to nftables in this network namespace, or nil.
// Without nftables, making the tables fails too, and that is reported.
func listenForChanges() *netlink.Conn {
	socket, err := netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
	if err != nil {
		return nil
	}
	// kube-proxy's changes come in bursts. If the buffer stays small, an overflow costs only a repair.
	_ = socket.SetReadBuffer(1 << 20)
	return socket
}

// followChanges calls changed for each change that k did not make, until ctx ends. The library's monitor would not do:
// it does not say who made a change, nor which table an element is in.
func (k *kernel) followChanges(ctx context.Context, listener *netlink.Conn, changed func(change)) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		messages, err := listener.Receive()
		if err != nil {
			if !wake.Sleep(ctx, 100*time.Millisecond) {
				return
			}
			changed(change{})
		}
		for _, m := range messages {
			if c, ok := parseChange(m); ok && m.Header.PID != k.sender.Load() {
				changed(c)
			}
		}
	}
}

// parseChange relies on every kind of object naming its table in the same attribute.
func parseChange(m netlink.Message) (change, bool) {
	const header = 4 // struct nfgenmsg, which starts with the family
	kind := int(m.Header.Type & 0xff)
	if len(m.Data) < header || kind == unix.NFT_MSG_NEWGEN {
		return change{}, false
	}
	table := attribute(m.Data[header:], unix.NFTA_TABLE_NAME)
	return change{nftables.TableFamily(m.Data[0]), unix.ByteSliceToString(table), kind}, len(table) > 0
}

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
