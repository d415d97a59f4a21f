//go:build linux

package kubefeed

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"k8s.io/utils/ptr"

	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// followNotes brings the Lease's notes up to date with the changes that should not wait for the next survey.
// It runs on each turn.
func (f *Feed) followNotes() {
	rulesChanged, notes := f.followRules(), &f.reports.notes
	if f.table == nil {
		return
	}
	same := notes.Cordon == f.maintenance.cordon && slices.Equal(notes.Advertised, f.advertised()) && notes.Proxy == f.proxy.judge.State &&
		ptr.Equal(notes.Connections, f.connections.latest(f.countInterval())) && f.ControlPlane().Equal(notes.ControlPlane)
	if rulesChanged || !same {
		f.updateNotes()
	}
}

// followRules logs what the nftables rules have newly failed to do, and reports whether the notes must follow.
func (f *Feed) followRules() (changed bool) {
	before, after := f.reports.rules, f.Rules.Report()
	f.reports.rules = after
	if after.NotKept != before.NotKept && after.NotKept != "" {
		f.Log.Info("a move to or from this node will break connections", zap.String("cause", after.NotKept))
	}
	if after.Unfiltered != "" && before.Unfiltered == "" {
		f.Log.Warn("the node's own ports answer on service addresses", zap.String("cause", after.Unfiltered))
	}
	return after.NotKept != before.NotKept || after.InRing != before.InRing || after.Unfiltered != before.Unfiltered ||
		after.Unmarked != before.Unmarked || !slices.Equal(after.Shadowed, before.Shadowed)
}

// updateNotes puts the node's troubles and what it depends on in its Lease, and the troubles in an Event on its Node.
func (f *Feed) updateNotes() {
	r := &f.reports
	notes := marks.NodeNotes{
		Cordon: f.maintenance.cordon, Advertised: f.advertised(), Connections: f.connections.latest(f.countInterval()),
		Conflicts: r.conflicts, Network: r.network, Warnings: f.warnings(), Impaired: slices.Concat(r.impaired, f.Impaired()),
		Proxy: f.proxy.judge.State, IPVS: f.table.HasIPVS(), Idle: f.local.Links().Idle(),
		Gateways: f.table.Gateways(), APIServers: f.apiServers, ControlPlane: f.ControlPlane(),
	}
	f.addRulesNotes(&notes)
	notes = notes.Bounded()
	f.metrics.problems.Set(float64(len(notes.Warnings)))
	f.table.SetNotes(f.Node, notes)
	if !notes.Equal(r.notes) {
		r.notes, r.unpublished = notes, true
	}
	if node := f.peers.self; node != nil && len(notes.Warnings) > 0 {
		f.Cluster.Events.Warn(kube.FromAgent, kube.Nodes.Ref(node), reasonHost, strings.Join(notes.Warnings, ". "))
	}
}

// warnings lists the node's problems, except those of the nftables rules.
func (f *Feed) warnings() []string {
	all := slices.Concat(f.reports.hostWarnings, f.reports.interfaceWarnings, []string{f.proxy.problem()})
	for _, trouble := range f.Troubles {
		all = append(all, trouble())
	}
	if node := f.peers.self; node != nil {
		all = append(all, base.Map(marks.CheckAnnotations("Node", node.Annotations), base.Problem.String)...)
	}
	return slices.DeleteFunc(append(all, f.reports.linkUnknown), func(text string) bool { return text == "" })
}

func (f *Feed) addRulesNotes(notes *marks.NodeNotes) {
	report := f.reports.rules
	notes.NotKept = cmp.Or(report.NotKept, f.linkWithoutRing(), f.peerOutOfReach(time.Now()))
	notes.SomeKept = notes.NotKept != "" && report.InRing
	if report.Unfiltered != "" {
		notes.Warnings = append(notes.Warnings, fmt.Sprintf("the node's own ports, such as SSH, answer on service addresses, since nftables does not work (%s): "+
			"use a kernel with nf_tables and nft_ct, or close the ports yourself and pass --protect-host-ports=false", report.Unfiltered))
	}
	for _, port := range report.Shadowed {
		for protocol, number := range protocolNumbers {
			if number != port.Protocol {
				continue
			}
			notes.Shadowed = append(notes.Shadowed, marks.HostPort{Protocol: protocol, Number: port.Number})
			notes.Warnings = append(notes.Warnings, fmt.Sprintf("a hostPort would take the connections to a Service's port %d/%s, so the node ranks last for Services with that port: "+
				"give each a nodePort (spec.allocateLoadBalancerNodePorts), or give the hostPort a hostIP", port.Number, protocol))
		}
	}
}

// checkHost looks for settings that would defeat us on the links in use.
func (f *Feed) checkHost() {
	var warnings, impaired []string
	links := f.local.Links()
	for _, problem := range append(f.table.NodeProblems(), links.All.Check(links.InUse(), f.routers)...) {
		warnings = append(warnings, problem.Message+": "+problem.Fix)
		if problem.Field != "" {
			impaired = append(impaired, problem.Field)
		}
	}
	slices.Sort(warnings)
	warnings = slices.Compact(warnings)
	for _, warning := range warnings {
		if !slices.Contains(f.reports.hostWarnings, warning) {
			f.Log.Warn("a setting of this host gets in the way", zap.String("problem", warning))
		}
	}
	f.reports.hostWarnings, f.reports.impaired = warnings, impaired
	f.updateNotes()
}

// checkInterfaces reports the interfaces that objects name and no node has. The first agent by name does that, once
// two surveys agree: after an edit, the nodes take a moment to list their links.
func (f *Feed) checkInterfaces(live []string) {
	r, before := &f.reports, f.reports.unknownInterfaces
	r.unknownInterfaces, r.interfaceWarnings = nil, nil
	if len(live) > 0 && live[0] == f.Node {
		r.unknownInterfaces = f.table.UnknownInterfaces()
	}
	for _, unknown := range r.unknownInterfaces {
		if slices.Contains(before, unknown) {
			text := unknown.Message + ": " + unknown.Fix
			r.interfaceWarnings = append(r.interfaceWarnings, text)
			if f.Cluster.Events.WarnAbout(unknown.Message, kube.FromAgent, unknown.Object, reasonInterface, text) {
				f.Log.Warn("no node has an interface that the configuration names", zap.String("problem", text))
			}
		}
	}
}

// surveyNetwork reports the faults of the network that the election has found: in Events, the log and
// metrics here, and on the Lease through updateNotes.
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
	for _, t := range before {
		switch reason, _ := marks.ExplainTrouble(f.Node, t); {
		case slices.Contains(f.reports.network, t):
		case t.Addr.IsValid():
			f.resolve(t.Addr, reason)
		case node != nil:
			f.Cluster.Events.ResolvedAbout(t.Peer, kube.Nodes.Ref(node), reason)
		}
	}
	f.metrics.duplicated.Set(counts[marks.ReasonDuplicated])
	f.metrics.unanswered.Set(counts[marks.ReasonUnanswered])
	f.metrics.arpDropped.Set(min(counts[marks.ReasonARPDropped], 1))
}
