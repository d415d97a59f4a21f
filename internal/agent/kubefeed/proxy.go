//go:build linux

package kubefeed

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"purelb/internal/agent/local"
	"purelb/internal/agent/nft"
	"purelb/internal/agent/proxy"
	"purelb/internal/agent/state"
	"purelb/internal/model/marks"
)

// proxyWatch is what the feed knows of this node's kube-proxy.
type proxyWatch struct {
	common
	view  *clusterView
	local *local.Loop
	inbox *inbox
	rules *nft.Rules
	store *state.Store

	observed atomic.Pointer[proxy.Observation]
	judge    proxy.Judge
	// outageAt is when the API server was last away, and outages is the client's count of outages at that time.
	outages  uint64
	outageAt time.Time
	// rulesSeenAt is when kube-proxy's rules appeared, while the node is still unfit for lack of them.
	rulesSeenAt time.Time
}

var proxyProblems = map[marks.ProxyState]string{
	marks.ProxyNotStarted: "kube-proxy has written no rules on this node, as it has on others",
	marks.ProxyRulesGone:  "kube-proxy's rules are gone from this node",
	marks.ProxyStale:      "kube-proxy's rules on this node lag behind the Services",
}

// problem is for the node's Lease and Events. It is empty if there is none.
func (w *proxyWatch) problem() string {
	if w.judge.Fault == "" {
		return ""
	}
	return proxyProblems[w.judge.Fault] + ", so it serves addresses only if no other node can: restart kube-proxy there, and read its log"
}

// check decides whether this node's kube-proxy works.
func (w *proxyWatch) check(now time.Time) {
	if outages := w.Cluster.Client.Outages(); outages != w.outages || !w.view.apiReachable && !w.local.Starting() && w.view.apiWasReachable {
		w.outages, w.outageAt = outages, now
		w.store.Update(func(r *state.Record) { r.OutageAt = now })
	}
	if !w.view.apiReachable && !w.local.Starting() {
		return // Peers would not hear of a new verdict, and the nodes would rank each other differently.
	}
	evidence := proxy.Evidence{Observation: *w.observed.Load(), Wanted: w.proxiedAddresses, ChangedAt: ptr.Deref(w.inbox.changedAt.Load(), time.Time{}), OutageAt: w.outageAt}
	if w.awaitsRings(now, evidence.Observation) {
		return
	}
	for node, lease := range w.view.leases {
		evidence.PeerWorks = evidence.PeerWorks || node != w.Node && lease.proxy == marks.ProxyWorking && w.view.table.HasAgent(node)
	}
	if !evidence.DeadSince.IsZero() {
		w.inbox.endpointsWanted.Notify()
	}
	before, worked := w.judge.Fault, w.judge.State == marks.ProxyWorking
	w.judge.Step(now, evidence)
	if !worked && w.judge.State == marks.ProxyWorking {
		w.rules.ProxyStarted()
	}
	if w.judge.Fault != before && w.judge.Fault != "" {
		w.Log.Warn("this node's service proxy is not working", zap.String("problem", w.problem()))
	} else if w.judge.Fault != before {
		w.Log.Info("this node's service proxy is no longer at fault")
	}
	w.setState(now, w.Node, w.judge.State)
}

// awaitsRings reports whether the node should stay unfit for a moment although kube-proxy has now written its rules.
// After a boot that is often later than the agent's start, and only then can the node join the rings.
func (w *proxyWatch) awaitsRings(now time.Time, seen proxy.Observation) bool {
	hadNoRules := w.judge.Fault == marks.ProxyNotStarted || w.judge.Fault == marks.ProxyRulesGone
	if !hadNoRules || !seen.IPv4 && !seen.IPv6 && !seen.Hidden {
		w.rulesSeenAt = time.Time{}
		return false
	}
	if w.rulesSeenAt.IsZero() {
		w.rulesSeenAt = now
		w.rules.ProxyStarted()
	}
	report := w.rules.Report()
	return (report.AwaitsProxy || !report.Joined) && now.Sub(w.rulesSeenAt) < joinLimit
}

// proxiedAddresses yields the addresses that kube-proxy should have rules for.
func (w *proxyWatch) proxiedAddresses(yield func(netip.Addr) bool) {
	for addr, svc := range w.view.table.All() {
		_, otherProxy := svc.Labels["service.kubernetes.io/service-proxy-name"]
		bypassed := slices.ContainsFunc(svc.Status.LoadBalancer.Ingress, func(in corev1.LoadBalancerIngress) bool {
			return ptr.Deref(in.IPMode, "") == corev1.LoadBalancerIPModeProxy
		})
		if !otherProxy && !bypassed && len(svc.Spec.Ports) > 0 && !yield(addr) {
			return
		}
	}
}

// setState tells the table and the election whether a node's kube-proxy works.
func (w *proxyWatch) setState(now time.Time, node string, s marks.ProxyState) {
	w.view.table.SetNoProxy(node, s.Unfit())
	w.local.Election.SetNode(now, node, w.view.table.NodeState(node))
}
