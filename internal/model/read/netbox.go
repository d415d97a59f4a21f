package read

import (
	"cmp"
	"strings"

	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model"
	"purelb/netbox"
)

func (k *checker) netBox(spec *purelbv2.NetboxSpec) *model.NetBox {
	n := &model.NetBox{URL: strings.TrimSpace(spec.URL), Tenant: strings.TrimSpace(spec.Tenant), VRF: strings.TrimSpace(spec.VRF), CABundle: spec.CABundle}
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
				k.fail("spec.netbox.prefix", "give at most one of each family", "%s has two %s prefixes", safetext.Quote(spec.Prefix), model.FamilyOf(prefix.Addr()))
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
