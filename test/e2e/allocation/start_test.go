//go:build linux

// Package allocation tests the controller through the real binary and a real API server.
package allocation

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/purelbv2"
	"purelb/internal/kinds"
	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestBareCluster(t *testing.T) {
	l := lab.New(t, lab.Options{Bare: true})

	t.Run("three start at once, and wait for the API server", func(t *testing.T) {
		l.StopAPI(t)
		for _, n := range l.Nodes {
			n.Purelb.Start(t, "all")
			n.Purelb.WaitLog(t, "cannot reach the API server")
			lab.Eventually(t, "/healthz", func() error { _, err := n.Purelb.Get("/healthz"); return err })
		}
		l.StartAPI(t)
		for _, n := range l.Nodes {
			n.Purelb.WaitReady(t)
			if got := strings.Count(n.Purelb.Log(), "cannot reach the API server"); got != 1 {
				t.Errorf("%s said %d times that the API server is away", n.Name, got)
			}
		}
		lab.Eventually(t, "the default LBNodeAgent to count three nodes", func() error {
			a, err := kinds.LBNodeAgents.In(l.Kube, lab.Namespace).Get(t.Context(), "default")
			if err == nil && (a.Status.ActiveLeases != 3 || !meta.IsStatusConditionTrue(a.Status.Conditions, "Ready")) {
				err = fmt.Errorf("status is %+v", a.Status)
			}
			return err
		})
	})

	t.Run("PureLB's examples apply unchanged", func(t *testing.T) {
		examples, err := os.ReadFile("testdata/examples.yaml")
		if err != nil {
			t.Fatal(err)
		}
		l.Apply(t, string(examples))
		waitReady(t, l, "default", metav1.ConditionTrue)
		waitReady(t, l, "routed", metav1.ConditionTrue)
		l.CreateService(t, lab.Service{Name: "web"})
		wantAddress(t, l, "web", "192.168.1.240")
		lab.Eventually(t, "the printer columns", func() error {
			if out := strings.Join(strings.Fields(l.Kubectl(t, "get", "sg", "-n", lab.Namespace, "default", "-o", "wide")), " "); !strings.Contains(out, "default True Local Cluster 1 0") {
				return errors.New(out)
			}
			return nil
		})
	})

	t.Run("the schema refuses what it can", func(t *testing.T) {
		for spec, want := range map[string]string{
			"{}":                                   "exactly one of local, remote, netbox, dhcp and nodeAddresses",
			"{local: {}, remote: {}}":              "exactly one of local, remote, netbox, dhcp and nodeAddresses",
			"{local: {}, enforceNamespaces: true}": "needs a list in namespaces",
		} {
			if r := l.TryApply(t, lab.Group(lab.Namespace, "refused", spec)); r.Code == 0 || !strings.Contains(r.Stderr, want) {
				t.Errorf("%s: %s", spec, r)
			}
		}
	})

	t.Run("mistakes in starting say what to change", func(t *testing.T) {
		for args, want := range map[string]string{
			"--kubeconfig=/no/such/file":              "--kubeconfig",
			"--lease-duration=5s --renew-deadline=7s": "must be shorter than --lease-duration",
			"--log-format=xml":                        "use auto, text or json",
			"--node-name=Not_A_Node":                  "kubectl get nodes",
			"--metrics-address=7472":                  "--metrics-address",
			"--no-such-flag":                          "controller --help",
		} {
			if r := l.CLI(t, append([]string{"controller"}, strings.Fields(args)...)...); r.Code != 1 || !strings.Contains(r.Stderr, want) {
				t.Errorf("%s: want %q in %s", args, want, r)
			}
		}
	})

	t.Run("a refused verb is named", func(t *testing.T) {
		kubeconfig, token := l.NewAccount(t, lab.Namespace, "nobody")
		l.Control.Purelb.Start(t, "controller", "--install-crds=false", "--kubeconfig", kubeconfig)
		l.Control.Purelb.WaitLog(t, `list, watch\" on servicegroups.purelb.io`)
		if strings.Contains(l.Control.Purelb.Log(), token) {
			t.Error("the token is in the log")
		}
	})
}

func lanGroup(name, pool string) string {
	return lab.Group(lab.Namespace, name, fmt.Sprintf("{local: {v4pool: {pool: %q, subnet: 192.168.1.0/24}}}", pool))
}

// waitReady waits until a group, "name" or "namespace/name", has a current Ready condition with these words.
func waitReady(t *testing.T, l *lab.Lab, key string, want metav1.ConditionStatus, words ...string) *purelbv2.ServiceGroup {
	t.Helper()
	return l.WaitGroupCondition(t, key, "Ready="+string(want), func(c *metav1.Condition) bool { return c.Status == want }, words...)
}

func wantAddress(t *testing.T, l *lab.Lab, service, want string) {
	t.Helper()
	lab.Eventually(t, service+" to have "+want, func() error {
		if got := fmt.Sprint(lab.Addresses(l.Service(t, service))); got != "["+want+"]" {
			return fmt.Errorf("it has %s", got)
		}
		return nil
	})
}
