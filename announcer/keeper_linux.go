package announcer

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base/timers"
)

const (
	// runBudget bounds one call of [Keeper.RunDue], so that renewals never delay a failover.
	runBudget = 3 * time.Millisecond
	// retryAfter is the wait after the kernel has refused a renewal or a removal.
	retryAfter = 2 * time.Second
)

// ErrLapsed says that an address's lifetime ended while the process stood still.
var ErrLapsed = errors.New("its lifetime ended before it could be renewed")

// Kernel is the part of [Host] that a [Keeper] uses.
type Kernel interface {
	Read() (Links, error)
	Changed() <-chan struct{}
	Follow(links ...int)
	Lookup(link int, addr netip.Addr) (Address, bool)
	Adopt(link int, addr netip.Addr) bool
	Put(link int, p netip.Prefix, o Options) error
	Remove(link int, addr netip.Addr) error
}

// Change is something that a [Keeper] did to an address, or failed to do.
type Change struct {
	Kind ChangeKind
	Link int
	Addr netip.Addr
	// Err is set for RenewFailed, RemoveFailed and Lost.
	Err error
}

// ChangeKind says what a [Change] is.
type ChangeKind uint8

const (
	// Added: the address is new on the link.
	Added ChangeKind = iota + 1
	// Renewed: the address has a fresh lifetime.
	Renewed
	// RenewFailed: the kernel refused a renewal, which the Keeper tries again.
	RenewFailed
	// Restored: something had removed the address, and the Keeper put it back.
	Restored
	// Reordered: the Keeper added the address afresh, to list it behind the node's own.
	Reordered
	// Removed: the address has left the link.
	Removed
	// RemoveFailed: the kernel refused a removal, which the Keeper tries again.
	RemoveFailed
	// Lost: the Keeper no longer keeps the address. Err is [ErrLapsed], [ErrForeign] or the kernel's refusal.
	Lost
)

// Keeper keeps addresses on links: it adds them, renews their lifetimes, puts back those that
// something removes, and goes on trying a removal that fails. It is for one goroutine.
type Keeper struct {
	Kernel
	changed func(Change)

	options4, options6 Options
	kept               map[netip.Addr]*keptAddress
	renewals           timers.Heap[netip.Addr]
	removals           timers.Heap[linkAddr]
	// epoch anchors the times of renewals.
	epoch time.Time

	readAt, lastRead time.Time
	readTook         time.Duration
}

type keptAddress struct {
	link   int
	prefix netip.Prefix
	// expires is when the kernel will drop the address; zero for never.
	expires time.Time
}

// NewKeeper returns a Keeper that keeps nothing yet. It calls changed from within its own methods.
func NewKeeper(kernel Kernel, changed func(Change)) *Keeper {
	return &Keeper{Kernel: kernel, changed: changed, kept: map[netip.Addr]*keptAddress{}, epoch: time.Now()}
}

// SetOptions sets how IPv4 and IPv6 addresses are kept. Those that are up follow at the next RunDue.
func (k *Keeper) SetOptions(ipv4, ipv6 Options) {
	if ipv4 != k.options4 || ipv6 != k.options6 {
		k.options4, k.options6 = ipv4, ipv6
		for addr := range k.kept {
			k.renewals.Set(addr, time.Now())
		}
	}
}

// Keeps reports whether an address is kept on a link.
func (k *Keeper) Keeps(link int, addr netip.Addr) bool {
	return k.kept[addr] != nil && k.kept[addr].link == link
}

// Owned lists by link the addresses that are kept, or that the kernel has refused to remove.
func (k *Keeper) Owned() map[int][]netip.Addr {
	owned := map[int][]netip.Addr{}
	for addr, a := range k.kept {
		owned[a.link] = append(owned[a.link], addr)
	}
	for at := range k.removals.Keys() {
		owned[at.link] = append(owned[at.link], at.addr)
	}
	return owned
}

