//go:build linux

// Package local is the loop for local addresses: those for which one node answers ARP or NDP.
//
// One goroutine owns the election's machine and the addresses. In each turn it reads the kernel if that
// is due, lets its sources say what has changed, steps the machine, applies the resulting actions, and
// tells its reporters. It has no Kubernetes client, and never waits for a network or a disk.
//
// Stopping removes nothing. The next agent inherits the addresses in place, and if none comes, their
// lifetimes end.
package local

import (
	"context"
	"net/netip"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/agent/state"
	"purelb/internal/base/timers"
	"purelb/internal/base/wake"
	"purelb/internal/model"
	"purelb/internal/placement"
)

const (
	// TurnBudget bounds each kind of bulk work in one turn, so that none delays a failover.
	TurnBudget = 3 * time.Millisecond
	// handOverLimit is how long a stopping agent waits for a hand-over to end.
	handOverLimit = 3 * time.Second
)

// Options are what a Loop needs.
type Options struct {
	Node   string
	Kernel announcer.Kernel
	Wire   Wire
	// BeforeHolding, if set, hears of all the addresses that one step will put on links, and of their lifetime.
	BeforeHolding func(valid time.Duration, addrs ...netip.Addr)
	// Save is given all that a restart would need, a few times a second at most.
	Save func(state.Local)
	// AddressChanged hears of each change to an address on a link.
	AddressChanged func(announcer.Change)
	Metrics        prometheus.Registerer
	Log            *zap.Logger
}

// Loop runs the election and applies its actions. Except for Wake, only its sources and reporters may use it once it runs.
type Loop struct {
	// Election is where sources put what they know of other nodes and of being in touch, and where
	// reporters read the outcome. Addresses reach it through [Loop.SetVIP] alone.
	Election *election.Machine
	// Wake asks for a turn, from any goroutine.
	Wake wake.Signal

	opts      Options
	keeper    *announcer.Keeper
	metrics   *metrics
	sources   []Source
	reporters []Reporter

	// started is set by [Loop.FinishStartup].
	started  bool
	leaving  bool
	settings placement.Settings
	links    links
	vips     map[netip.Addr]*vip
	// withheld has the addresses that the election must not know, with what it would have been told: see [Loop.Withhold].
	withheld map[netip.Addr]election.VIP
	// controlPlane has the API server's addresses.
	controlPlane []netip.Addr

	revision uint64
	modes    map[netip.Prefix]election.Mode
	saves    state.Pacer
}

// New returns a loop that carries on where the last agent of this boot stopped.
func New(opts Options, saved state.Record) (*Loop, error) {
	l := &Loop{
		Election: election.New(opts.Node), Wake: wake.NewSignal(),
		opts: opts, metrics: newMetrics(opts.Metrics), vips: map[netip.Addr]*vip{}, withheld: map[netip.Addr]election.VIP{},
	}
	l.keeper = announcer.NewKeeper(opts.Kernel, l.addressChanged)
	return l, l.restore(saved)
}

// Run turns until ctx ends and any hand-over is complete. handOver receives a value when the host is shutting down.
func (l *Loop) Run(ctx context.Context, handOver <-chan os.Signal, beat func()) {
	defer l.stop()
	l.Wake.Notify()
	done := ctx.Done()
	var giveUp time.Time
	for {
		select {
		case <-l.opts.Wire.Readable():
		case <-l.Wake:
		case <-l.keeper.Changed():
			l.keeper.ReadSoon()
		case <-handOver:
			l.leave()
		case <-done:
			done, giveUp = nil, time.Now().Add(handOverLimit)
			if len(handOver) > 0 {
				l.leave()
			}
		}
		next := l.turn()
		if done == nil && (!l.leaving || l.Election.Held() == 0 || !time.Now().Before(giveUp)) {
			return
		}
		beat()
		l.opts.Wire.WakeAfter(time.Until(timers.Earliest(next, giveUp)))
	}
}

