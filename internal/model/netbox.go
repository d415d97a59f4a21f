package model

import (
	"cmp"
	"net/netip"
	"strings"

	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/netbox"
)

func (k *checker) netBox(spec *purelbv2.NetboxSpec) *NetBox {
	n := &NetBox{URL: strings.TrimSpace(spec.URL), Tenant: strings.TrimSpace(spec.Tenant), VRF: strings.TrimSpace(spec.VRF), CABundle: spec.CABundle}
	// The URL is never quoted, since it may hold a password.
	if n.URL != "" && base.CheckFilledIn(n.URL) != nil {
		k.fail("spec.netbox.url", "put the real value in before applying the file", "it looks like an unsubstituted variable")
	} else if k.check("spec.netbox.tenant", base.CheckFilledIn(n.Tenant)) {
		for _, p := range (netbox.Config{URL: n.URL, Tenant: n.Tenant, CABundle: n.CABundle}).Problems() {
			k.fail("spec.netbox."+p.Field, p.Fix, "%s", p.Message)
		}
	}
	var err error
	if n.VRF != "" {
		k.check("spec.netbox.vrf", base.CheckFilledIn(spec.VRF))
	}
	n.Bits, err = parseAggregation(spec.Aggregation, 128)
	k.check("spec.netbox.aggregation", err)
	n.RecordMask = spec.Aggregation != nil && strings.TrimSpace(spec.Aggregation.String()) == "default"
	if spec.Prefix != "" {
		for text := range strings.SplitSeq(spec.Prefix, ",") {
			prefix, err := parseSubnet(text)
			if !k.check("spec.netbox.prefix", err) {
				continue
			}
			if len(n.Prefixes) > 1 || (len(n.Prefixes) == 1 && n.Prefixes[0].Addr().Is4() == prefix.Addr().Is4()) {
				k.fail("spec.netbox.prefix", "give at most one of each family", "%s has two %s prefixes", safetext.Quote(spec.Prefix), FamilyOf(prefix.Addr()))
				break
			}
			n.Prefixes = append(n.Prefixes, prefix)
		}
	}
	if ref := spec.TokenSecretRef; ref != nil && k.check("spec.netbox.tokenSecretRef.name", base.CheckFilledIn(ref.Name)) {
		n.TokenSecret, n.TokenKey = ref.Name, cmp.Or(ref.Key, "user-token")
		k.check("spec.netbox.tokenSecretRef.name", checkSecretName(ref.Name, "the install namespace"))
	}
	return n
}

// RouteBits returns the length of the route to addr. mask is that of its record, or less than 1 if unknown.
// It may come from an annotation, which the Service's owner can write, so it never widens a route beyond
// the group's prefix.
func (n *NetBox) RouteBits(addr netip.Addr, mask int) int {
	switch {
	case n.RecordMask && mask >= 8:
		for _, prefix := range n.Prefixes {
			if prefix.Contains(addr) {
				return max(mask, prefix.Bits())
			}
		}
		return mask
	case n.RecordMask || n.Bits == 0 || addr.Is4() != (n.Bits <= 32):
		// One length serves both families only where it makes sense for each.
		return addr.BitLen()
	}
	return n.Bits
}
