package cli

import (
	"strings"
	"testing"
)

func TestMigrateKubeVIP(t *testing.T) {
	pools := func(data string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: kubevip, namespace: kube-system}, data: {" + data + "}}\n---\n"
	}
	agent := func(env ...string) string {
		text := "{name: svc_enable, value: 'true'}"
		for _, v := range env {
			name, value, _ := strings.Cut(v, "=")
			text += ", {name: " + name + ", value: '" + value + "'}"
		}
		return "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kube-vip-ds}, spec: {template: {spec: {containers: [{name: kube-vip, env: [" + text + "]}]}}}}\n---\n"
	}
	const lan, result = "range-global: 192.168.1.200-192.168.1.219", "default=192.168.1.200-192.168.1.219"
	for name, tc := range map[string]struct{ text, pools, stdout, stderr string }{
		"DHCP":                {pools("cidr-global: 0.0.0.0/32"), "default=", "dhcp: {}", ""},
		"DHCP by annotation":  {pools(lan) + "{apiVersion: v1, kind: Service, metadata: {name: a, annotations: {kube-vip.io/loadbalancerIPs: 0.0.0.0}}, spec: {type: LoadBalancer}}", result + " dhcp=", "dhcp: {}", "leaves out Service"},
		"a range":             {pools(lan), result, "subnet: 192.168.0.0/22", ""},
		"both families":       {pools("cidr-global: '192.168.1.203/29, fd00::10/127'"), "default=192.168.1.200-192.168.1.207,fd00::10-fd00::11", "", "fd00::/64 is a guess"},
		"edge addresses":      {pools("cidr-global: 192.168.2.0/23"), "default=192.168.2.1-192.168.2.254,192.168.3.1-192.168.3.254", "", ""},
		"skipped ends":        {pools("cidr-global: 192.168.1.8/29, skip-end-ips-in-cidr: 'true'"), "default=192.168.1.9-192.168.1.14", "", ""},
		"cidr wins":           {pools("cidr-global: 192.168.1.8/31, range-shop: 192.168.1.20-192.168.1.21"), "default=192.168.1.8-192.168.1.9", "", "data.range-shop: it is left out"},
		"namespaces":          {pools(lan + ", cidr-a: 192.168.1.8/31, range-b: 192.168.1.8-192.168.1.9"), result + " namespace-a=192.168.1.8-192.168.1.9", "- a\n  - b\n", ""},
		"no equivalent":       {pools(lan + ", search-order: desc"), result, "", "data.search-order: no equivalent"},
		"an interface":        {pools(lan) + agent("vip_interface=eth0.7", "vip_arp=true"), result, `localInterface: ^eth0\.7$`, ""},
		"a control plane":     {pools(lan) + agent("cp_enable=true"), result, "", "set its svc_enable to false"},
		"BGP":                 {pools("cidr-global: 10.0.0.8/31") + agent("bgp_enable=true", "bgp_as=64500", "bgp_peers=192.168.1.1:64501::false,[fd00::1]:64502::true"), "default=10.0.0.8-10.0.0.9", "neighborAddress: fd00::1", ""},
		"named addresses":     {agent() + "{apiVersion: v1, kind: Service, metadata: {name: a, annotations: {kube-vip.io/loadbalancerIPs: 192.168.1.7}}, spec: {type: LoadBalancer}}", "named-addresses=192.168.1.7-192.168.1.7", "", "leaves out Service"},
		"a class of its own":  {agent("lb_class_name=example.com/vip") + "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: LoadBalancer, loadBalancerClass: example.com/vip, loadBalancerIP: 192.168.1.7}}", "named-addresses=192.168.1.7-192.168.1.7", "", "--metallb-class=example.com/vip"},
		"several nodes' pods": {pools("cidr-global: 10.0.0.8/31") + strings.Repeat(agent("bgp_enable=true", "bgp_peeraddress=192.168.1.1"), 2), "default=10.0.0.8-10.0.0.9", "kind: BGPConfiguration", ""},
		"another name":        {strings.Replace(pools(lan), "kubevip", "pools", 1) + agent(), result, "", ""},
		"a bad range":         {pools("range-global: 192.168.1.9-192.168.1.1"), "", "", "<stdin>:1: ConfigMap kube-system/kubevip: data.range-global:"},
		"an overlap":          {pools(lan + ", range-a: 192.168.1.219-192.168.1.230"), "", "", "overlaps"},
		"nothing to serve":    {agent(), "", "", "no pool and no setting"},
	} {
		out := runWithInput(t, tc.text, "migrate", "--node-subnet=192.168.0.0/22", "-f", "-")
		got, problems := "", ""
		if out.err == nil {
			got, problems = validated(t, out.stdout)
		}
		if got != tc.pools || problems != "" || !strings.Contains(out.stdout, tc.stdout) || !strings.Contains(out.stderr, tc.stderr) || tc.stderr == "" && out.stderr != "" {
			t.Errorf("%s: got %s %s from %+v", name, got, problems, out)
		}
	}
}

func TestValidateSendsKubeVIPsFilesToMigrate(t *testing.T) {
	out := runWithInput(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: kubevip}}", "validate", "-f", "-")
	if out.err == nil || !strings.Contains(out.stdout, "convert it with `purelb migrate -f`") {
		t.Errorf("got %+v", out)
	}
}
