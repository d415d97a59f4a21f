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
	"purelb/internal/agent/remote"
)

// peerWatch keeps the election watching the other nodes while outbidding or the rings need that. It tells outbidding
// which nodes are silent, and the rings which share a link with this one and live. It runs on the local loop's
// goroutine, and needs no API server.
type peerWatch struct {
	loop      *local.Loop
	outbidder *remote.Outbidder
	rules     *nft.Rules
	// setHops is given the peers that the kernel cannot find by ARP.
	setHops func([]announcer.NextHop)
	silence election.Silence
	// ringsCurrent is unset when the rings' peers may have changed.
	ringsCurrent bool
}

func (w *peerWatch) Update(now time.Time) {
	rules := w.rules.Report()
	w.loop.Election.WatchPeers(now, w.outbidder.NeedsWatch() || rules.NeedsWatch)
	w.loop.Election.KeepsConnections(rules.KeptOn)
}

func (w *peerWatch) Observe(e local.Event) {
	w.ringsCurrent = w.ringsCurrent && e.Kind != local.ElectionChanged && e.Kind != local.LinksRead
}

// Report looks at the silent nodes on each turn, since no event tells of a silence that time alone has confirmed.
func (w *peerWatch) Report(time.Time) (never time.Time) {
	if silence := w.loop.Election.Silence(); !silence.Equal(w.silence) {
		w.silence = silence
		w.outbidder.SetSilence(silence)
	}
	if w.ringsCurrent {
		return never
	}
	leases := w.loop.Election.Leases()
	if len(leases) == 0 && w.loop.Starting() {
		return never // The peers are unknown, so the last agent's rings stay.
	}
	whyNot := ""
	switch settings := w.loop.Settings(); {
	case !settings.KeepConnections:
		whyNot = "the LBNodeAgent's spec.local.keepConnections is false"
	case settings.ProbeInterval == 0:
		whyNot = "the LBNodeAgent's probeInterval is 0, so a dead node would go unnoticed for too long"
	}
	w.ringsCurrent = true
	peers := w.peers(leases)
	var hops []announcer.NextHop
	for i, p := range peers {
		if p.Local.IsUnspecified() {
			hop := announcer.NextHop{Link: p.Link, MAC: p.MAC}
			peers[i].Addr, hops = hop.Addr(), append(hops, hop)
		}
	}
	w.setHops(hops)
	w.rules.SetPeers(whyNot, peers)
	return never
}

// peers lists each node once for each link and family that it shares with this one.
func (w *peerWatch) peers(leases []election.Lease) (peers []ring.Peer) {
	neighbours, expired := w.loop.Election.Neighbours(), w.loop.Election.Expired()
	for _, lease := range leases {
		first := len(peers)
		for _, at := range slices.Concat(lease.Subnets, lease.Unplugged) {
			link, own := w.linkTo(at.Addr)
			if link == 0 {
				link, own, at.Addr = w.bareLinkTo(at)
			}
			if link == 0 || slices.ContainsFunc(peers[first:], func(p ring.Peer) bool { return p.Link == link && p.Addr.Is4() == own.Is4() }) {
				continue
			}
			peer := ring.Peer{Node: lease.Node, Link: link, MAC: at.MAC, Addr: at.Addr, Local: own, Unwatched: true}
			for _, n := range neighbours {
				if n.Node == lease.Node && n.Link == link {
					peer.MAC, peer.SilentSince, peer.Unwatched = n.MAC, n.SilentSince, false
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
func (w *peerWatch) linkTo(addr netip.Addr) (index int, own netip.Addr) {
	for _, link := range w.loop.Links().Usable {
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
func (w *peerWatch) bareLinkTo(at election.Presence) (index int, own, peer netip.Addr) {
	for _, link := range w.loop.Links().Usable {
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
