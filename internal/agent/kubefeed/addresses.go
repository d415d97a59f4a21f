//go:build linux

package kubefeed

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/agent/nft"
	"purelb/internal/base"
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
