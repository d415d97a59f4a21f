package bgp

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/osrg/gobgp/v4/api"

	"purelb/internal/base"
)

// session is a configured session and how far it has got.
type session struct {
	// Session has been through withDefaults.
	Session
	// addr is the peer's address, once known. A range has none.
	addr   netip.Addr
	finder *neighbourFinder
	hops   nextHops
	// scope holds the peer addresses that belong to this session, and to no narrower one.
	scope []netip.Prefix
	// policyInputs is what the policy in GoBGP does with this session's routes.
	policyInputs *policyInputs

	// key is GoBGP's name for the session, and empty until GoBGP has it.
	key string
	// blocked says why GoBGP does not have it.
	blocked string
	// resume is set if the peer may hold an earlier process's routes.
	resume bool
	// checked is when startOrBlock last ran.
	checked time.Time
	// idleSince is since when GoBGP has made no attempt to connect.
	idleSince time.Time
	// bfd holds the BFD sessions, by peer address.
	bfd map[string]bfdState
	// wrongAS is when the peer last turned out to be in our own AS, unless it has since shown another.
	wrongAS time.Time
}

const (
	// discoveryWait is how long resuming sessions wait for the address of an unnumbered peer.
	discoveryWait = 1500 * time.Millisecond
	// limitPause is how long a peer that sent too many prefixes stays shut out.
	limitPause = time.Minute
)

func (s *session) restartable() bool { return s.GracefulRestart && !s.HelperOnly }

func (s *session) waitsForPeer() bool { return s.Passive || s.Range.IsValid() }

// forbids reports whether the peer's OPEN has named our own AS, where that is not allowed. GoBGP can only
// demand one AS or take any.
func (s *session) forbids(p *api.Peer) bool {
	state := p.GetState()
	return s.ExternalOnly && state.GetSessionState() >= api.PeerState_SESSION_STATE_OPENCONFIRM && state.GetPeerAsn() == p.GetConf().GetLocalAsn()
}

const inOwnAS = "wrong ASN: the peer is in our own AS, and dynamicASN is external; make it internal, or correct the peer's AS number"

// sorted returns the sessions in a fixed order, those that dial first.
func (l *loop) sorted() []*session {
	rank := map[bool]int{true: 1}
	return slices.SortedFunc(maps.Values(l.sessions), func(a, b *session) int {
		return cmp.Or(cmp.Compare(rank[a.Passive], rank[b.Passive]), cmp.Compare(a.Peer(), b.Peer()))
	})
}

// planSessions ends the sessions that have changed or gone, and works out the
// addresses and next hops of the others. It reports whether the policy must follow.
func (l *loop) planSessions(stale bool) (changed bool) {
	for _, s := range l.sessions {
		// A session that is up is better proof of the peer than neighbour discovery.
		if addr, _ := s.finder.result(); addr.IsValid() && addr != s.addr && !established(l.engine.peers()[s.key]) {
			l.removeSession(s)
			s.addr, s.blocked, stale = addr, "", true
		}
	}
	if !stale {
		return false
	}
	old := l.sessions
	l.sessions = make(map[string]*session, len(old))
	for _, want := range l.config.Sessions {
		s := old[want.Peer()]
		want.Params = l.engine.withDefaults(want.Params)
		if want.DefaultRestart {
			want.GracefulRestart = want.BFD != nil || l.outbidding.Reason != "" && !l.outbidding.Uncovered
			// A change of the default is no reason to end a session, so it waits for the next one.
			if s != nil && want.GracefulRestart != s.GracefulRestart && l.hasEstablished(s) {
				want.GracefulRestart = s.GracefulRestart
			}
		}
		if s != nil && reflect.DeepEqual(s.Params, want.Params) {
			delete(old, want.Peer())
			s.Session = want
		} else {
			s = l.newSession(want)
		}
		if s.Gateway {
			l.followGateway(s)
		}
		s.hops = l.nextHops(s)
		changed = changed || !reflect.DeepEqual(s.policyInputs, l.policyInputs(s))
		l.sessions[want.Peer()] = s
	}
	for _, s := range old {
		s.finder.stop()
		l.removeSession(s)
	}
	changed = changed || len(old) > 0
	if changed {
		l.planScopes()
	}
	l.Resume = false
	return changed
}

// members returns GoBGP's names for the session's peers: one, or for a range any number.
func (s *session) members(peers map[string]*api.Peer) []string {
	if !s.Range.IsValid() || s.key == "" {
		return []string{s.key}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(peers)), func(key string) bool { return peers[key].GetConf().GetPeerGroup() != s.key })
}

func (l *loop) hasEstablished(s *session) bool {
	peers := l.engine.peers()
	return slices.ContainsFunc(s.members(peers), func(key string) bool { return established(peers[key]) })
}

// followGateway points a session at the node's default gateway, by preference an IPv4 one. While the node has
// none, as when its link is down, the session keeps its peer.
func (l *loop) followGateway(s *session) {
	var gateways []netip.Addr
	for _, link := range l.links {
		for _, a := range link.Gateways {
			if a.Is6() && a.IsLinkLocalUnicast() {
				a = a.WithZone(link.Name)
			}
			if link.Default && (!s.Source.IsValid() || s.Source.Is4() == a.Is4()) {
				gateways = append(gateways, a)
			}
		}
	}
	if len(gateways) == 0 {
		return
	}
	next := slices.MinFunc(gateways, netip.Addr.Compare) // IPv4 sorts first.
	if slices.Contains(gateways, s.addr) && (s.addr.Is4() == next.Is4() || l.hasEstablished(s)) {
		next = s.addr
	}
	if l.config.Session(next.String()) != nil {
		next = netip.Addr{} // The neighbor that names the address counts.
	}
	if next != s.addr {
		l.removeSession(s)
		s.addr, s.scope, s.blocked = next, nil, ""
	}
}

