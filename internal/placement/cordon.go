package placement

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// cordonNotes is what a node's Lease says about cordons.
type cordonNotes struct {
	cordon     marks.Cordon
	advertised []netip.Prefix
}

// SetCordon says what a node's agent makes of its cordon, and which routes it sends on established sessions.
func (t *Table) SetCordon(name string, cordon marks.Cordon, advertised []netip.Prefix) {
	before, known := t.agents[name]
	t.agents[name] = cordonNotes{cordon, advertised}
	t.allAffected = t.allAffected || !known || cordon != before.cordon || !slices.Equal(advertised, before.advertised)
}

// SetStopped names the nodes that the wire shows to be dead, or without an agent. Their Leases may still say that
// they advertise routes. Nodes may differ on this, so it bears only on this node's own routes.
func (t *Table) SetStopped(names []string) {
	t.allAffected = t.allAffected || !slices.Equal(names, t.stopped) && t.Cordoned(t.self)
	t.stopped = names
}

// Outdated names, in order, the nodes whose running agents know nothing of cordons, preferred nodes and rebalancing.
// While there is one, no agent acts on those: the two kinds would rank the nodes differently.
func (t *Table) Outdated() (names []string) {
	for name := range t.agents {
		if t.isOutdated(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (t *Table) isOutdated(name string) bool {
	notes, known := t.agents[name]
	return known && notes.cordon == "" && t.HasAgent(name)
}

// Cordoned reports whether a node has a cordon that the agents heed.
func (t *Table) Cordoned(name string) bool {
	return t.nodes[name].state.Cordoned && t.agents[name].cordon == marks.CordonHeeded && len(t.Outdated()) == 0
}

// AnyCordoned reports whether any node is [Table.Cordoned].
func (t *Table) AnyCordoned() bool {
	for name := range t.agents {
		if t.Cordoned(name) {
			return true
		}
	}
	return false
}

// canTakeOver reports whether a node may take work from a cordoned one. A cordon that its agent has yet to see counts
// already, or two nodes that are cordoned together would each leave the work to the other.
func (t *Table) canTakeOver(name string) bool {
	n, exists := t.nodes[name]
	return exists && (!n.state.Cordoned || t.agents[name].cordon == marks.CordonIgnored) && !n.state.NotReady && !n.state.Drained && !t.noProxy[name]
}

// applyCordons marks the cordoned nodes whose work on a local address another node can do. A node that alone has
// ready endpoints keeps the address, but one that merely suits its node-affinity does not.
func (t *Table) applyCordons(l *Local, sharers []sharer) {
	needs := withoutAffinity(slices.Clone(sharers))
	var tiers []int
	for name := range t.nodes {
		inReach := l.OffSubnet || slices.ContainsFunc(t.presences(name), func(p election.Presence) bool { return p.Prefix.Contains(l.Addr) })
		// A node without an agent takes no address, but goes on serving one that it holds.
		canServe := name == t.self || t.HasAgent(name) || t.namedAsHolder(l.Addr, name)
		if inReach && canServe && t.canTakeOver(name) && !l.Preference(name).Barred {
			tiers = append(tiers, t.servicePreference(l.Addr, needs, name).Tier)
		}
	}
	for name := range t.nodes {
		if len(tiers) > 0 && t.Cordoned(name) && slices.Min(tiers) <= t.servicePreference(l.Addr, needs, name).Tier {
			pref := l.Preference(name)
			pref.Cordoned = true
			l.Nodes[name] = pref
		}
	}
}

// namedAsHolder reports whether the annotations of an address's Services say that a node holds it.
func (t *Table) namedAsHolder(addr netip.Addr, name string) bool {
	return slices.ContainsFunc(t.Sharers(addr), func(svc *corev1.Service) bool {
		return slices.ContainsFunc(marks.Holders(svc), func(h marks.Holder) bool { return h.Addr == addr && h.Node == name })
	})
}

// routesTakenOver reports whether a node is cordoned, and each of its routes for an address is one that another node
// both should advertise and does.
func (t *Table) routesTakenOver(addr netip.Addr, sharers []sharer, name string, routes []model.Route) bool {
	if !t.Cordoned(name) {
		return false
	}
	for other, a := range t.agents {
		sendsAll := !slices.ContainsFunc(routes, func(r model.Route) bool { return !slices.Contains(a.advertised, r.Prefix.Masked()) })
		running := t.HasAgent(other) && !slices.Contains(t.stopped, other)
		if sendsAll && running && t.canTakeOver(other) && t.mayRoute(sharers, other) && !t.leavesToOthers(addr, sharers, other) {
			return true
		}
	}
	return false
}
