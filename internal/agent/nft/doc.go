// Package nft keeps purelb's nftables rules on one node. It knows nothing of Kubernetes: the agent tells it the
// service addresses with their ports, the addresses that it puts on links, and which peers live.
//
// Each job has tables of its own, so a kernel that lacks what one job needs still does the others:
//
//	filter_linux.go     inet purelb               only a Service's ports answer on its address
//	hostports_linux.go  ip[6] purelb-hostports    a pod's hostPort does not take a Service's connections
//	withheld_linux.go   ip[6] purelb-withheld     an edit of a Service takes no port of the nodes' own addresses
//	strays_linux.go     ip[6] purelb-ring         packets of another node's connections are passed to that node
//	replies_linux.go    inet, arp purelb-replies  replies leave by the link that a range names
//
// Package ring decides which nodes pass packets to which. table_linux.go makes one table match what is wanted,
// rules_linux.go holds the API, loop_linux.go the loop, and host_linux.go ties the filter to the node's addresses.
// kubeproxy_linux.go and others_linux.go read the rules of other programs.
//
// The tables outlive the process, as the addresses do, and the next process adopts their contents. No other
// program's table is ever changed.
package nft

import "net/netip"

// IANA's numbers for the protocols that a Service can have.
const (
	TCP  = 6
	UDP  = 17
	SCTP = 132
)

// Port is a port that a Service has on an address.
type Port struct {
	Protocol uint8
	Number   uint16
	// NodePort is 0 if the Service has none for this port.
	NodePort uint16
}

// Report says what the rules cannot do on this node, and what they need.
type Report struct {
	// Unfiltered says why the node's own ports answer on service addresses, although they should not.
	Unfiltered string
	// Unmarked says why the connections of the reply routes get no mark.
	Unmarked string
	// NotWithheld says why kube-proxy takes ports of the nodes' own addresses, although they should be withheld.
	NotWithheld string
	// Shadowed lists the ports, without NodePorts, on which a hostPort takes some Service's connections.
	Shadowed []Port
	// NotKept says why a move to or from this node breaks connections.
	NotKept string
	// InRing is set if the node has a ring with some other node. Despite NotKept, connections may then be kept.
	InRing bool
	// KeptOn lists, in order, the indexes of the links on which a move between this node and any other keeps connections.
	KeptOn []int
	// NeedsWatch is set while the rings need to know at once when a peer dies.
	NeedsWatch bool
	// AwaitsProxy is set if the node would join a ring, were there rules of kube-proxy.
	AwaitsProxy bool
	// Joined is unset while the node is about to join a ring. Traffic drawn to it before then loses its connections.
	Joined bool
}

// ProxyRules is what kube-proxy's rules say.
type ProxyRules struct {
	// IPv4 and IPv6 are set if kube-proxy has rules for that family. Addrs are the addresses in them, in order.
	IPv4, IPv6 bool
	Addrs      []netip.Addr
	// IPVS is set in that mode, in which the addresses are on a link, and change without any rule.
	IPVS bool
}
