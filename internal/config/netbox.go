package config

import (
	"cmp"
	"crypto/x509"
	"net/url"
	"strings"

	"purelb/crds/purelbv2"
)

func (k *checker) netBox(spec *purelbv2.NetboxSpec) *NetBox {
	n := &NetBox{Tenant: strings.TrimSpace(spec.Tenant), VRF: strings.TrimSpace(spec.VRF), CABundle: spec.CABundle}
	var err error
	n.URL, err = parseSiteURL(spec.URL)
	k.check("spec.netbox.url", err)
	k.check("spec.netbox.tenant", checkFilledIn(spec.Tenant))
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
	}
	if n.CABundle != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(n.CABundle)) {
		k.fail("spec.netbox.caBundle", "paste the PEM text, not its base64", "it holds no certificate")
	}
	return n
}

// parseSiteURL never repeats its input in an error, since that may hold a password.
func parseSiteURL(text string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case placeholder.MatchString(text):
		return "", badValue("put the real value in before applying the file", "it looks like an unsubstituted variable")
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		return "", badValue("write it as https://netbox.example.com/", "it is not an http or https URL")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return "", badValue("give only the site's address, and the token through tokenSecretRef", "it has credentials, a query or a fragment")
	}
	u.Path, u.RawPath = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/api")+"/", ""
	return u.String(), nil
}
