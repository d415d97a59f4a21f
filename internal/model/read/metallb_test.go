package read

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"purelb/bgp"
	"purelb/crds/bgpv1"
	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/purelbv2"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

var metalLBOptions = model.Options{Namespace: "purelb-system", MetalLB: model.MetalLBOptions{Watch: true, Namespace: "metallb-system"}}

// metalLBObjects reads lines of the form "Kind name SPEC", or "Kind name,MORE METADATA| SPEC".
func metalLBObjects(t *testing.T, lines ...string) (o model.MetalLBObjects) {
	t.Helper()
	for _, line := range lines {
		kind, rest, _ := strings.Cut(line, " ")
		meta, spec, found := strings.Cut(rest, "|")
		if !found {
			meta, spec, _ = strings.Cut(rest, " ")
		}
		if !strings.Contains(meta, "namespace:") {
			meta += ", namespace: metallb-system"
		}
		text := fmt.Sprintf("{metadata: {name: %s}, spec: {%s}}", meta, spec)
		switch kind {
		case "Pool":
			appendDecoded(t, &o.IPAddressPools, text)
		case "Legacy":
			appendDecoded(t, &o.AddressPools, text)
		case "L2":
			appendDecoded(t, &o.L2Advertisements, text)
		case "BGP":
			appendDecoded(t, &o.BGPAdvertisements, text)
		case "Peer":
			appendDecoded(t, &o.BGPPeers, text)
		case "Community":
			appendDecoded(t, &o.Communities, text)
		case "Namespace":
			appendDecoded(t, &o.Namespaces, text)
		default:
			t.Fatalf("unknown kind in %q", line)
		}
	}
	return o
}

func appendDecoded[T any](t *testing.T, list *[]*T, text string) {
	t.Helper()
	obj := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), obj); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	*list = append(*list, obj)
}

func buildMetalLB(t *testing.T, lines ...string) *model.Config {
	t.Helper()
	return Build(model.Objects{MetalLB: metalLBObjects(t, lines...)}, metalLBOptions)
}

// announcement sums up a placement, as in "arp 192.0.2.0/24".
func announcement(c *model.Config, svc *corev1.Service, addr string) string {
	place := c.Placement(svc, netip.MustParseAddr(addr))
	var ways []string
	for _, rule := range place.Local {
		if rule.AnySubnet {
			ways = append(ways, strings.Join(append([]string{"arp"}, rule.Interfaces...), ":"))
		}
	}
	for _, route := range place.Routes {
		ways = append(ways, route.Prefix.Masked().String())
	}
	return strings.Join(ways, " ")
}

func TestMetalLBAddressSyntax(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.0/28":              "192.0.2.0-192.0.2.15",
		"203.0.113.73/30":           "203.0.113.72-203.0.113.75",
		"192.0.2.200 - 192.0.2.220": "192.0.2.200-192.0.2.220",
		"192.0.2.29":                "192.0.2.29-192.0.2.29",
		"FD00:1::-fd00:1::3":        "fd00:1::-fd00:1::3",
	} {
		pool := buildMetalLB(t, fmt.Sprintf("Pool p addresses: [%q]", text)).Pool("p")
		if pool == nil || pool.Ranges[0].String() != want {
			t.Errorf("%q gives %+v, want %s", text, pool, want)
		}
	}
}

