//go:build linux

package kubefeed

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"purelb/election"
	"purelb/internal/agent/outbid"
	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// updateOutbidding tells the outbidder what the configuration and the Leases say, if that has changed.
func (p *peering) updateOutbidding(cfg *model.BGP) {
	if view := p.readOutbidView(cfg, time.Now()); !reflect.DeepEqual(view, p.outbidView) {
		p.outbidView = view
		p.remote.Outbidder.SetView(view)
		p.wakeLocal.Notify() // The local loop may have to start or stop watching the other nodes.
	}
}

func (p *peering) readOutbidView(cfg *model.BGP, now time.Time) *outbid.View {
	view, self := &outbid.View{}, p.Cluster.Nodes().Get(p.Node)
	if self == nil || len(cfg.Peers) == 0 {
		return view
	}
	ownPeers := cfg.ForNode(self).Peers
	view.Speaking = len(ownPeers) > 0
	switch {
	case cfg.NoOutbidding:
		view.Off = outbid.ReasonTurnedOff
	case cfg.SetsMED():
		view.Off = outbid.ReasonPolicy
	}
	for _, peer := range cfg.Peers {
		view.RouteLife = max(view.RouteLife, peer.RouteLife())
	}
	// While this node's Lease is missing, the subnets of its last version count.
	if lease := p.lease(p.Node); lease != nil {
		own, _ := marks.DecodeLease(lease)
		p.subnets = slices.Concat(own.Subnets, own.Unplugged)
	}
	for _, node := range p.Cluster.Nodes().List() {
		obj, theirPeers := p.lease(node.Name), cfg.ForNode(node).Peers
		if node.Name == p.Node || obj == nil || len(theirPeers) == 0 {
			continue
		}
		lease, _ := marks.DecodeLease(obj) // One that cannot be read has no subnets.
		peer := outbid.Peer{Node: node.Name, Bid: marks.ReadBid(obj), Expired: !marks.FoundHeartbeat(now, obj).Alive(now), Drained: lease.Drained}
		for _, theirs := range slices.Concat(lease.Subnets, lease.Unplugged) {
			if !peer.Addr.IsValid() && slices.ContainsFunc(p.subnets, func(ours election.Presence) bool { return ours.Prefix == theirs.Prefix && !ours.Bare() }) {
				peer.Addr, peer.ProbesOff = theirs.Addr, theirs.Mode == election.ProbesOff
			}
		}
		localAS := func(s model.BGPPeer) uint32 { return cmp.Or(s.LocalASN, cfg.Identity.ASN) }
		for _, theirs := range theirPeers {
			peer.SameAS = peer.SameAS || slices.ContainsFunc(ownPeers, func(ours model.BGPPeer) bool { return localAS(ours) == localAS(theirs) })
		}
		view.Peers = append(view.Peers, peer)
	}
	base.Sort(view.Peers, func(a, b outbid.Peer) int { return cmp.Compare(a.Node, b.Node) })
	return view
}

func (p *peering) lease(node string) *coordinationv1.Lease {
	return p.Cluster.Leases().Get(p.Cluster.Namespace + "/" + marks.LeasePrefix + node)
}
