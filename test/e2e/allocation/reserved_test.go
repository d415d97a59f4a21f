//go:build linux

package allocation

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/model/marks"
	"purelb/test/lab"
)

// TestOthersAddresses runs whole daemons, since the agents find out much of what is someone else's.
func TestOthersAddresses(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Nodes: 2})
	for _, step := range []struct {
		name string
		run  func(*testing.T, *lab.Lab)
	}{
		{"a new install does not know the gateway yet", gatewayAtInstall},
		{"the gateway and the API server", gatewayAndAPIServer},
		{"a BGP peer", bgpPeer},
		{"a foreign host", foreignHost},
		{"externalIPs", externalIPs},
		{"a pool of a node's address", poolOfANode},
		{"two Services exchange addresses", exchange},
		{"no annotation widens a route", routeLength},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(t, l) })
	}
}

func TestAFirstControllerWaitsForAnAgent(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Nodes: 1})
	l.Apply(t, lab.Group(lab.Namespace, "default", "{local: {v4pools: [{pool: 192.168.1.1, subnet: 192.168.1.0/24}, {pool: 192.168.1.70, subnet: 192.168.1.0/24}]}}"))
	l.CreateService(t, lab.Service{Name: "waiting"})
	l.Control.Purelb.Start(t, "controller")
	l.Control.Purelb.WaitReady(t)
	l.Nodes[0].Purelb.Start(t, "agent")
	l.WaitEvent(t, "waiting", "AddressAssigned", "192.168.1.70")
	if log := l.Control.Purelb.Log(); strings.Contains(log, "AddressTaken") {
		t.Errorf("the Service had the gateway's address first:\n%s", log)
	}
}

func setStatus(t *testing.T, l *lab.Lab, name string, addrs ...string) {
	t.Helper()
	ingress := ""
	for _, addr := range addrs {
		ingress += fmt.Sprintf("{ip: %s},", addr)
	}
	l.Kubectl(t, "patch", "service", name, "--subresource=status", "--type=merge", "-p", "status: {loadBalancer: {ingress: ["+ingress+"]}}")
}

func gatewayAtInstall(t *testing.T, l *lab.Lab) {
	l.Apply(t, lab.Group(lab.Namespace, "first", "{local: {v4pools: [{pool: 192.168.1.1, subnet: 192.168.1.0/24}, {pool: 192.168.1.70, subnet: 192.168.1.0/24}]}}"))
	l.CreateService(t, lab.Annotated("waiting", "service-group", "first"))
	daemon := l.Nodes[0].Purelb
	daemon.Start(t, "all")
	defer daemon.Stop(t)
	l.WaitEvent(t, "waiting", "AddressAssigned", "192.168.1.70")
	if log := daemon.Log(); strings.Contains(log, "AddressTaken") {
		t.Errorf("the Service had the gateway's address first:\n%s", log)
	}
	l.DeleteService(t, "waiting")
	l.Kubectl(t, "delete", "sg", "-n", lab.Namespace, "first")
}

// In the lab, .1 is the gateway, and .2 is the API server.
func gatewayAndAPIServer(t *testing.T, l *lab.Lab) {
	l.Apply(t, lab.Group(lab.Namespace, "low", "{local: {v4pools: [{pool: 192.168.1.1-192.168.1.2, subnet: 192.168.1.0/24}, {pool: 192.168.1.5-192.168.1.7, subnet: 192.168.1.0/24}]}}"))
	for name, addr := range map[string]string{"had-gateway": "192.168.1.1", "had-api": "192.168.1.2"} {
		l.CreateService(t, lab.Annotated(name, "service-group", "low", "allocated-by", "PureLB"))
		setStatus(t, l, name, addr)
	}

	// Without a controller the Services keep what they had, and no agent may take it while its owner is silent.
	gateway := netip.MustParseAddr("192.168.1.1")
	l.Router.Sysctl(t, "net/ipv4/conf/all/arp_ignore", "8")
	l.StartAll(t, "agent")
	l.WaitEvent(t, "had-gateway", "AddressConflict", "gateway")
	l.WaitEvent(t, "had-api", "AddressConflict", "API server")
	lab.Consistently(t, 3*time.Second, "no node to take the gateway's address", func() error {
		if l.Nodes[0].Has(t, gateway) || l.Nodes[1].Has(t, gateway) {
			return errors.New("one has")
		}
		return nil
	})
	l.Router.Sysctl(t, "net/ipv4/conf/all/arp_ignore", "0")

	for _, n := range l.Nodes {
		n.Purelb.Restart(t, "all")
	}
	l.WaitEvent(t, "had-gateway", "AddressTaken", "192.168.1.1 is the nodes' gateway")
	l.WaitEvent(t, "had-api", "AddressTaken", "192.168.1.2 is the API server's address")
	l.WaitHolder(t, netip.MustParseAddr("192.168.1.5"))
	l.WaitHolder(t, netip.MustParseAddr("192.168.1.6"))
	l.CreateService(t, lab.Annotated("after", "service-group", "low"))
	wantAddress(t, l, "after", "192.168.1.7")
	l.CreateService(t, lab.Annotated("wants-gateway", "addresses", "192.168.1.1"))
	l.WaitEvent(t, "wants-gateway", "AllocationFailed", "gateway")
}

