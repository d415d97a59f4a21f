package placement

import (
	"fmt"
	"slices"

	"purelb/announcer"
	"purelb/internal/base"
	"purelb/internal/model"
)

// HostProblems names what keeps this node from serving addresses on the links in use.
func (t *Table) HostProblems() []base.Problem {
	var inUse announcer.Links
	var problems []base.Problem
	for _, l := range t.links.Usable {
		inUse = append(inUse, *l.Link)
		if !l.Chosen && l.Carrier && len(l.Own) == 0 {
			problems = append(problems, base.Problem{
				Message: fmt.Sprintf("an advertisement names %s, which has no address of its own and so holds no service address", l.Name),
				Fix:     "give it one on each node",
			})
		}
	}
	if len(inUse) == 0 && slices.ContainsFunc(t.cfg.Pools, func(p *model.Pool) bool { return p.Type == model.TypeLocal }) {
		problems = append(problems, base.Problem{
			Message: "no Ethernet interface is selected for local addresses",
			Fix:     "name one in the LBNodeAgent's spec.local.localInterface or spec.local.interfaces",
		})
	}
	return append(problems, t.links.All.Check(inUse)...)
}
