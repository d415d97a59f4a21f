package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"purelb/internal/base"
	"purelb/internal/ops/manifest"
)

type outcome struct {
	stdout, stderr string
	err            error
}

// runWithInput runs a command that needs no cluster.
func runWithInput(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	app := newApp("purelb")
	app.Reader, app.Writer, app.ErrWriter = strings.NewReader(stdin), &stdout, &stderr
	err := run(t.Context(), app, append([]string{"purelb"}, args...))
	return outcome{stdout.String(), stderr.String(), err}
}

// validated returns the pools as "name=range,range name=range", and the problems as lines.
func validated(t *testing.T, text string, args ...string) (pools, problems string) {
	t.Helper()
	out := runWithInput(t, text, append([]string{"validate", "-o", "json", "-f", "-"}, args...)...)
	var report fileReport
	if err := json.Unmarshal([]byte(out.stdout), &report); err != nil {
		t.Fatalf("%v in %+v", err, out)
	}
	if report.Valid != (out.err == nil) || report.Valid != (len(report.Problems) == 0) {
		t.Errorf("valid, problems and the exit status disagree: %+v", out)
	}
	for _, pool := range report.Pools {
		pools += " " + pool.Name + "=" + strings.Join(pool.Ranges, ",")
	}
	for _, p := range report.Problems {
		problems += manifest.Problem{Problem: base.Problem{Field: p.Field, Message: p.Message, Fix: p.Fix}, File: p.File, Line: p.Line, Object: p.Object}.String() + "\n"
		if p.File == "" || p.Fix == "" {
			t.Errorf("a problem lacks its file or fix: %+v", p)
		}
	}
	return strings.TrimSpace(pools), problems
}

func groupYAML(version, name, local string) string {
	return fmt.Sprintf("apiVersion: purelb.io/%s\nkind: ServiceGroup\nmetadata:\n  name: %s\nspec:\n  local:\n    %s\n",
		version, name, strings.ReplaceAll(local, "\n", "\n    "))
}

func poolYAML(pool, subnet string) string {
	list := "v4pools"
	if strings.Contains(subnet, ":") {
		list = "v6pools"
	}
	return list + ":\n- pool: " + pool + "\n  subnet: " + subnet
}

const (
	plainPool   = "v4pools:\n- pool: 192.0.2.10-192.0.2.20\n  subnet: 192.0.2.0/24"
	plainResult = "a=192.0.2.10-192.0.2.20"
)

// checkSpelling requires the same pools from validate, before and after migrate.
func checkSpelling(t *testing.T, text, want string) {
	t.Helper()
	if pools, problems := validated(t, text); pools != want || problems != "" {
		t.Errorf("%s\ngot  %s %s\nwant %s", text, pools, problems, want)
	}
	out := runWithInput(t, text, "migrate", "--offline", "-f", "-")
	if pools, problems := validated(t, out.stdout); pools != want || problems != "" || strings.Contains(out.stdout, " purelb.io/v1") {
		t.Errorf("%s\nafter migrate: %+v\ngot  %s %s\nwant %s", text, out, pools, problems, want)
	}
}