func bgpPeer(t *testing.T, l *lab.Lab) {
	l.Apply(t, `{apiVersion: bgp.purelb.io/v1, kind: BGPConfiguration, metadata: {namespace: purelb-system, name: default},
  spec: {global: {asn: 65000}, neighbors: [{config: {neighborAddress: 192.168.1.30, peerAsn: 65001}}]}}`)
	l.Apply(t, lanGroup("peered", "192.168.1.30-192.168.1.31"))
	l.CreateService(t, lab.Annotated("beside-peer", "service-group", "peered"))
	wantAddress(t, l, "beside-peer", "192.168.1.31")
	l.Kubectl(t, "delete", "configs.bgp.purelb.io", "-n", lab.Namespace, "default")
}

func foreignHost(t *testing.T, l *lab.Lab) {
	l.LAN.AddHost(t, "printer", 40)
	l.Apply(t, lanGroup("printed", "192.168.1.40-192.168.1.41"))
	l.CreateService(t, lab.Annotated("unlucky", "service-group", "printed"))
	l.WaitEvent(t, "unlucky", "AddressTaken", "192.168.1.40 is in use by the host with MAC")
	wantAddress(t, l, "unlucky", "192.168.1.41")
	l.WaitHolder(t, netip.MustParseAddr("192.168.1.41"))
	l.CreateService(t, lab.Annotated("too-late", "service-group", "printed"))
	l.WaitEvent(t, "too-late", "AllocationFailed", "exhausted")
}

func externalIPs(t *testing.T, l *lab.Lab) {
	l.CreateService(t, lab.Service{Name: "by-hand", NoEndpoints: true, Edit: func(s *corev1.Service) {
		s.Spec.Type, s.Spec.ExternalIPs = corev1.ServiceTypeClusterIP, []string{"192.168.1.50"}
	}})
	l.Apply(t, lanGroup("external", "192.168.1.50-192.168.1.51"))
	l.CreateService(t, lab.Annotated("beside-external", "service-group", "external"))
	wantAddress(t, l, "beside-external", "192.168.1.51")
	l.CreateService(t, lab.Annotated("wants-external", "addresses", "192.168.1.50"))
	l.WaitEvent(t, "wants-external", "AllocationFailed", "spec.externalIPs of Service default/by-hand")
	l.DeleteService(t, "by-hand")
	wantAddress(t, l, "wants-external", "192.168.1.50")
}

func poolOfANode(t *testing.T, l *lab.Lab) {
	const cause = "192.168.1.11 is the own address of node node-a"
	l.Apply(t, lanGroup("own", "192.168.1.11"))
	l.CreateService(t, lab.Annotated("on-node", "service-group", "own"))
	l.WaitEvent(t, "on-node", "AllocationFailed", cause)
	waitReady(t, l, "own", metav1.ConditionFalse, cause)
	r := l.CLI(t, "validate")
	if lab.WantText(t, r.Stdout, "FAIL", cause); r.Code == 0 {
		t.Errorf("validate passes: %s", r)
	}
}

func exchange(t *testing.T, l *lab.Lab) {
	l.Apply(t, lanGroup("pair", "192.168.1.60-192.168.1.61"))
	l.CreateExpecting(t, lab.Annotated("blue", "addresses", "192.168.1.60"), "192.168.1.60")
	l.CreateExpecting(t, lab.Annotated("green", "addresses", "192.168.1.61"), "192.168.1.61")
	l.CreateService(t, lab.Annotated("bystander", "service-group", "pair"))
	l.Kubectl(t, "annotate", "--overwrite", "service", "blue", marks.AnnotationAddresses+"=192.168.1.61")
	l.WaitEvent(t, "blue", "AllocationFailed", "default/green")
	l.Kubectl(t, "annotate", "--overwrite", "service", "green", marks.AnnotationAddresses+"=192.168.1.60")
	wantAddress(t, l, "blue", "192.168.1.61")
	wantAddress(t, l, "green", "192.168.1.60")
	wantAddress(t, l, "bystander", "")
}

func routeLength(t *testing.T, l *lab.Lab) {
	l.Apply(t, lab.Group(lab.Namespace, "routed", "{remote: {v4pool: {pool: 10.9.0.1, subnet: 10.9.0.0/24}}}"))
	addr := l.CreateExpecting(t, lab.Annotated("orphan", "service-group", "routed"), "10.9.0.1")[0]
	l.Kubectl(t, "delete", "sg", "-n", lab.Namespace, "routed")
	l.WaitEvent(t, "orphan", "AddressOutsidePool")
	l.StopAll(t)
	const forged = `{"v":1,"addresses":["10.9.0.1"],"request":"pool=routed","routes":["10.9.0.1/8"]}`
	l.Kubectl(t, "annotate", "--overwrite", "service", "orphan", marks.AnnotationAllocation+"="+forged)
	l.Nodes[0].IP(t, "address flush dev kube-lb0")
	l.Nodes[0].Purelb.Start(t, "agent")
	wantRoute := func() error {
		if out := l.Nodes[0].IP(t, "address show dev kube-lb0"); !strings.Contains(out, addr.String()+"/24") {
			return errors.New(out)
		}
		return nil
	}
	lab.Eventually(t, "an agent without a controller to keep the route's length", wantRoute)

	l.Nodes[1].Purelb.Start(t, "all")
	lab.Eventually(t, "the controller to correct the annotation", func() error {
		if got := l.Service(t, "orphan").Annotations[marks.AnnotationAllocation]; !strings.Contains(got, "10.9.0.1/24") {
			return errors.New(got)
		}
		return wantRoute()
	})
}
