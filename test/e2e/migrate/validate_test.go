//go:build linux

package migrate

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"purelb/test/lab"
)

func checkLiveValidation(t *testing.T, c *oldCluster) {
	const bgp = `apiVersion: bgp.purelb.io/v1
kind: BGPConfiguration
metadata: {name: default, namespace: purelb-system}
spec:
  global: {asn: 64512, listenPort: -1}
  netlinkImport: {enabled: true, interfaceList: [kube-lb0]}
  neighbors:
  - config: {neighborAddress: 192.168.1.1, peerAsn: 64500}
    nodeSelector: {matchLabels: {kubernetes.io/hostname: node-a}}
`
	validate := []string{"validate"}
	c.wantFailure(t, validate, "FAIL ServiceGroup default/routed: its addresses are routed, but no BGPConfiguration", "Result: 1 FAIL, 0 WARN")
	c.Apply(t, strings.NewReplacer("kube-lb0", "eth9", "node-a", "node-z").Replace(bgp))
	c.wantFailure(t, validate, "it lacks the dummy interface kube-lb0", "matches no node", "Result: 2 FAIL")
	c.Apply(t, bgp)
	lab.WantText(t, c.CLI(t, "validate", "--strict", "-o", "json").OK(t), `"valid": true`, `"level": "PASS"`)

	c.Apply(t, strings.Replace(bgp, "enabled: true", "enabled: false", 1)+"---"+
		strings.NewReplacer("name: default", "name: far", "192.168.1.", "10.9.9.", "db8:1:", "db8:9:").Replace(lab.DefaultGroup))
	c.Kubectl(t, "delete", "lbnodeagents", "--all", "-n", lab.Namespace)
	lab.WantText(t, c.CLI(t, "validate").OK(t), "import is off", "no node's subnet covers 10.9.9.128-10.9.9.250", "there is no LBNodeAgent", "Result: 0 FAIL, 4 WARN")
	c.wantFailure(t, []string{"validate", "--strict"})

	c.Apply(t, strings.Replace(lab.DefaultGroup, "name: default", "name: twin", 1)+"---"+
		strings.Replace(lab.DefaultGroup, "name: default", "name: both", 1)+"    multiPool: true\n    balancePools: true\n")
	c.wantFailure(t, validate, "FAIL ServiceGroup purelb-system/twin: spec.local.v4pools[0].pool: 192.168.1.128-192.168.1.250 overlaps",
		"FAIL ServiceGroup purelb-system/both: spec.local.balancePools")
}

// checkAgreement gives the same objects to `validate -f` and to the API server. It has a case for each
// CEL rule of our kinds, because validate runs none and relies on the controller's checks for them.
func checkAgreement(t *testing.T, c *oldCluster) {
	const (
		group = "purelb.io/v2 ServiceGroup "
		agent = "purelb.io/v2 LBNodeAgent "
		bgp   = "bgp.purelb.io/v1 BGPConfiguration "
		pools = "{v4pool: {pool: 10.N.0.1, subnet: 10.N.0.0/24}}"
	)
	cases := map[string]bool{
		group + "{local: " + pools + "}": true,
		group + "{remote: {v4pool: {pool: 10.N.0.1, subnet: 10.N.0.0/24, aggregation: 32}, multiPool: yes, v6pools: null}}": true,
		group + "{}": false,
		group + "{local: " + pools + ", remote: " + pools + "}":                                                          false,
		group + "{local: " + pools + ", namespaceDefault: true}":                                                         false,
		group + "{local: " + pools + ", enforceNamespaces: true}":                                                        false,
		group + "{local: " + pools + ", namespaces: [Upper]}":                                                            false,
		group + "{local: " + pools + ", namespaces: [no]}":                                                               false,
		group + "{local: {v4pool: {pool: 10.N.0.1}}}":                                                                    false,
		group + "{local: {v4pools: {pool: 10.N.0.1}}}":                                                                   false,
		group + "{local: {v4Pools: []}}":                                                                                 false,
		agent + "{nodeSelector: {matchLabels: {a: b}}, local: {garpConfig: {count: 0x3}, failover: {probeInterval: 0}}}": true,
		agent + "{local: {garpConfig: {count: 0}}}":                                                                      false,
		agent + "{local: {garpConfig: {count: '3'}}}":                                                                    false,
		agent + "{local: {garpConfig: {count: 1.5}}}":                                                                    false,
		agent + "{local: {garpConfig: {interval: soon}}}":                                                                false,
		agent + "{local: {dummyInterface: much-too-long-a-name}}":                                                        false,
		agent + "{local: {interfaces: [eth0, null]}}":                                                                    false,
		agent + "{local: {sendgarp: true}}":                                                                              false,
		bgp + "{global: {asn: 64512}}":                                                                                   true,
		bgp + "{global: {}}":                                                                                             false,
		bgp + "{global: {asn: 4294967296}}":                                                                              false,
	}
	files, dir := map[string]string{}, ""
	for text := range cases {
		n := fmt.Sprint(len(files))
		parts := strings.SplitN(strings.ReplaceAll(text, ".N.", "."+n+"."), " ", 3)
		files[text] = c.WriteFile(t, "agreement/"+n+".yaml", fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: case-%s-x}\nspec: %s\n", parts[0], parts[1], n, parts[2]))
		dir = filepath.Dir(files[text])
	}
	server := c.Operator(t, lab.Command{Args: []string{"kubectl", "create", "--dry-run=server", "--validate=strict", "-f", dir}})
	for text, want := range cases {
		accepted := strings.Contains(server.Stdout, "case-"+strings.TrimSuffix(filepath.Base(files[text]), ".yaml")+"-x created")
		if result := c.CLI(t, "validate", "-f", files[text]); accepted != want || (result.Code == 0) != want {
			t.Errorf("%s: want valid=%t; the API server says %t, and validate %s", text, want, accepted, result)
		}
	}
}
