//go:build linux

package local

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/agent/state"
	"purelb/internal/model"
	"purelb/internal/placement"
)

// While it is starting, the loop goes by what the last agent of this boot left, in the state file and in
// the kernel. Failover works meanwhile, and nothing is dropped for being unknown.

// Starting reports whether [Loop.FinishStartup] is still to be called.
func (l *Loop) Starting() bool { return !l.started }

// Recalled reports whether the loop is starting, and knows of an address from the last agent.
func (l *Loop) Recalled(addr netip.Addr) bool { return l.Starting() && l.vips[addr] != nil }

func (l *Loop) save() {
	s := l.settings
	saved := state.Local{
		Held: l.keeper.Owned(), WasDefault: maps.Clone(l.links.wasDefault), Election: new(l.Election.Snapshot()),
		Settings: &state.Settings{
			ProbeInterval: s.ProbeInterval, MayHurry: s.MayHurry, MaxARPRate: s.MaxARPRate, NoRing: !s.KeepConnections,
			GARP: state.GARP(s.GARP), Address: state.AddressOptions(s.Local), DummyInterface: s.DummyInterface,
		},
	}
	for _, link := range l.links.Usable {
		saved.Links = append(saved.Links, link.Name)
	}
	for _, r := range s.Named {
		saved.Named = append(saved.Named, state.NamedRange(r))
	}
	l.opts.Save(saved)
}

func (l *Loop) restore(record state.Record) error {
	saved, agent := record.Local, model.DefaultAgent()
	if s := saved.Settings; s != nil {
		agent.ProbeInterval, agent.GARP, agent.Local, agent.DummyInterface = s.ProbeInterval, model.GARP(s.GARP), model.AddressOptions(s.Address), s.DummyInterface
		agent.MaxARPRate, agent.KeepConnections, agent.MayHurry = s.MaxARPRate, !s.NoRing, s.MayHurry
	}
	l.settings.Agent, l.links.wasDefault = agent, saved.WasDefault
	saved.Reclaim(l.keeper)
	if err := l.readLinks(); err != nil {
		return err
	}
	// Until a source gives the real settings, use the links that the last agent used.
	agent.LocalInterface, agent.Interfaces = placement.NoLinks, slices.Clone(saved.Links)
	for _, link := range l.links.All {
		if len(l.leftOn(&link)) > 0 {
			agent.Interfaces = append(agent.Interfaces, link.Name)
		}
	}
	for _, r := range saved.Named {
		l.settings.Named = append(l.settings.Named, model.NamedRange(r))
	}
	l.Configure(l.settings)

	if saved.Election != nil {
		snapshot := *saved.Election
		if record.Stale {
			snapshot.VIPs = nil
		}
		l.Election.Restore(time.Now(), snapshot)
		for _, spec := range snapshot.VIPs {
			l.vips[spec.Addr] = &vip{unconfirmed: true}
		}
	}
	for _, link := range l.links.Usable {
		for _, addr := range l.leftOn(link.Link) {
			l.inherit(addr, link.Link)
		}
	}
	if held := l.Election.Held(); held > 0 {
		l.opts.Log.Info("adopted the addresses that the last agent left", zap.Int("addresses", held))
	}
	return nil
}

// leftOn returns the local addresses of ours that were on a link when it was read.
func (l *Loop) leftOn(link *announcer.Link) (addrs []netip.Addr) {
	if link.Created || !link.Neighbours || link.Name == l.settings.DummyInterface {
		return nil
	}
	for _, x := range link.Addresses {
		if x.Ours && !x.Prefix.Addr().IsLoopback() { // A loopback address is the anchor of [announcer.Replies].
			addrs = append(addrs, x.Prefix.Addr())
		}
	}
	return addrs
}

// Adopt takes over an address that PureLB, or an agent whose records are lost, left on the named
// interface. It works during start-up only: an address that appears later is another program's.
func (l *Loop) Adopt(addr netip.Addr, name string) {
	link := l.links.All.Named(name)
	if l.Starting() && l.HeldOn(addr) == "" && link != nil && link.Neighbours && !slices.Contains(l.links.Own, addr) && l.keeper.Adopt(link.Index, addr) {
		l.inherit(addr, link)
		l.keeper.ReadSoon()
	}
}

// AdoptPermanent takes over an address that kube-vip left: a permanent host address, on whichever link has it.
// It works at any time, since the controller may take a Service on long after the agent has started.
func (l *Loop) AdoptPermanent(addr netip.Addr) {
	for _, link := range l.links.Usable {
		if l.isPermanent(link.Index, addr) && l.HeldOn(addr) == "" && l.keeper.Adopt(link.Index, addr) {
			l.inherit(addr, link.Link)
			l.keeper.ReadSoon()
		}
	}
}

func (l *Loop) isPermanent(link int, addr netip.Addr) bool {
	found, _ := l.keeper.Lookup(link, addr)
	return found.Prefix.IsSingleIP() && found.Expires.IsZero() && !slices.Contains(l.links.Own, addr)
}

// inherit holds an address of ours that is already on a link. The neighbours know where it is, so nothing is announced.
func (l *Loop) inherit(addr netip.Addr, link *announcer.Link) {
	if l.HeldOn(addr) != "" || !l.keeper.Inherit(link.Index, hostPrefix(addr)) {
		return
	}
	if l.vips[addr] == nil {
		spec := election.VIP{Addr: addr}
		if usable, ok := l.links.Find(link.Index); ok && !usable.Contains(addr) {
			spec.Link = link.Index
		}
		l.SetVIP(spec, nil)
		l.vips[addr].unconfirmed = true
	}
	l.vips[addr].link, l.vips[addr].mac = link.Index, link.MAC
	l.Election.Adopt(time.Now(), addr, link.Index)
	l.opts.Log.Debug("adopted an address", l.describe(addr, link.Index)...)
}

// FinishStartup says that the sources have named every address. It drops what the last
// agent left and they have not confirmed. hasLease says whether a node still has a Lease.
func (l *Loop) FinishStartup(hasLease func(node string) bool) {
	for addr, v := range l.vips {
		if v.unconfirmed {
			l.RemoveVIP(addr)
		}
	}
	l.Election.RemoveLeasesBut(time.Now(), hasLease)
	l.started = true
	for _, link := range l.links.All {
		for _, addr := range l.leftOn(&link) {
			if !l.keeper.Keeps(link.Index, addr) {
				l.keeper.Release(link.Index, addr)
			}
		}
	}
}