func TestSpellingsOfRanges(t *testing.T) {
	var dozen, dozenRanges []string
	for i := range 12 {
		dozen = append(dozen, fmt.Sprintf("- {pool: 192.0.2.%d/32, subnet: 192.0.2.0/24}", 2*i+1))
		dozenRanges = append(dozenRanges, fmt.Sprintf("192.0.2.%d-192.0.2.%[1]d", 2*i+1))
	}
	for _, tc := range []struct{ local, ranges, size string }{
		{poolYAML("192.0.2.200 - 192.0.2.220", "192.0.2.0/24"), "192.0.2.200-192.0.2.220", "(21 addresses)"},
		{poolYAML("192.0.2.29", "192.0.2.0/24"), "192.0.2.29-192.0.2.29", "(1 address)"},
		{poolYAML("192.0.2.29-192.0.2.29", "192.0.2.0/24"), "192.0.2.29-192.0.2.29", "(1 address)"},
		{poolYAML("192.0.2.29/32", "192.0.2.0/24"), "192.0.2.29-192.0.2.29", "(1 address)"},
		{"v4pools:\n" + strings.Join(dozen, "\n"), strings.Join(dozenRanges, ","), "(1 address)"},
		{poolYAML("203.0.113.73/30", "203.0.113.0/24"), "203.0.113.73-203.0.113.75", "(3 addresses)"},
		{poolYAML("192.0.2.0/30", "192.0.2.1/24"), "192.0.2.0-192.0.2.3", "(4 addresses)"},
		{poolYAML("10.8.192.0-10.8.255.254", "10.8.0.0/16"), "10.8.192.0-10.8.255.254", "(16383 addresses)"},
		{poolYAML("10.0.1.127 - 10.0.1.255", "10.0.1.0/24"), "10.0.1.127-10.0.1.255", "(129 addresses)"},
		{poolYAML("fd00::200-fd00::219", "fd00::/64"), "fd00::200-fd00::219", "(26 addresses)"},
		{poolYAML("fd00:1::-fd00:1::3", "fd00:1::/64"), "fd00:1::-fd00:1::3", "(4 addresses)"},
		{poolYAML("FD00::A-FD00::B", "FD00::/64"), "fd00::a-fd00::b", "(2 addresses)"},
		{
			poolYAML("192.0.2.1/32", "192.0.2.0/24") + "\n" + poolYAML("fd00::/64", "fd00::/64"),
			"192.0.2.1-192.0.2.1,fd00::-fd00::ffff:ffff:ffff:ffff", "(18446744073709551616 addresses)",
		},
		{plainPool + "\n  aggregation: /32", plainResult[2:], "(11 addresses)"},
		{plainPool + "\n  aggregation: 32", plainResult[2:], "(11 addresses)"},
		{plainPool + "\n  aggregation: default", plainResult[2:], "(11 addresses)"},
		{poolYAML("fd00::1", "fd00::/64") + "\n  aggregation: /128", "fd00::1-fd00::1", "(1 address)"},
		{"v4pool:\n  pool: 192.0.2.10-192.0.2.20\n  subnet: 192.0.2.0/24", plainResult[2:], "(11 addresses)"},
	} {
		for _, version := range []string{"v1", "v2"} {
			text := groupYAML(version, "a", tc.local)
			checkSpelling(t, text, "a="+tc.ranges)
			if out := runWithInput(t, text, "validate", "-f", "-"); !strings.Contains(out.stdout, tc.size) {
				t.Errorf("%s\ngot %s, want %s", text, out.stdout, tc.size)
			}
		}
	}
	checkSpelling(t, groupYAML("v1", "a", "pool: 192.0.2.10-192.0.2.20\nsubnet: 192.0.2.0/24\naggregation: default"), plainResult)
	checkSpelling(t, groupYAML("v1", "a", "pool: fd00::/126\nsubnet: fd00::/64\naggregation: default"), "a=fd00::-fd00::3")
}

func TestSpellingsOfFiles(t *testing.T) {
	const others = `apiVersion: v1
kind: Namespace
metadata: {name: purelb}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: purelb}
---
apiVersion: projectcalico.org/v3
kind: IPPool
metadata: {name: pods}
---
apiVersion: projectcalico.org/v3
kind: BGPConfiguration
metadata: {name: default}
spec: {asNumber: 64512}
---
`
	for version, settings := range map[string]string{"v1": "{localint: default, extlbint: lb0, sendgarp: true}", "v2": "{localInterface: default}"} {
		group := groupYAML(version, "a", plainPool)
		withMetadata := func(lines string) string { return strings.Replace(group, "spec:", lines+"\nspec:", 1) }
		for _, namespace := range []string{"purelb", "metallb", "kube-system"} {
			agent := fmt.Sprintf("---\napiVersion: purelb.io/%s\nkind: LBNodeAgent\nmetadata: {name: default, namespace: %s}\nspec: {local: %s}", version, namespace, settings)
			checkSpelling(t, withMetadata("  namespace: "+namespace)+agent, plainResult)
		}
		served := withMetadata("  uid: 1f\n  resourceVersion: '7'\n  managedFields: [{manager: kubectl, fieldsV1: {'f:spec': {}}}]\nstatus: {allocatedCount: 2}")
		checkSpelling(t, "apiVersion: v1\nkind: List\nitems:\n- "+strings.ReplaceAll(served, "\n", "\n  "), plainResult)
		checkSpelling(t, withMetadata("  creationTimestamp: null\nstatus: {}")+"---\n", plainResult)
		checkSpelling(t, others+group, plainResult)
		checkSpelling(t, "---  \n"+strings.TrimSpace(strings.ReplaceAll(group, "\n", "  \n")), plainResult)
		checkSpelling(t, "\uFEFF"+strings.ReplaceAll(group, "\n", "\r\n"), plainResult)
	}
	if _, problems := validated(t, others); !strings.Contains(problems, "no PureLB or MetalLB configuration, only Namespace (v1), HelmRelease") {
		t.Errorf("a file with nothing of ours: %s", problems)
	}
}