func (l *loop) newSession(c Session) *session {
	s := &session{Session: c, addr: c.Address}
	if c.Interface != "" {
		s.finder = startNeighbourFinder(c.Interface, l.wake)
	}
	s.resume = l.Resume && s.restartable() && !c.Range.IsValid() && !c.AdminDown
	return s
}

// removeSession takes a session away from GoBGP.
func (l *loop) removeSession(s *session) {
	if s.key != "" {
		l.engine.remove(s, s.key)
		s.key, l.report.urgent = "", true
	}
}

// startSessions gives GoBGP the sessions that may start, and checks on those that are not up.
func (l *loop) startSessions(now time.Time) {
	if !l.report.urgent && !l.sessionsPending {
		return
	}
	l.sessionsPending = false
	sessions, peers, connections := l.sorted(), l.engine.peers(), sync.OnceValue(tcpConnections)
	// A session that is added after another has resumed gets no restart flags, so all start together.
	discovering := now.Sub(l.engine.started) < discoveryWait && slices.ContainsFunc(sessions, func(s *session) bool { return s.resume && !s.addr.IsValid() })
	for _, s := range sessions {
		p := peers[s.key]
		if s.forbids(p) {
			l.removeSession(s)
			p, s.wrongAS, s.blocked = nil, now, inOwnAS
		} else if established(p) {
			s.wrongAS, s.idleSince = time.Time{}, time.Time{}
		}
		if s.key != "" && (established(p) || s.AdminDown || s.Range.IsValid()) {
			continue
		}
		l.sessionsPending = true
		l.runAgainBy(now.Add(retryInterval))
		due := now.Sub(s.checked) >= retryInterval || s.key == "" && s.blocked == ""
		if due && (!s.resume || !discovering) {
			s.checked = now
			l.startOrBlock(s, p, connections, now)
		}
	}
}

// startOrBlock starts a session that is not up, or stops it if it may not run.
func (l *loop) startOrBlock(s *session, p *api.Peer, connections func() []connection, now time.Time) {
	blocked := l.whyBlocked(s, connections, now)
	idle := now.Sub(s.idleSince)
	switch {
	case blocked != "":
		l.removeSession(s)
	case s.key == "":
		if key, err := l.engine.add(s); err != nil {
			blocked = "cannot start the session: " + err.Error()
		} else {
			s.key, s.idleSince, l.report.urgent = key, time.Time{}, true
		}
	case p.GetState().GetSessionState() != api.PeerState_SESSION_STATE_IDLE:
		s.idleSince = time.Time{}
	case s.idleSince.IsZero():
		s.idleSince = now
	case p.GetState().GetAdminState() == api.PeerState_ADMIN_STATE_PFX_CT:
		if idle >= limitPause {
			l.removeSession(s)
		}
	case idle >= s.ConnectRetry:
		// After each refusal GoBGP doubles its pause, up to two minutes. A reset ends the pause.
		_ = l.engine.ResetPeer(background, &api.ResetPeerRequest{Address: s.key})
		s.idleSince = time.Time{}
	}
	s.blocked = blocked
	// The cause may have changed with time alone.
	l.report.recheck = true
}

// whyBlocked says why a session must not or cannot run, if anything does.
func (l *loop) whyBlocked(s *session, connections func() []connection, now time.Time) string {
	if s.finder != nil && !s.addr.IsValid() {
		_, why := s.finder.result()
		return why
	}
	if s.Gateway && !s.addr.IsValid() {
		return "the node has no default gateway, or another neighbor has its address"
	}
	if s.AdminDown || s.Blocked != "" {
		return s.Blocked
	}
	if now.Sub(s.wrongAS) < s.ConnectRetry {
		return inOwnAS
	}
	if s.Password != "" {
		if err := kernelSigns(); err != nil {
			return fmt.Sprintf("the kernel has no TCP MD5 (%v), and the session is not made unsigned: remove the password on both sides, or use a kernel with CONFIG_TCP_MD5SIG", err)
		}
		if other := l.sameLinkLocal(s); other != nil && other.key != "" && other.Password != "" {
			return fmt.Sprintf("peer %s has the same link-local address, and only one of them can have a password", other.addr)
		}
	}
	if s.waitsForPeer() && !l.engine.listening {
		return "the session waits for the peer to connect, but " + cmp.Or(l.engine.listenProblem, "global.listenPort turns listening off")
	}
	if other := l.sameLinkLocal(s); other != nil && other.key != "" && !reflect.DeepEqual(s.Policy, other.Policy) {
		return fmt.Sprintf("peer %s has the same link-local address and another policy, and policies cannot tell them apart: give both the same applyPolicy", other.addr)
	}
	if s.addr.IsValid() {
		return collision(s, connections())
	}
	return ""
}

// sameLinkLocal returns a session whose peer has the same link-local address on another link.
func (l *loop) sameLinkLocal(s *session) *session {
	return base.Find(l.sorted(), func(other *session) bool {
		return other != s && s.addr.Zone() != "" && other.addr.WithZone("") == s.addr.WithZone("")
	})
}
