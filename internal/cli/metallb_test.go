package cli

import (
	"fmt"
	"strings"
	"testing"
)

func metalLBYAML(kind, name, spec string) string {
	version, kind, found := strings.Cut(kind, " ")
	if !found {
		version, kind = "v1beta1", version
	}
	text := fmt.Sprintf("apiVersion: metallb.io/%s\nkind: %s\nmetadata:\n  name: %s\n  namespace: metallb\n  creationTimestamp: null\n", version, kind, name)
	if spec != "" {
		text += "spec: {" + spec + "}\n"
	}
	return text + "status: {}\n--- \n"
}

func configMapYAML(name, config string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata:\n  config: |\n    %s\n---\n", name, strings.ReplaceAll(config, "\n", "\n    "))
}

const (
	metalLBRange = "addresses: [192.0.2.10 - 192.0.2.20]"
	metalLBPeer  = "myASN: 64500, peerASN: 64501, peerAddress: 10.0.0.1"
	oldPools     = "address-pools:\n- name: a\n  protocol: layer2\n  " + metalLBRange
)

func TestSpellingsOfMetalLB(t *testing.T) {
	pool, l2 := metalLBYAML("IPAddressPool", "a", metalLBRange), metalLBYAML("L2Advertisement", "all", "")
	for _, text := range []string{
		pool,
		l2 + pool,
		pool + l2 + metalLBYAML("BGPAdvertisement", "all", ""),
		pool + metalLBYAML("L2Advertisement", "vlan", "interfaces: [eth0.200]"),
		pool + metalLBYAML("v1beta2 BGPPeer", "r", metalLBPeer+", holdTime: 1m30s, keepaliveTime: 0s, passwordSecret: {}"),
		pool + metalLBYAML("BGPPeer", "r", metalLBPeer+", bfdProfile: fast") + metalLBYAML("BFDProfile", "fast", "receiveInterval: 100"),
		pool + metalLBYAML("ServiceL2Status", "x", "") + configMapYAML("config", "log-level: debug"),
		metalLBYAML("v1alpha1 AddressPool", "a", "protocol: layer2, "+metalLBRange),
		configMapYAML("config", oldPools),
		oldPools,
		"speaker: {logLevel: info}\nconfigInline:\n  " + strings.ReplaceAll(oldPools, "\n", "\n  "),
		"metallb:\n  configInline: |\n    " + strings.ReplaceAll(oldPools, "\n", "\n    "),
		configMapYAML("metallb-config", oldPools+"\n  auto-assign: false\n  avoid-buggy-ips: true\npeers:\n- {my-asn: 1, peer-asn: 2, peer-address: 10.0.0.1, node-selectors: [{match-labels: {rack: a}}]}"),
	} {
		checkSpelling(t, text, plainResult)
	}
	checkSpelling(t, metalLBYAML("IPAddressPool", "a", "addresses: [203.0.113.73/30, 203.0.113.9, 'FD00::/64']")+l2,
		"a=203.0.113.72-203.0.113.75,203.0.113.9-203.0.113.9,fd00::-fd00::ffff:ffff:ffff:ffff")
}

func TestMistakesInMetalLBFiles(t *testing.T) {
	const config = "apiVersion: kaas.mirantis.com/v1alpha1\nkind: MetalLBConfig\nmetadata: {name: c, labels: {kaas.mirantis.com/provider: vsphere}}\n"
	for text, want := range map[string]string{
		metalLBYAML("IPAddressPool", "b", "addresses: []"):                                "IPAddressPool metallb/b: spec.addresses: the pool is empty",
		metalLBYAML("IPAddressPool", "b", "adresses: [10.0.0.0/24]"):                      `did you mean "addresses"?`,
		metalLBYAML("IPAdressPool", "b", ""):                                              `did you mean "IPAddressPool"?`,
		configMapYAML("config", "address-pools:\n- {name: b, protocol: arp}"):             `:7: ConfigMap config: address-pools[0].protocol: "arp" is not a protocol`,
		configMapYAML("config", "peers:\n- my-asn: 1\n  peer-asn: 2\n  peer-address: r1"): `:9: ConfigMap config: peers[0].peer-address: "r1" is not an IP address`,
		configMapYAML("metallb", "adress-pools: []"):                                      `did you mean "address-pools"?`,
		config + "---\n": "the label cluster.sigs.k8s.io/cluster-name is missing",
	} {
		pools, problems := validated(t, text+metalLBYAML("IPAddressPool", "a", metalLBRange))
		if pools != plainResult || !strings.Contains(problems, want) {
			t.Errorf("%s\ngot  %s %s\nwant %s", text, pools, problems, want)
		}
	}
}

