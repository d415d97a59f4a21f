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
	misplaced := a.aheadOfOwn()
	for addr, h := range a.holdings.byAddr {
		l := a.kernel.usable[h.link]
		if l == nil {
			continue
		}
		switch found, ok := a.host.Lookup(h.link, addr); {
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
