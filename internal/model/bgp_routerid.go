package model

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// RouterIDRule says where a node's router ID comes from. It has at most one of Explicit, AddressType and
// Annotation. Pool serves a node that has no IPv4 address.
type RouterIDRule struct {
	Explicit    netip.Addr
	AddressType corev1.NodeAddressType
	Annotation  string
	Pool        netip.Prefix
}

// ParseRouterID returns an invalid address unless text is an IPv4 address other than 0.0.0.0.
func ParseRouterID(text string) netip.Addr {
	if id, _ := base.ParseAddr(text); id.Is4() && !id.IsUnspecified() {
		return id
	}
	return netip.Addr{}
}

// resolve returns a node's router ID and where it came from. preferred, if
// valid, is used when the rule leaves the choice open.
func (rule RouterIDRule) resolve(node *corev1.Node, preferred netip.Addr) (id netip.Addr, source string, err error) {
	switch {
	case rule.Explicit.IsValid():
		return rule.Explicit, "explicit", nil
	case rule.Annotation != "":
		text := node.Annotations[rule.Annotation]
		id = ParseRouterID(text)
		if !id.IsValid() {
			err = base.Errorf("set it to an IPv4 address", "annotation %s of node %s is %s", safetext.Quote(rule.Annotation), node.Name, safetext.Quote(text))
		}
		return id, "template", err
	case rule.AddressType != "":
		id = nodeIPv4(node, rule.AddressType)
		if !id.IsValid() {
			err = base.Errorf("give the Node one, or leave routerID out", "node %s has no IPv4 %s", node.Name, rule.AddressType)
		}
		return id, "template", err
	case preferred.IsValid():
		return preferred, "explicit", nil
	}
	id = nodeIPv4(node, corev1.NodeInternalIP)
	if id.IsValid() {
		return id, "node-ipv4", nil
	}
	hash := fnv.New32a()
	hash.Write([]byte(node.Name))
	size := uint64(1) << (32 - rule.Pool.Bits())
	n := binary.BigEndian.Uint32(rule.Pool.Addr().AsSlice()) + 1 + uint32(uint64(hash.Sum32())%(size-2))
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, n))), "hash-from-node-name", nil
}

func nodeIPv4(node *corev1.Node, kind corev1.NodeAddressType) netip.Addr {
	return base.Find(NodeAddresses(node, kind), func(addr netip.Addr) bool { return addr.Is4() && addr.IsGlobalUnicast() })
}

// SharedRouterID returns a warning if two of the nodes that have a peer have one router ID, or else nil.
func (b *BGP) SharedRouterID(nodes []*corev1.Node) *Problem {
	first := map[netip.Addr]string{}
	for _, node := range slices.SortedFunc(slices.Values(nodes), func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) }) {
		n := b.ForNode(node)
		if other, taken := first[n.RouterID]; taken && n.RouterID.IsValid() {
			return new(Warningf(cmp.Or(b.Object, n.Peers[0].Object), ReasonRouterIDShared, "", "leave routerID out, or make it ${NODE_IP} or ${node.annotations['KEY']}",
				"nodes %s and %s both have router ID %s, so a router may refuse one of them or drop its routes", other, node.Name, n.RouterID))
		}
		first[n.RouterID] = node.Name
	}
	return nil
}