func TestMetalLBAdvertisements(t *testing.T) {
	const pool = "Pool p, labels: {tier: public}| addresses: [192.0.2.0/24, '2001:db8::/64']"
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}}}
	for name, tc := range map[string]struct {
		objects []string
		want    string
	}{
		"none":                   {nil, ""},
		"an empty one":           {[]string{"L2 a"}, "arp"},
		"an empty selector":      {[]string{"L2 a ipAddressPoolSelectors: [{}]"}, "arp"},
		"by name":                {[]string{"L2 a ipAddressPools: [p], interfaces: [eth0.200]"}, "arp:eth0.200"},
		"another name":           {[]string{"L2 a ipAddressPools: [q]"}, ""},
		"name or label":          {[]string{"L2 a ipAddressPools: [q], ipAddressPoolSelectors: [{matchLabels: {tier: public}}]"}, "arp"},
		"another label":          {[]string{"L2 a ipAddressPoolSelectors: [{matchLabels: {tier: x}}]"}, ""},
		"another Service":        {[]string{"L2 a serviceSelectors: [{matchLabels: {app: db}}]"}, ""},
		"both ways":              {[]string{"L2 a", "BGP b"}, "arp 192.0.2.9/32"},
		"routes add up":          {[]string{"BGP a", "BGP b aggregationLength: 24"}, "192.0.2.9/32 192.0.2.0/24"},
		"too wide an aggregate":  {[]string{"BGP a", "BGP b aggregationLength: 23"}, "192.0.2.9/32"},
		"too wide for elsewhere": {[]string{"BGP a aggregationLength: 24", "Pool q addresses: [10.0.0.0/28]"}, "192.0.2.0/24"},
		"another namespace":      {[]string{"L2 a, namespace: default|"}, ""},
	} {
		if got := announcement(buildMetalLB(t, append(tc.objects, pool)...), svc, "192.0.2.9"); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestMetalLBLegacyPoolsAnnounceThemselves(t *testing.T) {
	c := buildMetalLB(t, "L2 all", "BGP all",
		"Legacy a protocol: layer2, addresses: [192.0.2.0/24]",
		"Legacy b protocol: bgp, addresses: [198.51.100.0/24]",
		"Legacy c protocol: bgp, addresses: [203.0.113.0/24], bgpAdvertisements: [{aggregationLength: 25}]")
	for addr, want := range map[string]string{"192.0.2.9": "arp", "198.51.100.9": "198.51.100.9/32", "203.0.113.9": "203.0.113.0/25"} {
		if got := announcement(c, &corev1.Service{}, addr); got != want {
			t.Errorf("%s: got %q, want %q", addr, got, want)
		}
	}
}

func TestMetalLBAggregateOverRanges(t *testing.T) {
	c := buildMetalLB(t, "BGP a aggregationLength: 22",
		"Pool p addresses: [10.0.0.1-10.0.0.254, 10.0.1.1-10.0.1.254, 10.0.2.1-10.0.2.254, 10.0.3.1-10.0.3.254]")
	if got := announcement(c, &corev1.Service{}, "10.0.2.7"); got != "10.0.0.0/22" || len(c.Problems) > 0 {
		t.Errorf("got %q and %v, want one /22", got, c.Problems)
	}
}

func TestMetalLBPoolChoice(t *testing.T) {
	c := buildMetalLB(t, "L2 all", "Namespace shop, labels: {team: retail}|",
		"Pool open addresses: [10.0.0.0/24]",
		"Pool default addresses: [10.0.1.0/24], autoAssign: false",
		"Pool last addresses: [10.0.2.0/24], serviceAllocation: {namespaces: [shop, lab]}",
		"Pool second addresses: [10.0.3.0/24], serviceAllocation: {priority: 20, namespaceSelectors: [{matchLabels: {team: retail}}]}",
		"Pool first addresses: [10.0.4.0/24], serviceAllocation: {priority: 10, namespaces: [shop], serviceSelectors: [{matchLabels: {app: web}}]}",
		"Pool nobody addresses: [10.0.5.0/24], serviceAllocation: {priority: 1, namespaceSelectors: [{matchLabels: {team: none}}]}")
	for _, tc := range []struct{ namespace, app, pool, want string }{
		{"shop", "web", "", "first second last open"},
		{"shop", "db", "", "second last open"},
		{"lab", "web", "", "last open"},
		{"other", "web", "", "open"},
		{"other", "web", "default", "default"},
		{"other", "web", "first", "refused"},
		{"shop", "web", "nobody", "refused"},
	} {
		svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: tc.namespace, Labels: map[string]string{"app": tc.app}}}
		tiers, err := c.Choices(svc, marks.Request{Pool: tc.pool})
		var names []string
		for _, p := range slices.Concat(tiers...) {
			names = append(names, p.Name)
		}
		if err != nil {
			names = []string{"refused"}
		}
		if got := strings.Join(names, " "); got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}

