package bgp

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/bgp/bfd"
)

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
	// newOutbidding is set from a change of outbidding until the sessions have been planned again.
	newOutbidding bool
	report        reporter

	// The fields below are set only while there are sessions.
	engine    *engine
	failure   string // why converge last failed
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
		l.resyncAt, l.hostStale, l.report.recheck = now.Add(resyncInterval), true, true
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
	if l.config != nil {
		l.noteFailure(now, l.converge(now))
		l.publish(now)
	} else if l.exporter.failed {
		l.exporter.sync(nil, false)
	}
	if l.exporter.failed {
		l.runAgainBy(time.Now().Add(exportRetry))
	}
}

// noteFailure records the outcome of converge for the status, and after an error arranges another attempt.
func (l *loop) noteFailure(now time.Time, err error) {
	if err != nil {
		if l.failure != err.Error() {
			l.Log.Error("BGP is not fully configured", zap.Error(err))
			l.failure, l.report.urgent = err.Error(), true
		}
		l.hostStale = true
		l.runAgainBy(now.Add(retryInterval))
	} else if l.failure != "" {
		l.failure, l.report.urgent = "", true
	}
}

func (l *loop) converge(now time.Time) error {
	if err := l.ensureEngine(); err != nil {
		return err
	}
	sessionsChanged := l.engine.histories.changed.Swap(false)
	// No event tells of the paths, other than the best, that go with a lost session.
	routesChanged := l.engine.routesChanged.Swap(false) || sessionsChanged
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
	if newPolicy || l.table.newOffers || l.engine.med != l.outbidding.MED {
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
	l.metrics.last.Store(nil)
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
