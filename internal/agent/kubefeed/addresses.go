//go:build linux

package kubefeed

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/agent/nft"
	"purelb/internal/base"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// feedLocal hands a changed address to the local loop.
func (f *Feed) feedLocal(vip placement.VIP) {
	f.addressReporter.checkAllNext()
	a := f.addresses[vip.Addr]
	if vip.Local == nil {
		delete(f.addresses, vip.Addr)
		f.moveTimer.Forget(vip.Addr)
		f.local.RemoveVIP(vip.Addr)
		return
	}
	if a == nil {
		a = &address{Local: &placement.Local{}}
		f.addresses[vip.Addr] = a
		if vip.Role == "" && !vip.Local.ControlPlane {
			f.adoptByAnnotation(vip)
		}
	}
	f.moveTimer.Apply(time.Now(), f.Node, vip.Local, !f.local.Starting())
	f.adoptFromKubeVIP(vip)
	before := a.Local
	a.Local, a.owner, a.role, a.decided = vip.Local, vip.Owner, vip.Role, !vip.Pending
	switch {
	case vip.Owner != "" || vip.Role != "":
		f.local.RemoveVIP(vip.Addr)
	case a.ControlPlane: // On a control node the address stays, as the API server's.
		f.local.RemoveVIP(vip.Addr)
		f.local.ConfirmVIP(vip.Addr, a.Services)
	case vip.Pending:
		f.local.ConfirmVIP(vip.Addr, a.Services)
	default:
		a.MustCheck = f.heldByNodeWithoutLease(vip.Addr)
		f.local.SetVIP(a.VIP, a.Services)
	}
	if a.AffinityUnmet && !before.AffinityUnmet {
		f.metrics.affinityFallbacks.Inc()
	}
	f.addressReporter.sharersChanged(vip.Addr, before.Services)
}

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

// feedRemote hands a changed address to the remote loop.
func (f *Feed) feedRemote(vip placement.VIP) {
	_, wasRouted := f.routed[vip.Addr]
	switch {
	case vip.Remote != nil:
		f.routed[vip.Addr] = !vip.Pending
		if !vip.Pending {
			f.remote.Set(vip.Addr, vip.Remote)
		}
	case wasRouted:
		delete(f.routed, vip.Addr)
		f.remote.Set(vip.Addr, nil)
	}
}

var protocolNumbers = map[corev1.Protocol]uint8{corev1.ProtocolTCP: nft.TCP, corev1.ProtocolUDP: nft.UDP, corev1.ProtocolSCTP: nft.SCTP}

func rulePort(p placement.Port) nft.Port {
	return nft.Port{Protocol: protocolNumbers[p.Protocol], Number: p.Number, NodePort: p.NodePort}
}

// withholdPorts keeps kube-proxy off the ports of the nodes' own addresses that the controller has yet to grant.
func (f *Feed) withholdPorts() {
	withheld := map[netip.Addr][]nft.Port{}
	for addr, ports := range f.table.Ungranted() {
		withheld[addr] = base.Map(ports, rulePort)
	}
	f.Rules.WithholdPorts(withheld)
}
