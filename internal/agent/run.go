//go:build linux

package agent

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/base/health"
	"purelb/internal/model"
)

const (
	// turnBudget bounds each kind of bulk work in one turn of the loop, so that
	// none delays a failover.
	turnBudget = 3 * time.Millisecond
	// handOverLimit is how long a stopping agent waits for a hand-over to end.
	handOverLimit = 3 * time.Second
)

// agent is the state of the loop for local addresses. Only the loop touches it.
type agent struct {
	Options
	host    *announcer.Host
	wire    *announcer.Wire
	machine *election.Machine
	metrics *metrics

	inbox       *inbox
	lease       *leaseWriter
	annotations *annotator
	store       *store
	remote      *remote

	// cfg is nil until every cache has been read. Until then settings are the
	// last process's, or the defaults.
	cfg      *model.Config
	settings *model.Agent
	// synced is set once the machine has been told all that the caches held.
	synced  bool
	inTouch bool
	leaving bool

	kernel   kernelView
	peers    peerView
	services serviceView
	holdings holdings
	reports  reports
}

// Run announces addresses until ctx ends.
func Run(ctx context.Context, opts Options) error {
	if err := announcer.CheckCapabilities(); err != nil {
		return err
	}
	beat := opts.Health.Loop("agent", 30*time.Second)
	defer beat.Stop()
	store, ok := openStore(ctx, opts.StateDir, opts.Node, opts.Log, beat.Beat)
	if !ok {
		return nil
	}
	defer store.close()
	a, err := newAgent(opts, store)
	if err != nil {
		return err
	}
	defer a.host.Close()
	defer a.wire.Close()
	if err := a.restore(time.Now()); err != nil {
		return err
	}

	// The writers outlive ctx, since a hand-over needs the Lease written.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	workers.Go(func() { a.lease.run(background) })
	workers.Go(func() { a.annotations.run(background) })
	workers.Go(func() { a.store.run(background) })
	workers.Go(func() { a.remote.run(background) })
	workers.Go(func() {
		if opts.AwaitCluster(background) {
			a.inbox.follow(background, opts.Cluster, opts.Config)
		}
	})

	beat.Ready()
	a.loop(ctx, beat)
	a.stop()
	return nil
}

func newAgent(opts Options, store *store) (*agent, error) {
	host, err := announcer.Open()
	if err != nil {
		return nil, err
	}
	wire, err := announcer.OpenWire()
	if err != nil {
		host.Close()
		return nil, err
	}
	a := &agent{
		Options: opts, host: host, wire: wire, store: store,
		machine:  election.New(opts.Node),
		metrics:  newMetrics(opts.Metrics),
		inbox:    newInbox(),
		settings: model.DefaultAgent(),
		peers:    peerView{leases: map[string]peerLease{}, internal: map[string][]netip.Addr{}},
		services: serviceView{addrs: map[string][]netip.Addr{}, vips: map[netip.Addr]*vip{}},
		holdings: holdings{byAddr: map[netip.Addr]*holding{}},
	}
	a.lease = newLeaseWriter(opts, a.metrics, a.inbox.setInTouch)
	a.annotations = newAnnotator(opts, a.metrics)
	opts.Metrics.MustRegister(a.annotations)
	if a.remote, err = newRemote(opts, store, a.metrics); err != nil {
		host.Close()
		wire.Close()
		return nil, err
	}
	return a, nil
}

func (a *agent) loop(ctx context.Context, beat *health.Loop) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	done, handOver := ctx.Done(), a.HandOver
	var giveUp time.Time
	for {
		select {
		case <-timer.C:
		case <-a.wire.Readable():
		case <-a.inbox.wake:
		case <-a.host.Changed():
			a.kernel.hint()
		case <-handOver:
			handOver = nil
			a.leave()
		case <-done:
			done, giveUp = nil, time.Now().Add(handOverLimit)
			select {
			case <-handOver:
				a.leave()
			default:
			}
		}
		next := a.turn()
		if done == nil && (!a.leaving || a.machine.Held() == 0 || time.Now().After(giveUp)) {
			return
		}
		beat.Beat()
		timer.Reset(time.Until(earliest(next, giveUp)))
	}
}

