package bgp

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	api "github.com/osrg/gobgp/v3/api"
	"github.com/osrg/gobgp/v3/pkg/server"
	"go.uber.org/zap"
)

// background is the context for GoBGP's calls, which all ignore theirs.
var background = context.Background()

// engine is one run of GoBGP, with one identity.
type engine struct {
	*server.BgpServer
	identity Identity
	routerID netip.Addr
	asn      uint32
	// listening is whether any listener is open; deaf says why some are not.
	listening bool
	deaf      string

	journal     *journal
	routesMoved atomic.Bool
	stopWatch   context.CancelFunc
	retired     retirement
}

// retirement ends GoBGP's goroutine, and so frees its tables. Serve never
// returns, but it calls its timing hook after each request.
type retirement struct{ due atomic.Bool }

func (r *retirement) Observe(server.FSMOperation, time.Duration, time.Duration) {
	if r.due.Load() {
		runtime.Goexit()
	}
}

// ensureEngine starts GoBGP, or replaces it if its identity has changed.
func (l *loop) ensureEngine() error {
	c := l.config
	if e := l.engine; e != nil {
		switch {
		case e.routerID != c.RouterID || !reflect.DeepEqual(e.identity, c.Identity):
			l.Log.Info("restarting every BGP session for a change of AS, router ID or listener")
			l.stopEngine()
		case l.canStartListening():
			resume := slices.ContainsFunc(l.sorted(), func(s *session) bool { return !s.resumeUntil.IsZero() })
			l.stopEngine()
			l.Resume = resume
		default:
			return nil
		}
	}
	e, err := startEngine(c, l.Log, l.wake)
	if err != nil {
		return fmt.Errorf("start BGP: %w", err)
	}
	l.Log.Info("BGP started", zap.Uint32("asn", e.asn), zap.Stringer("routerID", e.routerID))
	if e.deaf != "" {
		l.Log.Warn(e.deaf)
	}
	l.engine, l.hostStale = e, true
	return nil
}

// canStartListening reports whether a port that a session needs has come free.
// Only a new GoBGP can open it, so it waits while that would end another session.
// A port that no session needs is left for the program that had it.
func (l *loop) canStartListening() bool {
	e := l.engine
	if e.listening || e.deaf == "" || !slices.ContainsFunc(l.sorted(), func(s *session) bool { return s.waitsForPeer() && !s.AdminDown }) {
		return false
	}
	for _, p := range e.peers() {
		if p.GetState().GetSessionState() > api.PeerState_ACTIVE {
			return false
		}
	}
	usable, _ := usableListeners(e.identity)
	return len(usable) > 0
}

func (l *loop) stopEngine() {
	if l.engine == nil {
		return
	}
	for _, s := range l.sessions {
		s.finder.stop()
	}
	clear(l.sessions)
	l.engine.stop()
	l.engine, l.Resume = nil, false
	l.table.forgetSent()
}

func startEngine(c *Config, log *zap.Logger, wake func()) (*engine, error) {
	id := c.Identity
	e := &engine{identity: id, routerID: c.RouterID, asn: cmp.Or(id.ASN, c.Sessions[0].LocalASN), journal: newJournal(log, wake)}
	global := &api.Global{
		Asn:                   e.asn,
		RouterId:              c.RouterID.String(),
		ListenPort:            -1,
		BindToDevice:          id.ListenDevice,
		RouteSelectionOptions: &api.RouteSelectionOptionsConfig{AlwaysCompareMed: id.AlwaysCompareMED},
		Confederation:         &api.Confederation{Enabled: id.Confederation != 0, Identifier: id.Confederation, MemberAsList: id.ConfederationMembers},
	}
	if global.ListenAddresses, e.deaf = usableListeners(id); len(global.ListenAddresses) > 0 {
		global.ListenPort, e.listening = int32(id.ListenPort), true
	}
	e.BgpServer = server.NewBgpServer(server.LoggerOption(e.journal), server.TimingHookOption(&e.retired))
	go e.Serve()
	var watch context.Context
	watch, e.stopWatch = context.WithCancel(background)
	err := e.StartBgp(background, &api.StartBgpRequest{Global: global})
	if err == nil {
		err = e.assignPolicies()
	}
	if err == nil {
		err = e.watchLearned(watch, wake)
	}
	if err != nil {
		e.stop()
		return nil, err
	}
	return e, nil
}