func TestPublishedMistakes(t *testing.T) {
	for _, version := range []string{"v1", "v2"} {
		bad := func(local string) string { return groupYAML(version, "b", local) }
		plain := bad(poolYAML("10.1.1.1", "10.1.1.0/24"))
		for _, tc := range []struct{ text, want string }{
			{bad(poolYAML("10.1.1-100-10.1.1.200", "10.1.1.0/24")), `<stdin>:18: ServiceGroup b: spec.local.v4pools[0].pool: "10.1.1-100-10.1.1.200" is not an address range`},
			{bad(poolYAML("10.1.1.200-10.1.2.9", "10.1.1.0/24")), "10.1.1.200-10.1.2.9 is not inside subnet 10.1.1.0/24 (10.1.1.0-10.1.1.255)"},
			{bad(poolYAML(`"${LB_RANGE}"`, "10.1.1.0/24")), "looks like an unsubstituted variable"},
			{bad(poolYAML("{{ lb_range }}", "10.1.1.0/24")), "looks like an unsubstituted variable"},
			{bad(poolYAML(`"10.1.1.29,10.1.1.34"`, "10.1.1.0/24")), "give each its own list entry"},
			{bad("v4pools: []"), "the pool is empty"},
			{plain + plain, `<stdin>:20: ServiceGroup b: apiVersion: the key is repeated (first on line 11)`},
			{strings.Replace(plain, "v4pools", "v4Pools", 1), `<stdin>:17: ServiceGroup b: spec.local.v4Pools: unknown field "v4Pools"; did you mean "v4pools"?`},
			{strings.Replace(plain, "subnet", "subent", 1), `did you mean "subnet"?`},
			{strings.Replace(plain, "ServiceGroup", "Servicegroup", 1), `did you mean "ServiceGroup"?`},
			{strings.Replace(plain, "purelb.io", "purlb.io", 1), "write purelb.io/v2 or purelb.io/v1"},
			{strings.Replace(plain, version, "v3", 1), "write purelb.io/v2 or purelb.io/v1"},
			{strings.Replace(plain, "apiVersion", "apiversion", 1), "apiVersion: the field is missing or misspelt"},
			{bad(poolYAML("192.0.2.15", "192.0.2.0/24")), ":18: ServiceGroup b: spec.local.v4pools[0].pool: 192.0.2.15-192.0.2.15 overlaps"},
			{groupYAML(version, "a", plainPool), "defined twice (first at <stdin>:4)"},
		} {
			text := groupYAML(version, "a", plainPool) + "---\n" + tc.text
			pools, problems := validated(t, text)
			if pools != plainResult || !strings.Contains(problems, tc.want) || strings.Count(problems, "\n") != 1 {
				t.Errorf("%s\ngot  %s %swant the other pool, and one problem with %s", tc.text, pools, problems, tc.want)
			}
			if out := runWithInput(t, text, "migrate", "--offline", "-f", "-"); out.err == nil || out.stdout != "" || !strings.Contains(out.stderr, tc.want) {
				t.Errorf("%s\nmigrate gave %+v, want no output and %s", tc.text, out, tc.want)
			}
		}
	}
}

func TestValidateReportsEverythingAtOnce(t *testing.T) {
	text := groupYAML("v2", "a", poolYAML("nonsense", "192.0.2.0/24")+"\nmultipool: true") + `---
apiVersion: purelb.io/v2
kind: LBNodeAgent
metadata: {name: default}
spec:
  local:
    localint: eth0
    garpConfig: {count: 11}
`
	_, problems := validated(t, text)
	lines := strings.Split(strings.TrimSpace(problems), "\n")
	for i, want := range []string{":8: ServiceGroup a", `:10: ServiceGroup a: spec.local.multipool`, "it is a v1 field, and localInterface in v2", ":18: LBNodeAgent default: spec.local.garpConfig.count"} {
		if len(lines) != 4 || !strings.Contains(lines[i], want) {
			t.Fatalf("got\n%swant four problems, number %d with %s", problems, i+1, want)
		}
	}
}

