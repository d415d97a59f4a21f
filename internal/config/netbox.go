package config

import (
	"cmp"
	"crypto/x509"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/crds/purelbv2"
)

var slugPattern = regexp.MustCompile(`^[-\w]{1,100}$`)

func (k *checker) netBox(spec *purelbv2.NetboxSpec) *NetBox {
	n := &NetBox{Tenant: strings.TrimSpace(spec.Tenant), VRF: strings.TrimSpace(spec.VRF), CABundle: spec.CABundle}
	var err error
	n.URL, err = parseSiteURL(spec.URL)
	k.check("spec.netbox.url", err)
	// NetBox reads the filter tenant=null as "has no tenant".
	if k.check("spec.netbox.tenant", checkFilledIn(spec.Tenant)) && (!slugPattern.MatchString(n.Tenant) || n.Tenant == "null") {
		k.fail("spec.netbox.tenant", `use the tenant's slug, such as "web-shop", not its name`, "%s is not a slug", quote(spec.Tenant))
	}
	if n.VRF != "" {
		k.check("spec.netbox.vrf", checkFilledIn(spec.VRF))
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
				k.fail("spec.netbox.prefix", "give at most one of each family", "%s has two %s prefixes", quote(spec.Prefix), FamilyOf(prefix.Addr()))
				break
			}
			n.Prefixes = append(n.Prefixes, prefix)
		}
	}
	if ref := spec.TokenSecretRef; ref != nil && k.check("spec.netbox.tokenSecretRef.name", checkFilledIn(ref.Name)) {
		n.TokenSecret, n.TokenKey = ref.Name, cmp.Or(ref.Key, "user-token")
		if len(validation.IsDNS1123Subdomain(ref.Name)) > 0 {
			// Not quoted, since it may be the token itself.
			k.fail("spec.netbox.tokenSecretRef.name", "write the name of a Secret in the install namespace", "it is not a Secret's name")
		}
	}
	if n.CABundle != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(n.CABundle)) {
		k.fail("spec.netbox.caBundle", "paste the PEM text, not its base64", "it holds no certificate")
	} else if n.CABundle != "" && strings.HasPrefix(n.URL, "http:") {
		k.fail("spec.netbox.caBundle", "use an https url, or remove caBundle", "it cannot protect a url that starts with http:")
	}
	return n
}

// RouteBits returns the length of the route to addr. mask is that of its record, or less than 1 if unknown.
func (n *NetBox) RouteBits(addr netip.Addr, mask int) int {
	switch {
	case n.RecordMask && mask >= 8:
		return mask
	case n.RecordMask || n.Bits == 0 || addr.Is4() != (n.Bits <= 32):
		// One length serves both families only where it makes sense for each.
		return addr.BitLen()
	}
	return n.Bits
}

// parseSiteURL never repeats its input in an error, since that may hold a password.
func parseSiteURL(text string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case placeholder.MatchString(text):
		return "", badValue("put the real value in before applying the file", "it looks like an unsubstituted variable")
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		return "", badValue("write it as https://netbox.example.com/", "it is not an http or https URL")
	case strings.ContainsAny(u.String(), "@?#"):
		return "", badValue("give only the site's address, and the token through tokenSecretRef", "it has credentials, a query or a fragment")
	}
	u.Path, u.RawPath = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/api")+"/", ""
	return u.String(), nil
}
