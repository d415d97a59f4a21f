//go:build linux

package agent

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/model"
)

// localRecord is the state file's section for local addresses.
type localRecord struct {
	// Held lists our addresses by link index, for kernels that cannot mark them.
	Held map[int][]netip.Addr `json:"held,omitempty"`
	// Links names the links that may carry local addresses.
	Links []string `json:"links,omitempty"`
	// Routed lists, by index, the links that have had the default route.
	Routed   map[int]bool       `json:"routed,omitempty"`
	Settings *savedSettings     `json:"settings,omitempty"`
	Election *election.Snapshot `json:"election,omitempty"`
}

type savedSettings struct {
	ProbeInterval  time.Duration        `json:"probeInterval"`
	GARP           model.GARP           `json:"garp"`
	Address        model.AddressOptions `json:"address"`
	DummyInterface string               `json:"dummyInterface"`
}

// save hands the state file's writer all that a restart would need.
func (a *agent) save(now time.Time) {
	r := localRecord{Held: map[int][]netip.Addr{}, Routed: maps.Clone(a.kernel.wasDefault)}
	for addr, h := range a.holdings.byAddr {
		r.Held[h.link] = append(r.Held[h.link], addr)
	}
	for _, l := range a.kernel.usable {
		r.Links = append(r.Links, l.Name)
	}
	s := a.settings
	r.Settings = &savedSettings{s.ProbeInterval, s.GARP, s.Local, s.DummyInterface}
	r.Election = new(a.machine.Snapshot())
	a.store.update(func(all *record) { all.Local = r })
	// The pause grows with the file, so that a change costs the same at any size.
	a.reports.unsaved, a.reports.saveAt = false, now.Add(100*time.Millisecond+time.Duration(len(a.services.vips))*time.Millisecond)
}

// restore carries on where the last agent of this boot stopped, without the API server.
func (a *agent) restore(now time.Time) error {
	r := a.store.loaded.Local
	if s := r.Settings; s != nil {
		a.settings.ProbeInterval, a.settings.GARP, a.settings.Local, a.settings.DummyInterface = s.ProbeInterval, s.GARP, s.Address, s.DummyInterface
	}
	r.adopt(a.host)
	a.kernel.wasDefault = r.Routed
	if err := a.readLinks(); err != nil {
		return err
	}
	a.kernel.recalled = r.Links
	for _, l := range a.kernel.links {
		if len(a.leftOn(&l)) > 0 {
			a.kernel.recalled = append(a.kernel.recalled, l.Name)
		}
	}
	a.machine.SetProbeInterval(now, a.settings.ProbeInterval)
	a.chooseLinks(now)
	if r.Election != nil {
		a.machine.Restore(now, *r.Election)
		for _, v := range r.Election.VIPs {
			a.services.vips[v.Addr] = &vip{placement: placement{VIP: v}}
		}
	}
	for _, l := range a.kernel.usable {
		for _, addr := range a.leftOn(l.Link) {
			if a.holdings.byAddr[addr] == nil {
				a.adopt(now, addr, l.Link)
			}
		}
	}
	if n := len(a.holdings.byAddr); n > 0 {
		a.Log.Info("adopted the addresses that the last agent left", zap.Int("addresses", n))
	}
	return nil
}

// adopt claims the recorded addresses that are still as we left them.
func (r localRecord) adopt(host *announcer.Host) {
	for link, addrs := range r.Held {
		for _, addr := range addrs {
			if found, ok := host.Lookup(link, addr); ok && r.left(found) {
				host.Adopt(link, addr)
			}
		}
	}
}

// left reports whether the last agent can have left an address in that form.
// Ours may have lapsed long ago, and another program have added it since.
func (r localRecord) left(found announcer.Address) bool {
	permanent := r.Settings != nil && r.Settings.Address.Valid == 0
	return found.Prefix.IsSingleIP() && (permanent || !found.Expires.IsZero())
}

// leftOn returns the local addresses of ours that were on a link when it was read.
func (a *agent) leftOn(l *announcer.Link) (addrs []netip.Addr) {
	if l.Created || !l.Neighbours || l.Name == a.settings.DummyInterface {
		return nil
	}
	for _, x := range l.Addresses {
		if x.Ours {
			addrs = append(addrs, x.Prefix.Addr())
		}
	}
	return addrs
}

// finishSync places every address, now that all its Services are known, and drops
// what we recalled or found, and the API server does not confirm.
func (a *agent) finishSync(now time.Time) {
	a.synced, a.reports.unpublished = true, true
	for addr := range a.services.vips {
		a.placeVIP(now, addr)
	}
	if snapshot := a.store.loaded.Local.Election; snapshot != nil {
		for _, lease := range snapshot.Leases {
			if _, ok := a.peers.leases[lease.Node]; !ok {
				a.machine.RemoveLease(now, lease.Node)
			}
		}
	}
	a.store.loaded.Local = localRecord{}
	for _, l := range a.kernel.links {
		leftovers := slices.DeleteFunc(a.leftOn(&l), func(addr netip.Addr) bool {
			h := a.holdings.byAddr[addr]
			return h != nil && h.link == l.Index
		})
		for _, addr := range leftovers {
			if err := a.host.Remove(l.Index, addr); err != nil {
				a.Log.Error("cannot remove a leftover address", zap.String("interface", l.Name), zap.Error(err))
			}
		}
	}
}
