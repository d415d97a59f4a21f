//go:build linux

// Package operator tests the commands that explain a cluster, through the real binary.
package operator

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"purelb/internal/ops/overview"
	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "bird") }

type cluster struct{ *lab.Lab }

// says waits until a command exits with code, and prints all the words. Runs of spaces count as one.
func (c cluster) says(t *testing.T, command string, code int, words ...string) (output string) {
	t.Helper()
	lab.Eventually(t, "purelb "+command, func() error {
		r := c.CLI(t, strings.Fields(command)...)
		output = r.Stdout
		return match(r, code, words...)
	})
	return output
}

func match(r lab.Result, code int, words ...string) error {
	flat := strings.Join(strings.Fields(r.Stdout+r.Stderr), " ")
	for _, word := range words {
		if !strings.Contains(flat, word) {
			return fmt.Errorf("no %q in %s", word, r)
		}
	}
	if r.Code != code || strings.Contains(flat, "\x1b") {
		return fmt.Errorf("want exit %d and no control codes: %s", code, r)
	}
	return nil
}

func (c cluster) service(t *testing.T, name, annotation, value string) {
	t.Helper()
	c.CreateService(t, lab.Service{Name: name, Annotations: map[string]string{"purelb.io/" + annotation: value}})
}

func group(name, kind, pool, subnet string) string {
	spec := fmt.Sprintf("{%s: {v4pool: {pool: %q, subnet: %s, aggregation: /32}}}", kind, pool, subnet)
	return "---\n" + lab.Group(lab.Namespace, name, spec) + "\n"
}

func TestCommands(t *testing.T) {
	c := cluster{lab.New(t, lab.Options{})}
	c.CreateService(t, lab.Service{Name: "web"})
	c.says(t, "inspect default/web", 1, "PENDING", `no pool named "default"`, "no controller is leading")
	c.Apply(t, lab.DefaultGroup)
	c.Control.Purelb.Start(t, "controller")
	vip := c.WaitAddresses(t, "web", 1)[0]
	c.says(t, "inspect web", 1, "NO ANNOUNCER", "no agent has a live Lease")
	c.StartAll(t, "agent", "--lease-duration=4s")

	t.Run("a healthy cluster", func(t *testing.T) { c.healthy(t, vip) })
	t.Run("the keys of PureLB's plugin", func(t *testing.T) { c.pluginKeys(t, vip) })
	t.Run("filters and mistakes", c.filters)
	t.Run("flags as kubectl reads them", c.flags)
	t.Run("drain", func(t *testing.T) { c.drain(t, vip) })
	t.Run("dashboard", c.dashboard)
	t.Run("bgp", c.bgp)
	t.Run("doctor", c.doctor)
	t.Run("doctor with few rights", c.doctorRights)
	t.Run("doctor beside a rival", c.doctorRivals)
	t.Run("inspect", c.causes)
	t.Run("hostile text", c.hostileText)
	t.Run("a Service that is being deleted", c.deleting)
	t.Run("a stopped agent", func(t *testing.T) {
		holder := c.WaitHolder(t, vip)
		holder.Purelb.Stop(t)
		c.says(t, "inspect web", 1, "ANNOUNCER UNHEALTHY", "start the agent on "+holder.Name)
		c.says(t, "election --check", 1, "expired")
		c.says(t, "election", 0, "expired")
	})
}

