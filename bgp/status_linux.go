package bgp

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/osrg/gobgp/v4/api"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/bgpv1"
)

// maxRoutesPause keeps one read that was held up from leaving the routes in a status stale for minutes.
const maxRoutesPause = 20 * time.Second

// reporter decides when the status is worked out. Sessions are cheap to read.
// Routes are not, so a change to them alone is reported a little later: the
// longer they take to read, the later.
type reporter struct {
	// urgent is set when a session or its settings have changed. The same pass then starts sessions, updates BFD and reports.
	urgent bool
	// recheck asks only for a report, since a session's status may have changed.
	recheck bool
	// stale is set when the routes have changed since they were read.
	stale     bool
	notBefore time.Time
	// up names the sessions that were up when the routes were read.
	up     []string
	routes routeReport
	last   *bgpv1.NodeStatus
}

func (l *loop) publish(now time.Time) {
	r := &l.report
	due := r.stale && !now.Before(r.notBefore)
	if r.urgent || r.recheck || due {
		var peers map[string]*api.Peer
		if l.engine != nil {
			peers = l.engine.peers()
			// Forget the peers that came in through a range and left without ever having a session.
			l.engine.histories.forget(func(key string, h history) bool { return h.drops == 0 && peers[key] == nil })
		}
		up := slices.DeleteFunc(slices.Sorted(maps.Keys(peers)), func(key string) bool { return !established(peers[key]) })
		if l.engine != nil && (due || !slices.Equal(up, r.up)) {
			start := time.Now()
			r.routes, r.up, r.stale = l.readRoutes(peers, up), up, false
			// After a restart GoBGP holds its routes back for a moment, and gives no sign when it sends them.
			r.stale = now.Before(l.engine.resumeUntil) && slices.ContainsFunc(up, func(key string) bool { return r.routes.sent[key] == 0 })
			r.notBefore = time.Now().Add(min(max(time.Second, 50*time.Since(start)), maxRoutesPause))
		}
		r.urgent, r.recheck = false, false
		if status := l.status(peers, now); !reflect.DeepEqual(status, r.last) {
			l.logChanges(r.last, status)
			r.last = status
			l.Report(status)
		}
	}
	if r.stale && l.engine != nil {
		l.runAgainBy(r.notBefore)
	}
}

func (l *loop) status(peers map[string]*api.Peer, now time.Time) *bgpv1.NodeStatus {
	routes := l.report.routes
	status := &bgpv1.NodeStatus{
		RouterID:       l.config.RouterID.String(),
		RouterIDSource: l.config.RouterIDSource,
		NetlinkImport:  routes.imports,
		RIB:            routes.rib,
		NetlinkExport:  routes.exports,
	}
	var problems []string
	if l.failure != "" {
		problems = append(problems, l.failure)
	}
	drops := map[string]dropCounts{}
	for _, s := range l.sorted() {
		for _, key := range s.members(peers) {
			n, count := l.neighbor(s, key, peers[key], now), dropCounts{bgp: l.engine.histories.of(key).drops}
			n.BFD, count.bfd = l.bfdStatus(s, key)
			status.Neighbors, drops[n.Address] = append(status.Neighbors, n), count
			// Anyone in a range can connect and fail, which is no fault of the node.
			excused := s.AdminDown || s.Range.IsValid() && s.key != "" && n.State != bgpv1.StateEstablished
			if !excused && (n.State != bgpv1.StateEstablished || n.LastError != "") {
				problems = append(problems, fmt.Sprintf("peer %s: %s", n.Address, cmp.Or(n.LastError, "not connected yet")))
			}
		}
	}
	problems = append(problems, routes.problems...)
	status.NeighborCount, status.Healthy = len(status.Neighbors), len(problems) == 0
	ready := metav1.Condition{Type: bgpv1.ConditionReady, Status: metav1.ConditionTrue, Reason: "AllHealthy", Message: "every session is up"}
	if len(problems) > 0 {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, "Degraded", strings.Join(problems[:min(len(problems), 10)], "; ")
	}
	status.Conditions = []metav1.Condition{ready}
	if e := l.engine; e != nil {
		status.ASN = int64(e.asn)
		if e.listenProblem != "" {
			status.Conditions = append(status.Conditions, metav1.Condition{Type: bgpv1.ConditionListening, Status: metav1.ConditionFalse, Reason: "PortUnavailable", Message: e.listenProblem})
		} else if e.listening {
			status.Conditions = append(status.Conditions, metav1.Condition{Type: bgpv1.ConditionListening, Status: metav1.ConditionTrue, Reason: "Listening", Message: fmt.Sprint("listening on port ", e.identity.ListenPort)})
		}
	}
	if o := l.outbidding; o.Reason != "" {
		outbidding := metav1.Condition{Type: bgpv1.ConditionOutbidding, Status: metav1.ConditionFalse, Reason: o.Reason, Message: o.Message}
		if o.MED != 0 && !o.Uncovered {
			outbidding.Status = metav1.ConditionTrue
		}
		status.Conditions = append(status.Conditions, outbidding)
	}
	l.metrics.last.Store(&sample{status, drops, l.outbidding.MED})
	return status
}

