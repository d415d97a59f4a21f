package read

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"purelb/bgp"
	"purelb/crds/bgpv1"
	"purelb/internal/model"
)

func bgpObject(t *testing.T, spec string) *bgpv1.BGPConfiguration {
	t.Helper()
	obj := &bgpv1.BGPConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "default", Namespace: "purelb-system"}}
	if !strings.Contains(spec, "global:") {
		spec = "global: {asn: 64600}\n" + spec
	}
	if err := yaml.UnmarshalStrict([]byte(spec), &obj.Spec); err != nil {
		t.Fatal(err)
	}
	return obj
}

func buildBGP(objects ...*bgpv1.BGPConfiguration) *model.Config {
	return Build(model.Objects{BGPConfigurations: objects}, model.Options{Namespace: "purelb-system"})
}

func bgpNode(addresses ...corev1.NodeAddress) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node-a", Labels: map[string]string{"rack": "a"}, Annotations: map[string]string{"id": "10.1.1.1"}},
		Status:     corev1.NodeStatus{Addresses: addresses},
	}
}

const oneNeighbor = "neighbors: [{config: {neighborAddress: 192.0.2.1, peerAsn: 1}}]"

func TestBGPProblemsNameFieldAndValue(t *testing.T) {
	neighbor := func(config, rest string) string {
		return "neighbors: [{config: {peerAsn: 1, " + config + "}, " + rest + "}]"
	}
	peer := func(rest string) string { return neighbor("neighborAddress: 192.0.2.1", rest) }
	statement := func(conditions, actions string) string {
		return "definedSets: [{name: s, type: prefix, prefixes: [{ipPrefix: 10.0.0.0/8}]}]\n" +
			"policyDefinitions: [{name: p, statements: [{name: x, conditions: {" + conditions + "}, actions: {" + actions + "}}]}]"
	}
	const first = "policyDefinitions[0].statements[0]."
	for _, tc := range []struct {
		spec, field, words string
		warning            bool
	}{
		{"global: {asn: 0}", "global.asn", "0 is out of range", false},
		{"global: {asn: 1, routerID: '${POD_IP}'}", "global.routerID", "${POD_IP}", false},
		{"global: {asn: 1, routerIDPool: 10.0.0.0/25}", "global.routerIDPool", "/24 or larger", false},
		{"global: {asn: 1, gracefulRestart: {enabled: true, restartTime: 5000}}", "global.gracefulRestart.restartTime", "4095", false},
		{"global: {asn: 1, defaultRouteDistance: {externalRouteDistance: 20}}", "global.defaultRouteDistance", "no effect", true},
		{"global: {asn: 1, routeSelectionOptions: {advertiseInactiveRoutes: true}}", "global.routeSelectionOptions.advertiseInactiveRoutes", "no effect", true},
		{neighbor("description: x", ""), "neighbors[0].config.neighborAddress", "no address", false},
		{neighbor("neighborAddress: '${ROUTER}'", ""), "neighbors[0].config.neighborAddress", "unsubstituted", false},
		{neighbor("neighborAddress: 'fe80::1'", ""), "neighbors[0].config.neighborAddress", "fe80::1%eth0", false},
		{neighbor("neighborAddress: 192.0.2.1, vrf: red", ""), "neighbors[0].config.vrf", "left out", true},
		{neighbor("neighborAddress: 192.0.2.1, peerGroup: g", ""), "neighbors[0].config.peerGroup", `"g"`, true},
		{neighbor("neighborAddress: 192.0.2.1, authPassword: "+strings.Repeat("x", 81), ""), "neighbors[0].config.authPassword", "81 bytes", false},
		{peer("afiSafis: [{family: ipv4, enabled: true}]"), "neighbors[0].afiSafis[0].family", "ipv4-unicast", false},
		{peer("afiSafis: [{family: ipv4-unicast, enabled: false}]"), "neighbors[0].afiSafis", "no address family", true},
		{peer("timers: {config: {holdTime: 2}}"), "neighbors[0].timers.config.holdTime", "from 3", false},
		{peer("timers: {config: {holdTime: 9, keepaliveInterval: 9}}"), "neighbors[0].timers.config.keepaliveInterval", "not below", false},
		{peer("bfd: {enabled: true, desiredMinimumTxInterval: 300}"), "neighbors[0].bfd.desiredMinimumTxInterval", "microseconds", false},
		{peer("bfd: {enabled: true, detectionMultiplier: 256}"), "neighbors[0].bfd.detectionMultiplier", "255", false},
		{peer("transport: {localAddress: '2001:db8::1'}"), "neighbors[0].transport.localAddress", "cannot reach", false},
		{peer("applyPolicy: {exportPolicy: {policies: [nope]}}"), "neighbors[0].applyPolicy.exportPolicy.policies[0]", `"nope"`, false},
		{"definedSets: [{name: s, type: community, list: ['70000:1']}]", "definedSets[0].list[0]", "70000:1", false},
		{"definedSets: [{name: s, type: as-path, list: ['(']}]", "definedSets[0].list[0]", "AS path", false},
		{"definedSets: [{name: s, type: prefix, prefixes: [{ipPrefix: 10.0.0.0/8, maskLengthMax: 33}]}]", "definedSets[0].prefixes[0].maskLengthMax", "33", false},
		{statement("prefixSet: {name: s, match: all}", "routeAction: accept"), first + "conditions.prefixSet.match", "any, invert", false},
		{statement("communitySet: {name: s}", "routeAction: accept"), first + "conditions.communitySet.name", "no community set", false},
		{statement("rpkiResult: valid", "routeAction: accept"), first + "conditions.rpkiResult", "no RPKI server", true},
		{statement("", "routeAction: deny"), first + "actions.routeAction", "no verdict", true},
		{"netlinkImport: {interfaceList: [kube-lb0]}", "netlinkImport.enabled", "nothing is advertised", true},
		{"netlinkImport: {enabled: true, interfaceList: ['eth[']}", "netlinkImport.interfaceList[0]", "eth[", false},
		{"netlinkExport: {enabled: true, rules: [{name: r, vrf: red}]}", "netlinkExport.rules[0].vrf", "tableId", true},
		{"vrfs: [" + strings.Repeat("{name: v},", maxList+1) + "]", "vrfs", "limit is 1000", false},
	} {
		problems := buildBGP(bgpObject(t, tc.spec)).Problems
		if len(problems) != 1 || problems[0].Field != "spec."+tc.field || problems[0].Warning != tc.warning || !strings.Contains(problems[0].String(), tc.words) {
			t.Errorf("%.200s\ngave %+v\nwant one problem at %s with %q, warning %t", tc.spec, problems, tc.field, tc.words, tc.warning)
		}
	}
}

