package kubevip

import (
	"fmt"
	"strings"
	"testing"

	"purelb/internal/ops/manifest"
)

func TestSettingsThatAreNotReadAreNamed(t *testing.T) {
	const (
		bgp    = "{name: bgp_enable, value: 'true'}, {name: bgp_peeraddress, value: 192.0.2.1}, "
		secret = "valueFrom: {secretKeyRef: {name: s, key: k}}"
	)
	for _, tc := range []struct{ args, env, problem, note string }{
		{env: bgp + "{name: bgp_peerpass, " + secret + "}", problem: "env[2]: BGP needs bgp_peerpass"},
		{env: bgp + "{name: bgp_as, " + secret + "}", problem: "env[2]: BGP needs bgp_as"},
		{env: "{name: bgp_as, " + secret + "}", note: "bgp_as is left out"},
		{env: "{name: vip_interface, " + secret + "}", note: "env[0]: vip_interface is left out"},
		{env: "{name: vip_nodename, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}"},
		{args: "--controlplane"},
		{args: "--bgp", note: "the flag --bgp is not read"},
		{args: "--peerPass=hush", note: "the flag --peerPass is not read"},
	} {
		pod := fmt.Sprintf("{apiVersion: v1, kind: Pod, spec: {containers: [{name: kube-vip, args: [manager, --services, %s], env: [%s]}]}}", tc.args, tc.env)
		documents, problems := manifest.Parse("pod.yaml", []byte(pod))
		if len(problems) > 0 {
			t.Fatal(problems)
		}
		has := func(found []manifest.Problem, want string) bool {
			return (len(found) == 0) == (want == "") && strings.Contains(fmt.Sprint(found), want)
		}
		if c := Convert(documents, nil, "purelb-system", nil); !has(c.Problems, tc.problem) || !has(c.Notes, tc.note) {
			t.Errorf("%+v: got the problems %v and the notes %v", tc, c.Problems, c.Notes)
		}
	}
}
