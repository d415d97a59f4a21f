package overview

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// Status sums the cluster up.
type Status struct {
	OK         bool       `json:"ok"`
	Controller Controller `json:"controller"`
	// Agents counts live Leases against all Leases, and Sessions established ones against all.
	Agents   Count `json:"agents"`
	Sessions Count `json:"bgpSessions"`
	// Services counts the healthy ones against all.
	Services Count `json:"services"`
	Pools    int   `json:"pools"`
	// Addresses counts those in use in the pools.
	Addresses int `json:"addressesInUse"`
	Subnets   int `json:"subnets"`
	// LeaseOnlyNodes fail over by Leases, not by probes.
	LeaseOnlyNodes []string `json:"leaseOnlyNodes,omitempty"`
	// NoEchoNodes get no answer to ICMP echo from some peer, and watch it by ARP, which is slower.
	NoEchoNodes []string `json:"noEchoNodes,omitempty"`
	// DrainedNodes take no address.
	DrainedNodes []string `json:"drainedNodes,omitempty"`
	// CordonedNodes serve only what no other node can. IgnoredCordons are nodes whose cordon has no such effect.
	CordonedNodes  []string `json:"cordonedNodes,omitempty"`
	IgnoredCordons []string `json:"ignoredCordons,omitempty"`
	// Connections counts, for drained and cordoned nodes, those that still pass through each and would end with it.
	Connections map[string]int `json:"connections,omitempty"`
	// ConnectionsNotKept says where and why a move breaks connections.
	ConnectionsNotKept []string `json:"connectionsNotKept,omitempty"`
	// ControlPlane has the API server's floating addresses.
	ControlPlane []ControlPlane `json:"controlPlane,omitempty"`
	// NoOutbidding says why a router would go on using a node that has died.
	NoOutbidding []string  `json:"noOutbidding,omitempty"`
	Problems     []Finding `json:"problems"`
}

// Count is some of a total.
type Count struct {
	Good  int `json:"good"`
	Total int `json:"total"`
}

func (c Count) String() string { return fmt.Sprintf("%d/%d", c.Good, c.Total) }

// Status sums up the other reports. rivals come from FindRivals.
func (s *Snapshot) Status(rivals []Finding) Status {
	pools, agents, sessions, services := s.Pools(), s.Election(), s.Sessions(""), s.Services()
	// An application that is scaled to nothing is no fault of the load balancer.
	bad := base.Filter(services, func(svc Service) bool { return svc.Status != StateOK && svc.Status != StateNoEndpoints })
	out := Status{
		Controller: s.Controller, Pools: len(s.Config.Pools), Subnets: len(agents.Subnets),
		Agents:       Count{len(s.live), len(s.Members)},
		Sessions:     Count{len(base.Filter(sessions.Sessions, Session.Up)), len(sessions.Sessions)},
		Services:     Count{len(services) - len(bad), len(services)},
		NoOutbidding: sessions.NoOutbidding, Connections: map[string]int{}, ConnectionsNotKept: s.whyConnectionsBreak(),
	}
	s.addAgents(&out, agents.Nodes)
	for _, r := range pools.Ranges {
		out.Addresses += r.Used
	}
	out.ControlPlane, out.Problems = s.ControlPlane()
	if s.Controller.Leader == "" {
		out.Problems = append(out.Problems, noController)
	}
	switch {
	case out.Pools > 0:
	case len(out.ControlPlane) > 0 && len(services) == 0 && len(pools.Problems) == 0: // The API server's address is all that is wanted.
	case s.Options.Cloud:
		agents.Problems = nil // Without pools there is nothing for agents to do.
	case len(pools.Problems) > 0:
		out.Problems = append(out.Problems, finding("NoPool", "correct the errors below", "no pool is in force"))
	default:
		out.Problems = append(out.Problems, finding("NoPool", `create a ServiceGroup named "default"`, "there is no pool"))
	}
	for _, pool := range s.Config.Pools {
		// The election's report names each range outside the nodes' subnets, so the controller's problem about the first such range would be a repeat.
		if trouble := s.poolProblems(pool); len(s.uncoveredProblems(pool)) > 0 {
			pools.Problems = slices.DeleteFunc(pools.Problems, func(f Finding) bool { return f.Code == codeStranded && slices.Contains(trouble, f) })
		}
	}
	out.Problems = slices.Concat(out.Problems, rivals, pools.Problems, agents.Problems, sessions.Problems)
	if len(bad) > 0 {
		out.Problems = append(out.Problems, servicesAtFault(bad)...)
	}
	out.Problems, out.OK = append([]Finding{}, out.Problems...), len(out.Problems) == 0
	return out
}