// usableListeners tries each address, since GoBGP refuses to start, and leaks
// the other listeners, if one fails.
func usableListeners(id Identity) (usable []string, problem string) {
	if id.ListenPort == 0 {
		return nil, ""
	}
	if id.ListenDevice != "" {
		if _, err := net.InterfaceByName(id.ListenDevice); err != nil {
			return nil, fmt.Sprintf("sessions are only dialled out: global.bindToDevice is %q, and the node has no such interface", id.ListenDevice)
		}
	}
	addrs := id.ListenAddresses
	if len(addrs) == 0 {
		addrs = []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}
	}
	var failures []string
	for _, a := range addrs {
		network := "tcp6"
		if a.Is4() {
			network = "tcp4"
		}
		ln, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(netip.AddrPortFrom(a, id.ListenPort)))
		if err == nil {
			_ = ln.Close()
			usable = append(usable, a.String())
		} else if why := listenFailure(err); why != "" {
			failures = append(failures, fmt.Sprintf("%s (%s)", netip.AddrPortFrom(a, id.ListenPort), why))
		}
	}
	if len(failures) > 0 {
		problem = "cannot listen on " + strings.Join(failures, " or ") + "; sessions are dialled out, and passive ones need another global.listenPort"
	}
	return usable, problem
}

// watchLearned notes every change to the routes that peers have sent.
func (e *engine) watchLearned(ctx context.Context, wake func()) error {
	filter := &api.WatchEventRequest_Table_Filter{Type: api.WatchEventRequest_Table_Filter_BEST}
	updates := &api.WatchEventRequest_Table_Filter{Type: api.WatchEventRequest_Table_Filter_ADJIN}
	request := &api.WatchEventRequest{Table: &api.WatchEventRequest_Table{Filters: []*api.WatchEventRequest_Table_Filter{filter, updates}}}
	return e.WatchEvent(ctx, request, func(r *api.WatchEventResponse) {
		learned := slices.ContainsFunc(r.GetTable().GetPaths(), func(p *api.Path) bool { return p.SourceAsn != 0 })
		if learned && !e.routesMoved.Swap(true) {
			wake()
		}
	})
}

// news reports what has happened since the last call.
func (e *engine) news() (sessions, routes bool) {
	sessions = e.journal.moved.Swap(false)
	// The loss of a session takes paths away that were not the best, unseen.
	return sessions, e.routesMoved.Swap(false) || sessions
}

// stop sends every peer a NOTIFICATION and closes the listeners.
func (e *engine) stop() {
	e.stopWatch()
	stopped := make(chan struct{})
	go func() {
		e.Stop()
		close(stopped)
		// GoBGP's own timers make requests too, which would then wait for ever.
		time.Sleep(deferralTime + time.Second)
		e.retired.due.Store(true)
		e.peers()
	}()
	// GoBGP waits for its last writes, which a dead peer can block for long.
	select {
	case <-stopped:
	case <-time.After(2 * time.Second):
	}
}

// peers returns GoBGP's view of its peers, by address.
func (e *engine) peers() map[string]*api.Peer {
	peers := map[string]*api.Peer{}
	_ = e.ListPeer(background, &api.ListPeerRequest{}, func(p *api.Peer) { // Fails only for a nil request.
		peers[p.GetState().GetNeighborAddress()] = p
	})
	return peers
}

func established(p *api.Peer) bool {
	return p.GetState().GetSessionState() == api.PeerState_ESTABLISHED
}
