package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func migrateFixture(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/migrate/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestMigrateFixtures(t *testing.T) {
	for from, to := range map[string]string{"v1.yaml": "v2.yaml", "v2.yaml": "v2.yaml", "values-v1.yaml": "values-v2.yaml", "values-v2.yaml": "values-v2.yaml"} {
		for _, flag := range []string{"--offline", "--node-subnet=192.168.1.7/24"} {
			out := runWithInput(t, "", "migrate", flag, "-f", "testdata/migrate/"+from)
			if want := migrateFixture(t, to); out.err != nil || out.stdout != want {
				t.Errorf("%s %s: got %v %s\n%s\nwant\n%s", from, flag, out.err, out.stderr, out.stdout, want)
			}
			if guessed := strings.Contains(out.stderr, "guessed"); guessed != (from != to && flag == "--offline") {
				t.Errorf("%s %s: the notes are %q", from, flag, out.stderr)
			}
		}
	}
}

func TestMigrateLeavesV2AsWritten(t *testing.T) {
	text := "# Ours.\n" + groupYAML("v2", "a", "v4pools:\n      -   pool:   '192.0.2.1'   # One.\n\n          subnet: 192.0.2.0/24")
	if out := runWithInput(t, text, "migrate", "--offline", "-f", "-"); out.stdout != text || out.stderr != "" {
		t.Errorf("got %+v, want\n%s", out, text)
	}
}

func TestMigrateV1Forms(t *testing.T) {
	const (
		lan    = "{pool: 192.0.2.10-192.0.2.20, subnet: 192.0.2.0/24, aggregation: default}"
		routed = "{pool: 10.0.0.0/28, subnet: 10.0.0.0/24, aggregation: /32}"
		six    = "{pool: 'fd00::/120', subnet: 'fd00::/64', aggregation: /128}"
		netbox = "\n  netbox: {url: 'https://netbox.example.com/', tenant: edge, aggregation: default}\n"
		agent  = "apiVersion: purelb.io/v1\nkind: LBNodeAgent\nmetadata: {name: default, namespace: purelb}\nspec:\n  local:\n    "
	)
	group := func(local string) string { return groupYAML("v1", "a", local) }
	for name, tc := range map[string]struct{ text, subnet, stdout, stderr string }{
		"subnet on no node":       {group("v4pool: " + lan), "198.51.100.0/24", "  remote:\n    v4pool:", ""},
		"host route on the LAN":   {group("v4pool: " + routed), "10.0.0.0/16", "  local:\n", ""},
		"other family unknown":    {group("v4pool: " + lan + "\nv6pool: " + six), "192.0.2.0/24", "  local:\n", "guessed from the pool's other ranges"},
		"number as aggregation":   {group(plainPool + "\n  aggregation: 32"), "", "aggregation: /32\n", "guessed from its aggregation that 192.0.2.10-192.0.2.20 is remote"},
		"subnet's own mask":       {group(plainPool + "\n  aggregation: /24"), "", "  local:\n", "is local"},
		"oldest beside IPv6":      {group("pool: 10.0.0.0/28\nsubnet: 10.0.0.0/24\naggregation: /32\nv6pool: " + six), "", "    v4pools:\n    - pool: 10.0.0.0/28\n", "is remote"},
		"oldest beside its own":   {group("pool: 10.0.0.0/28\nsubnet: 10.0.0.0/24\nv4pool: " + lan), "", "", ":7: ServiceGroup a: spec.local.pool: v1 allows no other range"},
		"oldest with a mistake":   {group("pool: 10.0.1.0/28\nsubnet: 10.0.0.0/24\naggregation: /32"), "192.0.2.0/24", "", ":7: ServiceGroup a: spec.local.pool: 10.0.1.0-10.0.1.15 is not inside"},
		"oldest left empty":       {group("pool: ''\nsubnet: ''\naggregation: ''\nv4pool: " + lan), "192.0.2.0/24", "  local:\n    v4pool:", ""},
		"mixed":                   {group("v4pools: [" + lan + ", " + routed + "]"), "192.0.2.0/24", "", "a local pool with 192.0.2.10-192.0.2.20 and a remote pool with 10.0.0.0-10.0.0.15"},
		"mixed by guess":          {group("v4pools: [" + lan + ", " + routed + "]"), "", "", "(guessed from aggregation)"},
		"range across an edge":    {group("v4pool: " + lan), "192.0.2.12/30", "", "local pool with 192.0.2.12-192.0.2.15 and a remote pool with 192.0.2.10-192.0.2.11, 192.0.2.16-192.0.2.20"},
		"NetBox":                  {strings.Replace(group("x"), "\n  local:\n    x\n", netbox, 1), "", netbox, ""},
		"local wins over NetBox":  {strings.TrimSpace(group("v4pool: "+lan)) + netbox, "192.0.2.0/24", "  local:\n", "v1 ignored it"},
		"v2 field":                {group("v4pool: " + lan + "\nmultiPool: true"), "", "", "it is a v2 field"},
		"GARP off":                {agent + "sendgarp: false", "", "spec:\n  local: {}\n", "gratuitous ARP is now on"},
		"GARP off in Helm values": {"lbnodeagent:\n  sendgarp: false\n  localint: eth1\n", "", "lbnodeagent:\n  localInterface: eth1\n", "gratuitous ARP is now on"},
		"v0.14 lifetimes":         {agent + "addressConfig: {localInterface: {validLifetime: 90}}", "", "addressConfig: {localInterface: {validLifetime: 90}}", "counts only in the install namespace"},
		"misspelt Helm value":     {"lbnodeagent: {sendgrap: true}", "", "", `did you mean "sendgarp"?`},
		"Helm values of an image": {"image: {repository: registry.example/purelb/purelb}\npriorityClassName: high\n", "", "priorityClassName: high\n", "PureLB's two images"},
		"stray separator":         {group("v4pool: "+lan) + "---\n    v6pool: " + six, "", "", `:9: kind: the document that holds "v6pool" has no kind`},
		"capitals in a header":    {group("v4pool: "+lan) + "---\nApiVersion: purelb.io/v1\nKind: LBNodeAgent\n", "", "", `"ApiVersion" has no kind`},
		"values beside objects":   {"lbnodeagent: {localint: eth1}\n---\n" + group("v4pool: "+lan), "", "", "Helm values go in a file of their own"},
		"List without dashes":     {group("v4pool: "+lan) + "---\napiVersion: v1\nkind: List\nitems:\n  kind: LBNodeAgent\n", "", "", "no list of items"},
		"helm get values":         {"USER-SUPPLIED VALUES:\nlbnodeagent:\n  localint: eth1\n", "", "lbnodeagent:\n  localInterface: eth1\n", ""},
	} {
		flag := "--offline"
		if tc.subnet != "" {
			flag = "--node-subnet=" + tc.subnet
		}
		out := runWithInput(t, tc.text, "migrate", flag, "-f", "-")
		if (out.err != nil) != (tc.stdout == "") || !strings.Contains(out.stdout, tc.stdout) ||
			!strings.Contains(out.stderr, tc.stderr) || (tc.stderr == "" && out.stderr != "") {
			t.Errorf("%s: got %+v, want output %q and notes %q", name, out, tc.stdout, tc.stderr)
		}
	}
}

// Copying the values once for each object would take minutes here.
func TestMigrateValuesWithManyObjects(t *testing.T) {
	const head, count = "defaultAnnouncer: PureLB\nextraObjects:\n", 1500
	const object = "- apiVersion: purelb.io/%s\n  kind: ServiceGroup\n  metadata:\n    name: g%d # Mine.\n  spec:\n    local:\n" +
		"      v6pools:\n      - subnet: 2001:db8::/64\n        pool: 2001:db8::1:%[2]d/128\n- text\n"
	var old, want strings.Builder
	for i := range count {
		fmt.Fprintf(&old, object, "v1", i)
		fmt.Fprintf(&want, object, "v2", i)
	}
	if out := runWithInput(t, head+old.String(), "migrate", "--node-subnet=2001:db8::/64", "-f", "-"); out.stdout != head+want.String() {
		t.Errorf("got %v\n%.500s\n%.500s", out.err, out.stderr, out.stdout)
	}
}