// Keep puts an address on a link, and then takes it off any other link that it was kept on.
// After an error the address is not kept at all.
func (k *Keeper) Keep(link int, p netip.Prefix) error {
	addr, kind := p.Addr(), Added
	switch old := k.kept[addr]; {
	case k.Keeps(link, addr):
		if old.prefix != p {
			old.prefix = p
			k.refresh(old, Renewed)
		}
		return nil
	case old != nil:
		if _, there := k.Lookup(old.link, addr); !there {
			kind = Restored
		}
		defer k.Release(old.link, addr)
	}
	err := k.put(&keptAddress{link: link, prefix: p})
	if err == nil {
		k.changed(Change{Kind: kind, Link: link, Addr: addr})
	}
	return err
}

// Reclaim makes an address ours if a record of ours lists it, and it still has the form in which we
// left it. Ours may have lapsed long ago, and another program have added the address since.
func Reclaim(kernel Kernel, link int, p netip.Prefix, permanent bool) {
	found, ok := kernel.Lookup(link, p.Addr())
	if ok && found.Prefix == p && (permanent || !found.Expires.IsZero()) {
		kernel.Adopt(link, p.Addr())
	}
}

// Inherit starts to keep an address of ours that an earlier process left on a link, and reports
// whether there is one. The next RunDue gives it p's length and a fresh lifetime.
func (k *Keeper) Inherit(link int, p netip.Prefix) bool {
	found, _ := k.Lookup(link, p.Addr())
	if found.Ours {
		k.kept[p.Addr()] = &keptAddress{link, p, found.Expires}
		k.renewals.Set(p.Addr(), time.Now())
	}
	return found.Ours
}

// Release stops keeping an address on a link, and takes it off unless it is another program's.
func (k *Keeper) Release(link int, addr netip.Addr) {
	if k.Keeps(link, addr) {
		delete(k.kept, addr)
		k.renewals.Cancel(addr)
	}
	at := linkAddr{link, addr}
	k.removals.Cancel(at)
	if found, _ := k.Lookup(link, addr); !found.Ours {
		return
	}
	if err := k.Remove(link, addr); err != nil {
		k.removals.Set(at, time.Now().Add(retryAfter))
		k.changed(Change{RemoveFailed, link, addr, err})
		return
	}
	k.changed(Change{Kind: Removed, Link: link, Addr: addr})
}

func (k *Keeper) put(a *keptAddress) error {
	addr, options := a.prefix.Addr(), k.options6
	if addr.Is4() {
		options = k.options4
	}
	if err := k.Put(a.link, a.prefix, options); err != nil {
		return err
	}
	k.kept[addr], a.expires = a, time.Time{}
	k.removals.Cancel(linkAddr{a.link, addr})
	k.renewals.Cancel(addr)
	if options.Valid > 0 {
		// Renewing within a quarter of the lifetime leaves a killed agent most of it to return. All addresses
		// fall due together: the kernel walks every address for each renewal, which is cheaper with warm caches.
		now, period := time.Now(), options.Valid/4
		a.expires = now.Add(options.Valid)
		k.renewals.Set(addr, now.Add(period-now.Sub(k.epoch)%period))
	}
	return nil
}

// refresh renews a kept address or puts it back, and reports that as kind. An address whose lifetime
// has ended is given up instead, since another node may have taken it.
func (k *Keeper) refresh(a *keptAddress, kind ChangeKind) {
	addr, err := a.prefix.Addr(), ErrLapsed
	if a.expires.IsZero() || time.Until(a.expires) > time.Second {
		err = k.put(a)
	}
	switch {
	case err == nil:
		k.changed(Change{Kind: kind, Link: a.link, Addr: addr})
	case kind == Renewed && !errors.Is(err, ErrLapsed) && !errors.Is(err, ErrForeign):
		k.renewals.Set(addr, time.Now().Add(retryAfter))
		k.changed(Change{RenewFailed, a.link, addr, err})
	default:
		k.lose(a, err)
	}
}

func (k *Keeper) lose(a *keptAddress, err error) {
	k.Release(a.link, a.prefix.Addr())
	k.changed(Change{Lost, a.link, a.prefix.Addr(), err})
}

// Next returns when RunDue next has work, or a listing is due.
func (k *Keeper) Next() time.Time {
	return timers.Earliest(k.renewals.Next(), k.removals.Next(), k.readAt)
}

