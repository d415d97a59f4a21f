package overview

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"purelb/election"
)

// connections returns the counts of the running agents that give one.
func (s *Snapshot) connections() map[string]int {
	counts := map[string]int{}
	for _, m := range s.Members {
		if m.Live() && m.Notes.Connections != nil {
			counts[m.Node] = *m.Notes.Connections
		}
	}
	return counts
}

// notKept lists the reasons why a move would break connections, each with the nodes that it concerns.
func (s *Snapshot) notKept() (reasons []string) {
	nodesFor := map[string][]string{}
	for _, m := range s.Members {
		if m.Live() && m.Notes.NotKept != "" {
			nodesFor[m.Notes.NotKept] = append(nodesFor[m.Notes.NotKept], m.Node)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(nodesFor)) {
		reasons = append(reasons, fmt.Sprintf("on %s: %s", strings.Join(nodesFor[reason], ", "), reason))
	}
	// A local address moves only within its subnet, but a router may move a connection to any node that has the route.
	for _, addr := range s.table.Addresses() {
		routers := s.table.Routers(addr)
		for _, other := range routers {
			if other != routers[0] && !shareSubnet(s.member(routers[0]), s.member(other)) {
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