func TestMetalLBProblems(t *testing.T) {
	const peer = "Peer x myASN: 64500, peerASN: 64501, peerAddress: 192.0.2.1, "
	for line, want := range map[string]string{
		"Pool x addresses: []":                                          "error spec.addresses: the pool is empty",
		"Pool x addresses: [10.1.1-100-10.1.1.200]":                     `error spec.addresses[0]: "10.1.1-100-10.1.1.200"`,
		"Pool x addresses: ['${LB_RANGE}']":                             "unsubstituted variable",
		"Pool x addresses: [10.0.0.0/24, 10.0.0.5/32]":                  "error spec.addresses[1]",
		"Pool x addresses: [10.9.0.0/16]":                               "error spec.addresses[0]: 10.9.0.0-10.9.255.255 overlaps",
		"Pool x addresses: [10.0.0.0/24]":                               "warning metadata.name: no advertisement covers",
		"Pool x, namespace: metallb| addresses: [10.0.0.0/24]":          "--metallb-namespace=metallb",
		"Legacy x protocol: arp, addresses: [10.0.0.0/24]":              "error spec.protocol",
		"L2 x ipAddressPools: [typo]":                                   `warning spec.ipAddressPools[0]: there is no IPAddressPool named "typo"`,
		"L2 x interfaces: ['eth*']":                                     "error spec.interfaces[0]",
		"L2 x nodeSelectors: [{matchExpressions: [{key: a}]}]":          "error spec.nodeSelectors[0]",
		"BGP x communities: ['65536:1']":                                "error spec.communities[0]",
		"BGP x aggregationLength: 16":                                   "error spec.aggregationLength: 16 gives 10.9.0.0/16",
		"BGP x aggregationLengthV6: 200":                                "error spec.aggregationLengthV6",
		"BGP x localPref: 50":                                           "warning spec.localPref",
		"BGP x peers: [typo]":                                           "warning spec.peers[0]",
		"BGP x aggregationLength: 24, serviceSelectors: [{}]":           "error spec.serviceSelectors",
		"Community x communities: [{name: known, value: '1:1'}]":        "error spec.communities[0].name",
		"Community x communities: [{name: n, value: 'large:1:1'}]":      "error spec.communities[0].value",
		"Peer x myASN: 64500, peerAddress: 192.0.2.1":                   "error spec.peerASN",
		"Peer x myASN: 1, peerASN: 1, interface: e, ebgpMultiHop: true": "error spec.ebgpMultiHop",
		peer + "bfdProfile: fast":                                       `warning spec.bfdProfile: there is no usable BFDProfile "fast"`,
		peer + "holdTime: 2s":                                           "error spec.holdTime",
		peer + "holdTime: 9s, keepaliveTime: 10s":                       "error spec.keepaliveTime",
		peer + "sourceAddress: '2001:db8::1'":                           "error spec.sourceAddress",
		peer + "password: hunter2, passwordSecret: {name: s}":           "error spec.password",
	} {
		c := buildMetalLB(t, "Pool good addresses: [10.9.0.0/24]", "BGP good ipAddressPools: [good]",
			"Community good communities: [{name: known, value: '1:2'}]", line)
		var got string
		for _, p := range c.Problems {
			if p.Object.Name != "x" {
				t.Errorf("%s: it hurts %s: %s", line, model.Describe(p.Object), p)
			}
			got += map[bool]string{true: "warning ", false: "error "}[p.Warning] + p.String() + "\n"
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s:\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestMetalLBPeers(t *testing.T) {
	v4, both := []bgp.Family{{Name: bgp.IPv4Unicast}}, []bgp.Family{{Name: bgp.IPv4Unicast}, {Name: bgp.IPv6Unicast}}
	router := netip.MustParseAddr("192.0.2.1")
	for spec, want := range map[string]bgp.Params{
		"peerASN: 4200000000, peerAddress: 192.0.2.1, peerPort: 179, holdTime: 1m30s, keepaliveTime: 0s, passwordSecret: {}": {
			Address: router, LocalASN: 64500, PeerASN: 4200000000, HoldTime: 90 * time.Second, Families: v4,
		},
		"dynamicASN: internal, peerAddress: 192.0.2.1, peerPort: 1179, keepaliveTime: 2s, dualStackAddressFamily: true, bfdProfile: b": {
			Address: router, Port: 1179, LocalASN: 64500, PeerASN: 64500, HoldTime: 6 * time.Second, Keepalive: 2 * time.Second, Families: both,
		},
		"dynamicASN: external, localASN: 7, interface: eth1, connectTime: 3s, ebgpMultiHop: true, enableGracefulRestart: true, password: p": {
			Interface: "eth1", ExternalOnly: true, LocalASN: 7, ConnectRetry: 3 * time.Second, MultihopTTL: 255, GracefulRestart: true, Password: "p", Families: both,
		},
	} {
		if peers := buildMetalLB(t, "Peer tor myASN: 64500, "+spec).BGP.Peers; len(peers) != 1 || !reflect.DeepEqual(peers[0].Params, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", spec, peers, want)
		}
	}
}

func TestASecretPastedInPlaceOfItsNameIsNotRepeated(t *testing.T) {
	const secret = "Hunter2!"
	c := Build(model.Objects{
		MetalLB: metalLBObjects(t, "Peer r myASN: 1, peerASN: 2, peerAddress: 10.0.0.1, passwordSecret: {name: '"+secret+"'}"),
		BGPConfigurations: decoded[bgpv1.BGPConfiguration](t,
			"spec: {global: {asn: 1}, neighbors: [{config: {neighborAddress: 10.0.0.2, peerAsn: 2, authPasswordSecretRef: {key: k, name: '"+secret+"'}}}]}"),
		ServiceGroups: decoded[purelbv2.ServiceGroup](t, "spec: {netbox: {url: 'https://nb.example', tenant: shop, tokenSecretRef: {name: '"+secret+"'}}}"),
	}, metalLBOptions)
	if text := model.Summary(c.Problems); strings.Count(text, "is not a Secret's name") != 3 || strings.Contains(text, secret) {
		t.Errorf("the problems are: %s", text)
	}
}

// servedPool returns what the client makes of an IPAddressPool that an API server sends as this JSON.
func servedPool(t *testing.T, text string) *mlb.IPAddressPool {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }))
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	pool, err := kinds.IPAddressPools.In(client, "metallb-system").Get(t.Context(), "p")
	if err != nil {
		t.Fatal(err)
	}
	return pool
}