// servicesAtFault names the first few Services, each with its state, and says which flag would serve those of another class.
func servicesAtFault(bad []Service) []Finding {
	const named = 10
	names := base.Map(bad[:min(len(bad), named)], func(svc Service) string { return fmt.Sprintf("%s/%s (%s)", svc.Namespace, svc.Name, svc.Status) })
	if len(bad) > named {
		names = append(names, fmt.Sprintf("and %d more", len(bad)-named))
	}
	found := []Finding{finding("Services", "`purelb services --problems` lists them, and `purelb inspect` explains each",
		"Services with a problem: %d: %s", len(bad), strings.Join(names, ", "))}
	for _, svc := range bad {
		if p := svc.Problems[0]; svc.Status == StateNotOurs && len(found) <= named {
			found = append(found, finding(p.Code, p.Fix, "Service %s/%s has no address: %s", svc.Namespace, svc.Name, p.Message))
		}
	}
	return found
}

// addAgents notes which nodes fail over slowly, and which are out of service.
func (s *Snapshot) addAgents(out *Status, nodes []Node) {
	for _, n := range nodes {
		if n.Healthy && n.Failover.ByLeases() {
			out.LeaseOnlyNodes = append(out.LeaseOnlyNodes, n.Name)
		}
		if n.Healthy && n.Failover == election.NoEcho {
			out.NoEchoNodes = append(out.NoEchoNodes, n.Name)
		}
		if n.Drained {
			out.DrainedNodes = append(out.DrainedNodes, n.Name)
		}
	}
	for _, m := range s.live {
		if m.Notes.Connections != nil {
			out.Connections[m.Node] = *m.Notes.Connections
		}
		if s.Table.Cordoned(m.Node) {
			out.CordonedNodes = append(out.CordonedNodes, m.Node)
		} else if s.Table.NodeState(m.Node).Cordoned && (m.cordon() == marks.CordonIgnored || len(s.Table.Outdated()) > 0) {
			out.IgnoredCordons = append(out.IgnoredCordons, m.Node)
		}
	}
}

// whyConnectionsBreak lists the reasons why a move would break connections, each with the nodes that it concerns.
func (s *Snapshot) whyConnectionsBreak() (reasons []string) {
	nodesFor := map[string][]string{}
	for _, m := range s.live {
		if m.Notes.NotKept != "" {
			nodesFor[m.Notes.NotKept] = append(nodesFor[m.Notes.NotKept], m.Node)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(nodesFor)) {
		reasons = append(reasons, fmt.Sprintf("on %s: %s", strings.Join(nodesFor[reason], ", "), reason))
	}
	// A local address moves only within its subnet, but a router may move a connection to any node that has the route.
	for _, addr := range s.Table.Addresses() {
		routers := s.Table.Routers(addr)
		for _, other := range routers {
			if other != routers[0] && !shareSubnet(s.Member(routers[0]), s.Member(other)) {
				return append(reasons, fmt.Sprintf("between %s and %s: they share no link", routers[0], other))
			}
		}
	}
	return reasons
}

func shareSubnet(a, b *Member) bool {
	return slices.ContainsFunc(a.Subnets, func(ours election.Presence) bool {
		return slices.ContainsFunc(b.Subnets, func(theirs election.Presence) bool { return ours.Prefix == theirs.Prefix && !ours.Bare() })
	})
}