func (c cluster) healthy(t *testing.T, vip netip.Addr) {
	holder := c.WaitHolder(t, vip)
	c.says(t, "status", 0, "Components: controller on control, 3/3 agents", "Services: 1/1 OK", "Overall: OK")
	c.says(t, "-o yaml --context lab status", 0, "ok: true")
	c.says(t, "status -n typo", 0, "Services: 0/0 OK", `namespace "typo" has no Service`, "leave --namespace out")
	if r := c.CLI(t, "status", "-n", "default"); r.Stderr != "" {
		t.Errorf("a namespace with a Service got a warning: %s", r)
	}
	c.says(t, "pools --show-services", 0, "default local 192.168.1.128-192.168.1.250 192.168.1.0/24 IPv4 123 1 122 1", vip.String()+" default/web")
	c.says(t, "services --node "+holder.Name, 0, fmt.Sprintf("default web %s default local %s - OK", vip, holder.Name))
	c.says(t, "inspect default/web", 0, "Allocation:", "is on eth0 of "+holder.Name, "AddressAssigned")
	c.says(t, "election --check", 0, "192.168.1.0/24 node-a,node-b,node-c")
	c.says(t, "version", 0, "CRDs: purelb.io/v2", "Version Consistency: OK")
	c.says(t, "dashboard", 0, "Overall: OK", "NAMESPACE SERVICE", "SERVICEGROUP")
}

func (c cluster) filters(t *testing.T) {
	for _, command := range []string{"services --problems", "services --ip 192.168.1.250", "services --pool other", "services -n kube-system"} {
		if out := c.says(t, command+" -o json", 0); strings.TrimSpace(out) != "[]" {
			t.Errorf("%s: %s", command, out)
		}
	}
	for command, want := range map[string]string{
		"services --node nowhere": "no node", "services --ip x": "not an IP address", "pools --service-group x": "no pool",
		"inspect no/such": "no Service", "status -o xml": "table, json or yaml", "status extra": "unexpected argument",
	} {
		c.says(t, command, 1, want)
	}
}

func (c cluster) drain(t *testing.T, vip netip.Addr) {
	holder := c.WaitHolder(t, vip)
	var moves []overview.Move
	if err := yaml.UnmarshalStrict([]byte(c.says(t, "election -o yaml --simulate-drain "+holder.Name, 0)), &moves); err != nil || len(moves) != 1 {
		t.Fatalf("moves = %v, %v", moves, err)
	}
	c.says(t, "drain "+holder.Name, 0)
	c.WaitHolder(t, vip, holder)
	// Where probes decide, a best candidate that is slow loses its turn. By Leases alone it has the address for certain.
	c.Apply(t, `{apiVersion: purelb.io/v2, kind: LBNodeAgent, metadata: {name: default, namespace: purelb-system}, spec: {local: {failover: {probeInterval: 0}}}}`)
	lab.Eventually(t, "the address to go to "+moves[0].To+", as predicted", func() error {
		next, err := c.Holder(t, vip)
		if err == nil && next.Name != moves[0].To {
			err = fmt.Errorf("%s has it", next.Name)
		}
		return err
	})
	c.Kubectl(t, "delete", "lbnodeagent", "default", "-n", lab.Namespace)
	if out := c.says(t, "undrain -n default "+holder.Name, 0); strings.Contains(out, "no agent has confirmed") {
		t.Errorf("undrain did not find the install: %s", out)
	}
}

// flags gives each command that has -o, -f or an argument the spellings that kubectl takes.
func (c cluster) flags(t *testing.T) {
	for _, command := range []string{
		"status", "pools", "services", "election", "inspect -ndefault", "bgp sessions", "bgp dataplane", "dashboard", "rebalance --dry-run", "validate", "version",
	} {
		end := " --"
		if strings.HasPrefix(command, "inspect") {
			end = " -- web"
		}
		for _, line := range []string{command + " -ojson" + end, "-o=json " + command + end} {
			if out := c.says(t, line, 0); !json.Valid([]byte(out)) {
				t.Errorf("%s printed %s", line, out)
			}
		}
	}
	c.doctorSays(t, 0, []string{"purelb", "doctor", "-ojson", "--"}, `"ok": true`)
	file := c.WriteFile(t, "a.yaml", lab.DefaultGroup)
	c.says(t, "validate -f"+file+" -ojson --", 0, `"valid": true`)
	c.says(t, "migrate --offline -f"+file+" --", 0, "kind: ServiceGroup")
	c.says(t, "undrain -npurelb-system -- node-a", 0, "node-a: may hold addresses again")
	c.says(t, "drain -- --timeout", 1, `no Node "--timeout"`)
	c.says(t, "inspect -- -ojson", 1, `no Service "-ojson"`)
	c.says(t, "status -- -ojson", 1, `unexpected argument "-ojson"`)
	c.says(t, "manifests -nother --no-daemonset --", 0, `name: "other"`)
	c.says(t, "kubeconfig -o- --node-name node-a --", 0, "kind: Config")
}

