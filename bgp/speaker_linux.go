package bgp

import (
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/bgp/bfd"
	"purelb/crds/bgpv1"
	"purelb/internal/base/wake"
)

// Options connects a Speaker to the agent. The functions are called from the
// speaker's goroutine, and should return soon.
type Options struct {
	Log     *zap.Logger
	Metrics prometheus.Registerer
	// Beat is called at least every 30 s, unless the speaker is stuck.
	Beat func()
	// Resume says that an earlier process on this node had sessions, so peers
	// may be holding its routes for a graceful restart.
	Resume bool
	// Exported is what Remember was last given by an earlier process.
	Exported []KernelRoute
	// Remember is given the kernel routes that are ours, before any is added.
	Remember func([]KernelRoute)
	// Report is given each new status, or nil while there is no session. Times
	// of writing and of conditions are left empty.
	Report func(*bgpv1.NodeStatus)
}

// Speaker advertises a node's addresses to its peers.
type Speaker struct {
	wake wake.Signal
	stop chan struct{}
	done chan struct{}

	mu    sync.Mutex
	inbox inbox
}

// inbox holds what has been asked for since the loop last looked.
type inbox struct {
	configured bool
	config     *Config
	outbidding *Outbidding
	// addresses has nil for a withdrawal.
	addresses map[netip.Addr]*Announcement
}

// Start starts a speaker with no sessions.
func Start(o Options) *Speaker {
	s := &Speaker{wake: wake.NewSignal(), stop: make(chan struct{}), done: make(chan struct{})}
	l := newLoop(o, s.wake.Notify)
	o.Metrics.MustRegister(l.metrics)
	go s.run(l)
	return s
}

// Configure sets the wanted sessions; nil ends them all. Announce the known
// addresses first: a peer that held our routes over a restart drops those that
// are missing when its session comes back.
func (s *Speaker) Configure(c *Config) {
	s.mu.Lock()
	s.inbox.configured, s.inbox.config = true, c
	s.mu.Unlock()
	s.wake.Notify()
}

// Announce sets the routes for one of our addresses; nil withdraws them. The
// speaker keeps a, which must not change afterwards.
func (s *Speaker) Announce(addr netip.Addr, a *Announcement) {
	s.mu.Lock()
	if s.inbox.addresses == nil {
		s.inbox.addresses = map[netip.Addr]*Announcement{}
	}
	s.inbox.addresses[addr] = a
	s.mu.Unlock()
	s.wake.Notify()
}

// SetOutbidding sets the MED of our routes. Call it before Configure, so that no route goes out with another.
func (s *Speaker) SetOutbidding(o Outbidding) {
	s.mu.Lock()
	s.inbox.outbidding = &o
	s.mu.Unlock()
	s.wake.Notify()
}

// Close applies what has been asked for and stops, ahead of the process's
// exit. Sessions with graceful restart are left for that exit to close, since
// a NOTIFICATION would make the peer drop our routes. Kernel routes stay too,
// and BFD peers are asked to wait for the next process.
func (s *Speaker) Close() {
	close(s.stop)
	<-s.done
}

func (s *Speaker) take() inbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := s.inbox
	s.inbox = inbox{}
	return in
}

func (s *Speaker) run(l *loop) {
	defer close(s.done)
	timer := time.NewTimer(resyncInterval)
	for {
		var hostChanged <-chan struct{}
		if l.host != nil {
			hostChanged = l.host.Changed()
		}
		select {
		case <-s.stop:
			l.pass(s.take())
			l.stopForExit()
			return
		case <-hostChanged:
			// Reading costs more with every address, so it gets a bounded share of our time.
			l.resyncAt = l.rereadAt
		case <-s.wake:
		case <-timer.C:
		}
		l.pass(s.take())
		l.Beat()
		timer.Reset(time.Until(l.next))
	}
}

const (
	// retryInterval paces the work that waits for something we are not told of.
	retryInterval = time.Second
	// exportRetry paces the attempts to remove a learned route from the kernel.
	exportRetry = 5 * time.Second
	// resyncInterval bounds the life of a mistake, such as a missed route change.
	resyncInterval = 30 * time.Second
)

