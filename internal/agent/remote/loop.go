//go:build linux

// Package remote is the loop for remote addresses: those that every node has on a dummy interface,
// and that routes bring to the nodes. It keeps that interface and tells the BGP speaker.
//
// It has no Kubernetes client. Its exported methods leave a message for the loop's goroutine and
// return at once, so that the loop for local addresses never waits for it.
package remote

import (
	"context"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/bgp"
	"purelb/crds/bgpv1"
	"purelb/internal/agent/state"
	"purelb/internal/base/health"
	"purelb/internal/base/timers"
	"purelb/internal/base/wake"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// Reporter tells the world what the loop does. Its methods must not block.
type Reporter interface {
	// Routed says that this node has begun to draw the traffic for an address.
	Routed(p netip.Prefix, services []string)
	// OnInterface names the Services for which an address is on the dummy interface; none once it has left.
	OnInterface(addr netip.Addr, services []string)
	// Refused says that an address cannot be put on the interface after all. The loop tries again.
	Refused(addr netip.Addr, link string, err error)
	// BidChanged is given what the node's Lease should say of outbidding. It is called from any goroutine, and may repeat itself.
	BidChanged(marks.Bid)
	// SpeakerChanged is [bgp.Options].Report, and is called from the speaker's goroutine.
	SpeakerChanged(*bgpv1.NodeStatus)
}

// Options are what a Loop needs.
type Options struct {
	Node     string
	Kernel   Kernel
	Store    *state.Store
	Reporter Reporter
	// AddressChanged hears of each change to an address on a link.
	AddressChanged func(announcer.Change)
	Health         *health.Monitor
	Metrics        prometheus.Registerer
	Log            *zap.Logger
}

// Loop is the state of the loop.
type Loop struct {
	Outbidder *Outbidder

	opts          Options
	keeper        *announcer.Keeper
	speaker       *bgp.Speaker
	speakerHealth *health.Loop
	// recalled holds the addresses that the last agent routed. It never changes, so any goroutine may read it.
	recalled map[netip.Addr]bool

	messages wake.Mailbox[[]func()]

	// startup is nil once [Loop.FinishStartup] has been called.
	startup *startup
	leaving bool
	held    map[netip.Addr]*state.Routed
	dummy   dummyLink
	peering *bgp.Config
	saves   state.Pacer
}

// New returns a loop that carries on where the last agent of this boot stopped, and starts the speaker.
func New(opts Options, saved state.Record) *Loop {
	l := &Loop{opts: opts, messages: wake.Mailbox[[]func()]{Signal: wake.NewSignal()}, held: map[netip.Addr]*state.Routed{}}
	l.keeper = announcer.NewKeeper(opts.Kernel, l.addressChanged)
	l.restore(saved)
	l.speakerHealth = opts.Health.Loop("bgp", 2*time.Minute)
	l.speakerHealth.Ready()
	l.speaker = bgp.Start(bgp.Options{
		Log: opts.Log, Metrics: opts.Metrics, Report: opts.Reporter.SpeakerChanged, Beat: l.speakerHealth.Beat,
		Resume:   l.peering != nil || len(l.held) > 0,
		Exported: saved.Exported,
		Remember: func(routes []bgp.KernelRoute) { opts.Store.Update(func(r *state.Record) { r.Exported = routes }) },
	})
	l.Outbidder = newOutbidder(opts, l.speaker, saved)
	for addr := range l.held {
		l.advertise(addr)
	}
	if l.peering != nil {
		l.speaker.Configure(l.peering)
	}
	return l
}

// Run works until ctx ends, and leaves everything in place for the next agent.
func (l *Loop) Run(ctx context.Context) {
	beat := l.opts.Health.Loop("remote", time.Minute)
	defer beat.Stop()
	beat.Ready()
	var outbidder sync.WaitGroup
	defer outbidder.Wait()
	outbidder.Go(func() { l.Outbidder.run(ctx) })
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-timer.C:
		case <-l.messages.Signal:
		case <-l.keeper.Changed():
			l.keeper.ReadSoon()
		}
		timer.Reset(min(time.Until(l.turn()), 30*time.Second))
		beat.Beat()
	}
	l.turn() // A hand-over may have come with the order to stop.
	l.save()
	// If no agent came, a routing daemon on the node would advertise permanent addresses for ever.
	l.keeper.Stop(model.DefaultAgent().Local.Valid)
	l.speaker.Close()
	l.speakerHealth.Stop()
}

