//go:build linux

package remote

import (
	"maps"
	"net/netip"
	"slices"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/bgp"
	"purelb/internal/agent/state"
	"purelb/internal/model"
	"purelb/internal/placement"
)

// startup is the phase in which the loop goes by what the last agent of this boot left, in the state
// file and in the kernel. Nothing is withdrawn meanwhile for being unknown.
type startup struct {
	// unconfirmed holds the addresses that Set has not named yet.
	unconfirmed map[netip.Addr]bool
	// unrecorded is set if no agent of this boot has recorded what it put on the link.
	unrecorded bool
	// peering waits until every route is known.
	peering    *bgp.Config
	hasPeering bool
}

func (l *Loop) save() {
	saved := state.Remote{Link: l.dummy.name, Options: state.AddressOptions(l.dummy.options), Held: maps.Clone(l.held), BGP: l.peering}
	for addr, r := range l.held {
		if found, there := l.keeper.Lookup(l.dummy.index, addr); there && !found.Ours {
			// The next agent must not take the other program's copy for ours.
			saved.Held[addr] = &state.Routed{Bits: r.Bits, RouteOnly: true, Routes: r.Routes}
		}
	}
	if l.startup != nil && l.startup.unrecorded {
		saved.Link = "" // PureLB's addresses are still to be taken over.
	}
	l.opts.Store.Update(func(r *state.Record) { r.Remote = saved })
}

func (l *Loop) restore(record state.Record) {
	saved := record.Remote
	l.startup = &startup{unconfirmed: map[netip.Addr]bool{}, unrecorded: saved.Link == ""}
	l.dummy.name, l.dummy.options, l.peering = saved.Link, model.AddressOptions(saved.Options), saved.BGP
	l.keeper.SetOptions(placement.KernelOptions(l.dummy.options), placement.KernelOptions(l.dummy.options))
	links, err := l.keeper.Read()
	if err != nil {
		l.opts.Log.Warn("cannot read the node's interfaces", zap.Error(err))
	}
	saved.Reclaim(l.keeper, links)
	for _, link := range links {
		// Without a record, the link is one that we made, or PureLB's with our addresses on it.
		inherited := link.Name == model.DefaultAgent().DummyInterface && slices.ContainsFunc(link.Addresses, func(x announcer.Address) bool { return x.Ours })
		if link.Name != saved.Link && (saved.Link != "" || !link.Created && !inherited) {
			continue
		}
		l.dummy.name, l.dummy.index = link.Name, link.Index
		for _, x := range link.Addresses {
			if l.keeper.Inherit(link.Index, x.Prefix) {
				l.held[x.Prefix.Addr()] = &state.Routed{Bits: x.Prefix.Bits()}
			}
		}
	}
	for addr, r := range saved.Held {
		if !record.Stale || l.held[addr] != nil {
			l.held[addr] = r
		}
	}
	for addr := range l.held {
		l.startup.unconfirmed[addr] = true
	}
	l.recalled, l.saves.Unsaved = maps.Clone(l.startup.unconfirmed), true
}

// Recalled reports whether the last agent routed an address.
func (l *Loop) Recalled(addr netip.Addr) bool { return l.recalled[addr] }

// confirm notes that Set has named an address.
//
// PureLB marks its addresses in no way. So the first agent of a boot takes over those on the link that
// routed Services have when it starts. Any other address without our mark or record is another program's.
func (l *Loop) confirm(addr netip.Addr, isRouted bool) {
	if l.startup == nil {
		return
	}
	delete(l.startup.unconfirmed, addr)
	if isRouted && l.startup.unrecorded {
		l.keeper.Adopt(l.dummy.index, addr)
	}
}

// FinishStartup says that Set has named every address. What the last agent left, and Set has not
// confirmed, is withdrawn.
func (l *Loop) FinishStartup() {
	l.post(func() {
		s := l.startup
		l.startup, l.saves.Unsaved = nil, true
		for addr := range s.unconfirmed {
			l.set(addr, nil)
		}
		if s.hasPeering {
			l.setPeering(s.peering)
		}
		l.keeper.ReadSoon()
	})
}
