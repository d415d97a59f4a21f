//go:build linux

package kubefeed

import (
	"slices"

	"go.uber.org/zap"

	"purelb/election"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// surveyNetwork reports the faults of the network that the election has found: in Events, the log and
// metrics here, and on the Lease through setNotes.
func (f *Feed) surveyNetwork() {
	before, node := f.reports.network, f.Cluster.Nodes().Get(f.Node)
	f.reports.network = f.local.Election.Troubles()
	counts := map[string]float64{}
	for _, t := range f.reports.network {
		reason, problem := marks.ExplainTrouble(f.Node, t)
		counts[reason]++
		if t.Addr.IsValid() {
			f.warn(t.Addr, reason, problem.String())
		} else if node != nil {
			f.Cluster.Events.WarnAbout(t.Peer, kube.FromAgent, kube.Nodes.Ref(node), reason, problem.String())
		}
		if !slices.Contains(before, t) {
			f.Log.Warn("the network gets in the way", zap.String("problem", problem.Message), zap.String("fix", problem.Fix))
		}
	}
	for _, t := range slices.DeleteFunc(slices.Clone(before), func(t election.Trouble) bool { return slices.Contains(f.reports.network, t) }) {
		reason, _ := marks.ExplainTrouble(f.Node, t)
		if t.Addr.IsValid() {
			f.resolve(t.Addr, reason)
		} else if node != nil {
			f.Cluster.Events.ResolvedAbout(t.Peer, kube.Nodes.Ref(node), reason)
		}
	}
	f.metrics.duplicated.Set(counts[marks.ReasonDuplicated])
	f.metrics.unanswered.Set(counts[marks.ReasonUnanswered])
	f.metrics.arpDropped.Set(min(counts[marks.ReasonARPDropped], 1))
}