// turn does what is due, and returns when to turn again.
func (l *Loop) turn() time.Time {
	for _, message := range l.messages.Take() {
		if !l.leaving {
			message()
		}
	}
	if l.keeper.ReadDue() {
		l.repair()
	}
	l.keeper.RunDue()
	return timers.Earliest(l.saves.SaveIfDue(len(l.held), l.save), l.keeper.Next())
}

func (l *Loop) post(message func()) {
	l.messages.Post(func(queue *[]func()) { *queue = append(*queue, message) })
}

// Configure applies the node's settings. Call it before Set.
func (l *Loop) Configure(settings *model.Agent) {
	l.post(func() { l.useDummy(settings.DummyInterface, settings.Dummy) })
}

// Set says how this node should draw the traffic for an address; nil if the address is not routed.
func (l *Loop) Set(addr netip.Addr, want *placement.Remote) {
	l.post(func() {
		l.confirm(addr, want != nil)
		before, after := l.held[addr], routed(want)
		if after != nil && !after.RouteOnly {
			l.opts.Reporter.OnInterface(addr, want.Services) // First, so that a refusal reaches these Services.
		}
		if after == nil || !reflect.DeepEqual(before, after) {
			l.set(addr, after)
		}
		if before == nil && after != nil {
			l.opts.Reporter.Routed(netip.PrefixFrom(addr, after.Bits), want.Services)
		}
	})
}

// SetPeering gives the speaker its configuration; nil for none.
func (l *Loop) SetPeering(cfg *bgp.Config) {
	l.post(func() {
		if l.startup != nil { // A resumed session's End-of-RIB must follow every route.
			l.startup.peering, l.startup.hasPeering = cfg, true
		} else {
			l.setPeering(cfg)
		}
	})
}

// Leave withdraws everything for good, as the host is shutting down. The sessions end with a
// NOTIFICATION, so that no peer keeps our routes for a restart that is not coming.
func (l *Loop) Leave() {
	l.post(func() {
		l.leaving = true
		l.setPeering(nil)
		for addr := range l.held {
			l.set(addr, nil)
		}
	})
}

func (l *Loop) setPeering(cfg *bgp.Config) {
	l.peering, l.saves.Unsaved = cfg, true
	l.speaker.Configure(cfg)
}

// routed puts a placement in the speaker's terms. It returns nil if the node should draw no traffic.
func routed(want *placement.Remote) *state.Routed {
	if want == nil || len(want.Routes) == 0 {
		return nil
	}
	r := &state.Routed{RouteOnly: want.RouteOnly}
	for _, rule := range want.Routes {
		route := bgp.Route{Prefix: rule.Prefix.Masked(), Offer: bgp.Offer{Peers: rule.Peers, Communities: rule.Communities, LocalPref: rule.LocalPref}}
		if !slices.ContainsFunc(r.Routes, func(other bgp.Route) bool { return reflect.DeepEqual(other, route) }) {
			r.Routes, r.Bits = append(r.Routes, route), max(r.Bits, route.Prefix.Bits())
		}
	}
	return r
}

// set makes this node draw traffic for addr as r says, or stop doing so if r is nil.
func (l *Loop) set(addr netip.Addr, r *state.Routed) {
	l.held[addr], l.saves.Unsaved = r, true
	if r == nil {
		delete(l.held, addr)
	}
	l.advertise(addr)
	if r == nil || r.RouteOnly {
		l.opts.Reporter.OnInterface(addr, nil)
		l.keeper.Release(l.dummy.index, addr)
	} else {
		l.put(addr)
	}
}

func (l *Loop) advertise(addr netip.Addr) {
	var announcement *bgp.Announcement
	if r := l.held[addr]; r != nil {
		announcement = &bgp.Announcement{Interface: l.dummy.name, Bits: r.Bits, Routes: r.Routes}
		if l.dummy.name == placement.DummyBesideCalico { // netlinkImport knows it by the usual name.
			announcement.Interface = model.DefaultAgent().DummyInterface
		}
	}
	l.speaker.Announce(addr, announcement)
}
