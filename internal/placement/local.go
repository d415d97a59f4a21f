package placement

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/model"
)

// Local says which nodes may hold an address, in the election's terms. Every node reaches the same preferences.
type Local struct {
	election.VIP
	// Services are the sharers that want the address announced in this way.
	Services []string
	// OffSubnet is set if nodes may hold it although it is in no subnet of theirs.
	OffSubnet bool
	// LinkGuessed is set if, in addition, some rule names no link for it.
	LinkGuessed bool
	// NoEndpoints is set if it needs endpoints and has none. AffinityUnmet is set if it only prefers them.
	NoEndpoints, AffinityUnmet bool
	// Unserved are the sharers that have endpoints, but none on this node.
	Unserved []string
	// userChoice is nil for most addresses.
	userChoice *userChoice
}

// Preference says how well a node suits the address.
func (l *Local) Preference(node string) election.Preference {
	if pref, ok := l.Nodes[node]; ok {
		return pref
	}
	return l.Others
}

// local returns nil if no sharer wants one node to hold the address.
func (t *Table) local(addr netip.Addr, all []sharer, endpointsKnown bool) *Local {
	inSomeSubnet := t.InSomeSubnet(addr)
	sharers := localSharers(all, inSomeSubnet)
	if len(sharers) == 0 {
		return nil
	}
	l := &Local{VIP: election.VIP{Addr: addr}, Services: keysOf(sharers)}
	var rules []model.LocalRule
	for _, s := range sharers {
		rules = append(rules, s.Local...)
	}
	choice := userChoiceOf(sharers)
	_, choice.weight = t.rulePreference(addr, rules, t.self)
	if len(choice.preferred) > 0 || choice.weight > 0 || choice.home.Node != "" {
		l.userChoice = new(choice)
	}
	if !endpointsKnown {
		return l
	}
	l.SkipCheck = addr.Is6() && slices.ContainsFunc(sharers, func(s sharer) bool { return s.SkipDAD })
	l.OffSubnet = !inSomeSubnet && slices.ContainsFunc(rules, func(r model.LocalRule) bool { return r.AnySubnet })
	l.LinkGuessed = l.OffSubnet && slices.ContainsFunc(rules, func(r model.LocalRule) bool { return len(r.Interfaces) == 0 })
	l.Link = t.pinnedLink(addr, rules, inSomeSubnet)

	byEndpoints := slices.ContainsFunc(sharers, func(s sharer) bool { return s.localPolicy || s.affinity || s.wantsNoTraffic() })
	byRules := t.anyReserves(addr) || slices.ContainsFunc(rules, func(r model.LocalRule) bool { return len(r.Nodes)+len(r.Interfaces)+len(r.Preferred) > 0 })
	byCordons, upToDate := t.AnyCordoned(), len(t.Outdated()) == 0
	if !byEndpoints && !byRules && !byCordons && l.userChoice == nil && len(t.shadowed) == 0 {
		return l
	}
	preference := func(node string) election.Preference {
		pref := t.servicePreference(addr, sharers, node)
		allowed, weight := t.rulePreference(addr, rules, node)
		pref.Barred, pref.Weight = pref.Barred || !allowed, weight
		if upToDate {
			return choice.apply(pref, node)
		}
		return pref
	}
	l.Others, l.Nodes = preference(""), map[string]election.Preference{}
	for name := range t.nodes {
		if pref := preference(name); pref != l.Others {
			l.Nodes[name] = pref
		}
	}
	if byCordons {
		t.applyCordons(l, sharers)
	}
	l.noteEndpoints(sharers, t.self)
	return l
}

func (l *Local) noteEndpoints(sharers []sharer, self string) {
	l.NoEndpoints = true
	for _, s := range sharers {
		anywhere := slices.ContainsFunc(s.endpoints, func(e base.Endpoint) bool { return e.Node != "" && e.IPv6 == l.Addr.Is6() })
		l.NoEndpoints = l.NoEndpoints && (s.wantsNoTraffic() || s.localPolicy && !anywhere)
		l.AffinityUnmet = l.AffinityUnmet || s.affinity && !s.localPolicy && !anywhere
		if s.localPolicy && anywhere && s.endpointState(l.Addr, self) == noEndpoint {
			l.Unserved = append(l.Unserved, s.key)
		}
	}
}

// rulePreference reports whether a rule lets the node hold the address, and the
// sum of the weights of those that do.
func (t *Table) rulePreference(addr netip.Addr, rules []model.LocalRule, node string) (allowed bool, weight int) {
	nodeLabels := labels.Set(t.nodes[node].labels)
	for _, rule := range rules {
		onInterface := func(p election.Presence) bool {
			// PureLB's Leases name no interface.
			return (p.Link == "" || slices.Contains(rule.Interfaces, p.Link)) && (rule.AnySubnet || p.Prefix.Contains(addr))
		}
		if !rule.AnySubnet && t.reserves(node, addr) {
			continue
		}
		if !rule.Nodes.Match(nodeLabels) || len(rule.Interfaces) > 0 && !slices.ContainsFunc(t.presences(node), onInterface) {
			continue
		}
		allowed = true
		for _, preferred := range rule.Preferred {
			if preferred.Nodes.Matches(nodeLabels) {
				weight += preferred.Weight
			}
		}
	}
	return allowed, weight
}

// pinnedLink returns the link that the rules force on this node, or 0 if the first
// link with the address's subnet is right.
func (t *Table) pinnedLink(addr netip.Addr, rules []model.LocalRule, inSomeSubnet bool) int {
	first := slices.IndexFunc(t.links.Usable, func(l Link) bool { return l.Contains(addr) })
	fallback := 0
	for i, l := range t.links.Usable {
		for _, rule := range rules {
			if l.Reserved || len(l.Own) == 0 && !l.Contains(addr) || !rule.Nodes.Match(t.nodes[t.self].labels) {
				continue
			}
			named, anyLink := slices.Contains(rule.Interfaces, l.Name), len(rule.Interfaces) == 0
			switch {
			case i == first && (named || anyLink):
				return 0
			case l.Contains(addr) && (named || anyLink):
				return l.Index
			case fallback == 0 && rule.AnySubnet && (named || anyLink && l.Chosen && !inSomeSubnet):
				fallback = l.Index
			}
		}
	}
	return fallback
}
