//go:build linux

package switchover

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
	"purelb/test/lab"
)

const kubeVIPPools = "{apiVersion: v1, kind: ConfigMap, metadata: {name: kubevip, namespace: kube-system}, data: {range-global: 192.168.1.200-192.168.1.219}}\n---\n"

// besideKubeVIP switches from a kube-vip that holds the control plane's address too.
func besideKubeVIP(t *testing.T, c cluster) {
	backup := filepath.Join(t.TempDir(), "backup.yaml")
	migrate := func(flags ...string) lab.Result {
		return c.CLI(t, append([]string{"migrate", "--cluster", "--yes", "--node-subnet=192.168.1.0/24", "--backup", backup}, flags...)...)
	}
	setEnv := func(env string) { c.Kubectl(t, "-n", "kube-system", "set", "env", "daemonset/kube-vip-ds", env) }
	c.Apply(t, kubeVIPPools+workload("DaemonSet", "kube-system", "kube-vip-ds", "app: kube-vip",
		`{name: kube-vip, image: i, args: [manager, --controlplane], env: [{name: svc_enable, value: "true"}, {name: lb_class_only, value: "true"}]}`))
	c.addService(t, lab.Service{Name: "far", Annotations: map[string]string{"kube-vip.io/loadbalancerIPs": "10.9.9.9"}}, "10.9.9.9")
	defer c.reset(t)
	lab.WantText(t, migrate("--image=localhost/purelb:1").Stderr, "--image would serve the Services without a class")
	setEnv("lb_class_only-")

	c.StartAll(t, "all")
	lab.Eventually(t, "the switch to stop at an address that no agent can announce", func() error {
		if r := migrate("--wait=200ms"); !strings.Contains(r.Stderr, "has no node in the subnet of 10.9.9.9, the address of Service default/far") {
			return fmt.Errorf("%s", r)
		}
		return nil
	})
	c.DeleteService(t, "far")
	lab.WantText(t, migrate().OK(t), "One step is left", "`kubectl -n kube-system set env daemonset/kube-vip-ds svc_enable=false`")
	setEnv("svc_enable=false")

	lab.WantText(t, c.CLI(t, "migrate", "--rollback", backup, "--yes").Stderr, "so nothing would", "svc_enable=true")
	setEnv("svc_enable=true")
	c.StopAll(t)
	c.CLI(t, "migrate", "--rollback", backup, "--yes").OK(t)
	c.cleanUpNodes(t)
}

