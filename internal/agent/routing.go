package agent

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// routingNode is a node that is not drained.
type routingNode struct {
	labels   map[string]string
	excluded bool
	// standIn is set if it can take the place of this node, when that is excluded.
	standIn bool
}

// routingNodes returns the nodes as self sees them. Only an excluded node's view differs from
// that of the others. self is nil for an agent without a Node.
func routingNodes(cfg *model.Config, self *corev1.Node, all []*corev1.Node, hasAgent func(node string) bool) map[string]routingNode {
	excluded, nodes := marks.NodeState(self).Excluded, map[string]routingNode{}
	peers := func(node *corev1.Node) bool { return len(cfg.BGP.ForNode(node).Peers) > 0 }
	for _, node := range all {
		if state := marks.NodeState(node); !state.Drained {
			standIn := excluded && !state.Excluded && !state.NotReady && (peers(node) || !peers(self)) && hasAgent(node.Name)
			nodes[node.Name] = routingNode{node.Labels, state.Excluded, standIn}
		}
	}
	return nodes
}

// wantsRoute reports whether a node takes an address for a remote one. onLink is set if one of its subnets contains it.
func wantsRoute(place model.Placement, onLink bool) bool {
	return len(place.Routes) > 0 && (!place.BySubnet || !onLink)
}

// drawsTraffic reports whether self should route a remote address.
func drawsTraffic(addr netip.Addr, sharers []sharer, self string, nodes map[string]routingNode) bool {
	me, ok := nodes[self]
	return ok && selected(sharers, me) && !outdone(addr, sharers, self, nodes)
}

func selected(sharers []sharer, n routingNode) bool {
	return slices.ContainsFunc(sharers, func(s sharer) bool {
		return slices.ContainsFunc(s.Routes, func(r model.Route) bool { return r.Nodes.Match(n.labels) })
	})
}

// outdone reports whether this node cannot serve the address, or should leave it
// to nodes that serve it better: with ready endpoints against terminating ones,
// with more of its Services, or as well but without the exclusion label.
func outdone(addr netip.Addr, sharers []sharer, self string, nodes map[string]routingNode) bool {
	mine := endpointPreference(addr, sharers, self)
	if mine.Barred || mine.Tier == 0 && !nodes[self].excluded {
		return mine.Barred
	}
	for name, n := range nodes {
		theirs := endpointPreference(addr, sharers, name)
		if !theirs.Barred && selected(sharers, n) && (theirs.Tier < mine.Tier || theirs.Tier == mine.Tier && n.standIn) {
			return true
		}
	}
	return false
}
