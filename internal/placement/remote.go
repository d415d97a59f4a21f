package placement

import (
	"maps"
	"net/netip"
	"slices"

	"purelb/internal/base"
	"purelb/internal/model"
)

// Remote says how one node draws the traffic for a routed address.
type Remote struct {
	// Services are the sharers that want the address routed.
	Services []string
	// Routes is empty if the node should leave the traffic to others.
	Routes []model.Route
	// RouteOnly keeps the address off the node's interfaces. One node answers ARP
	// for it, and every node that had it on any interface would answer too.
	RouteOnly bool
}

// Peers names a node's BGP peers.
func (t *Table) Peers(name string) []string {
	return base.Map(t.nodes[name].peers, func(p model.BGPPeer) string { return p.Name })
}

// SetPeersDown names the BGP peers with which a node has no session.
func (t *Table) SetPeersDown(name string, peers []string) {
	t.allAffected = t.allAffected || !slices.Equal(peers, t.peersDown[name])
	t.peersDown[name] = peers
}

// Routers returns, in order, the nodes whose agents draw the traffic for a routed address.
func (t *Table) Routers(addr netip.Addr) []string {
	sharers, known := t.readSharers(addr)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.leases)), func(name string) bool {
		r := t.remote(addr, sharers, name, known)
		return r == nil || len(r.Routes) == 0
	})
}

// Stranded reports whether no node draws the traffic for a routed address, although a drained one otherwise would.
func (t *Table) Stranded(addr netip.Addr, drained string) bool {
	n := t.nodes[drained]
	sharers, _ := t.readSharers(addr)
	if !n.state.Drained || slices.ContainsFunc(t.Routers(addr), func(name string) bool { return !t.maySendNoRoute(sharers, name, n) }) {
		return false
	}
	undrained := *t
	undrained.nodes, n.state.Drained = maps.Clone(t.nodes), false
	undrained.nodes[drained] = n
	return slices.Contains(undrained.Routers(addr), drained)
}

// remote returns how the named node routes an address, or nil if that node does not take it for a routed one.
func (t *Table) remote(addr netip.Addr, all []sharer, name string, endpointsKnown bool) *Remote {
	sharers := base.Filter(all, func(s sharer) bool { return len(s.Routes) > 0 && (!s.BySubnet || !t.InSubnetOf(name, addr)) })
	if len(sharers) == 0 {
		return nil
	}
	r := &Remote{Services: keysOf(sharers)}
	sharers = withoutAffinity(sharers) // Affinity chooses one holder, and a routed address has none.
	if !endpointsKnown || !t.mayRoute(sharers, name) || t.leavesToOthers(addr, sharers, name) {
		return r
	}
	// Under the Local policy a wider route would also draw the traffic of addresses that this node cannot serve.
	hostRoute := slices.ContainsFunc(sharers, func(s sharer) bool { return s.localPolicy })
	for _, s := range sharers {
		r.RouteOnly = r.RouteOnly || len(s.Local) > 0 && !s.BySubnet
		for _, route := range s.Routes {
			if hostRoute {
				route.Prefix = netip.PrefixFrom(addr, addr.BitLen())
			}
			if route.Nodes.Match(t.nodes[name].labels) {
				r.Routes = append(r.Routes, route)
			}
		}
	}
	if t.routesTakenOver(addr, sharers, name, r.Routes) {
		return &Remote{Services: r.Services}
	}
	return r
}

// mayRoute reports whether a node exists, is not drained, and is selected by a sharer's rule.
func (t *Table) mayRoute(sharers []sharer, name string) bool {
	n, exists := t.nodes[name]
	return exists && !n.state.Drained && slices.ContainsFunc(sharers, func(s sharer) bool {
		return slices.ContainsFunc(s.Routes, func(r model.Route) bool { return r.Nodes.Match(n.labels) })
	})
}

// hasPeerFor reports whether a sharer's rule has the node tell one of its BGP peers.
func (n node) hasPeerFor(sharers []sharer) bool {
	tellsPeer := func(r model.Route) bool {
		return r.Nodes.Match(n.labels) && slices.ContainsFunc(n.peers, func(p model.BGPPeer) bool { return p.Takes(r) })
	}
	return slices.ContainsFunc(sharers, func(s sharer) bool { return slices.ContainsFunc(s.Routes, tellsPeer) })
}

// maySendNoRoute reports whether the named node, in place of another, has no BGP session that takes the sharers'
// address. If neither has a peer for it, another program advertises it, and we cannot tell.
func (t *Table) maySendNoRoute(sharers []sharer, name string, inPlaceOf node) bool {
	n, down := t.nodes[name], t.peersDown[name]
	if !n.hasPeerFor(sharers) {
		return inPlaceOf.hasPeerFor(sharers)
	}
	if len(down) == 0 {
		return false
	}
	n.peers = base.Filter(n.peers, func(p model.BGPPeer) bool { return !slices.Contains(down, p.Name) })
	return !n.hasPeerFor(sharers)
}

// leavesToOthers reports whether a node cannot serve the address, or should leave it to nodes that serve it
// better: with a working service proxy and pod network, with ready endpoints against terminating ones, with more of its
// Services, or as well but with neither the exclusion label nor a cordon.
func (t *Table) leavesToOthers(addr netip.Addr, sharers []sharer, name string) bool {
	self, mine := t.nodes[name], t.servicePreference(addr, sharers, name)
	broken := t.cannotForward(name)
	if mine.Barred || mine.Tier == 0 && !self.state.Excluded && !broken {
		return mine.Barred
	}
	for otherName, other := range t.nodes {
		theirs := t.servicePreference(addr, sharers, otherName)
		if theirs.Barred || !t.mayRoute(sharers, otherName) || t.cannotForward(otherName) && !broken {
			continue
		}
		if other.state.NotReady || !t.HasAgent(otherName) || t.maySendNoRoute(sharers, otherName, self) || t.outdatedLeavesTo(addr, sharers, otherName, name) {
			continue // A poor way to the address is better than none.
		}
		if broken && !t.cannotForward(otherName) {
			return true
		}
		if theirs.Tier < mine.Tier || theirs.Tier == mine.Tier && self.state.Excluded && !other.state.Excluded && !t.Cordoned(otherName) {
			return true
		}
	}
	return false
}

// outdatedLeavesTo reports whether a node has an outdated agent, and that agent withdraws its route for another
// node. It goes by endpoints and the exclusion label alone, and sees no fault of the other's proxy or hostPorts.
func (t *Table) outdatedLeavesTo(addr netip.Addr, sharers []sharer, name, other string) bool {
	if !t.isOutdated(name) {
		return false
	}
	own, others := endpointPreference(addr, sharers, name).Tier, endpointPreference(addr, sharers, other).Tier
	return others < own || others == own && t.nodes[name].state.Excluded && !t.nodes[other].state.Excluded
}

// cannotForward reports whether a node's service proxy or pod network is not working. An outdated agent ignores the
// latter, and could leave its routes to the very node that leaves them to it.
func (t *Table) cannotForward(name string) bool {
	return t.noProxy[name] || t.nodes[name].noNetwork && len(t.Outdated()) == 0
}
