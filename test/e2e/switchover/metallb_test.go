//go:build linux

package switchover

import (
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mdlayher/arp"

	"purelb/test/lab"
)

// startSpeakers answers ARP from user space as MetalLB does, with the addresses spread over the nodes.
func (c cluster) startSpeakers(t *testing.T) (stop func()) {
	addrs := slices.SortedFunc(maps.Values(c.held), netip.Addr.Compare)
	var sockets []*arp.Client
	for i, n := range c.Nodes {
		socket := n.DialARP(t)
		sockets = append(sockets, socket)
		go func() {
			for packet, _, err := socket.Read(); err == nil; packet, _, err = socket.Read() {
				if packet.Operation == arp.OperationRequest && slices.Index(addrs, packet.TargetIP)%len(c.Nodes) == i {
					_ = socket.Reply(packet, socket.HardwareAddr(), packet.TargetIP) // A lost reply shows as silence.
				}
			}
		}()
	}
	return func() {
		for _, socket := range sockets {
			_ = socket.Close()
		}
	}
}

func fromMetalLB(t *testing.T, c cluster) {
	const namespace, speakers = "metallb-system", "app: metallb, component: speaker"
	backup := filepath.Join(t.TempDir(), "backup.yaml")
	c.Apply(t, workload("Deployment", namespace, "controller", "app: metallb, component: controller", "{name: c, image: i}")+
		workload("DaemonSet", namespace, "speaker", speakers, "{name: c, image: i}")+`
{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: lan, namespace: metallb-system}, spec: {addresses: [192.168.1.230-192.168.1.239]}}
---
{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: lan, namespace: metallb-system}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: metallb-webhook-configuration},
 webhooks: [{name: pools.metallb.io, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: webhook, namespace: metallb-system}},
             rules: [{apiGroups: [metallb.io], apiVersions: [v1beta1], operations: [UPDATE], resources: [ipaddresspools]}]}]}`)
	c.Kubectl(t, "patch", "crd", "bgppeers.metallb.io", "--type=merge", "-p",
		`{"spec":{"conversion":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"service":{"name":"webhook","namespace":"metallb-system"}}}}}}`)
	c.runPods(t, namespace, speakers)
	for i := range 4 {
		c.addService(t, lab.Service{Name: fmt.Sprint("svc-", i)}, fmt.Sprint("192.168.1.", 239-i))
	}
	installed := func(t *testing.T) string {
		return c.Kubectl(t, "get", "-n", namespace, "deployment/controller", "daemonset/speaker", "crd/bgppeers.metallb.io",
			"validatingwebhookconfiguration/metallb-webhook-configuration", "-o", "jsonpath={..template} {..conversion} {..webhooks}")
	}
	before, stopSpeakers := installed(t), c.startSpeakers(t)

	c.underTraffic(t, "a switch that is interrupted keeps the speakers", func(t *testing.T) {
		r := c.CLI(t, "migrate", "--cluster", "--yes", "--node-subnet=192.168.1.0/24", "--backup", backup, "--wait=1ms")
		lab.WantText(t, r.Stderr, "the old agents were left", "--rollback "+backup)
	})
	c.underTraffic(t, "the switch", func(t *testing.T) {
		lab.WantText(t, c.migrate(t, namespace, backup, stopSpeakers), "Finish the migration", "Services with the addresses that they had: 4")
		c.waitGreen(t)
		lab.WantText(t, c.CLI(t, "migrate", "--cluster", "--yes", "--node-subnet=192.168.1.0/24").OK(t), "Nothing to migrate")
	})
	c.underTraffic(t, "the way back", func(step *testing.T) {
		c.StopAll(step)
		c.CLI(step, "migrate", "--rollback", backup, "--yes").OK(step)
		if after := installed(step); after != before {
			step.Errorf("MetalLB was\n%s\nand is\n%s", before, after)
		}
		c.startSpeakers(t)
		c.cleanUpNodes(step)
	})
}
