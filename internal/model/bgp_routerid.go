package model

import (
	"encoding/binary"
	"hash/fnv"
	"net/netip"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/crds/bgpv1"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// routerIDRule has at most one of explicit, addressType and annotation.
type routerIDRule struct {
	explicit    netip.Addr
	addressType corev1.NodeAddressType
	annotation  string
	pool        netip.Prefix
}

var annotationTemplate = regexp.MustCompile(`^\$\{node\.annotations\['([^']+)'\]\}$`)

func (r *bgpReader) routerIDRule(rule *routerIDRule, g *bgpv1.Global) {
	text := strings.TrimSpace(g.RouterID)
	addr, _ := base.ParseAddr(text)
	switch key := annotationTemplate.FindStringSubmatch(text); {
	case text == "":
	case text == "${NODE_IP}", text == "${NODE_IPV4}":
		rule.addressType = corev1.NodeInternalIP
	case text == "${NODE_EXTERNAL_IP}":
		rule.addressType = corev1.NodeExternalIP
	case key != nil && len(key[1]) <= 253:
		rule.annotation = key[1]
	case addr.Is4() && !addr.IsUnspecified():
		rule.explicit = addr
	default:
		r.fail("spec.global.routerID", "write an IPv4 address, ${NODE_IP}, ${NODE_EXTERNAL_IP} or ${node.annotations['KEY']}, or leave it out",
			"%s is not a router ID", safetext.Quote(g.RouterID))
	}
	if g.RouterIDPool == "" {
		return
	}
	pool, err := parseSubnet(g.RouterIDPool)
	if r.check("spec.global.routerIDPool", err) && (!pool.Addr().Is4() || pool.Bits() > 24) {
		r.fail("spec.global.routerIDPool", "write an IPv4 range of /24 or larger", "%s is too small, or not IPv4", pool)
	}
	rule.pool = pool
}

// resolve returns a node's router ID and where it came from. preferred, if
// valid, is used when the rule leaves the choice open.
func (rule routerIDRule) resolve(node *corev1.Node, preferred netip.Addr) (id netip.Addr, source string, err error) {
	switch {
	case rule.explicit.IsValid():
		return rule.explicit, "explicit", nil
	case rule.annotation != "":
		text := node.Annotations[rule.annotation]
		if id, _ = base.ParseAddr(text); !id.Is4() || id.IsUnspecified() {
			err = base.Errorf("set it to an IPv4 address", "annotation %s of node %s is %s", safetext.Quote(rule.annotation), node.Name, safetext.Quote(text))
		}
		return id, "template", err
	case rule.addressType != "":
		if id = nodeIPv4(node, rule.addressType); !id.IsValid() {
			err = base.Errorf("give the Node one, or leave routerID out", "node %s has no IPv4 %s", node.Name, rule.addressType)
		}
		return id, "template", err
	case preferred.IsValid():
		return preferred, "explicit", nil
	}
	if id = nodeIPv4(node, corev1.NodeInternalIP); id.IsValid() {
		return id, "node-ipv4", nil
	}
	hash := fnv.New32a()
	hash.Write([]byte(node.Name))
	size := uint64(1) << (32 - rule.pool.Bits())
	n := binary.BigEndian.Uint32(rule.pool.Addr().AsSlice()) + 1 + uint32(uint64(hash.Sum32())%(size-2))
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, n))), "hash-from-node-name", nil
}

func nodeIPv4(node *corev1.Node, kind corev1.NodeAddressType) netip.Addr {
	for _, a := range node.Status.Addresses {
		if addr, _ := base.ParseAddr(a.Address); a.Type == kind && addr.Is4() && addr.IsGlobalUnicast() {
			return addr
		}
	}
	return netip.Addr{}
}
