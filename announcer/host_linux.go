package announcer

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"purelb/internal/base"
	"purelb/internal/base/wake"
)

// Host reads and changes the links and addresses of the network namespace in
// which it was opened. It is safe for concurrent use, but each loop should
// open its own, so that each has its own [Host.Changed].
type Host struct {
	rtSockets
	notifications *os.File
	changed       wake.Signal

	// mu guards conn too.
	mu sync.Mutex
	// known is what the last Read found, amended by our own changes since. It
	// answers questions of ownership without a listing.
	known map[linkAddr]kernelAddr
	// followed holds the links on which other programs' host addresses count as changes.
	followed []int
	// podLinks holds the links that lead to pods, as far as notifications have named them.
	podLinks map[int]bool
}

// linkAddr is an address on one link. IPv4 allows one address several times on a
// link, with different lengths; the copy that is ours then stands for them all.
type linkAddr struct {
	link int
	addr netip.Addr
}

// Open connects to the kernel. It needs no privilege.
func Open() (*Host, error) {
	sockets, err := openRTSockets()
	if err != nil {
		return nil, err
	}
	h := &Host{rtSockets: sockets, changed: wake.NewSignal(), podLinks: map[int]bool{}}
	h.notifications, err = subscribe()
	if err == nil {
		go h.watch()
		_, err = h.Read() // The first listing tells Put and Remove what is ours.
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// Close releases the sockets. It leaves addresses and links as they are.
func (h *Host) Close() {
	_ = h.notifications.Close() // A nil file only returns an error.
	h.rtSockets.Close()
}

// Read lists the links with their addresses and default routes. Its cost does not depend on the
// number of routes. It opens a socket, so call it from the Host's namespace.
func (h *Host) Read() (Links, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	raw, err := consistent(h.handle.LinkList)
	if err != nil {
		return nil, fmt.Errorf("list links: %w", err)
	}
	addrs, err := consistent(h.conn.addresses)
	if err != nil {
		return nil, fmt.Errorf("list addresses: %w", err)
	}

	base.Sort(raw, func(a, b netlink.Link) int { return cmp.Compare(a.Attrs().Index, b.Attrs().Index) })
	links := make(Links, len(raw))
	byIndex := make(map[int]*Link, len(raw))
	for i, l := range raw {
		links[i] = readLink(l)
		byIndex[links[i].Index] = &links[i]
	}
	h.remember(addrs)
	for _, a := range addrs {
		if l := byIndex[a.link]; l != nil {
			l.Addresses = append(l.Addresses, a.Address)
		}
	}
	if err := h.conn.readRoutes(byIndex); err != nil {
		return nil, err
	}
	return links, nil
}

// consistent repeats a listing that a concurrent change spoiled. A partial one
// is never used: what it misses would look removed.
func consistent[T any](list func() ([]T, error)) (items []T, err error) {
	for range 5 {
		items, err = list()
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

// remember replaces known, and sets Ours on the addresses that we know to be
// ours although the kernel has no mark for them.
func (h *Host) remember(addrs []kernelAddr) {
	known := make(map[linkAddr]kernelAddr, len(addrs))
	for i := range addrs {
		a := &addrs[i]
		at := linkAddr{a.link, a.Prefix.Addr()}
		if old := h.known[at]; old.Ours && old.Prefix == a.Prefix && (old.created == 0 || old.created == a.created) {
			a.Ours, a.put = true, old.put
		}
		if !known[at].Ours {
			known[at] = *a
		}
	}
	h.known = known
}

func readLink(l netlink.Link) Link {
	attrs := l.Attrs()
	link := Link{
		Index:   attrs.Index,
		Name:    attrs.Name,
		Created: attrs.Alias == dummyAlias,
		// IFF_RUNNING would lag the carrier by up to a second.
		Carrier: attrs.RawFlags&(unix.IFF_UP|unix.IFF_LOWER_UP|unix.IFF_DORMANT) == unix.IFF_UP|unix.IFF_LOWER_UP,
	}
	if attrs.EncapType == "ether" && len(attrs.HardwareAddr) == len(link.MAC) {
		link.MAC = [6]byte(attrs.HardwareAddr)
		member := attrs.MasterIndex != 0 && (attrs.Slave == nil || attrs.Slave.SlaveType() != "vrf")
		link.Neighbours = attrs.RawFlags&unix.IFF_NOARP == 0 && !member
	}
	return link
}