// RunDue makes the removals and renewals that are due, for a few milliseconds at most.
func (k *Keeper) RunDue() {
	for start := time.Now(); time.Since(start) < runBudget; {
		if at, due := k.removals.Take(start); due {
			k.Release(at.link, at.addr)
		} else if addr, due := k.renewals.Take(start); due {
			k.refresh(k.kept[addr], Renewed)
		} else {
			return
		}
	}
}

// Stop gives the next process a whole lifetime in which to inherit the addresses. Permanent ones get
// the lifetime given here, so that they do not stay for ever if no process comes.
func (k *Keeper) Stop(lifetime time.Duration) {
	for _, options := range []*Options{&k.options4, &k.options6} {
		if options.Valid == 0 {
			options.Valid, options.Preferred = lifetime, 0
		}
	}
	for _, a := range k.kept {
		k.refresh(a, Renewed)
	}
}

// ReadBy brings the next listing forward to no later than at.
func (k *Keeper) ReadBy(at time.Time) {
	if at.Before(k.readAt) {
		k.readAt = at
	}
}

// ReadSoon is for when [Host.Changed] fires. It keeps listing to a tenth of the caller's time.
func (k *Keeper) ReadSoon() {
	k.ReadBy(k.lastRead.Add(min(max(10*k.readTook, 5*time.Millisecond), 250*time.Millisecond)))
}

// ReadDue reports whether it is time for [Keeper.ReadLinks].
func (k *Keeper) ReadDue() bool { return !time.Now().Before(k.readAt) }

// ReadLinks lists the links. The next listing is due after pause, or later if listing is slow.
func (k *Keeper) ReadLinks(pause time.Duration) (Links, error) {
	start := time.Now()
	links, err := k.Read()
	k.lastRead, k.readTook = time.Now(), time.Since(start)
	k.readAt = k.lastRead.Add(max(pause, min(500*k.readTook, time.Minute)))
	if err != nil {
		k.ReadBy(k.lastRead.Add(200 * time.Millisecond))
	}
	return links, err
}

// Repair makes the links, as just listed, match what is kept.
func (k *Keeper) Repair(links Links) {
	listed, foreign, ahead := map[int]bool{}, map[linkAddr]netip.Prefix{}, map[linkAddr]bool{}
	for _, l := range links {
		listed[l.Index] = true
		for _, x := range l.Addresses {
			if !x.Ours && k.Keeps(l.Index, x.Prefix.Addr()) {
				foreign[linkAddr{l.Index, x.Prefix.Addr()}] = x.Prefix
			}
		}
		for _, x := range l.aheadOfOwn() {
			ahead[linkAddr{l.Index, x.Prefix.Addr()}] = true
		}
	}
	for addr, a := range k.kept {
		at := linkAddr{a.link, addr}
		found, there := k.Lookup(a.link, addr)
		switch {
		case !listed[a.link]: // The caller learns from the same listing that the link is gone.
		case !there:
			k.refresh(a, Restored)
		case !found.Ours, foreign[at].IsValid() && foreign[at] != found.Prefix:
			// The kernel refuses a second copy of an IPv4 address only if the mask is the same too.
			k.lose(a, fmt.Errorf("keep %s: %w", addr, ErrForeign))
			k.ReadSoon() // The next Keep must know of the copy that is left.
		case ahead[at]:
			if k.Remove(a.link, addr) == nil {
				k.refresh(a, Reordered)
			}
		case found.Prefix != a.prefix || found.Expires.Sub(a.expires).Abs() > 5*time.Second:
			k.renewals.Set(addr, time.Now())
		}
	}
}

// aheadOfOwn returns the IPv4 addresses that a link lists before the node's own, as it does once DHCP
// has added that afresh. kubelet, Flannel and masquerading take the first address for the node's.
func (l *Link) aheadOfOwn() []Address {
	own := slices.IndexFunc(l.Addresses, func(x Address) bool {
		return l.Neighbours && !x.Ours && x.Prefix.Addr().Is4() && x.Prefix.Addr().IsGlobalUnicast()
	})
	return l.Addresses[:max(own, 0)]
}
