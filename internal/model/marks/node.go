package marks

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"purelb/election"
	"purelb/internal/base"
)

const (
	// AnnotationDrained, with the value "true" on a Node, moves its addresses to other nodes.
	AnnotationDrained = "purelb.io/drained"
	// annotationNotes holds NodeNotes on a node's Lease.
	annotationNotes = "purelb.io/notes"

	maxNotes = 32
	// MaxAdvertised keeps a Lease well within the size that annotations may have. A cordoned node keeps any further routes.
	MaxAdvertised = 2000
)

// NodeState reads what bears on a node's fitness to announce. A nil Node is a deleted one.
func NodeState(node *corev1.Node) election.Node {
	if node == nil {
		return election.Node{Deleted: true}
	}
	state := election.Node{Drained: node.Annotations[AnnotationDrained] == "true", Cordoned: node.Spec.Unschedulable}
	_, state.Excluded = node.Labels[corev1.LabelNodeExcludeBalancers]
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
			state.NotReady = true
			// kubelet's words during a graceful shutdown of the host.
			state.Drained = state.Drained || strings.Contains(c.Message, "node is shutting down")
		}
	}
	state.NotReady = state.NotReady || NetworkUnavailable(node)
	return state
}

// NetworkUnavailable reports whether the pod network says that it does not work on the node.
func NetworkUnavailable(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeNetworkUnavailable && c.Status == corev1.ConditionTrue
	})
}

// NodeNotes is what an agent reports on its Lease, for those who read only the API.
type NodeNotes struct {
	Cordon Cordon `json:"cordon,omitempty"`
	// Advertised lists the routes that the node sends on established sessions, while another node is cordoned.
	Advertised []netip.Prefix `json:"advertised,omitempty"`
	// PeersDown names the node's BGP peers with which it has no session. An outdated agent names none.
	PeersDown []string `json:"peersDown,omitempty"`

	Conflicts []Conflict `json:"conflicts,omitempty"`
	// Warnings each name a host setting and its fix.
	Warnings []string `json:"warnings,omitempty"`
	// Impaired names the interfaces that one of the Warnings keeps from serving addresses.
	Impaired []string `json:"impaired,omitempty"`
	// Idle names the cabled interfaces that have no address, and that no pool names.
	Idle []string `json:"idle,omitempty"`
	// Network lists the faults of the network that the election has found.
	Network []election.Trouble `json:"network,omitempty"`
	Proxy   ProxyState         `json:"proxy,omitempty"`
	// IPVS is set if the node has the interface of kube-proxy's IPVS mode.
	IPVS bool `json:"ipvs,omitempty"`
	// Gateways are the node's default gateways, and APIServers where it reaches the API server. No Service may have these.
	Gateways   []netip.Addr     `json:"gateways,omitempty"`
	APIServers []netip.AddrPort `json:"apiServers,omitempty"`
	// ControlPlane is nil unless the agent has been given the API server's floating address.
	ControlPlane *ControlPlane `json:"controlPlane,omitempty"`
	// Shadowed are the ports on which a hostPort takes a Service's connections, so that the node ranks last for it.
	Shadowed []HostPort `json:"shadowed,omitempty"`
	// NotKept says why a move to or from the node breaks connections.
	NotKept string `json:"notKept,omitempty"`
	// SomeKept is set if NotKept concerns only some nodes, links or families.
	SomeKept bool `json:"someKept,omitempty"`
	// Connections counts those that still pass through the node, while it is cordoned, or drained and without local addresses.
	Connections *int `json:"connections,omitempty"`
}

// HostPort is a port that a pod has on every address of its node.
type HostPort struct {
	Protocol corev1.Protocol `json:"protocol"`
	Number   uint16          `json:"port"`
}

// ProxyState is what a node says of its kube-proxy. It is empty if the node cannot tell, or has none.
type ProxyState string

// A node says one of the faults only while another node says ProxyWorking.
const (
	ProxyWorking    ProxyState = "Working"
	ProxyNotStarted ProxyState = "NotStarted"
	ProxyRulesGone  ProxyState = "RulesGone"
	ProxyStale      ProxyState = "Stale"
)

// Unfit reports whether the node should leave traffic to others.
func (s ProxyState) Unfit() bool {
	return s == ProxyNotStarted || s == ProxyRulesGone || s == ProxyStale
}

// Conflict is a host that is no node, and answers for a service address.
type Conflict struct {
	Addr netip.Addr   `json:"address"`
	MAC  election.MAC `json:"mac"`
	// Served is set if a node holds the address all the same.
	Served bool `json:"served,omitempty"`
}

type versionedNotes struct {
	Version int `json:"version"`
	NodeNotes
}