// turn does what is due, most urgent first, and returns when to turn again.
func (a *agent) turn() time.Time {
	reread := a.readKernel(time.Now())
	a.absorb(time.Now())
	a.listen()
	for _, action := range a.machine.Step(time.Now()) {
		a.act(action)
	}
	if reread {
		a.repair()
	}
	a.tend()
	a.report(time.Now())
	return earliest(a.machine.NextWake(), a.kernel.readAt, a.services.next(), a.holdings.next(), a.reports.next())
}

// absorb tells the machine what the API server has said since the last turn.
func (a *agent) absorb(now time.Time) {
	news, ok := a.inbox.take()
	if !ok {
		return
	}
	for _, name := range news.nodes {
		a.nodeChanged(now, name)
	}
	for _, change := range news.leases {
		a.leaseChanged(now, change)
	}
	if cfg := a.Config.Current(); cfg != a.cfg || len(news.nodes) > 0 {
		a.configure(now, cfg)
	}
	a.services.queue.add(news.services...)
	if a.placeServices(now) && !a.synced {
		a.finishSync(now)
	}
	if a.synced && news.inTouch != a.inTouch {
		a.inTouch = news.inTouch
		a.machine.SetAPI(now, a.inTouch)
	}
}

// configure applies a new model, or the same one to new node labels.
func (a *agent) configure(now time.Time, cfg *model.Config) {
	if a.cfg == nil {
		a.nodeChanged(now, a.Node) // No news comes of a Node that does not exist.
	}
	if cfg == a.cfg && !a.peers.relabelled {
		return
	}
	before := a.settings
	a.cfg, a.settings, a.peers.relabelled = cfg, cfg.AgentFor(a.ownLabels()), false
	a.machine.SetProbeInterval(now, a.settings.ProbeInterval)
	setBool(a.metrics.selectorState, a.settings.Object.Name != "")
	a.chooseLinks(now)
	a.placeAll()
	if a.settings.Local != before.Local {
		for addr := range a.holdings.byAddr {
			a.holdings.renewals.set(addr, now)
		}
	}
	a.reports.unsaved = true
}

// listen passes on every packet that is waiting.
func (a *agent) listen() {
	now, heard := time.Now(), false
	a.wire.Receive(func(r announcer.Reply) {
		heard = true
		// A second link on the same LAN hears, and may answer, what we send.
		if !a.kernel.macs[r.MAC] {
			a.machine.Receive(now, election.Packet{Link: r.Link, Addr: r.Addr, MAC: r.MAC, Announcement: r.Announcement})
		}
	})
	if heard && a.wire.Dropped() > 0 {
		a.metrics.overflows.Inc()
		for index := range a.kernel.usable {
			a.machine.Dropped(index)
		}
	}
}

func (a *agent) act(action election.Action) {
	switch action.Kind {
	case election.Probe:
		a.metrics.probes.Inc()
		if err := a.wire.Probe(a.kernel.port(action.Link), action.Addr, action.MAC); err != nil {
			// Only the kernel's refusals pass. A link without IPv6 must not hold up IPv4.
			if errors.As(err, new(syscall.Errno)) {
				a.machine.Dropped(action.Link)
			}
			a.Log.Debug("could not send a probe", zap.Error(err))
		}
	case election.Hold:
		a.hold(action)
	case election.Release:
		a.release(action.Addr, action.Reason)
	case election.Announce:
		if h := a.holdings.byAddr[action.Addr]; h != nil {
			a.startRounds(h, 0)
			a.annotations.set(h.addr, a.kernel.name(h.link), h.services)
		}
	case election.Conflict:
		a.reportConflict(action)
	}
}

func (a *agent) leave() {
	a.Log.Info("the host is shutting down; handing every address over", zap.Int("addresses", a.machine.Held()))
	a.leaving = true
	a.remote.leave()
	a.machine.Leave(time.Now())
}

// stop gives the next agent a whole lifetime in which to adopt the addresses.
func (a *agent) stop() {
	for addr, h := range a.holdings.byAddr {
		if a.leaving {
			a.release(addr, election.Drained)
			continue
		}
		options := a.addressOptions(addr)
		if options.Valid == 0 {
			options.Valid = model.DefaultAgent().Local.Valid
		}
		a.renew(h, options)
	}
	a.save(time.Now())
	if n := len(a.holdings.byAddr); n > 0 {
		a.Log.Info("leaving the addresses in place for the next agent", zap.Int("addresses", n))
	}
}