func TestMetalLBFieldThatCannotBeDecodedKeepsTheLastGoodVersion(t *testing.T) {
	good := buildMetalLB(t, "Pool p addresses: [192.0.2.0/24]")
	// Without the bad field, the spec is the last good one.
	pool := servedPool(t, `{"metadata":{"namespace":"metallb-system","name":"p"},"spec":{"addresses":["192.0.2.0/24"],"autoAssign":"no"}}`)
	c := Rebuild(good, model.Objects{MetalLB: model.MetalLBObjects{IPAddressPools: []*mlb.IPAddressPool{pool}}}, metalLBOptions)
	if bad := model.FirstError(c.Problems); bad == nil || bad.Field != "spec.autoAssign" {
		t.Errorf("the problems are %v", c.Problems)
	}
	if p := c.Pool("p"); p == nil || !p.Stale {
		t.Errorf("the pool is %+v, want its last good version", p)
	}
	if got := c.MetalLBRecords[0].ToSave; !strings.Contains(got, "192.0.2.0/24") {
		t.Errorf("a restart would find %q", got)
	}
}

func TestMetalLBLastGoodVersion(t *testing.T) {
	const pool, alias = "Pool p addresses: [192.0.2.0/24]", "Community c communities: [{name: near, value: '64500:7'}]"
	const ad, peer = "BGP a communities: [near, 'large:1:2:3']", "Peer r myASN: 1, peerASN: 2, peerAddress: 10.0.0.1, password: hunter2"
	good := buildMetalLB(t, pool, alias, ad, peer)
	check := func(when string, c *model.Config) {
		t.Helper()
		routes := c.Placement(&corev1.Service{}, netip.MustParseAddr("192.0.2.9")).Routes
		if len(routes) != 1 || !slices.Equal(routes[0].Communities, []string{"64500:7", "1:2:3"}) {
			t.Errorf("%s: the routes are %+v", when, routes)
		}
	}
	check("at first", good)

	// The pool and the peer get typos, and the advertisement loses its alias.
	broken := []string{"Pool p addresses: [192.0.2.0/244]", ad, peer + ", holdTime: soon"}
	objects := metalLBObjects(t, broken...)
	bad := Rebuild(good, model.Objects{MetalLB: objects}, metalLBOptions)
	check("after the edits", bad)
	if len(bad.BGP.Peers) != 1 || bad.BGP.Peers[0].Password != "hunter2" {
		t.Errorf("the peers are %+v", bad.BGP.Peers)
	}

	objects = metalLBObjects(t, broken...)
	metas := map[string]*metav1.ObjectMeta{"p": &objects.IPAddressPools[0].ObjectMeta, "a": &objects.BGPAdvertisements[0].ObjectMeta, "r": &objects.BGPPeers[0].ObjectMeta}
	for _, r := range bad.MetalLBRecords {
		if strings.Contains(r.ToSave, "hunter2") {
			t.Errorf("a password would go into an annotation: %s", r.ToSave)
		}
		metas[r.Object.Name].Annotations = map[string]string{marks.AnnotationLastGood: r.ToSave}
	}
	check("after a restart", Build(model.Objects{MetalLB: objects}, metalLBOptions))
}

func TestMetalLBAddressOutlivesItsPool(t *testing.T) {
	for name, tc := range map[string]struct {
		objects        []string
		poolType, want string
	}{
		"the pool shrank":           {[]string{"Pool p addresses: [192.0.2.0/29]", "L2 a interfaces: [eth1]"}, model.TypeLocal, "arp:eth1"},
		"the advertisements remain": {[]string{"L2 a ipAddressPools: [p]", "BGP b"}, model.TypeLocal, "arp 192.0.2.9/32"},
		"all is gone, layer 2":      {nil, model.TypeLocal, "arp"},
		"all is gone, BGP":          {nil, model.TypeRemote, "192.0.2.9/32"},
		"it was never announced":    {nil, model.TypeNone, ""},
	} {
		svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{marks.AnnotationMetalLBPool: "p", marks.AnnotationPoolType: tc.poolType}}}
		if got := announcement(buildMetalLB(t, tc.objects...), svc, "192.0.2.9"); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
