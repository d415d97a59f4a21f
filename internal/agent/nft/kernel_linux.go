package nft

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/google/nftables"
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