// loop is the state of the speaker's goroutine.
type loop struct {
	Options
	wake    func()
	metrics *metrics
	// next is when pass must run again, if nothing wakes it sooner.
	next time.Time
	// resyncAt is when the host is next read, and rereadAt the earliest that it may be.
	resyncAt, rereadAt time.Time

	config   *Config
	own      map[netip.Addr]*Announcement
	table    *table
	sessions map[string]*session // by Session.Peer
	exporter *exporter
	bfd      *bfd.Server
	// bfdChanged is set by the BFD server.
	bfdChanged atomic.Bool
	outbidding Outbidding
	// newOutbidding is set until the sessions have been planned for it.
	newOutbidding bool
	report        reporter

	// The fields below are set only while there are sessions.
	engine    *engine
	failure   string // why there is no engine
	host      *announcer.Host
	links     announcer.Links
	hostStale bool
	imports   imports
	// sessionsPending is set while some session that should be up is not.
	sessionsPending bool
}

func newLoop(o Options, wake func()) *loop {
	l := &loop{
		Options:  o,
		wake:     wake,
		metrics:  &metrics{},
		own:      map[netip.Addr]*Announcement{},
		table:    newTable(),
		sessions: map[string]*session{},
		exporter: newExporter(o),
	}
	l.bfd = bfd.NewServer(func() {
		l.bfdChanged.Store(true)
		wake()
	})
	return l
}

// pass makes everything match what is wanted. The order matters: a route's
// policy goes in before the route, and every route before a new session.
func (l *loop) pass(in inbox) {
	now := time.Now()
	if !now.Before(l.resyncAt) {
		l.resyncAt, l.hostStale, l.report.sessions = now.Add(resyncInterval), true, true
	}
	l.next = l.resyncAt
	for addr, a := range in.addresses {
		l.setOwn(addr, a)
	}
	if in.outbidding != nil && *in.outbidding != l.outbidding {
		l.outbidding, l.newOutbidding, l.report.urgent = *in.outbidding, true, true
	}
	if in.configured {
		l.config, l.hostStale = in.config, true
		l.report.urgent, l.report.stale = true, true
		if l.config == nil || len(l.config.Sessions) == 0 {
			l.shutDown()
		}
	}
	defer func() {
		if l.exporter.failed {
			l.runAgainBy(time.Now().Add(exportRetry))
		}
	}()
	if l.config == nil {
		if l.exporter.failed {
			l.exporter.sync(nil, false)
		}
		return
	}
	if err := l.converge(now); err != nil {
		if l.failure != err.Error() {
			l.Log.Error("BGP is not fully configured", zap.Error(err))
			l.failure, l.report.urgent = err.Error(), true
		}
		l.hostStale = true
		l.runAgainBy(now.Add(retryInterval))
	} else if l.failure != "" {
		l.failure, l.report.urgent = "", true
	}
	l.publish(now)
}

func (l *loop) converge(now time.Time) error {
	if err := l.ensureEngine(); err != nil {
		return err
	}
	sessionsChanged, routesChanged := l.engine.takeChanges()
	l.report.urgent = l.report.urgent || sessionsChanged
	reread := l.hostStale
	if reread {
		if err := l.readHost(); err != nil {
			return err
		}
	}
	replan := reread || sessionsChanged || l.newOutbidding
	l.newOutbidding = false
	newPolicy := l.planSessions(replan)
	l.keepHeadStart(now)
	if newPolicy || l.table.newOffers {
		if err := l.installPolicy(); err != nil {
			return err
		}
	}
	changed, err := l.table.flush(l.engine)
	if err != nil {
		return err
	}
	l.startSessions(now)
	if l.bfdChanged.Swap(false) || replan || l.report.urgent {
		l.syncBFD()
	}
	exported := l.export(now, routesChanged || reread)
	l.report.stale = l.report.stale || changed || routesChanged || exported
	return nil
}

// runAgainBy asks for another pass no later than t.
func (l *loop) runAgainBy(t time.Time) {
	if t.Before(l.next) {
		l.next = t
	}
}

// shutDown ends every session and removes the kernel routes.
func (l *loop) shutDown() {
	l.config, l.Resume = nil, false
	l.stopEngine()
	l.bfd.Set(nil)
	l.exporter.sync(nil, false)
	if l.host != nil {
		l.host.Close()
		l.host, l.links = nil, nil
	}
	l.metrics.set(nil)
	l.Report(nil)
	l.report = reporter{}
}

func (l *loop) stopForExit() {
	if !slices.ContainsFunc(l.sorted(), (*session).restartable) {
		l.stopEngine()
		l.bfd.Set(nil)
	}
	l.bfd.Pause()
}
