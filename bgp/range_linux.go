package bgp

import (
	"net/netip"
	"slices"

	"github.com/osrg/gobgp/v4/api"
	"go4.org/netipx"
)

// admitted returns the prefixes from which GoBGP accepts a range's peers.
//
// GoBGP lets in through a range any peer that it does not have, such as one whose password is missing. So a range
// without a password is cut down to its scope. One with a password lets nobody in unsigned, and stays whole:
// each piece would take a key, and a socket has room for few.
func (s *session) admitted() []netip.Prefix {
	if s.Password != "" {
		return []netip.Prefix{s.Range}
	}
	return s.scope
}

// addRange makes a GoBGP peer group for a range alone, and names it after it.
func (e *engine) addRange(s *session, p *api.Peer) error {
	p.Transport.PassiveMode = true
	err := e.AddPeerGroup(background, &api.AddPeerGroupRequest{PeerGroup: &api.PeerGroup{
		Conf:            &api.PeerGroupConf{PeerGroupName: s.Peer(), PeerAsn: p.Conf.PeerAsn, LocalAsn: p.Conf.LocalAsn, AuthPassword: p.Conf.AuthPassword},
		Timers:          p.Timers,
		Transport:       p.Transport,
		GracefulRestart: p.GracefulRestart,
		AfiSafis:        p.AfiSafis,
	}})
	if err == nil {
		e.setGroupPrefixes(s.Peer(), nil, s.admitted())
	}
	return err
}

// setRangeScope ends only the sessions of peers that no longer belong to the range.
func (l *loop) setRangeScope(s *session, scope []netip.Prefix) {
	if slices.Equal(s.scope, scope) {
		return
	}
	before := s.admitted()
	s.scope = scope
	if s.key != "" {
		l.engine.setGroupPrefixes(s.key, before, s.admitted())
		l.engine.dropMembers(s.key, scope)
		l.report.urgent = true
	}
}

// setGroupPrefixes changes a group's prefixes, adding first. GoBGP refuses only a nil request.
func (e *engine) setGroupPrefixes(group string, before, after []netip.Prefix) {
	for _, p := range after {
		if !slices.Contains(before, p) {
			_ = e.AddDynamicNeighbor(background, &api.AddDynamicNeighborRequest{DynamicNeighbor: &api.DynamicNeighbor{Prefix: p.String(), PeerGroup: group}})
		}
	}
	for _, p := range before {
		if !slices.Contains(after, p) {
			_ = e.DeleteDynamicNeighbor(background, &api.DeleteDynamicNeighborRequest{Prefix: p.String(), PeerGroup: group})
		}
	}
}

// dropMembers drops a group's peers, except those in keep.
func (e *engine) dropMembers(group string, keep []netip.Prefix) {
	for key, p := range e.peers() {
		addr, _ := netip.ParseAddr(key)
		if p.GetConf().GetPeerGroup() == group && !slices.ContainsFunc(keep, func(k netip.Prefix) bool { return k.Contains(addr) }) {
			e.drop(key)
		}
	}
}

// everyone is the scope that holds every peer.
var everyone = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}

// planScopes gives each session the peer addresses that belong to it. A range
// loses those of a narrower session, whether or not that one can run.
func (l *loop) planScopes() {
	sessions := l.sorted()
	for _, s := range sessions {
		switch whole := s.whole(); {
		case s.Range.IsValid():
			var narrower []netip.Prefix
			for _, other := range sessions {
				if p := other.whole(); p.Bits() > whole.Bits() {
					narrower = append(narrower, p)
				}
			}
			l.setRangeScope(s, subtract([]netip.Prefix{whole}, narrower))
		case whole.IsValid():
			s.scope = []netip.Prefix{whole}
		}
	}
}

// whole is the session's range or its peer's address, and invalid while that is unknown.
func (s *session) whole() netip.Prefix {
	if s.Range.IsValid() {
		return s.Range
	}
	return netip.PrefixFrom(s.addr, s.addr.BitLen())
}

func intersect(as, bs []netip.Prefix) []netip.Prefix { return subtract(as, subtract(as, bs)) }

// subtract returns prefixes that hold what is in from and in none of holes.
func subtract(from, holes []netip.Prefix) []netip.Prefix {
	var b netipx.IPSetBuilder
	for _, p := range from {
		b.AddPrefix(p)
	}
	for _, p := range holes {
		b.RemovePrefix(p)
	}
	set, _ := b.IPSet() // It fails only for an invalid prefix.
	return set.Prefixes()
}
