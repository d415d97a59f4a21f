package marks

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConditionNodeAddresses, in a Service's status, holds its NodeGrant. It is in the status because whoever may
// edit a Service may write any annotation, and could so claim another's port.
const ConditionNodeAddresses = "purelb.io/NodeAddresses"

// NodeGrant is the controller's record of a Service that is served on the nodes' own addresses. Such a Service has
// no ownership mark, and its Allocation lists no address, so no agent of any release announces what its status shows.
type NodeGrant struct {
	Pool string
	// Ports are kept for the Service on every node.
	Ports []HostPort
}

func (p HostPort) String() string { return fmt.Sprintf("%d/%s", p.Number, p.Protocol) }

// TCPPort returns the TCP port with this number.
func TCPPort(number uint16) HostPort { return HostPort{corev1.ProtocolTCP, number} }
func udpPort(number uint16) HostPort { return HostPort{corev1.ProtocolUDP, number} }

// WellKnownPorts names what nodes usually need each port for.
var WellKnownPorts = map[HostPort]string{
	TCPPort(22):   "SSH",
	TCPPort(6443): "the API server", TCPPort(16443): "the API server", TCPPort(9345): "RKE2's supervisor", TCPPort(50000): "Talos", TCPPort(50001): "Talos",
	TCPPort(2379): "etcd", TCPPort(2380): "etcd", TCPPort(2381): "etcd",
	TCPPort(10250): "kubelet", TCPPort(10255): "kubelet", TCPPort(10249): "kube-proxy", TCPPort(10256): "kube-proxy",
	TCPPort(10257): "the controller manager", TCPPort(10259): "the scheduler",
	TCPPort(7472): "purelb", udpPort(7472): "purelb", TCPPort(179): "BGP", udpPort(3784): "BFD", udpPort(4784): "BFD",
	udpPort(68): "the DHCP client", udpPort(546): "the DHCP client",
	udpPort(4789): "the pod network's VXLAN", udpPort(8472): "the pod network's VXLAN", udpPort(6081): "the pod network's Geneve",
	udpPort(51820): "the pod network's WireGuard", udpPort(51821): "the pod network's WireGuard",
}

// ReadNodeGrant returns nil for a Service that is not on the nodes' addresses.
func ReadNodeGrant(svc *corev1.Service) *NodeGrant {
	grant := LastNodeGrant(svc)
	if grant == nil {
		return nil
	}
	// A controller of the first release may have given it a pool's address, and knew nothing of the condition.
	// The status must bear that out, since the record may have been pasted from another Service.
	if record := ReadAllocation(svc); record != nil && len(record.Addresses) > 0 &&
		!slices.ContainsFunc(StatusAddresses(svc), func(addr netip.Addr) bool { return !slices.Contains(record.Addresses, addr) }) {
		return nil
	}
	return grant
}

// LastNodeGrant returns what the status's condition says, even if the Service has since got other addresses.
func LastNodeGrant(svc *corev1.Service) *NodeGrant {
	condition := meta.FindStatusCondition(svc.Status.Conditions, ConditionNodeAddresses)
	if condition == nil {
		return nil
	}
	pool, ports, _ := strings.Cut(condition.Message, ":")
	grant := &NodeGrant{Pool: pool}
	for text := range strings.FieldsSeq(ports) {
		digits, protocol, _ := strings.Cut(text, "/")
		if number, err := strconv.ParseUint(digits, 10, 16); err == nil {
			grant.Ports = append(grant.Ports, HostPort{corev1.Protocol(protocol), uint16(number)})
		}
	}
	return grant
}

// WithNodeGrant returns conditions with a grant recorded, or with none if it is nil. It returns nil if they say that already.
func WithNodeGrant(conditions []metav1.Condition, grant *NodeGrant, now time.Time) *[]metav1.Condition {
	if grant == nil {
		return withoutConditions(conditions, ConditionNodeAddresses)
	}
	message := grant.Pool + ":"
	for _, port := range grant.Ports {
		message += " " + port.String()
	}
	return withCondition(conditions, metav1.Condition{Type: ConditionNodeAddresses, Status: metav1.ConditionTrue, Reason: "PortsReserved", Message: message}, now)
}

// Served reports whether we have given the Service addresses, from a pool or the nodes' own.
func Served(svc *corev1.Service) bool { return Marked(svc) || ReadNodeGrant(svc) != nil }
