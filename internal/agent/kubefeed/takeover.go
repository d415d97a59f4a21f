//go:build linux

package kubefeed

import (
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
