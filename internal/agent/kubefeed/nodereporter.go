//go:build linux

package kubefeed

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"k8s.io/utils/ptr"

	"purelb/internal/agent/local"
	"purelb/internal/agent/nft"
	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// nodeReporter has the node's Lease written, with notes on the node's troubles and on what it depends on.
type nodeReporter struct {
	common
	view  *clusterView
	local *local.Loop
	lease *leaseWriter
	// The notes draw on these.
	rules       *nft.Rules
	proxy       *proxyWatch
	connections *connectionCounter
	others      OtherParts
	sessions    bgpSessions

	// notes are for the Lease, and unpublished is set when the Lease may need writing.
	notes       marks.NodeNotes
	unpublished bool

	// hostWarnings are the settings of this host that get in the way, and impaired names the links that they concern.
	hostWarnings, impaired []string
	// rulesReport is the nftables rules' last report, and found what the last check of the addresses found.
	rulesReport nft.Report
	found       findings
	// unknownInterfaces are named by the configuration and missing from every node. Those that last get interfaceWarnings.
	unknownInterfaces []placement.UnknownInterface
	interfaceWarnings []string
}

func (r *nodeReporter) Observe(e local.Event) {
	r.unpublished = r.unpublished || e.Kind == local.ElectionChanged
	if e.Kind == local.LinksRead && r.view.cfg != nil {
		r.checkHost()
	}
}

func (r *nodeReporter) Report(now time.Time) time.Time {
	machine := r.local.Election
	r.followNotes()
	// A mistyped node name must leave no Lease behind. A node that holds
	// addresses needs one even without a Node, so that its peers know its MAC.
	if r.unpublished && !r.local.Starting() && (r.view.nodeSeen || machine.Held() > 0 && r.Cluster.Nodes().Get(r.Node) == nil) {
		// A cordoned node that cannot hear this one learns only from the Lease that the advertised routes are gone.
		r.lease.publish(machine.Lease(), machine.MayStretch() && len(r.notes.Advertised) == 0, r.notes)
	}
	r.unpublished = false
	if r.view.table != nil && !r.view.table.Settled() {
		return now // The notes, or another part of this turn, have changed the table.
	}
	return time.Time{}
}

// followNotes brings the Lease's notes up to date with the changes that should not wait for the next periodic check.
// It runs on each turn.
func (r *nodeReporter) followNotes() {
	rulesChanged, notes := r.followRules(), &r.notes
	if r.view.table == nil {
		return
	}
	same := notes.Cordon == r.view.cordon && slices.Equal(notes.Advertised, r.advertised()) && notes.Proxy == r.proxy.judge.State &&
		ptr.Equal(notes.Connections, r.connectionCount()) && r.others.ControlPlane().Equal(notes.ControlPlane) && slices.Equal(notes.PeersDown, r.peersDown())
	if rulesChanged || !same {
		r.updateNotes()
	}
}

// followRules logs what the nftables rules have newly failed to do, and reports whether the notes must follow.
func (r *nodeReporter) followRules() (changed bool) {
	before, after := r.rulesReport, r.rules.Report()
	r.rulesReport = after
	if after.NotKept != before.NotKept && after.NotKept != "" {
		r.Log.Info("a move to or from this node will break connections", zap.String("cause", after.NotKept))
	}
	if after.Unfiltered != "" && before.Unfiltered == "" {
		r.Log.Warn("the node's own ports answer on service addresses", zap.String("cause", after.Unfiltered))
	}
	return after.NotKept != before.NotKept || after.InRing != before.InRing || after.Unfiltered != before.Unfiltered ||
		after.Unmarked != before.Unmarked || after.NotWithheld != before.NotWithheld || !slices.Equal(after.Shadowed, before.Shadowed)
}

