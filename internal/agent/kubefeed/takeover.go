//go:build linux

package kubefeed

import (
	"net/netip"
	"slices"

	"purelb/internal/model/marks"
)

// heldByNodeWithoutLease reports whether a Service says that another load balancer holds addr on a node whose
// agent has not started yet. Only a Lease tells a node's MAC, so that node's answers look like a foreign host's.
func (f *Feed) heldByNodeWithoutLease(addr netip.Addr) bool {
	unknown := func(node string) bool {
		return node != f.Node && !f.peers.hasLease(node) && f.Cluster.Nodes().Get(node) != nil
	}
	for _, key := range f.servicesOf(addr) {
		svc := f.Cluster.Services().Get(key)
		if svc != nil && (unknown(svc.Annotations[marks.AnnotationKubeVIPHost]) ||
			slices.ContainsFunc(marks.Holders(svc), func(h marks.Holder) bool { return h.Addr == addr && unknown(h.Node) })) {
			return true
		}
	}
	return false
}