// ReadNodeNotes returns the notes on a node's Lease; none if they cannot be read.
func ReadNodeNotes(lease *coordinationv1.Lease) NodeNotes {
	var notes versionedNotes
	if json.Unmarshal([]byte(lease.Annotations[annotationNotes]), &notes) != nil || notes.Version != 1 {
		return NodeNotes{}
	}
	return notes.Bounded()
}

// Encode writes the notes on a Lease.
func (n NodeNotes) Encode(lease *coordinationv1.Lease) {
	delete(lease.Annotations, annotationNotes)
	if !n.Equal(NodeNotes{}) {
		text, _ := json.Marshal(versionedNotes{1, n}) // Addresses and strings always encode.
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationNotes, string(text))
	}
}

// Bounded returns the first 32 notes of each kind, with the conflicts in address order.
func (n NodeNotes) Bounded() NodeNotes {
	n.Network = capped(n.Network)
	conflicts := slices.Clone(n.Conflicts)
	base.Sort(conflicts, func(a, b Conflict) int { return a.Addr.Compare(b.Addr) })
	n.Conflicts, n.Warnings, n.Gateways, n.APIServers = capped(conflicts), capped(n.Warnings), capped(n.Gateways), capped(n.APIServers)
	n.Shadowed, n.Idle = capped(n.Shadowed), capped(n.Idle)
	n.Advertised = n.Advertised[:min(len(n.Advertised), MaxAdvertised)]
	return n
}

func capped[T any](notes []T) []T { return notes[:min(len(notes), maxNotes)] }

// Equal reports whether two sets of notes say the same.
func (n NodeNotes) Equal(o NodeNotes) bool {
	return slices.Equal(n.Conflicts, o.Conflicts) && slices.Equal(n.Warnings, o.Warnings) && slices.Equal(n.Impaired, o.Impaired) && slices.Equal(n.Idle, o.Idle) &&
		slices.Equal(n.Network, o.Network) && n.Proxy == o.Proxy && n.IPVS == o.IPVS && slices.Equal(n.Shadowed, o.Shadowed) &&
		slices.Equal(n.Gateways, o.Gateways) && slices.Equal(n.APIServers, o.APIServers) && n.ControlPlane.Equal(o.ControlPlane) &&
		n.NotKept == o.NotKept && n.SomeKept == o.SomeKept && ptr.Equal(n.Connections, o.Connections) &&
		n.Cordon == o.Cordon && slices.Equal(n.Advertised, o.Advertised) && slices.Equal(n.PeersDown, o.PeersDown)
}

// Cordon is what a node's agent makes of its Node's spec.unschedulable. The agent alone decides, so that all
// nodes agree, and its Lease remembers the decision through restarts and reboots.
//
// It is empty for an agent that knows nothing of cordons, preferred nodes or rebalancing.
type Cordon string

// The states of an agent that knows cordons.
const (
	CordonNone   Cordon = "None"
	CordonHeeded Cordon = "Heeded"
	// CordonIgnored is a cordon that was there before every agent could heed it. An upgrade must move nothing.
	CordonIgnored Cordon = "Ignored"
)

// Next returns the state that follows c, given the Node and whether every agent knows cordons.
func (c Cordon) Next(unschedulable, allKnow bool) Cordon {
	switch {
	case !unschedulable:
		return CordonNone
	case c == CordonHeeded || c == CordonNone && allKnow:
		return CordonHeeded
	}
	return CordonIgnored
}

// ControlPlane is what a node's Lease says of the API server's floating address.
type ControlPlane struct {
	Addresses []netip.Addr `json:"addresses"`
	// Ports are the TCP ports that lead to the holder itself, and that no Service may have there.
	Ports []uint16 `json:"ports"`
	// Held are the Addresses that this node holds.
	Held []netip.Addr `json:"held,omitempty"`
	// Reserved are the node's subnets that are in its Lease only for the Addresses' sake. It holds no other address there.
	Reserved []netip.Prefix `json:"reserved,omitempty"`
	// APIServer is empty on a node that takes no part. Detail says why it is unready.
	APIServer APIServerState `json:"apiServer,omitempty"`
	Detail    string         `json:"detail,omitempty"`
}

// APIServerState is what a control node has found out about its own API server.
type APIServerState string

// The states.
const (
	APIServerReady APIServerState = "Ready"
	// APIServerAlive answers, but refuses to say whether it is ready.
	APIServerAlive   APIServerState = "ReadinessUnknown"
	APIServerUnready APIServerState = "NotReady"
)

// Equal reports whether two notes, of which either may be nil, say the same.
func (c *ControlPlane) Equal(o *ControlPlane) bool {
	if c == nil || o == nil {
		return c == o
	}
	return slices.Equal(c.Addresses, o.Addresses) && slices.Equal(c.Ports, o.Ports) && slices.Equal(c.Held, o.Held) &&
		slices.Equal(c.Reserved, o.Reserved) && c.APIServer == o.APIServer && c.Detail == o.Detail
}