// requests counts the lists, and the watches that have ended, that the API server has served to anyone, by resource.
func (c cluster) requests(t *testing.T) map[string]int {
	counts := map[string]int{}
	counters := regexp.MustCompile(`(?m)^apiserver_request_total\{.*[{,]resource="(\w+)".*verb="(?:LIST|WATCH)".*\} (\d+)$`)
	for _, match := range counters.FindAllStringSubmatch(c.Kubectl(t, "get", "--raw", "/metrics"), -1) {
		n, err := strconv.Atoi(match[2])
		lab.Must(t, err)
		counts[match[1]] += n
	}
	return counts
}

// dashboard runs under script, which gives it a terminal.
func (c cluster) dashboard(t *testing.T) {
	before := c.requests(t)
	p := c.Client.Start(t, "script", "-qfc", "exec purelb dashboard --interval 100ms --kubeconfig "+c.Kubeconfig, "/dev/null")
	p.WaitLog(t, "Overall:")
	c.CreateService(t, lab.Service{Name: "later"})
	p.WaitLog(t, "later")
	lab.Eventually(t, "twenty frames", func() error {
		if n := strings.Count(p.Log(), "Overall:"); n < 20 {
			return fmt.Errorf("there are %d", n)
		}
		return nil
	})
	after := c.requests(t)
	for _, resource := range []string{"services", "nodes", "endpointslices", "leases", "servicegroups", "bgpnodestatuses"} {
		if n := after[resource] - before[resource]; n < 1 || n > 4 {
			t.Errorf("twenty frames took %d lists and watches of %s", n, resource)
		}
	}
	p.Stop(t)
	c.Kubectl(t, "delete", "service", "later")
}

func (c cluster) bgp(t *testing.T) {
	c.Apply(t, group("routed", "remote", "172.31.0.1-172.31.0.9", "172.31.0.0/24")+`---
{apiVersion: bgp.purelb.io/v1, kind: BGPConfiguration, metadata: {namespace: purelb-system, name: default},
 spec: {global: {asn: 64600}, neighbors: [{config: {neighborAddress: 192.168.1.1, peerAsn: 64700}, timers: {config: {connectRetry: 1}}}]}}`)
	c.service(t, "routed", "service-group", "routed")
	c.says(t, "inspect routed", 1, "NOT ADVERTISED", "the BGP session from node-a to 192.168.1.1 is")
	c.says(t, "bgp sessions --check", 1, "node-b 192.168.1.12 192.168.1.1 64700")

	var peers []string
	for i, n := range c.Nodes {
		peers = append(peers, lab.BirdPeer(fmt.Sprint("node", i), n.IPv4, "local as 64700; neighbor as 64600;"))
	}
	c.Router.StartBird(t, peers...)
	c.says(t, "bgp sessions --check", 0, "Established", "1 sent")
	c.says(t, "bgp dataplane --check", 0, "node-c kube-lb0 172.31.0.1/32 yes", "node-c 172.31.0.1/32 192.168.1.1 default/routed", "RECEIVED ROUTE")
	c.says(t, "inspect routed", 0, "routed by node-a,node-b,node-c")
	c.says(t, "status", 0, "BGP: 3/3 sessions established")
}

// doctorSays runs a command on the first node.
func (c cluster) doctorSays(t *testing.T, code int, args []string, words ...string) {
	t.Helper()
	if err := match(c.Nodes[0].Exec(t, lab.Command{Args: args, Env: []string{"KUBECONFIG=" + c.Kubeconfig}}), code, words...); err != nil {
		t.Error(err)
	}
}

