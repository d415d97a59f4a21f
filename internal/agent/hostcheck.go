//go:build linux

package agent

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// checkHost looks for settings that would defeat us on the links in use.
func (a *agent) checkHost(inUse announcer.Links) {
	if a.cfg == nil {
		return
	}
	found := map[string]bool{}
	for _, f := range a.kernel.links.Check(inUse) {
		found[f.Message+": "+f.Fix] = true
	}
	needsLink := slices.ContainsFunc(a.cfg.Pools, func(p *model.Pool) bool { return p.Type == model.TypeLocal })
	if needsLink && len(inUse) == 0 {
		found["no Ethernet interface is selected for local addresses: name one in the LBNodeAgent's spec.local.localInterface or spec.local.interfaces"] = true
	}
	for _, l := range a.kernel.usable {
		if !l.chosen && l.Carrier && len(l.own) == 0 {
			found[fmt.Sprintf("an advertisement names %s, which has no address of its own and so holds no service address: give it one on each node", l.Name)] = true
		}
	}
	warnings := slices.Sorted(maps.Keys(found))
	before := a.reports.notes.Warnings
	a.setNotes(marks.NodeNotes{Conflicts: a.reports.notes.Conflicts, Warnings: warnings})
	for _, w := range a.reports.notes.Warnings {
		if !slices.Contains(before, w) {
			a.Log.Warn("a setting of this host gets in the way", zap.String("problem", w))
		}
	}
}

func (a *agent) warnOfHost() {
	if warnings := a.reports.notes.Warnings; len(warnings) > 0 {
		if node := a.Cluster.Nodes().Get(a.Node); node != nil {
			a.Cluster.Events.Warn(kube.FromAgent, kube.Nodes.Ref(node), reasonHost, strings.Join(warnings, ". "))
		}
	}
}
