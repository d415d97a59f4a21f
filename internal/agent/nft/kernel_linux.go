package nft

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// batch keeps a message under netlink's limit of 64 KiB for one attribute.
const batch = 1000

// kernel writes the table's elements, and notices when something else changes the table.
type kernel struct {
	// conn stays open, since closing a netfilter socket after a write waits for the kernel.
	conn *nftables.Conn
	// news hears every change to nftables in this network namespace.
	news      *netlink.Conn
	listening sync.WaitGroup
	// disturbed is set once the table may hold something else than what was written.
	disturbed atomic.Bool
}

// openKernel makes the table again if it has lost a rule. It calls wake when disturbed is set.
func openKernel(wake func()) (*kernel, error) {
	k := &kernel{}
	var sender uint32
	var err error
	k.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(c *netlink.Conn) error {
		sender, err = portID(c)
		return err
	}))
	if err != nil {
		return nil, fmt.Errorf("connecting to nftables: %w", err)
	}
	if !k.hasRules() {
		err = create()
	}
	if err == nil {
		k.news, err = netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
	}
	if err != nil {
		_ = k.conn.CloseLasting()
		return nil, err
	}
	// kube-proxy's changes come in bursts. If the buffer stays small, an overflow costs only a comparison.
	_ = k.news.SetReadBuffer(1 << 20)
	k.disturbed.Store(!k.hasRules()) // They may have gone before we listened.
	k.listening.Go(func() {
		k.awaitDisturbance(sender)
		k.disturbed.Store(true)
		wake()
	})
	return k, nil
}

// portID returns the number by which the kernel's news names a socket as the cause of a change.
func portID(c *netlink.Conn) (uint32, error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return 0, err
	}
	var addr unix.Sockaddr
	var nameErr error
	err = raw.Control(func(fd uintptr) { addr, nameErr = unix.Getsockname(int(fd)) })
	if err := errors.Join(err, nameErr); err != nil {
		return 0, err
	}
	return addr.(*unix.SockaddrNetlink).Pid, nil
}

func (k *kernel) hasRules() bool {
	rules, err := k.conn.GetRules(table, chain)
	return err == nil && len(rules) == ruleCount
}

// awaitDisturbance returns when another sender than ours changes the table, or when news is lost.
// The library's monitor does not say which table an element is in.
func (k *kernel) awaitDisturbance(ours uint32) {
	for {
		messages, err := k.news.Receive()
		if err != nil || slices.ContainsFunc(messages, func(m netlink.Message) bool { return m.Header.PID != ours && concernsTable(m) }) {
			return
		}
	}
}

// concernsTable relies on every kind of object naming its table in the same attribute.
func concernsTable(m netlink.Message) bool {
	const header = 4 // struct nfgenmsg, which starts with the family
	if len(m.Data) < header || m.Data[0] != byte(table.Family) {
		return false
	}
	attrs, err := netlink.NewAttributeDecoder(m.Data[header:])
	for err == nil && attrs.Next() {
		if attrs.Type() == unix.NFTA_TABLE_NAME {
			return attrs.String() == table.Name
		}
	}
	return false
}

func (k *kernel) close() {
	_ = k.conn.CloseLasting() // Every change was acknowledged before.
	_ = k.news.Close()
	k.listening.Wait()
}

// edit is what one set gains and loses.
type edit struct {
	set         *nftables.Set
	add, remove []nftables.SetElement
}

// editsFor sorts changes by set. Ports come first, so that a new Service is never cut off.
func editsFor(changes map[element]bool) (edits []*edit) {
	for _, f := range families {
		ports, addresses := &edit{set: f.ports()}, &edit{set: f.addresses()}
		for e, wanted := range changes {
			to := ports
			if e.isAddress() {
				to = addresses
			}
			switch {
			case !f.has(e.addr):
			case wanted:
				to.add = append(to.add, nftables.SetElement{Key: e.key()})
			default:
				to.remove = append(to.remove, nftables.SetElement{Key: e.key()})
			}
		}
		edits = append(edits, ports, addresses)
	}
	return edits
}

// write adds the elements that are true and removes those that are false, without reading anything.
func (k *kernel) write(changes map[element]bool) error {
	for _, e := range editsFor(changes) {
		if err := k.send(e); err != nil {
			return err
		}
	}
	return nil
}

// reconcile makes the sets hold exactly the wanted elements.
func (k *kernel) reconcile(wanted map[element]bool) error {
	for _, e := range editsFor(wanted) {
		have, err := k.conn.GetSetElements(e.set)
		if err != nil {
			return fmt.Errorf("reading the set %s: %w", e.set.Name, err)
		}
		surplus := make(map[string]bool, len(have))
		for _, present := range have {
			surplus[string(present.Key)] = true
		}
		e.add = slices.DeleteFunc(e.add, func(want nftables.SetElement) bool {
			present := surplus[string(want.Key)]
			delete(surplus, string(want.Key))
			return present
		})
		for key := range surplus {
			e.remove = append(e.remove, nftables.SetElement{Key: []byte(key)})
		}
		if err := k.send(e); err != nil {
			return err
		}
	}
	return nil
}

func (k *kernel) send(e *edit) error {
	for elements := range slices.Chunk(e.add, batch) {
		if err := errors.Join(k.conn.SetAddElements(e.set, elements), k.conn.Flush()); err != nil {
			return fmt.Errorf("adding to the set %s: %w", e.set.Name, err)
		}
	}
	for elements := range slices.Chunk(e.remove, batch) {
		if err := errors.Join(k.conn.SetDeleteElements(e.set, elements), k.conn.Flush()); err != nil {
			return fmt.Errorf("removing from the set %s: %w", e.set.Name, err)
		}
	}
	return nil
}
