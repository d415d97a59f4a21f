package bgp

import (
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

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
	inbox      wake.Mailbox[inbox]
	stop, done chan struct{}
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
	s := &Speaker{inbox: wake.Mailbox[inbox]{Signal: wake.NewSignal()}, stop: make(chan struct{}), done: make(chan struct{})}
	l := newLoop(o, s.inbox.Notify)
	o.Metrics.MustRegister(l.metrics)
	go s.run(l)
	return s
}

// Configure sets the wanted sessions; nil ends them all. Announce the known
// addresses first: a peer that held our routes over a restart drops those that
// are missing when its session comes back.
func (s *Speaker) Configure(c *Config) {
	s.inbox.Post(func(in *inbox) { in.configured, in.config = true, c })
}

// Announce sets the routes for one of our addresses; nil withdraws them. The
// speaker keeps a, which must not change afterwards.
func (s *Speaker) Announce(addr netip.Addr, a *Announcement) {
	s.inbox.Post(func(in *inbox) {
		if in.addresses == nil {
			in.addresses = map[netip.Addr]*Announcement{}
		}
		in.addresses[addr] = a
	})
}

// SetOutbidding sets the MED of our routes. Call it before Configure, so that no route goes out with another.
func (s *Speaker) SetOutbidding(o Outbidding) {
	s.inbox.Post(func(in *inbox) { in.outbidding = &o })
}

// Close applies what has been asked for and stops, ahead of the process's
// exit. Sessions with graceful restart are left for that exit to close, since
// a NOTIFICATION would make the peer drop our routes. Kernel routes stay too,
// and BFD peers are asked to wait for the next process.
func (s *Speaker) Close() {
	close(s.stop)
	<-s.done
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
			l.pass(s.inbox.Take())
			l.stopForExit()
			return
		case <-hostChanged:
			// Reading the links costs more with every address, so rereadAt bounds its share of the time.
			l.resyncAt = l.rereadAt
		case <-s.inbox.Signal:
		case <-timer.C:
		}
		l.pass(s.inbox.Take())
		l.Beat()
		timer.Reset(time.Until(l.next))
	}
}
