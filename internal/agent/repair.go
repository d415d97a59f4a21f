//go:build linux

package agent

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
)

// repair makes the links, as just read, match what we hold. It runs after the
// machine has released what a change of links took from us.
func (a *agent) repair() {
	misplaced, doubled := a.aheadOfOwn(), a.doubled()
	for addr, h := range a.holdings.byAddr {
		l := a.kernel.usable[h.link]
		if l == nil {
			continue
		}
		switch found, ok := a.host.Lookup(h.link, addr); {
		case ok && doubled[addr] && a.host.Remove(h.link, addr) == nil:
			a.kernel.hint() // The next claim must know of the copy that is left.
			fallthrough
		case ok && !found.Ours:
			a.holdFailed(h, fmt.Errorf("keep %s: %w", addr, announcer.ErrForeign))
		case !ok && !a.lapsed(h):
			a.Log.Warn("something removed an address; putting it back", append(a.describe(h),
				zap.String("hint", "systemd-networkd and NetworkManager do this when they restart; for networkd set KeepConfiguration=yes"))...)
			a.metrics.restored.Inc()
			a.putBack(h)
		case ok && misplaced[addr]:
			if a.host.Remove(h.link, addr) == nil {
				a.putBack(h)
			}
		case ok && h.mac != l.MAC:
			a.startRounds(h, 0)
		case ok && found.Expires.Sub(h.expires).Abs() > 5*time.Second:
			a.holdings.renewals.set(addr, time.Now()) // Someone has changed its lifetime.
		}
		h.mac = l.MAC
	}
}

func (a *agent) putBack(h *holding) {
	if err := a.put(h, a.addressOptions(h.addr)); err != nil {
		a.holdFailed(h, err)
		return
	}
	a.startRounds(h, 0)
}

// doubled returns the addresses that we hold beside another program's copy. The kernel refuses an IPv4
// address only if the mask is the same too, so a claim cannot rule that out.
func (a *agent) doubled() map[netip.Addr]bool {
	doubled := map[netip.Addr]bool{}
	for _, l := range a.kernel.usable {
		for _, x := range l.Addresses {
			if h := a.holdings.byAddr[x.Prefix.Addr()]; !x.Ours && h != nil && h.link == l.Index {
				found, _ := a.host.Lookup(h.link, h.addr)
				doubled[h.addr] = found.Ours && found.Prefix != x.Prefix
			}
		}
	}
	return doubled
}

// aheadOfOwn returns our IPv4 addresses that a link lists before the node's
// own, as it does once DHCP has added that afresh. kubelet, Flannel and
// masquerading take the first address for the node's.
func (a *agent) aheadOfOwn() map[netip.Addr]bool {
	ahead := map[netip.Addr]bool{}
	for _, l := range a.kernel.usable {
		first := slices.IndexFunc(l.Addresses, func(x announcer.Address) bool {
			return !x.Ours && x.Prefix.Addr().Is4() && x.Prefix.Addr().IsGlobalUnicast()
		})
		for _, x := range l.Addresses[:max(first, 0)] {
			ahead[x.Prefix.Addr()] = x.Ours
		}
	}
	return ahead
}