func TestRouterIDs(t *testing.T) {
	internal := func(s string) corev1.NodeAddress { return corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: s} }
	full := bgpNode(internal("2001:db8::1"), internal("169.254.0.9"), internal("192.0.2.11"), corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: "198.51.100.11"})
	v6Only := bgpNode(internal("2001:db8::1"))
	for _, tc := range []struct {
		id   string
		node *corev1.Node
		want string
	}{
		{"10.0.0.1", full, "10.0.0.1 explicit"},
		{"${NODE_IP}", full, "192.0.2.11 template"},
		{"${NODE_IPV4}", full, "192.0.2.11 template"},
		{"${NODE_EXTERNAL_IP}", full, "198.51.100.11 template"},
		{"${node.annotations['id']}", full, "10.1.1.1 template"},
		{"", full, "192.0.2.11 node-ipv4"},
		{"", v6Only, "10.255.191.26 hash-from-node-name"},
		{"${NODE_IP}", v6Only, model.ReasonRouterIDFailed},
		{"${node.annotations['other']}", full, model.ReasonRouterIDFailed},
	} {
		n := buildBGP(bgpObject(t, fmt.Sprintf("global: {asn: 1, routerID: %q}\n%s", tc.id, oneNeighbor))).BGP.ForNode(tc.node)
		got := fmt.Sprint(n.RouterID, " ", n.RouterIDSource)
		if p := model.FirstError(n.Problems); p != nil {
			got = p.Reason
		}
		if got != tc.want {
			t.Errorf("routerID %q: got %s, want %s", tc.id, got, tc.want)
		}
	}
}

