//go:build linux

package kubefeed

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"purelb/internal/agent/nft"
	"purelb/internal/agent/proxy"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// joinLimit is the longest that a node puts off serving in order to join the rings first.
const joinLimit = 5 * time.Second

var protocolNumbers = map[corev1.Protocol]uint8{corev1.ProtocolTCP: nft.TCP, corev1.ProtocolUDP: nft.UDP, corev1.ProtocolSCTP: nft.SCTP}

// feedRules gives the nftables rules an address's ports. It comes before the loops hear of the address.
func (f *Feed) feedRules(vip placement.VIP) {
	var ports []nft.Port
	for _, p := range vip.Ports {
		ports = append(ports, nft.Port{Protocol: protocolNumbers[p.Protocol], Number: p.Number, NodePort: p.NodePort})
	}
	f.Rules.SetPorts(vip.Addr, ports)
}

// followRules logs what the rules have newly failed to do, and puts it on the Lease.
func (f *Feed) followRules() {
	before, report := f.reports.rules, f.Rules.Report()
	connections := f.connections.note(f.countInterval())
	if reflect.DeepEqual(before, report) && ptr.Equal(connections, f.reports.connections) {
		return
	}
	f.reports.rules, f.reports.connections = report, connections
	if report.NotKept != before.NotKept && report.NotKept != "" {
		f.Log.Info("a move to or from this node will break connections", zap.String("cause", report.NotKept))
	}
	if report.Unfiltered != "" && before.Unfiltered == "" {
		f.Log.Warn("the node's own ports answer on service addresses", zap.String("cause", report.Unfiltered))
	}
	if f.table != nil {
		f.setNotes(f.reports.notes.Conflicts)
	}
}

// joinedRings reports whether this node may begin to draw routed traffic. A router spreads the connections that exist
// over a new next hop too, and the node must be able to pass those on.
func (f *Feed) joinedRings() bool {
	return f.Rules.Report().Joined || time.Since(f.syncedAt) > joinLimit
}

// joiningLate reports whether the node should stay unfit for a moment although kube-proxy has now written its rules.
// After a boot that is often later than the agent's start, and only then can the node join the rings.
func (f *Feed) joiningLate(now time.Time, seen proxy.Observation) bool {
	w := &f.proxy
	hadNoRules := w.judge.Fault == marks.ProxyNotStarted || w.judge.Fault == marks.ProxyRulesGone
	if !hadNoRules || !seen.IPv4 && !seen.IPv6 && !seen.Hidden {
		w.rulesSeenAt = time.Time{}
		return false
	}
	if w.rulesSeenAt.IsZero() {
		w.rulesSeenAt = now
		f.Rules.ProxyStarted()
	}
	report := f.Rules.Report()
	return (report.AwaitsProxy || !report.Joined) && now.Sub(w.rulesSeenAt) < joinLimit
}

func (f *Feed) addRulesNotes(notes *marks.NodeNotes) {
	report := f.reports.rules
	notes.NotKept, notes.Connections = cmp.Or(report.NotKept, f.linkWithoutRing(), f.peerOutOfReach(time.Now())), f.reports.connections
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
