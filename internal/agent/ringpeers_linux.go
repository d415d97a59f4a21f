package agent

import (
	"net/netip"
	"slices"
	"time"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/agent/local"
	"purelb/internal/agent/nft"
	"purelb/internal/agent/nft/ring"
)

// ringPeers tells the rings which nodes share a link with this one, and which of them live. It has both from the
// election, so it works without the API server. It runs on the local loop's goroutine.
type ringPeers struct {
	loop  *local.Loop
	rules *nft.Rules
	// setHops is given the peers that the kernel cannot find by ARP.
	setHops func([]announcer.NextHop)
	// current is unset when the rules may need telling again.
	current bool
}

// Observe implements [local.Reporter].
func (r *ringPeers) Observe(e local.Event) {
	r.current = r.current && e.Kind != local.ElectionChanged && e.Kind != local.LinksRead
}

// Report implements [local.Reporter].
func (r *ringPeers) Report(time.Time) (never time.Time) {
	if r.current {
		return never
	}
	leases := r.loop.Election.Leases()
	if len(leases) == 0 && r.loop.Starting() {
		return never // The peers are unknown, so the last agent's rings stay.
	}
	whyNot := ""
	switch settings := r.loop.Settings(); {
	case !settings.KeepConnections:
		whyNot = "the LBNodeAgent's spec.local.keepConnections is false"
	case settings.ProbeInterval == 0:
		whyNot = "the LBNodeAgent's probeInterval is 0, so a dead node would go unnoticed for too long"
	}
	r.current = true
	peers := r.peers(leases)
	var hops []announcer.NextHop
	for i, p := range peers {
		if p.Local.IsUnspecified() {
			hop := announcer.NextHop{Link: p.Link, MAC: p.MAC}
			peers[i].Addr, hops = hop.Addr(), append(hops, hop)
		}
	}
	r.setHops(hops)
	r.rules.SetPeers(whyNot, peers)
	return never
}

// peers lists each node once for each link and family that it shares with this one.
func (r *ringPeers) peers(leases []election.Lease) (peers []ring.Peer) {
	neighbours, expired := r.loop.Election.Neighbours(), r.loop.Election.Expired()
	for _, lease := range leases {
		first := len(peers)
		for _, at := range slices.Concat(lease.Subnets, lease.Unplugged) {
			link, own := r.linkTo(at.Addr)
			if link == 0 {
				link, own, at.Addr = r.bareLinkTo(at)
			}
			if link == 0 || slices.ContainsFunc(peers[first:], func(p ring.Peer) bool { return p.Link == link && p.Addr.Is4() == own.Is4() }) {
				continue
			}
			peer := ring.Peer{Node: lease.Node, Link: link, MAC: at.MAC, Addr: at.Addr, Local: own, Unwatched: true}
			for _, n := range neighbours {
				if n.Node == lease.Node && n.Link == link {
					peer.MAC, peer.Unwatched = n.MAC, false
					if !n.Alive {
						peer.SilentSince = n.SilentSince
					}
				}
			}
			if !peer.Unwatched || !slices.Contains(expired, lease.Node) {
				peers = append(peers, peer)
			}
		}
	}
	return peers
}

// linkTo returns the link whose subnet has addr, and this node's address there. One with a carrier comes first.
func (r *ringPeers) linkTo(addr netip.Addr) (index int, own netip.Addr) {
	for _, link := range r.loop.Links().Usable {
		for _, prefix := range link.Own {
			if prefix.Contains(addr) && link.Carrier {
				return link.Index, prefix.Addr()
			} else if prefix.Contains(addr) && index == 0 {
				index, own = link.Index, prefix.Addr()
			}
		}
	}
	return index, own
}

// bareLinkTo finds the link to a peer in a subnet where one of the two nodes has no address, and the addresses that stand
// in for theirs: the link-local ones for IPv6, and 0.0.0.0 for IPv4.
func (r *ringPeers) bareLinkTo(at election.Presence) (index int, own, peer netip.Addr) {
	for _, link := range r.loop.Links().Usable {
		shared := slices.ContainsFunc(link.Bare, at.Prefix.Overlaps) || at.Bare() && slices.ContainsFunc(link.Own, at.Prefix.Overlaps)
		switch {
		case !shared || !link.LinkLocal().IsValid() || !at.LinkLocal.IsValid():
		case at.Prefix.Addr().Is6():
			return link.Index, link.LinkLocal(), at.LinkLocal
		default:
			return link.Index, netip.IPv4Unspecified(), netip.IPv4Unspecified()
		}
	}
	return 0, netip.Addr{}, netip.Addr{}
}
