//go:build linux

// Package switchover tests the switches from ServiceLB, kube-vip and MetalLB, and each way back, under client
// traffic. None of them runs here. The tests simulate their objects, their pods and what they do on the wire.
package switchover

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

type cluster struct {
	*lab.Lab
	// held is the address of each Service that the old load balancer served.
	held map[string]netip.Addr
}

func TestSwitches(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 2, KubeProxy: true, Enable: []string{"metallb"}})
	for _, from := range []struct {
		name string
		run  func(*testing.T, cluster)
	}{{"ServiceLB", fromServiceLB}, {"a kube-vip that must stay", besideKubeVIP}, {"kube-vip", fromKubeVIP}, {"MetalLB", fromMetalLB}} {
		t.Run(from.name, func(t *testing.T) { from.run(t, cluster{l, map[string]netip.Addr{}}) })
	}
}

func (c cluster) addService(t *testing.T, s lab.Service, address string) {
	t.Helper()
	c.CreateService(t, s)
	c.held[s.Name] = netip.MustParseAddr(address)
	c.setStatus(t, s.Name, c.held[s.Name])
}

// setStatus writes a Service's addresses as the old load balancer does.
func (c cluster) setStatus(t *testing.T, name string, addrs ...netip.Addr) {
	t.Helper()
	ingress := base.Map(addrs, func(addr netip.Addr) corev1.LoadBalancerIngress { return corev1.LoadBalancerIngress{IP: addr.String()} })
	patch := map[string]map[string]map[string][]corev1.LoadBalancerIngress{"status": {"loadBalancer": {"ingress": ingress}}}
	_, err := kube.Services.In(c.Kube, "default").PatchStatus(t.Context(), name, patch)
	lab.Must(t, err)
}

// runPods gives a DaemonSet a running pod on each node.
func (c cluster) runPods(t *testing.T, namespace, label string) {
	t.Helper()
	c.Apply(t, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: old, namespace: "+namespace+"}}")
	for _, n := range c.Nodes {
		c.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, labels: {%s}},"+
			" spec: {nodeName: %[1]s, serviceAccountName: old, containers: [{name: c, image: old}]}}", n.Name, namespace, label))
		c.Kubectl(t, "patch", "pod", n.Name, "-n", namespace, "--subresource=status", "--type=merge", "-p", `{"status":{"phase":"Running"}}`)
	}
}

// migrate runs the switch. It starts purelb when the command waits for it, and calls
// stopOld and deletes the old pods, as the kubelets would, when the command deletes their DaemonSet.
func (c cluster) migrate(t *testing.T, namespace, backup string, stopOld func(), flags ...string) (log string) {
	t.Helper()
	args := []string{"purelb", "migrate", "--cluster", "--yes", "--node-subnet=192.168.1.0/24", "--backup", backup}
	p := c.Control.Spawn(t, lab.Command{Args: args, Env: []string{"KUBECONFIG=" + c.Kubeconfig}})
	p.WaitLog(t, "waiting for purelb to start on")
	if left := c.Kubectl(t, "get", "deployments,statefulsets,daemonsets", "-n", namespace, "-o", "name"); !strings.HasPrefix(left, "daemonset") {
		t.Errorf("before purelb starts, only the old agents should run, but there is: %s", left)
	}
	c.StartAll(t, append([]string{"all"}, flags...)...)
	p.WaitLog(t, "] Delete DaemonSet")
	stopOld()
	c.Kubectl(t, "delete", "pods", "--all", "-n", namespace, "--force")
	if code := p.Wait(t); code != 0 {
		t.Fatalf("status %d: %s", code, p.Log())
	}
	return p.Log()
}

// underTraffic runs a step that must renumber nothing, and leave no address unanswered for long.
func (c cluster) underTraffic(t *testing.T, name string, step func(*testing.T)) {
	t.Helper()
	lab.Step(t, name, func(t *testing.T) {
		services := map[string][]netip.Addr{}
		for name, addr := range c.held {
			services[name] = []netip.Addr{addr}
		}
		c.Undisturbed(t, services, func() { step(t) })
	})
}

// reset removes what one switch leaves in the API server, for the next.
func (c cluster) reset(t *testing.T) {
	t.Helper()
	c.Kubectl(t, "delete", "services", "--field-selector=spec.type=LoadBalancer")
	c.Kubectl(t, "delete", "deployments,statefulsets,daemonsets,pods", "--all", "--force", "-n", "kube-system")
	c.Kubectl(t, "delete", "configmaps", "-A", "--field-selector=metadata.name=kubevip")
	c.Kubectl(t, "delete", "servicegroups,leases", "--all", "-n", lab.Namespace)
}

func (c cluster) cleanUpNodes(t *testing.T) {
	t.Helper()
	for _, n := range c.Nodes {
		n.Run(t, "purelb", "cleanup")
	}
}

func (c cluster) doctor(t *testing.T, n *lab.Node) lab.Result {
	t.Helper()
	return n.Exec(t, lab.Command{Args: []string{"purelb", "doctor"}, Env: []string{"KUBECONFIG=" + c.Kubeconfig}})
}

func (c cluster) waitGreen(t *testing.T) {
	t.Helper()
	lab.Eventually(t, "status to pass", func() error {
		if r := c.CLI(t, "status"); r.Code != 0 {
			return fmt.Errorf("%s", r)
		}
		return nil
	})
	c.doctor(t, c.Nodes[0]).OK(t)
}

func workload(kind, namespace, name, label, container string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: %s, namespace: %s, labels: {%s}},"+
		" spec: {selector: {matchLabels: {%[4]s}}, template: {metadata: {labels: {%[4]s}}, spec: {containers: [%s]}}}}\n---\n", kind, name, namespace, label, container)
}