func fromKubeVIP(t *testing.T, c cluster) {
	const namespace = "kube-system"
	a, b, backup := c.Nodes[0], c.Nodes[1], filepath.Join(t.TempDir(), "backup.yaml")
	c.Apply(t, workload("StatefulSet", namespace, "kube-vip-cloud-provider", "app: provider", "{name: c, image: example.com/kube-vip-cloud-provider:1}")+
		workload("DaemonSet", namespace, "kube-vip-ds", "app: kube-vip", `{name: kube-vip, image: i, env: [{name: svc_enable, value: "true"}, {name: vip_arp, value: "true"}]}`)+
		kubeVIPPools+
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: kubevip, namespace: default}, data: {range-global: not kube-vip's}}")
	c.runPods(t, namespace, "app: kube-vip")
	for name, address := range map[string]string{"pooled": "192.168.1.207", "classy": "192.168.1.203", "outside": "192.168.1.77"} {
		s := lab.Service{Name: name, Annotations: map[string]string{"kube-vip.io/loadbalancerIPs": address, marks.AnnotationKubeVIPHost: a.Name}}
		if name == "classy" {
			s.Edit = func(svc *corev1.Service) { svc.Spec.LoadBalancerClass = new(marks.KubeVIPClass) }
		}
		c.addService(t, s, address)
	}
	startKubeVIP := func(t *testing.T) {
		for _, addr := range c.held {
			a.IP(t, fmt.Sprintf("addr replace %s/32 dev eth0 valid_lft forever preferred_lft 0", addr))
		}
	}
	startKubeVIP(t)
	t.Cleanup(func() {
		for _, addr := range c.held {
			a.Exec(t, lab.Command{Args: []string{"ip", "addr", "del", addr.String() + "/32", "dev", "eth0"}})
		}
	})
	defer c.reset(t)

	c.underTraffic(t, "the switch", func(t *testing.T) {
		log := c.migrate(t, namespace, backup, func() {
			// kube-vip has written its addresses again since they were adopted. One goes as at a clean stop, and the others stay as after a kill.
			startKubeVIP(t)
			a.IP(t, "addr del 192.168.1.203/32 dev eth0")
			c.setStatus(t, "classy")
		}, "--kube-vip")
		lab.WantText(t, log, "start `purelb all --kube-vip`", "ServiceGroup purelb-system/named-addresses")
		c.waitGreen(t)
	})
	t.Run("the addresses are adopted, so a drain leaves one node answering", func(t *testing.T) {
		lab.WantText(t, c.CLI(t, "pools").OK(t), "192.168.1.200-192.168.1.219")
		lab.WantText(t, c.CLI(t, "drain", a.Name).OK(t), "(default/outside) moved to node-b", "(default/pooled) moved to node-b")
		for _, addr := range c.held {
			c.WaitHolder(t, addr, a)
		}
		c.CLI(t, "undrain", a.Name).OK(t)
	})
	t.Run("an address that kube-vip moved after the agents started is adopted too", func(t *testing.T) {
		c.Kubectl(t, "annotate", "service", "pooled", "--overwrite", marks.AnnotationKubeVIPHost+"="+b.Name)
		a.IP(t, "addr add 192.168.1.207/32 dev eth0 preferred_lft 0")
		c.Kubectl(t, "annotate", "service", "pooled", "--overwrite", marks.AnnotationKubeVIPHost+"="+a.Name)
		c.CLI(t, "drain", a.Name).OK(t)
		c.WaitHolder(t, c.held["pooled"], a)
		c.CLI(t, "undrain", a.Name).OK(t)
	})
	t.Run("doctor finds other leftovers", func(t *testing.T) {
		a.IP(t, "addr add 192.168.1.219/32 dev eth0", "addr add 192.168.1.66/32 dev eth0 preferred_lft 0")
		lab.WantText(t, c.doctor(t, a).Stdout, `192.168.1.219, of pool "default"`, "192.168.1.66 on eth0 has the form of kube-vip's", "ip address del 192.168.1.66/32 dev eth0")
		a.IP(t, "addr del 192.168.1.219/32 dev eth0", "addr del 192.168.1.66/32 dev eth0")
	})
	c.CreateService(t, lab.Service{Name: "later"})
	c.held["later"] = c.WaitAddresses(t, "later", 1)[0]
	c.underTraffic(t, "the way back", func(t *testing.T) {
		c.StopAll(t)
		c.CLI(t, "migrate", "--rollback", backup, "--yes").OK(t)
		c.Kubectl(t, "get", "-n", namespace, "statefulset/kube-vip-cloud-provider", "daemonset/kube-vip-ds")
		for name, addr := range c.held { // The provider gives a new address to a Service that names none.
			if named := c.Service(t, name).Annotations["kube-vip.io/loadbalancerIPs"]; named != addr.String() {
				t.Errorf("%s has %s, and names %q", name, addr, named)
			}
		}
		if leases := c.Kubectl(t, "get", "leases", "-n", lab.Namespace, "-o", "name"); strings.Contains(leases, "purelb-node") {
			t.Errorf("another switch would take these for running agents: %s", leases)
		}
		startKubeVIP(t)
		c.cleanUpNodes(t)
		c.Client.IP(t, "neigh flush all") // kube-vip announces its addresses, and the simulation does not.
		for _, addr := range c.held {
			c.WaitHolder(t, addr, b)
		}
	})
}