func TestNeighborsOverrideTheirGroup(t *testing.T) {
	cfg := buildBGP(bgpObject(t, `
global: {asn: 64600, gracefulRestart: {enabled: true}}
peerGroups:
- config: {peerGroupName: g, peerAsn: 4200000000, authPassword: shared}
  timers: {config: {holdTime: 30, keepaliveInterval: 5}}
  afiSafis: [{family: IPv6-Unicast, enabled: true}]
- {config: {peerGroupName: far}, nodeSelector: {matchLabels: {rack: b}}}
neighbors:
- config: {neighborAddress: 192.0.2.1, peerAsn: 7}
- {config: {neighborAddress: 192.0.2.1, peerAsn: 0, peerGroup: g}, timers: {config: {holdTime: 20}}}
- {config: {neighborAddress: 192.0.2.2, peerAsn: 1, peerGroup: far}, nodeSelector: {matchLabels: {rack: a}}}
- {config: {neighborAddress: 192.0.2.3, peerAsn: 1}, nodeSelector: {matchLabels: {rack: b}}}`))
	n := cfg.BGP.ForNode(bgpNode())
	want := bgp.Params{
		Address: netip.MustParseAddr("192.0.2.1"), PeerASN: 4200000000, Password: "shared", Families: []bgp.Family{{Name: bgp.IPv6Unicast}},
		HoldTime: 20 * time.Second, Keepalive: 5 * time.Second, GracefulRestart: true,
	}
	if len(n.Peers) != 1 || !reflect.DeepEqual(n.Peers[0].Params, want) {
		t.Errorf("got %+v, want only %+v", n.Peers, want)
	}
	if len(n.Problems) != 2 || n.Problems[0].Reason != model.ReasonConflict || n.Problems[1].Reason != model.ReasonPeerGroupMissing {
		t.Errorf("got problems %v, want the replaced peer and the group that selects another node", n.Problems)
	}
}

func TestLastGoodBGPTakesHiddenPasswordsFromTheSpec(t *testing.T) {
	const peer = "neighbors: [{config: {neighborAddress: 192.0.2.1, peerAsn: 1, authPassword: clear}}]"
	good, bad := bgpObject(t, peer), bgpObject(t, "global: {asn: 0}\n"+peer)
	bad.Status.LastGoodSpec = model.HidePasswords(&good.Spec)
	if text, _ := yaml.Marshal(bad.Status); strings.Contains(string(text), "clear") || good.Spec.Neighbors[0].Config.AuthPassword != "clear" {
		t.Errorf("the status is %s, and the spec %+v", text, good.Spec)
	}
	b := buildBGP(bad).BGP
	running, _ := b.ForNode(bgpNode()).Speaker(nil, nil)
	if !b.Stale || running.Identity.ASN != 64600 || running.Sessions[0].Password != "clear" {
		t.Errorf("got %+v, want the last good version with its password", running)
	}
	for _, edited := range []string{"other", strings.Repeat("x", model.MaxPassword+1)} {
		bad.Spec.Neighbors[0].Config.AuthPassword = edited
		if s, problems := buildBGP(bad).BGP.ForNode(bgpNode()).Speaker(nil, running); !reflect.DeepEqual(s, running) || len(problems) > 0 {
			t.Errorf("got %+v and %v, want a bad edit to leave the running session's password", s.Sessions, problems)
		}
	}
	bad.Spec.Neighbors = nil
	if s, _ := buildBGP(bad).BGP.ForNode(bgpNode()).Speaker(nil, nil); s.Sessions[0].Blocked == "" {
		t.Errorf("got %+v, want no session without its password", s.Sessions)
	}
}