var stateNames = map[api.PeerState_SessionState]string{
	api.PeerState_SESSION_STATE_CONNECT:     "Connect",
	api.PeerState_SESSION_STATE_ACTIVE:      "Active",
	api.PeerState_SESSION_STATE_OPENSENT:    "OpenSent",
	api.PeerState_SESSION_STATE_OPENCONFIRM: "OpenConfirm",
	api.PeerState_SESSION_STATE_ESTABLISHED: bgpv1.StateEstablished,
}

// neighbor describes one session. p is nil if GoBGP does not have it.
func (l *loop) neighbor(s *session, key string, p *api.Peer, now time.Time) bgpv1.NeighborStatus {
	if s.forbids(p) {
		p = nil // The next pass ends it.
	}
	n := bgpv1.NeighborStatus{
		Address:         cmp.Or(key, s.Peer()),
		Name:            s.Name,
		PeerASN:         int64(cmp.Or(s.PeerASN, p.GetState().GetPeerAsn())),
		LocalASN:        int64(cmp.Or(p.GetConf().GetLocalAsn(), s.LocalASN, l.engine.asn)),
		State:           cmp.Or(stateNames[p.GetState().GetSessionState()], "Idle"),
		Description:     s.Description,
		Selector:        s.Selector,
		AdminDown:       s.AdminDown,
		GracefulRestart: s.restartable(),
	}
	if s.addr.IsValid() {
		n.Address = s.addr.String()
	}
	switch {
	case s.AdminDown:
		n.LastError = "shut by adminDown"
	case !established(p):
		n.LastError = cmp.Or(s.blocked, l.engine.histories.of(key).cause(now, s.Password != ""), s.likelyCause())
	default:
		n.SessionUpSince = &metav1.Time{Time: p.GetTimers().GetState().GetUptime().AsTime()}
		n.PrefixesSent = l.report.routes.sent[key]
		for _, family := range p.AfiSafis {
			n.PrefixesReceived += int64(family.GetState().GetReceived())
		}
		if s.hops.holdsBack() && l.report.routes.hasIPv6 {
			n.LastError = "IPv6 routes are held back: the node has no IPv6 address on the link to the peer, to give as their next hop"
		}
	}
	return n
}

// likelyCause explains a session that is down although GoBGP has recorded no failure. It may be empty.
func (s *session) likelyCause() string {
	switch {
	case !s.wrongAS.IsZero():
		return inOwnAS
	case s.Passive && s.Password != "":
		return "waiting for the peer to connect; if it is trying, likely password mismatch"
	case s.Passive:
		return "waiting for the peer to connect"
	}
	return ""
}

func (l *loop) logChanges(old, current *bgpv1.NodeStatus) {
	before := map[string]bgpv1.NeighborStatus{}
	if old != nil {
		for _, n := range old.Neighbors {
			before[n.Address] = n
		}
	}
	for _, n := range current.Neighbors {
		if n.State == bgpv1.StateEstablished && before[n.Address].State != n.State {
			l.Log.Info("BGP session is up", zap.String("peer", n.Address))
		}
		if was := before[n.Address].BFD; n.BFD != nil && was != nil && (n.BFD.State == bgpv1.BFDUp) != (was.State == bgpv1.BFDUp) {
			l.Log.Info("BFD session changed", zap.String("peer", n.Address), zap.String("state", n.BFD.State), zap.String("cause", n.BFD.LastError))
		}
		if n.LastError != "" && n.LastError != before[n.Address].LastError {
			l.Log.Warn("BGP session has a problem", zap.String("peer", n.Address), zap.String("cause", n.LastError))
		}
	}
}
