package placement

import (
	"slices"

	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// preferredWeight is the step between two preferred nodes. It outweighs any sum of MetalLB's weights.
const preferredWeight = 1 << 20

// userChoice is where users want a local address, among the nodes that serve it equally well.
type userChoice struct {
	// preferred names nodes, best first.
	preferred []string
	// weight is this node's by MetalLB's preferredNodeSelectors.
	weight int
	home   marks.Home
}

// userChoiceOf takes the preferred nodes of the first sharer that has some, and the newest home.
func userChoiceOf(sharers []sharer) (c userChoice) {
	for _, s := range sharers {
		if len(c.preferred) == 0 {
			c.preferred = s.preferred
		}
		if s.home.At.After(c.home.At) {
			c.home = s.home
		}
	}
	return c
}

// apply adds the choice to a node's preference.
func (c userChoice) apply(pref election.Preference, node string) election.Preference {
	if i := slices.Index(c.preferred, node); i >= 0 {
		pref.Weight += (len(c.preferred) - i) * preferredWeight
	}
	pref.Home = node != "" && node == c.home.Node
	pref.Preempts = pref.Weight > 0 || pref.Home
	return pref
}

// PreferredNodesProblem says why some of a Service's preferred nodes have no effect, or returns nil. An address's
// placement does not show that: it is the same as if those nodes were merely unfit.
func (t *Table) PreferredNodesProblem(key string) *base.Problem {
	s := t.services[key]
	if len(s.addrs) == 0 {
		return nil
	}
	names, _ := marks.PreferredNodes(s.Annotations) // marks.CheckService reports the syntax.
	if len(names) == 0 {
		return nil
	}
	problem := func(fix, format string, args ...any) *base.Problem {
		return new(base.Problemf(fix, format, args...).At("metadata.annotations." + marks.AnnotationPreferredNodes))
	}
	for _, name := range names {
		if _, exists := t.nodes[name]; !exists {
			return problem(base.Suggest("", name, t.nodeNames(), "write names that `kubectl get nodes` shows"), "there is no node %q", name)
		}
	}
	anyLocal := false
	for _, addr := range s.addrs {
		sharers, _ := t.readSharers(addr)
		sharers = localSharers(sharers, t.InSomeSubnet(addr))
		anyLocal = anyLocal || len(sharers) > 0
		if i := slices.IndexFunc(sharers, func(s sharer) bool { return len(s.preferred) > 0 }); i >= 0 && !slices.Equal(sharers[i].preferred, names) {
			return problem("give every Service on the address the same list", "the shared address %s follows the list of %s", addr, sharers[i].key)
		}
	}
	if !anyLocal {
		return problem("remove it, or use a local pool", "it has no effect, since the Service has no local address; no single node holds a remote address")
	}
	return nil
}