// updateNotes puts the node's troubles and what it depends on in its Lease, and the troubles in an Event on its Node.
func (r *nodeReporter) updateNotes() {
	notes := marks.NodeNotes{
		Cordon: r.view.cordon, Advertised: r.advertised(), PeersDown: r.peersDown(), Connections: r.connectionCount(),
		Conflicts: r.found.conflicts, Network: r.found.network, Warnings: r.warnings(), Impaired: slices.Concat(r.impaired, r.others.Impaired()),
		Proxy: r.proxy.judge.State, IPVS: r.view.table.HasIPVS(), Idle: r.local.Links().Idle(),
		Gateways: r.view.table.Gateways(), APIServers: r.view.apiServers, ControlPlane: r.others.ControlPlane(),
	}
	r.addRulesNotes(&notes)
	notes = notes.Bounded()
	r.metrics.problems.Set(float64(len(notes.Warnings)))
	r.view.table.SetNotes(r.Node, notes)
	r.view.table.SetPeersDown(r.Node, notes.PeersDown)
	if !notes.Equal(r.notes) {
		r.notes, r.unpublished = notes, true
	}
	if node := r.view.self; node != nil && len(notes.Warnings) > 0 {
		r.Cluster.Events.Warn(kube.FromAgent, kube.Nodes.Ref(node), reasonHost, strings.Join(notes.Warnings, ". "))
	}
}

// warnings lists the node's problems, except those of the nftables rules.
func (r *nodeReporter) warnings() []string {
	all := slices.Concat(r.hostWarnings, r.interfaceWarnings, []string{r.proxy.problem()})
	for _, trouble := range r.others.Troubles {
		all = append(all, trouble())
	}
	if node := r.view.self; node != nil {
		all = append(all, base.Map(marks.CheckAnnotations("Node", node.Annotations), base.Problem.String)...)
	}
	return slices.DeleteFunc(append(all, r.found.linkUnknown), func(text string) bool { return text == "" })
}

func (r *nodeReporter) addRulesNotes(notes *marks.NodeNotes) {
	report := r.rulesReport
	notes.NotKept = cmp.Or(report.NotKept, r.linkWithoutRing(), r.peerOutOfReach(time.Now()))
	notes.SomeKept = notes.NotKept != "" && report.InRing
	if report.Unfiltered != "" {
		notes.Warnings = append(notes.Warnings, fmt.Sprintf("the node's own ports, such as SSH, answer on service addresses, since nftables does not work (%s): "+
			"use a kernel with nf_tables and nft_ct, or close the ports yourself and pass --protect-host-ports=false", report.Unfiltered))
	}
	if report.NotWithheld != "" {
		notes.Warnings = append(notes.Warnings, fmt.Sprintf("a Service takes ports of the nodes' own addresses that the controller has not granted, since nftables cannot withhold them (%s): "+
			"use a kernel with nf_tables and nft_nat, and check that a controller runs", report.NotWithheld))
	}
	for _, port := range report.Shadowed {
		for protocol, number := range protocolNumbers {
			if number == port.Protocol {
				notes.Shadowed = append(notes.Shadowed, marks.HostPort{Protocol: protocol, Number: port.Number})
				notes.Warnings = append(notes.Warnings, fmt.Sprintf("a hostPort would take the connections to a Service's port %d/%s, so the node ranks last for Services with that port: "+
					"give each a nodePort (spec.allocateLoadBalancerNodePorts), or give the hostPort a hostIP", port.Number, protocol))
			}
		}
	}
}

// connectionCount returns the last count of connections, or nil if the Lease needs none.
func (r *nodeReporter) connectionCount() *int {
	drained := r.view.table.NodeState(r.Node).Drained
	switch {
	case drained && r.local.Election.Held() == 0:
		return r.connections.latest(recountAfter)
	case !drained && r.view.cordon == marks.CordonHeeded:
		return r.connections.latest(recountCordoned)
	}
	return r.connections.latest(0)
}

// advertised returns the routes for the Lease to list. Only a cordoned node reads them, to learn which of its own it may withdraw.
func (r *nodeReporter) advertised() []netip.Prefix {
	if sent := r.sessions.sent.Load(); sent != nil && r.view.cordon != marks.CordonHeeded && r.view.table.AnyCordoned() {
		return *sent
	}
	return nil
}

// peersDown returns the BGP peers for the Lease to list, so that no node leaves its routes to this one in vain.
func (r *nodeReporter) peersDown() []string {
	return r.sessions.peersDown(time.Now(), r.view.table.Peers(r.Node))
}
