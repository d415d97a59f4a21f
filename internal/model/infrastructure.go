package model

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// Infrastructure holds the addresses that the nodes depend on. No Service may have one: kube-proxy would
// divert the nodes' traffic for it, and a node would take it over while its owner is away.
type Infrastructure map[netip.Addr]Role

// RoleAPIServer is the Name of an API server's Role.
const RoleAPIServer = "the API server's address"

// Role says what an address of the Infrastructure is.
type Role struct {
	// Name completes "the address is ...".
	Name string
	// Port is the TCP port that the nodes connect to, or 0. A Service that has the address and this port is
	// what they connect to, as a load balancer in front of the API servers is, and so it keeps the address.
	Port uint16
	// Virtual is set if no machine is known to have the address, so that a new Service with Port may ask for it.
	Virtual bool
	// Reserved is set for the API server's floating address, which a Service may share on any TCP ports but these.
	Reserved []uint16
}

// Infrastructure joins the BGP peers with what the nodes have noted, by node name. apiURLs are other addresses
// through which the API server is reached, and apiServers are the servers' own.
func (c *Config) Infrastructure(notes map[string]marks.NodeNotes, apiURLs, apiServers []netip.AddrPort) Infrastructure {
	in := Infrastructure{}
	for _, n := range notes {
		apiURLs = slices.Concat(apiURLs, n.APIServers)
	}
	base.Sort(apiURLs, netip.AddrPort.Compare)
	for i, server := range slices.Concat(apiURLs, apiServers) {
		in[server.Addr()] = Role{Name: RoleAPIServer, Port: server.Port(), Virtual: i < len(apiURLs)}
	}
	for _, node := range slices.Sorted(maps.Keys(notes)) {
		floating := cmp.Or(notes[node].ControlPlane, &marks.ControlPlane{})
		for _, addr := range floating.Addresses {
			ports := slices.Compact(slices.Sorted(slices.Values(slices.Concat(in[addr].Reserved, floating.Ports))))
			in[addr] = Role{Name: fmt.Sprintf("the API server's floating address, where it has the TCP ports %d", ports), Virtual: true, Reserved: ports}
		}
	}
	for _, peer := range c.BGP.Peers {
		if peer.Address.IsValid() {
			in[peer.Address] = Role{Name: "a BGP peer in " + Describe(peer.Object), Port: cmp.Or(peer.Port, 179)}
		}
	}
	for _, pool := range c.Pools {
		for _, r := range pool.Ranges {
			if r.Gateway.IsValid() {
				in[r.Gateway] = Role{Name: "the gateway in " + Describe(pool.Object)}
			}
		}
	}
	for _, n := range notes {
		for _, gateway := range n.Gateways {
			in[gateway] = Role{Name: "the nodes' gateway"}
		}
	}
	return in
}

// Floating reports whether the address is the one that the control nodes hold for the API server.
func (r Role) Floating() bool { return len(r.Reserved) > 0 }

// Admits reports whether svc may have the address: because it has Port, or beside the API server on other ports.
func (r Role) Admits(svc *corev1.Service) bool {
	hasPort := func(port uint16) bool {
		return slices.ContainsFunc(svc.Spec.Ports, func(p corev1.ServicePort) bool {
			return p.Port == int32(port) && cmp.Or(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP
		})
	}
	if r.Floating() {
		return !slices.ContainsFunc(r.Reserved, hasPort)
	}
	return hasPort(r.Port)
}