func TestAMissingSecretNeverMakesASessionUnsigned(t *testing.T) {
	node := buildBGP(bgpObject(t, "neighbors: [{config: {neighborAddress: 192.0.2.1, peerAsn: 1, authPasswordSecretRef: {name: s, key: k}}}]")).BGP.ForNode(bgpNode())
	missing := func(model.SecretKey) (string, error) { return "", errors.New("does not exist") }
	blocked, problems := node.Speaker(missing, nil)
	if blocked.Sessions[0].Blocked == "" || len(problems) != 1 {
		t.Errorf("got %+v and %v, want a blocked session", blocked.Sessions, problems)
	}
	running, _ := node.Speaker(func(model.SecretKey) (string, error) { return "pw", nil }, blocked)
	if kept, _ := node.Speaker(missing, running); !reflect.DeepEqual(kept, running) || kept.Sessions[0].Password != "pw" {
		t.Errorf("got %+v, want the running session kept", kept.Sessions)
	}
	unsigned, _ := buildBGP(bgpObject(t, oneNeighbor)).BGP.ForNode(bgpNode()).Speaker(nil, nil)
	if next, _ := node.Speaker(missing, unsigned); next.Sessions[0].Blocked == "" {
		t.Errorf("got %+v, want the unsigned session stopped", next.Sessions)
	}
}

func TestOldestBGPConfigurationWins(t *testing.T) {
	old, young := bgpObject(t, "global: {asn: 0}"), bgpObject(t, oneNeighbor)
	old.Name, young.CreationTimestamp = "zz", metav1.Now()
	cfg := buildBGP(young, old)
	if len(cfg.BGP.Peers) != 0 || len(cfg.Problems) != 2 || cfg.Problems[1].Reason != model.ReasonConflict {
		t.Errorf("got peers %v and problems %v, want a bad edit of the older one to let in no other", cfg.BGP.Peers, cfg.Problems)
	}
}

func TestRespellingKeepsTheSpeakersIdentity(t *testing.T) {
	identity := func(fields string) bgp.Identity {
		return buildBGP(bgpObject(t, "global: {asn: 1, "+fields+"}")).BGP.Identity
	}
	const members = "confederation: {enabled: true, identifier: 9, memberAsList: "
	for _, pair := range [][2]string{
		{"", "listenPort: 179, listenAddresses: ['::', 0.0.0.0]"},
		{"listenAddresses: [0.0.0.0]", "listenAddresses: [192.0.2.1, 0.0.0.0]"},
		{"listenAddresses: [192.0.2.1, '::']", "listenAddresses: ['::', 192.0.2.1, 192.0.2.1]"},
		{members + "[2, 3]}", members + "[3, 2]}"},
	} {
		if a, b := identity(pair[0]), identity(pair[1]); a.ASN != 1 || !reflect.DeepEqual(a, b) {
			t.Errorf("%q gave %+v, and %q gave %+v", pair[0], a, pair[1], b)
		}
	}
}

func TestGracefulRestartIsLeftToTheNodeUnlessSet(t *testing.T) {
	for setting, want := range map[string]string{
		"":                                   "default true, on false, 0s",
		"gracefulRestart: {restartTime: 30}": "default true, on false, 30s",
		"gracefulRestart: {enabled: true}":   "default false, on true, 0s",
		"gracefulRestart: {enabled: false}":  "default false, on false, 0s",
	} {
		p := buildBGP(bgpObject(t, "global: {asn: 1, "+setting+"}\n"+oneNeighbor)).BGP.Peers[0]
		if got := fmt.Sprintf("default %t, on %t, %v", p.DefaultRestart, p.GracefulRestart, p.RestartTime); got != want {
			t.Errorf("%q gave %s, want %s", setting, got, want)
		}
	}
}