func (c cluster) doctor(t *testing.T) {
	n := c.Nodes[0]
	start, before := time.Now(), n.Run(t, "ip", "-brief", "address")
	c.doctorSays(t, 0, []string{"purelb", "doctor"}, "PASS API", "PASS RBAC", "PASS Capabilities", "PASS Interfaces: eth0", "PASS Rivals", "WARN kube-proxy")
	c.doctorSays(t, 1, []string{"purelb", "doctor", "--node-name", "typo"}, `FAIL Node: there is no Node "typo" Fix: set --node-name`)
	c.doctorSays(t, 1, []string{"purelb", "doctor", "--kubeconfig", "/no/such"}, "FAIL API", "PASS Interfaces")
	c.doctorSays(t, 1, []string{"setpriv", "--bounding-set=-net_raw", "--inh-caps=-all", "--ambient-caps=-all", "purelb", "doctor"}, "FAIL Capabilities", "CAP_NET_RAW")
	if after := n.Run(t, "ip", "-brief", "address"); after != before {
		t.Errorf("doctor changed the host in %s:\n%s\n%s", time.Since(start), before, after)
	}
}

func (c cluster) doctorRights(t *testing.T) {
	n := c.Nodes[0]
	weak, _ := c.NewAccount(t, "default", "nobody")
	c.doctorSays(t, 1, []string{"purelb", "doctor", "--kubeconfig", weak}, "FAIL RBAC", "patch services/status", "purelb kubeconfig")
	c.Kubectl(t, "create", "clusterrolebinding", "agent-only", "--clusterrole=purelb", "--serviceaccount=default:nobody")
	c.Kubectl(t, "create", "rolebinding", "agent-only", "-n", lab.Namespace, "--role=purelb", "--serviceaccount=default:nobody")
	lab.Eventually(t, "an agent's rights to do", func() error {
		return match(n.Exec(t, lab.Command{Args: []string{"purelb", "doctor", "--kubeconfig", weak}}), 0, "WARN RBAC", "do for an agent")
	})
}

