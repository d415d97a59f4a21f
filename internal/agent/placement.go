package agent

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// sharer is one Service of an address.
type sharer struct {
	key string
	model.Placement
	localPolicy, affinity bool
	endpoints             []kube.Endpoint
}

func wantsAffinity(svc *corev1.Service) bool {
	if svc.Annotations[marks.AnnotationNodeAffinity] == "" {
		return false
	}
	request, _ := marks.ReadRequest(svc) // An error concerns only the requested addresses.
	return request.PreferEndpoints
}

// needsEndpoints reports whether a change of a Service's endpoints can move one of its addresses.
func needsEndpoints(cfg *model.Config, svc *corev1.Service) bool {
	return kube.LocalPolicy(svc) || wantsAffinity(svc) ||
		slices.ContainsFunc(marks.StatusAddresses(svc), func(addr netip.Addr) bool { return cfg.Placement(svc, addr).NeedsEndpoint })
}

// idle reports whether the Service wants no traffic anywhere, for lack of an
// endpoint. Any will do: of either family, and on a node or not.
func (s sharer) idle() bool { return s.NeedsEndpoint && len(s.endpoints) == 0 }

// topology is what placing one address needs to know of the nodes.
type topology struct {
	self      string
	labels    map[string]map[string]string
	subnetsOf func(node string) []election.Presence
	// inSomeSubnet is set if any node has a subnet that contains the address.
	inSomeSubnet bool
	// links are ours, most preferred first.
	links []ownLink
}

type ownLink struct {
	index int
	name  string
	// chosen is set if the node's settings select the link, and contains if one
	// of its subnets has the address.
	chosen, contains bool
}

// placement is where an address may go.
type placement struct {
	election.VIP
	// offSubnet is set if nodes may hold it although it is in no subnet of theirs.
	offSubnet bool
	// noEndpoints is set if it needs endpoints and has none. fellBack is set if
	// it only prefers them.
	noEndpoints, fellBack bool
	// unserved are the sharers that have endpoints, but none on this node.
	unserved []string
}

func (p *placement) preference(node string) election.Preference {
	if pref, ok := p.Nodes[node]; ok {
		return pref
	}
	return p.Others
}

// place turns the rules and endpoints of an address's Services into the
// election's terms. Every node reaches the same preferences.
func place(addr netip.Addr, sharers []sharer, t topology) placement {
	p := placement{VIP: election.VIP{Addr: addr}}
	var rules []model.LocalRule
	for _, s := range sharers {
		rules = append(rules, s.Local...)
		p.SkipCheck = p.SkipCheck || s.SkipDAD && addr.Is6()
	}
	p.offSubnet = !t.inSomeSubnet && slices.ContainsFunc(rules, func(r model.LocalRule) bool { return r.AnySubnet })
	p.Link = t.pin(rules)

	byEndpoints := slices.ContainsFunc(sharers, func(s sharer) bool { return s.localPolicy || s.affinity || s.idle() })
	byRules := slices.ContainsFunc(rules, func(r model.LocalRule) bool { return len(r.Nodes)+len(r.Interfaces)+len(r.Preferred) > 0 })
	if !byEndpoints && !byRules {
		return p
	}
	preference := func(node string) election.Preference {
		pref := endpointPreference(addr, sharers, node)
		allowed, weight := t.rulePreference(addr, rules, node)
		pref.Barred, pref.Weight = pref.Barred || !allowed, weight
		return pref
	}
	p.Others, p.Nodes = preference(""), map[string]election.Preference{}
	for node := range t.labels {
		if pref := preference(node); pref != p.Others {
			p.Nodes[node] = pref
		}
	}
	p.noteEndpoints(sharers, t.self)
	return p
}

func (p *placement) noteEndpoints(sharers []sharer, self string) {
	p.noEndpoints = true
	for _, s := range sharers {
		anywhere := slices.ContainsFunc(s.endpoints, func(e kube.Endpoint) bool { return e.Node != "" && e.IPv6 == p.Addr.Is6() })
		p.noEndpoints = p.noEndpoints && (s.idle() || s.localPolicy && !anywhere)
		p.fellBack = p.fellBack || s.affinity && !s.localPolicy && !anywhere
		if s.localPolicy && anywhere && s.endpointState(p.Addr, self) == noEndpoint {
			p.unserved = append(p.unserved, s.key)
		}
	}
}

// How well a node serves one Service. The values add up to a tier.
const (
	readyEndpoint       = 0
	terminatingEndpoint = 1
	// noEndpoint outweighs any number of sharers with terminating endpoints.
	noEndpoint = 1 << 16
)

func (s sharer) endpointState(addr netip.Addr, node string) int {
	state := noEndpoint
	for _, e := range s.endpoints {
		if e.Node == node && node != "" && e.IPv6 == addr.Is6() {
			if e.Ready {
				return readyEndpoint
			}
			state = terminatingEndpoint
		}
	}
	return state
}

// endpointPreference favours the nodes that serve the most sharers, and bars
// those that serve none. One sharer without pods thus darkens no other.
func endpointPreference(addr netip.Addr, sharers []sharer, node string) election.Preference {
	pref := election.Preference{Barred: true}
	for _, s := range sharers {
		state := readyEndpoint
		if s.localPolicy || s.affinity {
			state = s.endpointState(addr, node)
		}
		pref.Tier += state
		pref.Barred = pref.Barred && (s.idle() || s.localPolicy && state == noEndpoint)
	}
	return pref
}

// rulePreference reports whether a rule lets the node hold the address, and the
// sum of the weights of those that do.
func (t topology) rulePreference(addr netip.Addr, rules []model.LocalRule, node string) (allowed bool, weight int) {
	labels := t.labels[node]
	for _, rule := range rules {
		onInterface := func(p election.Presence) bool {
			// PureLB's Leases name no interface.
			return (p.Link == "" || slices.Contains(rule.Interfaces, p.Link)) && (rule.AnySubnet || p.Prefix.Contains(addr))
		}
		if !rule.Nodes.Match(labels) || len(rule.Interfaces) > 0 && !slices.ContainsFunc(t.subnetsOf(node), onInterface) {
			continue
		}
		allowed = true
		for _, preferred := range rule.Preferred {
			if (model.Selectors{preferred.Nodes}).Match(labels) {
				weight += preferred.Weight
			}
		}
	}
	return allowed, weight
}

// pin returns the link that the rules force on this node, or 0 if the first
// one with the address's subnet is right.
func (t topology) pin(rules []model.LocalRule) int {
	subnet := slices.IndexFunc(t.links, func(l ownLink) bool { return l.contains })
	fallback := 0
	for i, l := range t.links {
		for _, rule := range rules {
			if !rule.Nodes.Match(t.labels[t.self]) {
				continue
			}
			named, open := slices.Contains(rule.Interfaces, l.name), len(rule.Interfaces) == 0
			switch {
			case l.contains && (named || open) && i == subnet:
				return 0
			case l.contains && (named || open):
				return l.index
			case fallback == 0 && rule.AnySubnet && (named || open && l.chosen && !t.inSomeSubnet):
				fallback = l.index
			}
		}
	}
	return fallback
}