func TestMigrateListsWhatMetalLBLoses(t *testing.T) {
	pool := func(more string) string { return metalLBYAML("IPAddressPool", "a", "addresses: [192.0.2.0/25], "+more) }
	l2, bgp := metalLBYAML("L2Advertisement", "l2", ""), metalLBYAML("BGPAdvertisement", "bgp", "")
	routed := metalLBYAML("IPAddressPool", "a", "addresses: [198.51.100.0/23], avoidBuggyIPs: true") + bgp
	for _, tc := range []struct{ text, output, note string }{
		{pool("") + l2, `purelb.io/auto-assign: "true"`, ""},
		{pool("avoidBuggyIPs: true") + l2, "pool: 192.0.2.1-192.0.2.127\n      subnet: 192.0.2.0/24", ""},
		{routed + metalLBYAML("BGPPeer", "r", metalLBPeer+", routerID: 10.9.9.9"), "routerID: 10.9.9.9", "a Service without endpoints"},
		{pool(""), "local:", "no advertisement covers"},
		{pool("") + metalLBYAML("L2Advertisement", "l2", "interfaces: [eth1]"), "interface: eth1", ""},
		{pool("") + metalLBYAML("L2Advertisement", "l2", "interfaces: [eth1, eth2]"), "local:", "one interface at most"},
		{metalLBYAML("IPAddressPool", "a", "addresses: [10.5.0.8/30]") + metalLBYAML("L2Advertisement", "l2", "interfaces: [eth1]"), "interface: eth1", "10.5.0.0/24 is a guess"},
		{pool("") + l2 + bgp, "local:", "loses its BGP routes"},
		{pool("") + bgp, "remote:", "inside the nodes' subnet"},
		{routed + l2, "remote:", "loses ARP and NDP"},
		{pool("serviceAllocation: {namespaces: [shop]}") + l2, "namespaces:\n  - shop", "spec.serviceAllocation.namespaces"},
		{pool("serviceAllocation: {priority: 1, serviceSelectors: [{}]}") + l2, "namespace: purelb-system\nspec:", "spec.serviceAllocation.serviceSelectors"},
		{pool("") + metalLBYAML("L2Advertisement", "l2", "nodeSelectors: [{matchLabels: {a: b}}]"), "local:", "spec.nodeSelectors"},
		{routed + metalLBYAML("BGPAdvertisement", "wide", "aggregationLength: 23"), "aggregation: /32", "its /23 routes are not"},
		{routed + metalLBYAML("BGPAdvertisement", "big", "communities: ['large:1:2:3']"), "remote:", "large:1:2:3"},
		{metalLBYAML("BGPPeer", "r", metalLBPeer+", peerPort: 1179"), "neighborAddress: 10.0.0.1", "spec.peerPort"},
		{metalLBYAML("BGPPeer", "r", metalLBPeer+", bfdProfile: fast"), "peerAsn: 64501", "spec.bfdProfile"},
		{metalLBYAML("BGPPeer", "r", metalLBPeer+", bfdProfile: fast") + metalLBYAML("BFDProfile", "fast", "receiveInterval: 50"), "requiredMinimumReceive: 50000", ""},
		{metalLBYAML("v1beta2 BGPPeer", "r", metalLBPeer+", passwordSecret: {name: md5}"), "name: md5", "copy it to purelb-system"},
	} {
		out := runWithInput(t, tc.text, "migrate", "--node-subnet", "192.0.2.0/24", "-f", "-")
		if out.err != nil || !strings.Contains(out.stdout, tc.output) || strings.Contains(out.stdout, "metallb.io") ||
			!strings.Contains(out.stderr, tc.note) || (tc.note == "" && out.stderr != "") {
			t.Errorf("%s\ngot  %+v\nwant %q and the note %q", tc.text, out, tc.output, tc.note)
		}
	}
}
