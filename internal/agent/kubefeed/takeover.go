//go:build linux

package kubefeed

import (
	"net/netip"
	"slices"
	"time"

	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// adoptByAnnotation offers the loop an address that a Service says this node announces.
// That is how PureLB's addresses are taken over in place. If the Service names another node for an address
// that this one has, that node claimed it while no agent ran here, and clients must hear from this one again.
func (f *Feed) adoptByAnnotation(vip placement.VIP) {
	for _, key := range vip.Local.Services {
		for _, holder := range marks.Holders(f.table.Service(key)) {
			if holder.Node == f.Node && holder.Addr == vip.Addr {
				f.local.Adopt(vip.Addr, holder.Interface)
			} else if holder.Addr == vip.Addr && f.local.Starting() {
				f.local.Election.Reannounce(time.Now(), vip.Addr)
			}
		}
	}
}

// adoptFromKubeVIP offers the loop an address that a Service says kube-vip has put on this node. Call it at every change
// of the Service: while kube-vip runs, kube-vip may move the address here, or write it again and so take it back.
func (f *Feed) adoptFromKubeVIP(vip placement.VIP) {
	here := func(key string) bool { return f.table.Service(key).Annotations[marks.AnnotationKubeVIPHost] == f.Node }
	if vip.Role == "" && vip.Owner == "" && slices.ContainsFunc(vip.Local.Services, here) {
		f.local.AdoptPermanent(vip.Addr)
	}
}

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
