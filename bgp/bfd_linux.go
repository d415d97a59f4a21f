package bgp

import (
	"net/netip"
	"time"

	"github.com/osrg/gobgp/v4/api"

	"purelb/bgp/bfd"
	"purelb/crds/bgpv1"
)

// bfdState is what the speaker remembers of the BFD session with one address.
type bfdState struct {
	path bfd.Path
	// failures is how many of the session's failures have ended a BGP session.
	failures int
}

// syncBFD gives the BFD server a session for each peer that has BFD, and ends the BGP session of one whose BFD has
// failed. A BFD session that never came up ends nothing (RFC 5882).
func (l *loop) syncBFD() {
	wanted, peers := map[netip.Addr]bfd.Peer{}, l.engine.peers()
	for _, s := range l.sessions {
		before := s.bfd
		s.bfd = map[string]bfdState{}
		if s.BFD == nil || s.AdminDown || s.key == "" {
			continue
		}
		for _, key := range s.members(peers) {
			addr, _ := netip.ParseAddr(key)
			state, known := before[key]
			if !known || established(peers[key]) {
				state.path = s.bfdPath(addr, peers[key], l.engine.internal(s))
			}
			status, _ := l.bfd.Status(addr)
			if known && status.Failures > state.failures && established(peers[key]) {
				// It fails only for a dynamic peer that has just left.
				_ = l.engine.ResetPeer(background, &api.ResetPeerRequest{Address: key, Communication: "BFD is down"})
			}
			s.bfd[key] = bfdState{state.path, status.Failures}
			wanted[addr] = bfd.Peer{Settings: *s.BFD, Path: state.path, Resume: time.Now().Before(l.engine.resumeUntil), Pause: s.RestartTime}
			l.report.recheck = true
		}
	}
	l.bfd.Set(wanted)
}

// bfdPath makes BFD go the way of the BGP session, since a router matches the two by their addresses.
func (s *session) bfdPath(addr netip.Addr, p *api.Peer, internal bool) bfd.Path {
	path := bfd.Path{Multihop: s.MultihopTTL > 1 || internal && routeTo(addr).gateway.IsValid(), Source: s.Source, Device: s.BindDevice}
	if local, err := netip.ParseAddr(p.GetTransport().GetLocalAddress()); err == nil && established(p) {
		path.Source = local
	}
	return path
}

// bfdStatus returns nil for a session without BFD.
func (l *loop) bfdStatus(s *session, key string) (_ *bgpv1.BFDStatus, failures int) {
	if s.BFD == nil || s.AdminDown {
		return nil, 0
	}
	addr, _ := netip.ParseAddr(key)
	status, ok := l.bfd.Status(addr)
	if !ok {
		status = bfd.Status{State: bfd.Down, Problem: "the BGP session has not started"}
	}
	return &bgpv1.BFDStatus{
		State: status.State.String(), Multihop: s.bfd[key].path.Multihop,
		DetectionMilliseconds: status.DetectionTime.Milliseconds(), LastError: status.Problem,
	}, status.Failures
}
