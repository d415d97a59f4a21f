package nft

import (
	"encoding/binary"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// hostPortBypass gives a Service the connections that a pod's hostPort of the same number would take, in one family.
//
// A hostPort's DNAT rule matches every address of the node, and so a service address too. kube-proxy's nftables
// mode has the same priority as that rule, and the first DNAT wins. So just before both, we rewrite a connection's
// first packet to the Service's NodePort, which only kube-proxy matches:
//
//	chain to_nodeport {
//		fib daddr type local th dport set ip daddr . meta l4proto . th dport map @nodeports ip daddr set NODE
//	}
//
// Connection tracking has recorded the service address by then. So kube-proxy's DNAT holds for the whole
// connection, the answers come from the service address, and the traffic policy is the same. kube-proxy has
// checked loadBalancerSourceRanges earlier. If it makes no DNAT, for lack of endpoints, a second chain undoes
// the rewrite. The table exists only while a hostPort and a Service have the same port.
type hostPortBypass struct {
	*table
	family
	// nodePorts maps each port that is rewritten to its NodePort, and ports maps that back.
	nodePorts, ports *set
	// node is the address in the rules that are written.
	node netip.Addr
	// conflicts holds the hostPorts that a Service has too, as true if the bypass works for every such Service.
	conflicts map[Port]bool
}

func newHostPortBypass(f family) *hostPortBypass {
	b := &hostPortBypass{table: newTable(f.nfproto, "purelb-hostports"), family: f}
	addMap := func(name string) *set {
		kernel := f.portSet(name)
		kernel.IsMap, kernel.DataType = true, nftables.TypeInetService
		return b.addSet(kernel)
	}
	b.ports, b.nodePorts = addMap("ports"), addMap("nodeports")
	return b
}

func portValue(number uint16) *element {
	return &element{value: string(binary.BigEndian.AppendUint16(nil, number))}
}

func (b *hostPortBypass) update(services map[netip.Addr][]Port, others otherRules) {
	b.conflicts = map[Port]bool{}
	toNodePort, toPort := map[string]*element{}, map[string]*element{}
	if len(others.hostPorts) == 0 && !others.hiddenHostPorts {
		services = nil
	}
	for addr, ports := range services {
		if !b.has(addr) {
			continue
		}
		for _, port := range ports {
			hostPort := Port{Protocol: port.Protocol, Number: port.Number}
			taken := others.hostPorts[hostPort]
			// The kernel cannot correct SCTP's checksum in this way.
			canBypass := others.servesNodePorts && port.NodePort != 0 && port.Protocol != SCTP
			if canBypass && (taken || others.hiddenHostPorts) {
				toNodePort[portKey(addr, port)] = portValue(port.NodePort)
				toPort[portKey(addr, Port{Protocol: port.Protocol, Number: port.NodePort})] = portValue(port.Number)
			}
			if bypassed, seen := b.conflicts[hostPort]; taken {
				b.conflicts[hostPort] = canBypass && (bypassed || !seen)
			}
		}
	}
	b.nodePorts.replace(toNodePort)
	b.ports.replace(toPort)
	switch {
	case len(toNodePort) == 0:
		b.setChains()
	case len(b.chains) == 0 || b.node != others.nodePortAddress:
		b.node = others.nodePortAddress
		b.setChains(b.makeChains()...)
	}
}

// shadowed returns the ports whose connections a hostPort still takes.
func (b *hostPortBypass) shadowed() (ports []Port) {
	for port, bypassed := range b.conflicts {
		if !bypassed || b.err != nil {
			ports = append(ports, port)
		}
	}
	return ports
}

func (b *hostPortBypass) makeChains() []chain {
	isLocal := join(rule{&expr.Fib{Register: register, FlagDADDR: true, ResultADDRTYPE: true}}, isNumber(unix.RTN_LOCAL))
	rewrite := join(isLocal, b.daddr(), b.andPort(), mapped(b.nodePorts), setDport)
	if b.node.IsValid() {
		rewrite = join(rewrite, constant(b.node.AsSlice()...), b.setDaddr())
	}
	undo := join(b.originalDaddr(), b.andPort(), mapped(b.ports), setDport, b.originalDaddr(), b.setDaddr())
	// Only a connection's first packet meets a chain of the type nat, and none does after a DNAT.
	dnat := *nftables.ChainPriorityNATDest
	return []chain{
		{"to_nodeport", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, dnat - 1, []rule{rewrite}},
		{"undo", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, dnat + 1, []rule{undo}},
	}
}
