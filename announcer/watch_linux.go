package announcer

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Changed receives a value when [Host.Read] may give something new. It is only
// a hint. Our own Put and Remove give none, so that one costs the same however
// many addresses there are.
func (h *Host) Changed() <-chan struct{} { return h.changed }

// Follow names the links on which another program's /32 and /128 addresses
// notify [Host.Changed]. Elsewhere they do not: in IPVS mode kube-proxy adds one for every
// Service. The loss of one of our addresses notifies on those links too, and wherever
// this Host has put the address.
func (h *Host) Follow(links ...int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.followed = slices.Clone(links)
}

// notificationFilter has the kernel drop the notifications of all routes but the main table's default routes, so
// that a routing daemon at work neither wakes us nor overflows the socket.
var notificationFilter = []bpf.Instruction{
	bpf.LoadAbsolute{Off: 4, Size: 2}, // The message's type, which a filter loads as if it were in network order.
	bpf.JumpIf{Val: uint32(networkOrder(unix.RTM_NEWROUTE)), SkipTrue: 1},
	bpf.JumpIf{Val: uint32(networkOrder(unix.RTM_DELROUTE)), SkipFalse: 4},
	bpf.LoadAbsolute{Off: unix.SizeofNlMsghdr + 1, Size: 1}, // The prefix's length.
	bpf.JumpIf{Val: 0, SkipFalse: 3},
	bpf.LoadAbsolute{Off: unix.SizeofNlMsghdr + 4, Size: 1}, // The table.
	bpf.JumpIf{Val: unix.RT_TABLE_MAIN, SkipFalse: 1},
	accept,
	drop,
}

func subscribe() (*os.File, error) {
	const groups = unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	enlargeBuffer(fd)
	err = errors.Join(AttachFilter(fd, notificationFilter), unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}))
	if err != nil {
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
		n, err := h.notifications.Read(buf)
		if errors.Is(err, os.ErrClosed) {
			return
		}
		var msgs []syscall.NetlinkMessage
		if err == nil {
			msgs, err = syscall.ParseNetlinkMessage(buf[:n])
		}
		// After an error, usually ENOBUFS, anything may have happened.
		if err != nil || slices.ContainsFunc(msgs, h.isRelevant) {
			h.changed.Notify()
		}
	}
}

func (h *Host) isRelevant(m syscall.NetlinkMessage) bool {
	switch m.Header.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		link, err := netlink.LinkDeserialize(nil, m.Data)
		return err != nil || h.isRelevantLink(link.Attrs(), m.Header.Type == unix.RTM_NEWLINK)
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		a, ok := parseAddress(m.Data, time.Time{})
		return !ok || h.isRelevantAddress(a, m.Header.Type == unix.RTM_NEWADDR)
	}
	return true
}

// podLinkNames matches the names that network plugins generate for their end of a pod's link.
var podLinkNames = regexp.MustCompile(`^(veth|cali|lxc|eni|gke)[0-9a-f]{7,}$`)

// isRelevantLink spares us a listing for each pod that starts or stops.
func (h *Host) isRelevantLink(link *netlink.LinkAttrs, exists bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	ofPod := podLinkNames.MatchString(link.Name) && !slices.Contains(h.followed, link.Index)
	if ofPod && exists {
		h.podLinks[link.Index] = true
	} else {
		delete(h.podLinks, link.Index)
	}
	return !ofPod
}

func (h *Host) isRelevantAddress(a kernelAddr, added bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	at := linkAddr{a.link, a.Prefix.Addr()}
	old, known := h.known[at]
	known = known && old.Prefix == a.Prefix
	switch {
	case h.podLinks[a.link] && a.Prefix.Addr().IsLinkLocalUnicast():
		return false
	case known && old.Ours:
		if added && a.marked {
			old.marked, old.created = true, a.created
			h.known[at] = old
		}
		// Otherwise every release would make the process's other loops list all addresses.
		mine := old.put || slices.Contains(h.followed, a.link)
		return mine && (!added || old.marked && !a.marked)
	case known && added:
		// Every router advertisement renews an address, which changes nothing for us.
		return old.Failed != a.Failed || old.Deprecated != a.Deprecated
	case !known && !added, a.marked:
		return false // Removed by us, or the work of another of our loops.
	}
	return !a.Prefix.IsSingleIP() || slices.Contains(h.followed, a.link)
}
