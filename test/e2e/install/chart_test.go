//go:build linux

package install

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"purelb/test/lab"
)

// operatorCRD stands in for one of the Prometheus Operator's. It checks no field under spec.
const operatorCRD = `
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {plural: %[1]s, kind: %[2]s}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func TestChartAndManifests(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 1, Bare: true})
	chart := filepath.Join(lab.Root(t), "deploy", "chart")
	helm := func(t *testing.T, args ...string) lab.Result {
		t.Helper()
		return l.Operator(t, lab.Command{Args: append([]string{"helm", "--namespace", "edge", "--set", "image.tag=1.0.0"}, args...)})
	}

	t.Run("the manifests apply in one pass, and again", func(t *testing.T) {
		manifests := l.CLI(t, "manifests", "--image", "registry.example/purelb:1", "--namespace", "edge", "--foreign-crds",
			"--enable", "metallb,metallb-config,ucloud", "--enable", "protect-host-ports").OK(t)
		if strings.Contains(manifests, "namespace: \"purelb-system\"") {
			t.Error("an object is still in purelb-system")
		}
		l.Apply(t, manifests)
		l.Apply(t, manifests)
		lab.WantText(t, l.Kubectl(t, "-n", "edge", "get", "daemonset", "purelb", "-o", "jsonpath={..image} {..args}"),
			"registry.example/purelb:1", `["all","--metallb","--metallb-config","--protect-host-ports","--cloud-provider=ucloud"]`)
		// A declared port would keep the pod off the nodes where PureLB or MetalLB still runs.
		const fields = "jsonpath=ports:{..ports} probes:{..startupProbe.httpGet.path} {..livenessProbe.httpGet.path} {..readinessProbe.httpGet.path} wait:{.spec.minReadySeconds}"
		lab.WantText(t, l.Kubectl(t, "-n", "edge", "get", "daemonset", "purelb", "-o", fields), "ports: probes:/healthz /healthz /readyz wait:5")
	})

	t.Run("bad flags are refused", func(t *testing.T) {
		wantRefusal(t, l.CLI(t, "manifests"), "--image")
		wantRefusal(t, l.CLI(t, "manifests", "--image", "a\"\nkind: x"), "not an image reference")
		wantRefusal(t, l.CLI(t, "manifests", "--no-daemonset", "--namespace", "Edge 1"), "not a namespace name")
		wantRefusal(t, l.CLI(t, "manifests", "--no-daemonset", "--enable", "metal"), `"metal"`, "metallb")
		wantRefusal(t, helm(t, "template", chart, "--set", "protectHostPort=true"), "protectHostPort")
		wantRefusal(t, helm(t, "template", chart, "--set", "leaseConfig.leaseDuration=10"), "leaseDuration")
		wantRefusal(t, helm(t, "template", chart, "--set", "serviceGroup.create=true"), "serviceGroup.spec")
	})

	l.Apply(t, fmt.Sprintf(operatorCRD, "servicemonitors", "ServiceMonitor")+fmt.Sprintf(operatorCRD, "prometheusrules", "PrometheusRule"))
	l.WaitCRDs(t)
	everything := []string{"--values", "testdata/purelb-values.yaml", "--set", "protectHostPorts=false,dashboard.enabled=true," +
		"metallb.enabled=true,metallb.class=mine,metallbConfig.enabled=true,metallbConfig.namespaces={default},metallbConfig.localCluster=a/b," +
		"ucloud.enabled=true,ucloud.secret=default/keys,lbnodeagent.failover.probeInterval=0s"}
	for name, c := range map[string]struct {
		flags, want []string
	}{
		"the defaults": {nil, []string{`args: ["all"]`, "system-node-critical"}},
		"PureLB's values": {[]string{"--values", "testdata/purelb-values.yaml"}, []string{
			"PURELB_LEASE_DURATION", "localInterface: ^eth[0-9]$", "count: 5", `name: "lan"`, "kind: ServiceMonitor",
			"release: prometheus", "alert: Mine", "alert: PureLBAddressConflict", "other-extra", `value: "none"`,
		}},
		"GitOps settings": {[]string{"--values", "testdata/gitops-values.yaml"}, []string{
			`"localhost/purelb:1.0.0@sha256:0123`, "team: edge", "tier: network", `prometheus.io/scrape: "false"`, "nodeAffinity:", "podAntiAffinity:", "maxUnavailable: 2",
		}},
		"everything":       {everything, []string{"--ucloud-secret=default/keys", "probeInterval: 0s", "purelb.json"}},
		"everything split": {slices.Concat(everything, []string{"--set", "split=true"}), []string{`["agent",`, `["controller",`}},
	} {
		t.Run("the chart with "+name, func(t *testing.T) {
			helm(t, append([]string{"lint", "--strict", chart}, c.flags...)...).OK(t)
			rendered := helm(t, append([]string{"template", "other", chart}, c.flags...)...).OK(t)
			lab.WantText(t, rendered, c.want...)
			l.Operator(t, lab.Command{
				Args: strings.Fields("kubectl apply --server-side --force-conflicts --dry-run=server --validate=strict -f -"), Stdin: rendered,
			}).OK(t)
			// purelb must know every flag that the chart gives it.
			for line := range strings.Lines(rendered) {
				if args, ok := strings.CutPrefix(strings.TrimSpace(line), `args: ["`); ok {
					l.CLI(t, append(strings.Split(strings.TrimSuffix(args, `"]`), `","`), "--help")...).OK(t)
				}
			}
		})
	}

	t.Run("a local MetalLBConfig target gets its namespace, wherever MetalLB's objects are read", func(t *testing.T) {
		rendered := helm(t, "template", chart, "--show-only", "templates/prerequisites.yaml",
			"--set", "metallb.enabled=true,metallb.namespace=lb,metallbConfig.enabled=true,metallbConfig.localCluster=a/b").OK(t)
		lab.WantText(t, rendered, `name: "lb"`, `name: "metallb-system"`)
	})

	t.Run("labels reach no selector, and MetalLB's CRDs are rendered only on request", func(t *testing.T) {
		rendered := helm(t, "template", chart, "--values", "testdata/gitops-values.yaml", "--set", "metallb.enabled=true,Prometheus.lbnodeagent.serviceMonitor.enabled=true").OK(t)
		if found := regexp.MustCompile(`(?m)kind: CustomResourceDefinition|(selector|matchLabels):\n(\s+\S+: .+\n)*\s+(team|tier):`).FindString(rendered); found != "" {
			t.Errorf("it has %s", found)
		}
		lab.WantText(t, helm(t, "template", chart, "--set", "metallb.enabled=true,foreignCRDs=true").OK(t), "name: ipaddresspools.metallb.io")
		wantRefusal(t, helm(t, "template", chart, "--set", "updateStrategy.rollingUpdate.maxSurge=1"), "maxUnavailable")
	})

	t.Run("the values in the Flux example give a valid pool", func(t *testing.T) {
		_, values, _ := strings.Cut(lab.ReadFile(t, chart+"/../examples/flux.yaml"), "  values:\n")
		rendered := helm(t, "template", chart, "--values", l.WriteFile(t, "flux-values.yaml", values)).OK(t)
		lab.WantText(t, l.CLI(t, "validate", "-f", l.WriteFile(t, "flux.yaml", rendered)).OK(t), "pool default: 192.168.1.240-192.168.1.250")
	})

	t.Run("the chart leaves MetalLB's CRDs alone, and says what it ignores", func(t *testing.T) {
		out := helm(t, append([]string{"install", "other", chart, "--dry-run=server"}, everything...)...).OK(t)
		lab.WantText(t, out, "memberlistSecretKey is ignored", "gobgp is ignored", "allocator values are ignored")
		if strings.Contains(out, "name: ipaddresspools.metallb.io") {
			t.Error("it would replace a CRD that exists")
		}
	})
}
