package placement

import (
	"fmt"
	"slices"

	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// preferredWeight is the step between two preferred nodes. It outweighs any sum of MetalLB's weights.
const preferredWeight = 1 << 20

// Wish is where users want a local address, among the nodes that serve it equally well.
type Wish struct {
	// Preferred names nodes, best first.
	Preferred []string
	// Weight is this node's by MetalLB's preferredNodeSelectors.
	Weight int
	Home   marks.Home
}

func (w Wish) isZero() bool { return len(w.Preferred) == 0 && w.Weight == 0 && w.Home.Node == "" }

// wishOf takes the preferred nodes of the first sharer that has some, and the newest home.
func wishOf(sharers []sharer) (w Wish) {
	for _, s := range sharers {
		if len(w.Preferred) == 0 {
			w.Preferred = s.preferred
		}
		if s.home.At.After(w.Home.At) {
			w.Home = s.home
		}
	}
	return w
}

// apply adds the wish to a node's preference.
func (w Wish) apply(pref election.Preference, node string) election.Preference {
	if i := slices.Index(w.Preferred, node); i >= 0 {
		pref.Weight += (len(w.Preferred) - i) * preferredWeight
	}
	pref.Home = node != "" && node == w.Home.Node
	pref.Draws = pref.Weight > 0 || pref.Home
	return pref
}

// WishProblem says why some of a Service's preferred nodes have no effect, or returns nil. An address's
// placement does not show that: it is the same as if those nodes were merely unfit.
func (t *Table) WishProblem(key string) *base.Problem {
	s := t.services[key]
	if s.Service == nil || len(s.addrs) == 0 {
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
			return problem(t.fixNodeName(name), "there is no node %q", name)
		}
	}
	anyLocal := false
	for _, addr := range s.addrs {
		sharers, _ := t.readSharers(addr)
		sharers, _ = pick(sharers, func(s sharer) bool { return len(s.Local) > 0 && (!s.BySubnet || t.InSomeSubnet(addr)) })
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

func (t *Table) fixNodeName(name string) string {
	if meant, ok := base.Nearest(name, t.nodeNames()); ok {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return "write names that `kubectl get nodes` shows"
}
