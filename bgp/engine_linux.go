package bgp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/server"
	"go.uber.org/zap"
)

// background is the context for GoBGP's calls, none of which waits for the network.
var background = context.Background()

// engine is one run of GoBGP, with one identity.
type engine struct {
	*server.BgpServer
	identity Identity
	routerID netip.Addr
	asn      uint32
	// listening is whether any listener is open; listenProblem says why some are not.
	listening     bool
	listenProblem string
	// ignoredPeers holds the peers whose connections the listeners ignore.
	ignoredPeers []netip.Addr
	// med is the MED that the installed policy gives our routes.
	med uint32

	// resumeUntil is how long peers may hold an earlier process's routes, and zero if they hold none.
	resumeUntil time.Time
	started     time.Time

	histories     *histories
	routesChanged atomic.Bool
	stopWatch     context.CancelFunc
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
			l.stopEngine()
			l.Resume = time.Now().Before(e.resumeUntil)
		default:
			return nil
		}
	}
	e, err := startEngine(c, l.Resume, l.Log, l.wake)
	if err != nil {
		return fmt.Errorf("start BGP: %w", err)
	}
	l.Log.Info("BGP started", zap.Uint32("asn", e.asn), zap.Stringer("routerID", e.routerID))
	if e.listenProblem != "" {
		l.Log.Warn(e.listenProblem)
	}
	l.engine, l.hostStale = e, true
	return nil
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

func startEngine(c *Config, resume bool, log *zap.Logger, wake func()) (*engine, error) {
	id := c.Identity
	e := &engine{identity: id, routerID: c.RouterID, asn: cmp.Or(id.ASN, c.Sessions[0].LocalASN), started: time.Now()}
	e.histories = &histories{wake: wake, peers: map[string]history{}}
	global := &api.Global{
		Asn:                   e.asn,
		RouterId:              c.RouterID.String(),
		ListenPort:            -1,
		BindToDevice:          id.ListenDevice,
		RouteSelectionOptions: &api.RouteSelectionOptionsConfig{AlwaysCompareMed: id.AlwaysCompareMED},
		Confederation:         &api.Confederation{Enabled: id.Confederation != 0, Identifier: id.Confederation, MemberAsList: id.ConfederationMembers},
	}
	global.ListenAddresses, e.listenProblem = usableListeners(id)
	if len(global.ListenAddresses) > 0 {
		global.ListenPort, e.listening = int32(id.ListenPort), true
	}
	e.BgpServer = server.NewBgpServer(server.LoggerOption(slog.New(logHandler{log: log.Named("gobgp"), histories: e.histories}), nil))
	go e.Serve()
	var watch context.Context
	watch, e.stopWatch = context.WithCancel(background)
	err := e.StartBgp(background, &api.StartBgpRequest{Global: global})
	if err == nil {
		err = e.assignPolicies()
	}
	if err == nil {
		err = e.watch(watch, wake)
	}
	if err == nil && resume {
		err = e.beginRestart(c.Sessions)
	}
	if err != nil {
		e.stop()
		return nil, err
	}
	return e, nil
}

// watch notes every change to the sessions, and to the routes that peers have sent.
func (e *engine) watch(ctx context.Context, wake func()) error {
	onPaths := func(paths []*apiutil.Path, _ time.Time) {
		learned := slices.ContainsFunc(paths, func(p *apiutil.Path) bool { return p.PeerAddress.IsValid() })
		if learned && !e.routesChanged.Swap(true) {
			wake()
		}
	}
	callbacks := server.WatchEventMessageCallbacks{OnPathUpdate: onPaths, OnBestPath: onPaths, OnPeerUpdate: e.histories.stateChanged}
	return e.WatchEvent(ctx, callbacks, server.WatchPeer(), server.WatchBestPath(false), server.WatchUpdate(false, "", ""))
}

// placeholder is the address (RFC 7600) of a peer that is shut, and exists only for beginRestart.
const placeholder = "192.0.0.8"

// beginRestart keeps GoBGP restarting for as long as any peer may hold our old routes.
//
// A peer drops those routes at once if our OPEN lacks the restart flags, and GoBGP sets the flags only while it
// holds some family back for a peer's End-of-RIB. Our routes must not wait that long for a peer that is down or
// slow. So the placeholder does the waiting, in a family that no session has.
func (e *engine) beginRestart(sessions []Session) error {
	var longest time.Duration
	for _, s := range sessions {
		longest = max(longest, e.withDefaults(s.Params).RestartTime)
	}
	e.resumeUntil = time.Now().Add(longest)
	return e.AddPeer(background, &api.AddPeerRequest{Peer: &api.Peer{
		Conf:            &api.PeerConf{NeighborAddress: placeholder, PeerAsn: e.asn, AdminDown: true},
		GracefulRestart: &api.GracefulRestart{Enabled: true, LocalRestarting: true, DeferralTime: uint32(seconds(longest))},
		AfiSafis:        []*api.AfiSafi{{Config: &api.AfiSafiConfig{Family: &api.Family{Afi: api.Family_AFI_IP, Safi: api.Family_SAFI_MULTICAST}, Enabled: true}}},
	}})
}

// stop sends every peer a NOTIFICATION and closes the listeners.
func (e *engine) stop() {
	e.stopWatch()
	stopped := make(chan struct{})
	go func() {
		e.Stop()
		close(stopped)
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
	delete(peers, placeholder)
	return peers
}

func established(p *api.Peer) bool {
	return p.GetState().GetSessionState() == api.PeerState_SESSION_STATE_ESTABLISHED
}
