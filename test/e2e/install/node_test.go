//go:build linux

package install

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"purelb/test/lab"
)

// A peer that never answers is enough to bring up BGP's metrics.
const bgpPeer = `
apiVersion: bgp.purelb.io/v1
kind: BGPConfiguration
metadata: {name: default, namespace: purelb-system}
spec:
  global: {asn: 65001}
  neighbors:
  - config: {neighborAddress: 192.168.1.1, peerAsn: 65000}
    bfd: {enabled: true}
`

func TestNodesWithTheirOwnKubeconfigs(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 2, Bare: true})
	kubectl := func(t *testing.T, n *lab.Node, args ...string) lab.Result {
		t.Helper()
		return n.Exec(t, lab.Command{Args: append([]string{"kubectl", "--kubeconfig=/run/etc/kubeconfig"}, args...)})
	}

	var addr netip.Addr
	if !t.Run("one command makes a bare cluster ready", func(t *testing.T) {
		for _, n := range l.Nodes {
			n.Run(t, "purelb", "kubeconfig", "--kubeconfig", l.Kubeconfig, "--output", "/run/etc/kubeconfig")
			if info, err := os.Stat(filepath.Join(n.RunDir, "etc", "kubeconfig")); err != nil || info.Mode() != 0o600 {
				t.Fatalf("want a file with mode 600, got %v, %v", info, err)
			}
			n.Purelb.Env = []string{"KUBECONFIG=/run/etc/kubeconfig", "PURELB_INSTALL_CRDS=false"}
		}
		l.StartAll(t)
		l.Apply(t, lab.DefaultGroup)
		l.CreateService(t, lab.Service{Name: "web"})
		addr = l.WaitAddresses(t, "web", 1)[0]
		l.WaitHolder(t, addr)
	}) {
		return
	}

	t.Run("the rights are narrow", func(t *testing.T) {
		for _, right := range []string{
			"get secrets -n kube-system", "patch services -n default", "patch nodes", "create pods -n purelb-system",
			"create customresourcedefinitions", "update leases -n kube-system", "create secrets -n purelb-system",
		} {
			if got := kubectl(t, l.Nodes[0], append([]string{"auth", "can-i"}, strings.Fields(right)...)...); got.Stdout != "no\n" {
				t.Errorf("%v", got)
			}
		}
	})

	t.Run("mistakes are refused", func(t *testing.T) {
		wantRefusal(t, l.CLI(t, "kubeconfig", "--node-name", "node-z"), `no Node "node-z"`)
		wantRefusal(t, l.CLI(t, "kubeconfig", "--node-name", "node-a", "--server", "http://192.168.1.2"), "https")
		wantRefusal(t, l.CLI(t, "kubeconfig", "--node-name", "node-a", "--duration", "1m"), "10m")
		wantRefusal(t, l.CLI(t, "kubeconfig", "--node-name", "node-a", "--output", t.TempDir()), "not a regular file")
	})

	t.Run("the alerts and the dashboard use real metrics", func(t *testing.T) {
		alerts := filepath.Join(lab.Root(t), "deploy/chart/files/alerts.yaml")
		l.Control.Run(t, "promtool", "check", "rules", "--lint-fatal", alerts)
		l.Control.Run(t, "promtool", "test", "rules", "testdata/alerts_test.yaml")
		queries := l.WriteFile(t, "dashboard.yaml", dashboardAsRules(t))
		l.Control.Run(t, "promtool", "check", "rules", queries)

		l.Apply(t, bgpPeer)
		l.CLI(t, "drain", l.WaitHolder(t, addr).Name).OK(t) // Some series appear with the first move.
		// An agent without a kubeconfig reports on the API server's address even while nobody holds it.
		l.Client.Purelb.Env = []string{"KUBECONFIG=/run/none"}
		l.Client.Purelb.Start(t, "agent", "--control-plane-address", "192.168.1.10")
		used := regexp.MustCompile(`\b(purelb|process)_\w+`).FindAllString(l.Control.Run(t, "cat", alerts, queries), -1)
		lab.Eventually(t, "every metric to be served", func() error {
			var served string
			for _, n := range append(lab.Hosts(l.Nodes...), l.Client) {
				page, err := n.Purelb.Get("/metrics")
				if err != nil {
					return err
				}
				served += page
			}
			if missing := slices.DeleteFunc(slices.Clone(used), func(name string) bool {
				return strings.Contains(served, "\n"+name+" ") || strings.Contains(served, "\n"+name+"{")
			}); len(missing) > 0 {
				return fmt.Errorf("missing: %v", missing)
			}
			return nil
		})
	})

	t.Run("deleting its Secret revokes one node", func(t *testing.T) {
		l.Kubectl(t, "-n", lab.Namespace, "delete", "secret", "purelb-node-node-a")
		lab.Eventually(t, "a refusal", func() error { // The API server remembers a token for 10 s.
			if got := kubectl(t, l.Nodes[0], "get", "--raw", "/api/v1/nodes"); !strings.Contains(got.Stderr, "logged in") {
				return fmt.Errorf("%.200s", got)
			}
			return nil
		})
		kubectl(t, l.Nodes[1], "get", "nodes").OK(t)
	})
}

// dashboardAsRules wraps each of the dashboard's queries in a rule, so that promtool parses it.
func dashboardAsRules(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(lab.Root(t), "deploy/chart/files/dashboard.json"))
	if err != nil {
		t.Fatal(err)
	}
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal(data, &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard has %d panels: %v", len(dashboard.Panels), err)
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel%d_%d, expr: %q}\n", i, j, target.Expr)
		}
	}
	return rules
}
