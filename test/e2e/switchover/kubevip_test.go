//go:build linux

package switchover

import (
	"fmt"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
	"purelb/test/lab"
)

func fromKubeVIP(t *testing.T, c cluster) {
	const namespace = "kube-system"
	a, b, backup := c.Nodes[0], c.Nodes[1], filepath.Join(t.TempDir(), "backup.yaml")
	c.Apply(t, workload("Deployment", namespace, "kube-vip-cloud-provider", "app: provider", "{name: c, image: example.com/kube-vip-cloud-provider:1}")+
		workload("DaemonSet", namespace, "kube-vip-ds", "app: kube-vip", `{name: kube-vip, image: i, env: [{name: svc_enable, value: "true"}, {name: vip_arp, value: "true"}]}`)+
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: kubevip, namespace: kube-system}, data: {range-global: 192.168.1.200-192.168.1.219}}")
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
		for name, addr := range c.held {
			c.DeleteService(t, name)
			a.Exec(t, lab.Command{Args: []string{"ip", "addr", "del", addr.String() + "/32", "dev", "eth0"}})
		}
		c.Kubectl(t, "delete", "deployments,daemonsets", "--all", "-n", namespace)
		c.Kubectl(t, "delete", "leases", "--all", "-n", lab.Namespace) // The next switch would take them for running agents.
	})

	c.underTraffic(t, "the switch", func(t *testing.T) {
		// One address goes as at a clean stop, and the others stay as after a kill.
		log := c.migrate(t, namespace, backup, func() { a.IP(t, "addr del 192.168.1.203/32 dev eth0") }, "--kube-vip")
		lab.WantText(t, log, "start `purelb all --kube-vip`", "ServiceGroup purelb-system/named-addresses")
		c.waitGreen(t)
	})
	t.Run("the addresses are adopted, so a drain leaves one node answering", func(t *testing.T) {
		lab.WantText(t, c.CLI(t, "pools").OK(t), "192.168.1.200-192.168.1.219")
		lab.WantText(t, c.CLI(t, "drain", a.Name).OK(t), "3 local address(es) to move")
		for _, addr := range c.held {
			c.WaitHolder(t, addr, a)
		}
		c.CLI(t, "undrain", a.Name).OK(t)
	})
	t.Run("doctor finds other leftovers", func(t *testing.T) {
		a.IP(t, "addr add 192.168.1.219/32 dev eth0", "addr add 192.168.1.66/32 dev eth0 preferred_lft 0")
		lab.WantText(t, c.doctor(t, a).Stdout, `192.168.1.219, of pool "default"`, "192.168.1.66 on eth0 has the form of kube-vip's", "ip address del 192.168.1.66/32 dev eth0")
		a.IP(t, "addr del 192.168.1.219/32 dev eth0", "addr del 192.168.1.66/32 dev eth0")
	})
	c.underTraffic(t, "the way back", func(t *testing.T) {
		c.stopPurelb(t)
		c.CLI(t, "migrate", "--rollback", backup, "--yes").OK(t)
		c.Kubectl(t, "get", "-n", namespace, "deployment/kube-vip-cloud-provider", "daemonset/kube-vip-ds")
		startKubeVIP(t)
		a.Run(t, "purelb", "cleanup")
		b.Run(t, "purelb", "cleanup")
		c.Client.IP(t, "neigh flush all") // kube-vip announces its addresses, and the simulation does not.
		for _, addr := range c.held {
			c.WaitHolder(t, addr, b)
		}
	})
}
