package bgp

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/osrg/gobgp/v4/api"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/bgpv1"
)

// The limits on the lists in a status.
const (
	maxListed   = 500
	maxReceived = 100
)

// maxRoutesPause keeps one read that was held up from leaving the routes in a status stale for minutes.
const maxRoutesPause = 20 * time.Second

// reporter decides when the status is worked out. Sessions are cheap to read.
// Routes are not, so a change to them alone is reported a little later: the
// longer they take to read, the later.
type reporter struct {
	// urgent asks for a report now, and sessions for one without fresh routes.
	urgent, sessions bool
	// stale is set when the routes have changed since they were read.
	stale     bool
	notBefore time.Time
	// up names the sessions that were up when the routes were read.
	up     []string
	routes routeReport
	last   *bgpv1.NodeStatus
}

type routeReport struct {
	imports *bgpv1.ImportStatus
	rib     *bgpv1.RIBStatus
	exports *bgpv1.ExportStatus
	// sent counts prefixes by GoBGP's name for the peer.
	sent     map[string]int64
	hasIPv6  bool
	problems []string
}

func (l *loop) publish(now time.Time) {
	r := &l.report
	due := r.stale && !now.Before(r.notBefore)
	if r.urgent || r.sessions || due {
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
		r.urgent, r.sessions = false, false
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
	l.metrics.set(&sample{status, drops, l.outbidding.MED})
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
		n.LastError = cmp.Or(s.blocked, l.engine.histories.of(key).cause(now, s.Password != ""))
		if n.LastError == "" && !s.wrongAS.IsZero() {
			n.LastError = inOwnAS
		} else if n.LastError == "" && s.Passive && s.Password != "" {
			n.LastError = "waiting for the peer to connect; if it is trying, likely password mismatch"
		} else if n.LastError == "" && s.Passive {
			n.LastError = "waiting for the peer to connect"
		}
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

func (l *loop) logChanges(old, now *bgpv1.NodeStatus) {
	before := map[string]bgpv1.NeighborStatus{}
	if old != nil {
		for _, n := range old.Neighbors {
			before[n.Address] = n
		}
	}
	for _, n := range now.Neighbors {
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

func (l *loop) readRoutes(peers map[string]*api.Peer, up []string) routeReport {
	r := routeReport{sent: map[string]int64{}, imports: l.importStatus()}
	advertisedTo := map[netip.Prefix][]string{}
	for _, key := range up {
		for _, p := range l.engine.sentTo(key, peers[key]) {
			r.sent[key]++
			advertisedTo[p] = append(advertisedTo[p], key)
		}
	}
	local, learned := slices.SortedFunc(maps.Keys(l.table.sent), netip.Prefix.Compare), l.engine.learned()
	r.hasIPv6 = len(local) > 0 && local[len(local)-1].Addr().Is6()
	r.rib = &bgpv1.RIBStatus{LocalRouteCount: len(local), ReceivedRouteCount: len(learned), Truncated: len(learned) > maxReceived}
	for _, p := range local {
		route := bgpv1.Route{Prefix: p.String(), NextHop: "0.0.0.0", AdvertisedTo: advertisedTo[p]}
		if p.Addr().Is6() {
			route.NextHop = "::"
		}
		for o := range l.table.wanted[p] {
			route.Communities = append(route.Communities, o.Communities...)
		}
		slices.Sort(route.Communities)
		route.Communities = slices.Compact(route.Communities)
		r.rib.LocalRoutes = append(r.rib.LocalRoutes, route)
	}
	for _, route := range learned[:min(len(learned), maxReceived)] {
		best := route.paths[0]
		r.rib.ReceivedRoutes = append(r.rib.ReceivedRoutes, bgpv1.Route{Prefix: route.prefix.String(), NextHop: best.nextHop.String(), FromPeer: best.peer.WithZone("").String(), Communities: best.communities})
	}
	r.exports = l.exportStatus()
	if r.exports != nil && r.exports.TotalExported < len(l.exporter.results) {
		first := r.exports.ExportedRoutes[0]
		r.problems = append(r.problems, fmt.Sprintf("%d learned routes are not in the kernel, such as %s: %s", len(l.exporter.results)-r.exports.TotalExported, first.Prefix, first.Reason))
	}
	return r
}

func (l *loop) importStatus() *bgpv1.ImportStatus {
	status := &bgpv1.ImportStatus{Enabled: l.config.ImportRemote || len(l.config.Import) > 0, Interfaces: slices.Clone(l.imports.interfaces)}
	all := map[netip.Prefix]bgpv1.ImportedAddress{}
	for p, name := range l.imports.foreign {
		all[p] = bgpv1.ImportedAddress{Interface: name, InRIB: l.table.sent[p.Masked()] != nil}
	}
	for addr, a := range l.own {
		if !l.imports.ours[a.Interface] {
			continue
		}
		missing := slices.ContainsFunc(a.Routes, func(r Route) bool { return l.table.sent[r.Prefix] == nil })
		all[netip.PrefixFrom(addr, a.Bits)] = bgpv1.ImportedAddress{Interface: a.Interface, InRIB: !missing}
		if !slices.ContainsFunc(status.Interfaces, func(i bgpv1.InterfaceStatus) bool { return i.Name == a.Interface }) {
			status.Interfaces = append(status.Interfaces, interfaceStatus(a.Interface, l.links.Named(a.Interface)))
		}
	}
	status.TotalImported, status.Truncated = len(all), len(all) > maxListed
	for _, p := range slices.SortedFunc(maps.Keys(all), netip.Prefix.Compare)[:min(len(all), maxListed)] {
		a := all[p]
		a.Address = p.String()
		status.ImportedAddresses = append(status.ImportedAddresses, a)
	}
	return status
}

var tableNames = map[int]string{unix.RT_TABLE_MAIN: "main", unix.RT_TABLE_DEFAULT: "default", unix.RT_TABLE_LOCAL: "local"}

func (l *loop) exportStatus() *bgpv1.ExportStatus {
	c := l.config.Export
	if c == nil {
		return nil
	}
	status := &bgpv1.ExportStatus{Enabled: true, Protocol: int32(c.Protocol), Truncated: len(l.exporter.results) > maxListed}
	for _, rule := range c.Rules {
		status.Rules = append(status.Rules, bgpv1.ExportRuleStatus{Name: rule.Name, Metric: int64(rule.Metric), TableID: int32(rule.Table)})
	}
	for _, installed := range []bool{false, true} {
		for _, w := range l.exporter.results {
			if installed != (w.problem == "") {
				continue
			}
			if installed {
				status.TotalExported++
			}
			if len(status.ExportedRoutes) < maxListed {
				table := cmp.Or(tableNames[w.Table], strconv.Itoa(w.Table))
				status.ExportedRoutes = append(status.ExportedRoutes, bgpv1.ExportedRoute{Prefix: w.Prefix.String(), Table: table, Metric: int64(w.Metric), Installed: installed, Reason: w.problem})
			}
		}
	}
	return status
}
