package announcer

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// ErrForeign is returned for an address that another program put on the link.
var ErrForeign = errors.New("another program has put the address on this interface")

// Lookup returns the address as the last [Host.Read] and our changes since
// have left it. It does not ask the kernel.
func (h *Host) Lookup(link int, addr netip.Addr) (Address, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	a, ok := h.known[linkAddr{link, addr}]
	return a.Address, ok
}

// Adopt makes an address that is already on the link ours, and reports whether
// it is there. The caller must have a record that says so. An address that an
// earlier process added needs no adopting from Linux 5.18 on.
func (h *Host) Adopt(link int, addr netip.Addr) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	a, ok := h.known[linkAddr{link, addr}]
	if ok {
		a.Ours = true
		h.known[linkAddr{link, addr}] = a
	}
	return ok
}

// Put adds an address, or renews it if it is there and ours. One of ours with
// another prefix length is changed to p's. IPv6 addresses skip the kernel's
// duplicate address detection.
func (h *Host) Put(link int, p netip.Prefix, o Options) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	at := linkAddr{link, p.Addr()}
	old, exists := h.known[at]
	now := kernelAddr{link: link, put: true, Address: Address{Prefix: p, Ours: true, Deprecated: o.Deprecated, noPrefixRoute: o.NoPrefixRoute}}
	var err error
	switch {
	case !exists:
		// Exclusive, since "replace" would give our lifetime to an address that
		// someone added after the last Read, and the kernel would then delete it.
		err = h.conn.put(link, p, o, unix.NLM_F_EXCL)
		if errors.Is(err, unix.EEXIST) {
			err = ErrForeign
		}
	case !old.Ours:
		err = ErrForeign
	case old.Prefix == p && (p.Addr().Is6() || old.noPrefixRoute == o.NoPrefixRoute):
		now.marked, now.created, now.secondary = old.marked, old.created, old.secondary
		err = h.conn.put(link, p, o, unix.NLM_F_REPLACE)
	default:
		err = h.recreate(old, p, o)
	}
	if err != nil {
		return fmt.Errorf("add %s: %w", p, explain(err, p.Addr()))
	}
	if o.Valid > 0 {
		now.Expires = time.Now().Add(o.Valid)
	}
	h.known[at] = now
	return nil
}

// recreate changes what the kernel cannot change in place: the length, and an IPv4
// address's flags. IPv4 can have two lengths at once, so that change has no gap.
func (h *Host) recreate(old kernelAddr, p netip.Prefix, o Options) error {
	if p.Addr().Is4() && old.Prefix != p {
		if err := h.conn.put(old.link, p, o, unix.NLM_F_REPLACE); err != nil {
			return err
		}
		return h.remove(old)
	}
	if err := h.remove(old); err != nil {
		return err
	}
	return h.conn.put(old.link, p, o, unix.NLM_F_EXCL)
}

// Remove takes one of our addresses off the link. One that is not there is no error.
func (h *Host) Remove(link int, addr netip.Addr) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	a, ok := h.known[linkAddr{link, addr}]
	if !ok {
		return nil
	}
	err := ErrForeign
	if a.Ours {
		err = h.remove(a)
	}
	if err != nil {
		return fmt.Errorf("remove %s: %w", addr, explain(err, addr))
	}
	return nil
}

func (h *Host) remove(a kernelAddr) error {
	if err := h.checkSecondaries(a); err != nil {
		return err
	}
	err := h.conn.remove(a.link, a.Prefix)
	if err == nil {
		delete(h.known, linkAddr{a.link, a.Prefix.Addr()})
	}
	return err
}

// checkSecondaries refuses to remove the first IPv4 address of a subnet if the
// kernel would delete someone else's with it. A /32 has no such secondaries.
func (h *Host) checkSecondaries(a kernelAddr) error {
	if a.Prefix.IsSingleIP() || a.secondary || a.Prefix.Addr().Is6() {
		return nil
	}
	for _, other := range h.known {
		if other.link != a.link || other.Ours || !other.secondary || other.Prefix.Masked() != a.Prefix.Masked() {
			continue
		}
		link, err := h.handle.LinkByIndex(a.link)
		if err != nil {
			return err
		}
		if name := link.Attrs().Name; ipv4Setting(name, "promote_secondaries") == 0 {
			return fmt.Errorf("the kernel would delete %s with it: run sysctl -w net/ipv4/conf/%s/promote_secondaries=1", other.Prefix, name)
		}
		break
	}
	return nil
}

// explain adds the fix to errors that an operator can mend.
func explain(err error, addr netip.Addr) error {
	switch {
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("%w: %w", err, missingCapability("NET_ADMIN"))
	case errors.Is(err, unix.EACCES) && addr.Is6():
		return fmt.Errorf("%w: IPv6 is off on the interface: set its disable_ipv6 sysctl to 0", err)
	}
	return err
}
