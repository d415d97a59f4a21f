//go:build linux

package kubefeed

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// clusterView is what the Feed has learned of the cluster, for its reporters to read on the local loop's goroutine.
type clusterView struct {
	common
	// table and cfg are nil until every cache has been read.
	table *placement.Table
	cfg   *model.Config
	// addresses holds the local addresses.
	addresses map[netip.Addr]*address
	// leases holds each node's Lease, this node's included.
	leases map[string]peerLease
	// self is this machine's Node. It is nil while wrongName is set. nodeSeen is set once the Node has been found.
	self                *corev1.Node
	nodeSeen, wrongName bool
	cordon              marks.Cordon
	// routers are the addresses of the node's BGP peers.
	routers []netip.Addr
	// apiServers is where this node reaches the API server. [Feed.Run] sets it before the inbox is synced.
	apiServers []netip.AddrPort
	// apiReachable is set while renewals of the node's Lease work, and apiWasReachable once one has.
	apiReachable, apiWasReachable bool
}

// address is what is kept of a local address, for reports.
type address struct {
	*placement.Local
	// owner is the node whose own address this is, if any.
	owner string
	// role says what the address is, if it is part of the infrastructure.
	role string
	// decided is unset until the endpoints that the address depends on are known.
	decided bool
	// The addressReporter keeps the rest. failed is set if this node has tried to add the address, and could not.
	failed bool
	// warned is set once the address has had a warning. Most never do, and have none to resolve.
	warned bool
	// noHolder is why no node could hold the address at the last periodic check.
	noHolder string
}

// peerLease is what is kept of a node's Lease.
type peerLease struct {
	heartbeat marks.Heartbeat
	proxy     marks.ProxyState
}

func (v *clusterView) hasLease(node string) bool {
	_, ok := v.leases[node]
	return ok
}

// liveNodes names, in order, the nodes whose Leases have not run out. It serves reports
// only: the election has its own, more careful, idea of who is alive.
func (v *clusterView) liveNodes(now time.Time) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.leases)), func(node string) bool { return !v.leases[node].heartbeat.Alive(now) })
}

func (v *clusterView) servicesOf(addr netip.Addr) []string {
	if a := v.addresses[addr]; a != nil {
		return a.Services
	}
	return nil
}

// heldByNodeWithoutLease reports whether a Service says that another load balancer holds addr on a node whose
// agent has not started yet. Only a Lease tells a node's MAC, so that node's answers look like a foreign host's.
func (v *clusterView) heldByNodeWithoutLease(addr netip.Addr) bool {
	unknown := func(node string) bool {
		return node != v.Node && !v.hasLease(node) && v.Cluster.Nodes().Get(node) != nil
	}
	for _, key := range v.servicesOf(addr) {
		svc := v.Cluster.Services().Get(key)
		if svc != nil && (unknown(svc.Annotations[marks.AnnotationKubeVIPHost]) ||
			slices.ContainsFunc(marks.Holders(svc), func(h marks.Holder) bool { return h.Addr == addr && unknown(h.Node) })) {
			return true
		}
	}
	return false
}
