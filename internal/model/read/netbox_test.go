package read

import (
	"net/netip"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"purelb/crds/purelbv2"
	"purelb/internal/model"
)

func readNetBox(t *testing.T, fields string) (*model.NetBox, string) {
	t.Helper()
	spec := purelbv2.NetboxSpec{URL: "https://nb.example/api", Tenant: "shop"}
	if err := yaml.Unmarshal([]byte(fields), &spec); err != nil {
		t.Fatal(err)
	}
	var k checker
	n := k.netBox(&spec)
	return n, model.Summary(k.problems)
}

func TestNetBoxMistakes(t *testing.T) {
	for fields, want := range map[string]string{
		`url: nb.example`:                       "spec.netbox.url: it is not an http or https URL",
		`url: "https://me:hunter2@nb.example/"`: "spec.netbox.url: it has credentials",
		`url: "${NETBOX_URL}"`:                  "spec.netbox.url: it looks like an unsubstituted variable",
		`tenant: Web Shop`:                      `spec.netbox.tenant: "Web Shop" is not a slug`,
		`vrf: "${VRF}"`:                         "spec.netbox.vrf",
		`prefix: 192.0.2.0`:                     "spec.netbox.prefix",
		`prefix: 192.0.2.0/25,192.0.2.128/25`:   "two IPv4 prefixes",
		`caBundle: LS0tLS1CRUdJTg==`:            "spec.netbox.caBundle: it holds no certificate",
		`tokenSecretRef: {name: nbt_x.hunter2}`: "spec.netbox.tokenSecretRef.name",
	} {
		if _, got := readNetBox(t, fields); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestNetBoxRouteLengths(t *testing.T) {
	v4, v6 := netip.MustParseAddr("192.0.2.10"), netip.MustParseAddr("2001:db8::10")
	for fields, want := range map[string][2]int{
		`{}`:                   {32, 128},
		`aggregation: default`: {24, 64},
		`aggregation: /32`:     {32, 128},
		`aggregation: /28`:     {28, 128},
		`aggregation: /112`:    {32, 112},
	} {
		n, problems := readNetBox(t, fields)
		if got := [2]int{n.RouteBits(v4, 24), n.RouteBits(v6, 64)}; got != want || problems != "" {
			t.Errorf("%s: got %v and %q, want %v", fields, got, problems, want)
		}
	}
}
