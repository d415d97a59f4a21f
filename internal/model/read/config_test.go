package read

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"purelb/crds/purelbv2"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

func decoded[T any](t *testing.T, docs ...string) []*T {
	t.Helper()
	var all []*T
	for _, doc := range docs {
		obj := new(T)
		if err := yaml.UnmarshalStrict([]byte(doc), obj); err != nil {
			t.Fatal(err)
		}
		all = append(all, obj)
	}
	return all
}

func buildGroups(t *testing.T, docs ...string) *model.Config {
	t.Helper()
	return Build(model.Objects{ServiceGroups: decoded[purelbv2.ServiceGroup](t, docs...)}, model.Options{Namespace: "lb", ServeClassless: true})
}

func groupDoc(namespace, name string, day int, pool string) string {
	return fmt.Sprintf("metadata: {namespace: %s, name: %s, creationTimestamp: '2026-01-%02dT00:00:00Z'}\nspec: {local: {v4pool: {pool: %s, subnet: 10.0.0.0/24}}}", namespace, name, day, pool)
}

func TestGroupProblemsNameFieldValueAndFix(t *testing.T) {
	for spec, want := range map[string]string{
		"{}":          "spec: it names no source",
		"{local: {}}": "spec.local: the pool is empty",
		"{local: {v4pools: [{pool: 10.0.0.200-10.0.1.9, subnet: 10.0.0.1/24}]}}":                                        "spec.local.v4pools[0].pool: 10.0.0.200-10.0.1.9 is not inside subnet 10.0.0.0/24 (10.0.0.0-10.0.0.255)",
		"{local: {v6pool: {pool: 10.0.0.1, subnet: 10.0.0.0/24}}}":                                                      `spec.local.v6pool.pool: "10.0.0.1" is an IPv4 range`,
		"{local: {v4pool: {pool: 10.0.0.9, subnet: 10.0.0.0/24, interface: eth*}}}":                                     `spec.local.v4pool.interface: "eth*" is not an interface name`,
		"{local: {v4pool: {pool: 10.0.0.9, subnet: 10.0.0.0/24, gateway: 10.0.0.1}}}":                                   `the range names no interface`,
		"{local: {v4pool: {pool: 10.0.0.9, subnet: 10.0.0.0/24, interface: a, gateway: 10.0.1.1}}}":                     `10.0.1.1 is no host's address in subnet`,
		"{local: {v4pool: {pool: 10.0.0.9, subnet: 10.0.0.0/24, interface: a, gateway: 10.0.0.255}}}":                   `10.0.0.255 is no host's address`,
		"{local: {v4pool: {pool: 10.0.0.9, subnet: 10.0.0.0/24, interface: a, gateway: 10.0.0.1/24}}}":                  `"10.0.0.1/24" is not an address`,
		"{remote: {v4pool: {pool: 10.0.0.9, subnet: 10.0.0.0/24, interface: a}}}":                                       `interface and gateway are for local ranges`,
		"{local: {v4pool: {pool: 10.0.0.1, subnet: 10.0.0.0}}}":                                                         `spec.local.v4pool.subnet: "10.0.0.0" is not a subnet`,
		"{remote: {v4pool: {pool: 10.0.0.1, subnet: 10.0.0.0/24, aggregation: /33}}}":                                   `spec.remote.v4pool.aggregation: "/33"`,
		"{remote: {v4pool: {pool: 10.0.0.1, subnet: 0.0.0.0/0}}}":                                                       "default route",
		"{local: {v4pools: [{pool: 10.0.0.0/24, subnet: 10.0.0.0/24}], v4pool: {pool: 10.0.0.5, subnet: 10.0.0.0/24}}}": "overlaps 10.0.0.0-10.0.0.255 in spec.local.v4pools[0].pool",
		"{local: {multiPool: true, balancePools: true, v4pool: {pool: 10.0.0.5, subnet: 10.0.0.0/24}}}":                 "spec.local.balancePools",
		"{enforceNamespaces: true, local: {v4pool: {pool: 10.0.0.5, subnet: 10.0.0.0/24}}}":                             "spec.enforceNamespaces",
	} {
		cfg := buildGroups(t, "metadata: {namespace: lb, name: bad}\nspec: "+spec, groupDoc("lb", "good", 2, "10.0.0.5"))
		if len(cfg.Problems) != 1 || !strings.Contains(cfg.Problems[0].String(), want) || cfg.Problems[0].Fix == "" {
			t.Errorf("%s\n  gives %v\n  want %s", spec, cfg.Problems, want)
		}
		if len(cfg.Pools) != 1 || cfg.Pool("good") == nil {
			t.Errorf("%s: the good group should be the only one in force", spec)
		}
	}
}

