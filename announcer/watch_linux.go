package announcer

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Changed receives a value when [Host.Read] may give something new. It is only
// a hint. Our own Put and Remove give none, so that one costs the same however
// many addresses there are.
func (h *Host) Changed() <-chan struct{} { return h.changed }

// Follow names the links on which another program's /32 and /128 addresses
// are news. Elsewhere they are not: in IPVS mode kube-proxy adds one for every
// Service. The loss of one of our addresses is news there too, and wherever
// this Host has put it.
func (h *Host) Follow(links ...int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.followed = slices.Clone(links)
}

func subscribe() (*os.File, error) {
	const groups = unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	enlargeBuffer(fd)
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("subscribe to link changes: %w", err)
	}
	return os.NewFile(uintptr(fd), "netlink"), nil
}

// enlargeBuffer makes room for some thousands of small messages. The kernel
// takes the memory only while they wait. Failure is tolerable, as every reader
// notices an overflow.
func enlargeBuffer(fd int) {
	const size = 4 << 20
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, size) != nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, size)
	}
}

func (h *Host) watch() {
	buf := make([]byte, netlinkBuffer)
	for {
		n, err := h.news.Read(buf)
		if errors.Is(err, os.ErrClosed) {
			return
		}
		var msgs []syscall.NetlinkMessage
		if err == nil {
			msgs, err = syscall.ParseNetlinkMessage(buf[:n])
		}
		// After an error, usually ENOBUFS, anything may have happened.
		if err != nil || slices.ContainsFunc(msgs, h.isNews) {
			select {
			case h.changed <- struct{}{}:
			default:
			}
		}
	}
}

func (h *Host) isNews(m syscall.NetlinkMessage) bool {
	switch m.Header.Type {
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		if len(m.Data) < unix.SizeofRtMsg {
			return true
		}
		route := nl.DeserializeRtMsg(m.Data)
		return route.Table == unix.RT_TABLE_MAIN && route.Dst_len == 0
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		a, ok := parseAddress(m.Data, time.Time{})
		return !ok || h.isAddressNews(a, m.Header.Type == unix.RTM_NEWADDR)
	}
	return true
}

func (h *Host) isAddressNews(a kernelAddr, added bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	at := slot{a.link, a.Prefix.Addr()}
	old, known := h.known[at]
	known = known && old.Prefix == a.Prefix
	switch {
	case known && old.Ours:
		if added && a.marked {
			old.marked, old.created = true, a.created
			h.known[at] = old
		}
		// Otherwise every release would make the process's other loops list all addresses.
		mine := old.put || slices.Contains(h.followed, a.link)
		return mine && (!added || old.marked && !a.marked)
	case known && added:
		// Every router advertisement renews an address, which is no news.
		return old.Failed != a.Failed || old.Deprecated != a.Deprecated
	case !known && !added, a.marked:
		return false // Removed by us, or the work of another of our loops.
	}
	return !a.Prefix.IsSingleIP() || slices.Contains(h.followed, a.link)
}