func TestValidateFindsOverlapsOfRefusedPools(t *testing.T) {
	group := func(name string, pools ...string) string {
		local := "v4pools:"
		for _, pool := range pools {
			local += "\n- {pool: " + pool + ", subnet: 10.0.0.0/24}"
		}
		return groupYAML("v2", name, local) + "---\n"
	}
	pools, problems := validated(t, group("a", "10.0.0.1-10.0.0.9")+group("b", "bad", "10.0.0.1", "10.0.0.20")+
		group("c", "worse", "10.0.0.20")+group("d", "10.0.0.2", "10.0.0.3"))
	for _, want := range []string{
		"b: spec.local.v4pools[1].pool: 10.0.0.1", "c: spec.local.v4pools[1].pool: 10.0.0.20",
		"d: spec.local.v4pools[0].pool: 10.0.0.2", "d: spec.local.v4pools[1].pool: 10.0.0.3",
	} {
		if !strings.Contains(problems, want) {
			t.Errorf("want %q in:\n%s", want, problems)
		}
	}
	if pools != "a=10.0.0.1-10.0.0.9" || strings.Count(problems, " overlaps ") != 4 || strings.Count(problems, "\n") != 6 {
		t.Errorf("got %s and:\n%s", pools, problems)
	}
}

func TestValidateJSONShape(t *testing.T) {
	out := runWithInput(t, groupYAML("v2", "a", plainPool), "validate", "-f", "-", "-o", "json")
	const want = `{"valid":true,"pools":[{"name":"a","ranges":["192.0.2.10-192.0.2.20"]}],"problems":[]}`
	if got := strings.Join(strings.Fields(out.stdout), ""); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestValidateStrictAndNamespace(t *testing.T) {
	noEffect := groupYAML("v2", "a", plainPool+"\n  aggregation: /28")
	if out := runWithInput(t, noEffect, "validate", "-f", "-"); out.err != nil || !strings.Contains(out.stderr, "warning: <stdin>:10:") {
		t.Errorf("a warning gave %+v", out)
	}
	if _, problems := validated(t, noEffect, "--strict"); !strings.Contains(problems, "has no effect") {
		t.Errorf("--strict gave %q", problems)
	}
	const agent = "apiVersion: purelb.io/v2\nkind: LBNodeAgent\nmetadata: {name: default, namespace: purelb}\nspec: {local: {}}"
	if _, problems := validated(t, agent, "-n", "purelb-system"); !strings.Contains(problems, "counts only in namespace") {
		t.Errorf("--namespace gave %q", problems)
	}
}

func TestAMisspeltKindIsNotSkipped(t *testing.T) {
	for header, want := range map[string]string{
		"apiVersion: v1\nkind: Configmap\ndata: {config: 'address-pools: []'}": `did you mean "ConfigMap"?`,
		"apiVersion: kaas.mirantis.com/v1alpha1\nkind: MetalLbConfig":          `did you mean "MetalLBConfig"?`,
		"apiVersion: v1\nkind: Configmap\ndata: {config: 'colour: red'}":       "",
		"apiVersion: kaas.mirantis.com/v1alpha1\nkind: MetalLBConfigTemplate":  "",
	} {
		pools, problems := validated(t, groupYAML("v2", "a", plainPool)+"---\n"+header+"\nmetadata: {name: other}")
		if pools != plainResult || !strings.Contains(problems, want) || (want == "") != (problems == "") {
			t.Errorf("%s\ngot %s %q, want %q", header, pools, problems, want)
		}
	}
}

func TestAMergeAfterAKeyWinsAsItDoesForKubectl(t *testing.T) {
	_, problems := validated(t, groupYAML("v2", "a", `v4pools:
- &first {pool: 192.0.2.10-192.0.2.20, subnet: 192.0.2.0/24}
- pool: 192.0.2.30-192.0.2.40
  <<: *first`))
	if !strings.Contains(problems, "<stdin>:8: ServiceGroup a: spec.local.v4pools[1].pool: 192.0.2.10-192.0.2.20 overlaps") {
		t.Errorf("got %q", problems)
	}
}
