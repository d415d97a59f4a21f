//go:build linux

package agent

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/announcer"
	"purelb/election"
)

// A Service can come to have a node's own address: another load balancer handed
// it out, or DHCP did. It must stay the node's. Adopted, it would lose its subnet
// and lapse; claimed while the node is off or drained, it would cut the node off.

// ownOn returns the node's own address in each subnet of a link. One that its
// Node lists goes first, unless it is deprecated: kubelet may list PureLB's.
func ownOn(l *announcer.Link, listed []netip.Addr) []netip.Prefix {
	own := l.Own(func(netip.Addr) bool { return false })
	for _, x := range l.Addresses {
		addr := x.Prefix.Addr()
		if x.Ours || x.Deprecated || x.Failed || !slices.Contains(listed, addr) {
			continue
		}
		if i := slices.IndexFunc(own, func(p netip.Prefix) bool { return p.Masked() == x.Prefix.Masked() }); i >= 0 {
			own[i] = x.Prefix
		}
	}
	return own
}

// findOwn brings kernelView.own up to date.
func (a *agent) findOwn() {
	own := map[netip.Addr]bool{}
	for _, l := range a.kernel.links {
		if l.Neighbours && (l.External() || a.kernel.usable[l.Index] != nil) {
			for _, p := range ownOn(&l, a.peers.ownAddresses) {
				own[p.Addr()] = true
			}
		}
	}
	if !maps.Equal(own, a.kernel.own) {
		a.kernel.own = own
		a.placeAll()
	}
}

// ownerOf names the node whose own address addr is, if any.
func (a *agent) ownerOf(addr netip.Addr) string {
	if a.kernel.own[addr] {
		return a.Node
	}
	for name, l := range a.peers.leases {
		if name != a.Node && slices.ContainsFunc(presences(l.Lease), func(p election.Presence) bool { return p.Addr == addr }) {
			return name
		}
	}
	// kubelet may take a service address for its own, so a Node's word counts only where its agent is silent.
	tells := func(p election.Presence) bool { return p.Addr.IsValid() && p.Prefix.Contains(addr) }
	for name, addrs := range a.peers.internal {
		if name != a.Node && slices.Contains(addrs, addr) && !slices.ContainsFunc(presences(a.peers.leases[name].Lease), tells) && a.inSomeSubnet(addr) {
			return name
		}
	}
	return ""
}

// internalAddresses leaves out ExternalIP, which may be a service address on purpose.
func internalAddresses(node *corev1.Node) (addrs []netip.Addr) {
	if node == nil {
		return nil
	}
	for _, address := range node.Status.Addresses {
		if addr, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}