func (c cluster) doctorRivals(t *testing.T) {
	n := c.Nodes[0]
	n.Run(t, "ip", "link", "add", "kube-ipvs0", "type", "bridge")
	c.Apply(t, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: svclb-web, namespace: kube-system},
 spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}`)
	c.doctorSays(t, 1, []string{"purelb", "doctor"}, "FAIL kube-proxy", "strictARP", "FAIL Rivals", "--disable=servicelb")
	c.says(t, "status", 1, "Overall: WARNING", "ServiceLB")
	n.Run(t, "ip", "link", "delete", "kube-ipvs0")
}

func (c cluster) causes(t *testing.T) {
	c.Apply(t, group("tiny", "local", "192.168.1.50", "192.168.1.0/24")+group("bad", "local", "oops", "192.168.1.0/24")+
		group("far", "local", "10.7.0.5", "10.7.0.0/24")+group("taken", "local", c.Client.IPv4.String(), "192.168.1.0/24"))
	c.service(t, "first", "service-group", "tiny")
	c.service(t, "sharer", "allow-shared-ip", "\x1b[2Jkey")
	c.WaitAddresses(t, "first", 1)
	c.WaitAddresses(t, "sharer", 1)
	c.service(t, "clash", "allow-shared-ip", "\x1b[2Jkey")
	for _, pool := range []string{"tiny", "bad", "far", "taken"} {
		c.service(t, pool, "service-group", pool)
	}
	c.CreateService(t, lab.Service{Name: "class", Edit: func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("example.com/lb") }})
	c.CreateService(t, lab.Service{Name: "empty", NoEndpoints: true})
	for range 4 {
		c.says(t, "inspect first", 0)
		c.Kubectl(t, "patch", "service", "first", "--field-manager=k3s", "--subresource=status", "--type=merge", "-p", `{"status":{"loadBalancer":{"ingress":[{"ip":"192.168.1.11"}]}}}`)
	}
	c.says(t, "inspect default/first", 1, "CONFLICT", `another controller, "k3s"`) // Before the controller's back-off ends.
	for name, words := range map[string][]string{
		"tiny":  {"PENDING", `pool "tiny" is exhausted`, "add a range"},
		"bad":   {"PENDING", `"oops" is not an address range`},
		"far":   {"NO ANNOUNCER", "no node has a subnet that contains 10.7.0.5"},
		"taken": {"CONFLICT", c.Client.MAC.String()},
		"clash": {"PENDING", "both use port 80/TCP"},
		"class": {"NOT OURS", `"example.com/lb"`, "Fix:"},
		"empty": {"NO ENDPOINTS", "selector"},
	} {
		t.Run(name, func(t *testing.T) { c.says(t, "inspect default/"+name, 1, words...) })
	}
	c.says(t, "services --problems", 1, "PENDING", "default/class has no address", "--metallb-class=example.com/lb")
	c.says(t, "status", 1, "Service default/class has no address", "--metallb-class=example.com/lb")
	c.says(t, "pools", 0, "ServiceGroup purelb-system/bad, spec.local.v4pool.pool")
	var in overview.Inspection
	if err := json.Unmarshal([]byte(c.says(t, "inspect default/empty -o json", 1)), &in); err != nil || in.Problems[0].Code != "NoEndpoints" {
		t.Errorf("as JSON: %+v, %v", in, err)
	}
}

func (c cluster) hostileText(t *testing.T) {
	c.service(t, "huge", "allow-shared-ip", "\u009b\u202e"+strings.Repeat("x", 250_000))
	for _, command := range []string{"services", "services -o json", "services -o yaml", "inspect huge -o json", "dashboard"} {
		out := c.CLI(t, strings.Fields(command)...).Stdout
		if len(out) > 30_000 || strings.ContainsAny(out, "\u009b\u202e") || !strings.Contains(out, "huge") {
			t.Errorf("%s printed %d bytes: %.2000q", command, len(out), out)
		}
	}
	var in overview.Inspection
	if err := yaml.Unmarshal([]byte(c.CLI(t, "inspect", "huge", "-oyaml").Stdout), &in); err != nil || !strings.HasPrefix(in.SharingKey, "\u009b\u202ex") {
		t.Errorf("the key reads back as %q, %v", in.SharingKey, err)
	}
}

func (c cluster) deleting(t *testing.T) {
	c.CreateService(t, lab.Service{Name: "a-doomed", Edit: func(s *corev1.Service) { s.Finalizers = []string{"example.com/hold"} }})
	c.Kubectl(t, "delete", "service", "a-doomed", "--wait=false")
	c.says(t, "inspect a-doomed", 1, "DELETING", "being deleted", "example.com/hold")
	c.says(t, "status", 1, "default/a-doomed (DELETING)")
}

func (c cluster) pluginKeys(t *testing.T, vip netip.Addr) {
	holder := c.WaitHolder(t, vip).Name
	for command, words := range map[string][]string{
		"validate": {`"fail": 0`, `"status": "PASS"`, `"level": "PASS"`},
		"status":   {`"overall": "OK"`, `"warnings": []`, `"services": { "good": 1, "total": 1, "summary": "1/1 OK" }`, `"lbnodeagent": "3/3 agents"`},
		"pools":    {`"name": "default", "type": "local", "allocated": 1`, `"pool": "192.168.1.128-192.168.1.250"`, `"totalIPv4": 123, "usedIPv4": 1`},
		"services": {fmt.Sprintf(`"ip": "%s", "poolType": "local", "announcing": "%s"`, vip, holder)},
		"election": {`"renewedAgo": "`, `"renewedSecondsAgo": `, `"pools": [ "default" ]`, `"uncoveredRanges": []`},
		"inspect web": {
			`"service": "default/web"`, `"range": "192.168.1.128-192.168.1.250"`, `"winner": "` + holder + `"`, `"interface": "eth0", "leaseHealthy": true`,
		},
	} {
		c.says(t, command+" -ojson", 0, words...)
	}
}
