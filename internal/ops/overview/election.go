package overview

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// Election is the state of the agents.
type Election struct {
	Nodes    []Node    `json:"nodes"`
	Subnets  []Subnet  `json:"subnets"`
	Problems []Finding `json:"problems"`
}

// Node is one node with a Lease.
type Node struct {
	Name    string         `json:"name"`
	Subnets []netip.Prefix `json:"subnets"`
	// RenewedAgo and ExpiresIn are seconds. The latter is negative once the Lease has expired.
	RenewedAgo int  `json:"renewedSecondsAgo"`
	ExpiresIn  int  `json:"expiresInSeconds"`
	Healthy    bool `json:"healthy"`
	Drained    bool `json:"drained"`
	// Failover is "Wire", or why the node goes by Leases alone.
	Failover election.Mode `json:"failover,omitempty"`
	// Config is the LBNodeAgent in force on it.
	Config     string       `json:"config,omitempty"`
	Announcing []netip.Addr `json:"announcing"`
}

// Subnet is one subnet of the nodes.
type Subnet struct {
	Prefix netip.Prefix `json:"subnet"`
	// Nodes are those with a live agent.
	Nodes []string `json:"nodes"`
}

// Election reports on every node that has a Lease.
func (s *Snapshot) Election() Election {
	held := map[string][]netip.Addr{}
	for _, addr := range s.Table.Addresses() {
		holder := s.HolderOf(addr)
		held[holder] = append(held[holder], addr)
	}
	out := Election{[]Node{}, []Subnet{}, []Finding{}}
	subnets := map[netip.Prefix][]string{}
	for _, m := range s.Members {
		node := Node{
			Name: m.Node, Subnets: []netip.Prefix{}, RenewedAgo: int(m.Age.Seconds()), ExpiresIn: int((m.Duration - m.Age).Seconds()),
			Healthy: m.Live, Drained: m.Drained || s.Table.NodeState(m.Node).Drained, Announcing: append([]netip.Addr{}, held[m.Node]...),
		}
		for _, p := range m.Subnets {
			node.Subnets = append(node.Subnets, p.Prefix)
			if !node.Failover.ByLeases() && (p.Mode != election.Wire || node.Failover == "") {
				node.Failover = cmp.Or(p.Mode, node.Failover)
			}
			subnets[p.Prefix] = append([]string{}, subnets[p.Prefix]...) // So that a subnet without a live node is listed too.
			if m.Live {
				subnets[p.Prefix] = append(subnets[p.Prefix], m.Node)
			}
		}
		if n := s.node(m.Node); n != nil {
			node.Config = s.Config.AgentFor(n.Labels).Object.Name
		}
		out.Nodes, out.Problems = append(out.Nodes, node), append(out.Problems, m.problems()...)
	}
	for _, prefix := range slices.SortedFunc(maps.Keys(subnets), netip.Prefix.Compare) {
		out.Subnets = append(out.Subnets, Subnet{prefix, slices.Compact(subnets[prefix])})
	}
	if len(s.live) == 0 {
		out.Problems = append(out.Problems, noAgent)
	}
	for _, pool := range s.Config.Pools {
		out.Problems = append(out.Problems, s.uncoveredProblems(pool)...)
	}
	return out
}

func (m *Member) problems() []Finding {
	switch {
	case !m.Live:
		return []Finding{finding("NoAgent", "start the agent there, or delete the Node if it is gone", "the Lease of %s has expired", m.Node)}
	case m.Plain:
		return []Finding{finding("Rival", "stop PureLB's lbnodeagent there", "%s still runs PureLB's agent, so failover goes by Leases", m.Node)}
	}
	var found []Finding
	for _, t := range m.Notes.Network {
		if f, known := troubleFinding(m.Node, t); known {
			found = append(found, f)
		}
	}
	for _, warning := range m.Notes.Warnings {
		found = append(found, finding("HostSetting", "", "%s: %s", m.Node, warning))
	}
	return found
}

func troubleFinding(node string, t election.Trouble) (f Finding, known bool) {
	reason, p := marks.ExplainTrouble(node, t)
	return finding(reason, p.Fix, "%s", p.Message), reason != ""
}

// UncoveredRanges returns the local ranges of a pool that are in no subnet of a live node.
func (s *Snapshot) UncoveredRanges(pool *model.Pool) []model.Range {
	return base.Filter(pool.Ranges, func(r model.Range) bool {
		return pool.Type == model.TypeLocal && r.Subnet.IsValid() && !s.Table.InSomeSubnet(r.First)
	})
}

// uncoveredProblems has a finding for each such range, unless no agent runs at all, or the pool takes only from the ranges that have nodes.
func (s *Snapshot) uncoveredProblems(pool *model.Pool) []Finding {
	if len(s.live) == 0 || pool.MultiPool {
		return nil
	}
	return base.Map(s.UncoveredRanges(pool), func(r model.Range) Finding {
		return finding(codeStranded,
			"correct the pool, start an agent in that subnet, add its interface to the LBNodeAgent, or use spec.remote for routed addresses",
			"no live node is in the subnet of %s, of pool %q", r, pool.Name)
	})
}

// Move is what a drain would do to one address of one Service.
type Move struct {
	Service string     `json:"service"`
	IP      netip.Addr `json:"ip"`
	From    string     `json:"current"`
	// To is empty if no other node can take it, so that it would stay.
	To     string       `json:"newWinner"`
	Subnet netip.Prefix `json:"subnet,omitzero"`
}

// SimulateDrain predicts where a node's addresses would go.
func (s *Snapshot) SimulateDrain(node string) []Move {
	moves := []Move{}
	for _, svc := range s.Services() {
		for _, a := range svc.Addresses {
			if a.Holder != node {
				continue
			}
			move := Move{Service: svc.Namespace + "/" + svc.Name, IP: a.IP, From: node}
			if s.Table.WhyStays(a.IP, node) == "" {
				move.To = base.Find(a.Candidates, func(c string) bool { return c != node })
			}
			for _, p := range cmp.Or(s.Member(node), &Member{}).Subnets {
				if p.Prefix.Contains(a.IP) {
					move.Subnet = p.Prefix
				}
			}
			moves = append(moves, move)
		}
	}
	return moves
}