func TestClashesGoToTheInstallNamespaceThenTheOlder(t *testing.T) {
	cfg := buildGroups(t,
		groupDoc("team", "default", 1, "10.0.0.1"),
		groupDoc("lb", "default", 9, "10.0.0.2"),
		groupDoc("team", "inside", 3, "10.0.0.15"),
		groupDoc("team", "wide", 2, "10.0.0.10-10.0.0.20"))
	if len(cfg.Pools) != 2 || cfg.Pool("default").Object.Namespace != "lb" || cfg.Pool("wide") == nil {
		t.Fatalf("pools = %v", cfg.Pools)
	}
	got := model.Summary(cfg.Problems)
	for _, want := range []string{"taken by ServiceGroup lb/default", "overlaps 10.0.0.10-10.0.0.20 of ServiceGroup team/wide"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestTheLastGoodVersionStaysInForce(t *testing.T) {
	const lastGood = "\nstatus: {lastGoodSpec: {local: {v4pool: {pool: 10.0.0.7, subnet: 10.0.0.0/24}}}}"
	for _, bad := range []string{"nonsense", "10.0.0.1"} {
		cfg := buildGroups(t, groupDoc("lb", "older", 1, "10.0.0.1"), groupDoc("lb", "edited", 2, bad)+lastGood)
		if p, _ := cfg.Find(netip.MustParseAddr("10.0.0.7")); p == nil || !p.Stale || len(cfg.Problems) != 1 {
			t.Errorf("with %s: pool %v, problems %v", bad, p, cfg.Problems)
		}
	}
}

func TestATenantCannotBindAnotherNamespace(t *testing.T) {
	cfg := buildGroups(t, "metadata: {namespace: team, name: grab}\nspec: {namespaces: [shop], local: {v4pool: {pool: 10.0.0.5, subnet: 10.0.0.0/24}}}")
	if cfg.NamespacePool("shop") != nil || cfg.Problems[0].Reason != model.ReasonOutOfScope {
		t.Errorf("problems = %v", cfg.Problems)
	}
}

func TestAggregation(t *testing.T) {
	for text, want := range map[string]string{"default": "/24", "''": "/24", "/32": "/32", "32": "/32", "/22": "/22"} {
		cfg := buildGroups(t, "metadata: {name: r}\nspec: {remote: {v4pool: {pool: 10.0.0.5, subnet: 10.0.0.0/24, aggregation: "+text+"}}}")
		routes := cfg.Placement(&corev1.Service{}, netip.MustParseAddr("10.0.0.5")).Routes
		if len(routes) != 1 || routes[0].Prefix.String() != "10.0.0.5"+want {
			t.Errorf("aggregation %s gives %v, want %s", text, routes, want)
		}
	}
}

func TestAgentSelection(t *testing.T) {
	cfg := Build(model.Objects{LBNodeAgents: decoded[purelbv2.LBNodeAgent](t,
		"metadata: {namespace: lb, name: default}\nspec: {local: {garpConfig: {count: 5, interval: soon}, addressConfig: {localInterface: {validLifetime: 5, preferredLifetime: 900}}}}",
		"metadata: {namespace: lb, name: extra}\nspec: {}",
		"metadata: {namespace: lb, name: wifi}\nspec: {nodeSelector: {matchLabels: {link: wifi}}, local: {localInterface: ^wl, failover: {probeInterval: 0}}}",
		"metadata: {namespace: lb, name: broken}\nspec: {local: {localInterface: '('}}",
		"metadata: {namespace: team, name: away}\nspec: {}",
	)}, model.Options{Namespace: "lb"})

	plain := cfg.AgentFor(nil)
	if plain.Object.Name != "default" || plain.GARP != (model.GARP{Enabled: true, Count: 5, Interval: 500 * time.Millisecond}) ||
		plain.Local != (model.AddressOptions{Valid: time.Minute, Preferred: time.Minute, NoPrefixRoute: true}) {
		t.Errorf("an unlabelled node gets %+v", plain)
	}
	if wifi := cfg.AgentFor(map[string]string{"link": "wifi"}); !wifi.LocalInterface.MatchString("wlan0") || wifi.ProbeInterval != 0 {
		t.Errorf("a wireless node gets %+v", wifi)
	}
	var got []string
	for _, p := range cfg.Problems {
		got = append(got, p.Object.Name+":"+p.Reason)
	}
	if want := "default:NoEffect broken:Invalid away:OutOfScope extra:Conflict"; strings.Join(got, " ") != want {
		t.Errorf("problems = %v, want %s", got, want)
	}
}

func TestReadRequest(t *testing.T) {
	for doc, want := range map[string]string{
		"metadata: {annotations: {purelb.io/addresses: 'FD00::1, 10.0.0.1', purelb.io/service-group: g}}\nspec: {loadBalancerIP: 10.0.0.9}": "10.0.0.1,fd00::1",
		"spec: {loadBalancerIP: 10.0.0.9}":                                                              "10.0.0.9",
		"metadata: {annotations: {metallb.universe.tf/address-pool: old}}":                              "pool=old",
		"metadata: {annotations: {metallb.universe.tf/address-pool: old, metallb.io/address-pool: ''}}": "",
		"metadata: {annotations: {purelb.io/allow-shared-ip: 10.0.0.1}}":                                "",
	} {
		if req, err := marks.ReadRequest(decoded[corev1.Service](t, doc)[0]); err != nil || req.Fingerprint() != want {
			t.Errorf("%s\n  gives %q, %v; want %q", doc, req.Fingerprint(), err, want)
		}
	}
	both := decoded[corev1.Service](t, "metadata: {annotations: {metallb.io/loadBalancerIPs: 10.0.0.1}}\nspec: {loadBalancerIP: 10.0.0.9}")[0]
	if _, err := marks.ReadRequest(both); err == nil {
		t.Error("two ways to ask for an address were accepted at once")
	}
}