// turn does what is due, most urgent first, and returns when to turn again.
func (l *Loop) turn() (next time.Time) {
	reread := l.keeper.ReadDue() && l.rereadLinks()
	for _, source := range l.sources {
		source.Update(time.Now())
	}
	l.receive()
	actions := l.Election.Step(time.Now())
	l.prepareHolds(actions)
	for _, action := range actions {
		l.apply(action)
	}
	l.Election.Sent(time.Now())
	if reread { // Only now, since the machine has released what a change of links took from this node.
		l.keeper.Repair(l.links.All)
		l.announceNewMACs()
	}
	if err := l.opts.Wire.Overhear(l.Election.Overhearing()); err != nil {
		l.opts.Log.Warn("cannot listen for clients' ARP requests", zap.Error(err))
	}
	l.keeper.RunDue()

	now := time.Now()
	if revision := l.Election.Revision(); revision != l.revision {
		l.revision, l.saves.Unsaved = revision, true
		l.noteModes()
		l.emit(Event{Kind: ElectionChanged})
	}
	for _, reporter := range l.reporters {
		next = timers.Earliest(next, reporter.Report(now))
	}
	next = timers.Earliest(next, l.saves.SaveIfDue(len(l.vips), l.save))
	return timers.Earliest(next, l.Election.NextWake(), l.keeper.Next())
}

// apply carries out one action of the machine.
func (l *Loop) apply(action election.Action) {
	switch action.Kind {
	case election.Hold:
		l.hold(action)
	case election.Release:
		l.release(action.Addr, action.Link, action.Reason)
	case election.Kept:
		if l.HeldOn(action.Addr) != "" {
			l.emit(Event{Kind: Reannounced, Action: action})
		}
	case election.Conflict:
		l.emit(Event{Kind: Conflict, Action: action})
	default:
		l.send(action)
	}
}

// noteModes reports the subnets in which failover has become slow, or fast again.
func (l *Loop) noteModes() {
	modes, slow := map[netip.Prefix]election.Mode{}, 0
	for _, s := range l.Election.Subnets() {
		modes[s.Prefix] = s.Mode
		if s.Mode.ByLeases() {
			slow++
		}
		switch before, known := l.modes[s.Prefix]; {
		case s.Mode != before && s.Mode == election.NoEcho:
			l.opts.Log.Warn("some peers answer no ICMP echo, so they are watched by ARP and a failover takes seconds",
				zap.Stringer("subnet", s.Prefix), zap.Strings("peers", s.Culprits), zap.String("fix", "allow ICMP echo between the nodes"))
		case s.Mode != before && s.Mode.ByLeases():
			l.opts.Log.Warn("Leases alone decide in this subnet, so a failover takes as long as a Lease lasts",
				zap.Stringer("subnet", s.Prefix), zap.String("cause", string(s.Mode)), zap.Strings("peers", s.Culprits))
		case s.Mode != before && known:
			l.opts.Log.Info("probes decide in this subnet again", zap.Stringer("subnet", s.Prefix))
		}
	}
	l.modes = modes
	l.metrics.localSubnets.Set(float64(len(modes)))
	l.metrics.leaseOnly.Set(float64(slow))
}

func (l *Loop) leave() {
	if !l.leaving {
		l.opts.Log.Info("the host is shutting down; handing every address over", zap.Int("addresses", l.Election.Held()))
		l.leaving = true
		l.emit(Event{Kind: Leaving})
		l.Election.Leave(time.Now())
	}
}

// stop leaves the addresses for the next agent, unless the host is shutting down.
func (l *Loop) stop() {
	for addr, v := range l.vips {
		if l.leaving {
			l.release(addr, v.link, election.Drained)
		}
	}
	l.keeper.Stop(model.DefaultAgent().Local.Valid)
	l.save()
	if held := l.Election.Held(); held > 0 && !l.leaving {
		l.opts.Log.Info("leaving the addresses in place for the next agent", zap.Int("addresses", held))
	}
}
