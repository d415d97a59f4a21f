package placement

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
)

func TestWhichPortsAreWithheldOnTheNodes(t *testing.T) {
	const node = "192.0.2.1"
	// onNodes has been granted one TCP port, and has since been given others.
	onNodes := func(granted uint16, protocol corev1.Protocol, added ...int32) *corev1.Service {
		svc := balancer(node, int32(granted))
		grant := &marks.NodeGrant{Pool: "default", Ports: []marks.HostPort{{Protocol: corev1.ProtocolTCP, Number: granted}}}
		svc.Annotations, svc.Status.Conditions = nil, *marks.WithNodeGrant(nil, grant, time.Now())
		for _, port := range added {
			svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Protocol: protocol, Port: port})
		}
		return svc
	}
	edited, borrower := onNodes(80, corev1.ProtocolTCP, 22, 8443), balancer("192.0.2.10", 8443)
	borrower.Spec.ExternalIPs = []string{node}
	table := emptyTable()
	for _, step := range []struct {
		name, key string
		svc       *corev1.Service
		want      string
	}{
		{"a port that the pool allows", "web", onNodes(22, ""), "[]"},
		{"new TCP ports", "web", edited, "[{TCP 22 0} {TCP 8443 0}]"},
		{"another Service's grant", "other", onNodes(8443, ""), "[{TCP 22 0}]"},
		{"another Service's external IP", "other", borrower, "[{TCP 22 0}]"},
		{"the same port on another address", "other", balancer("192.0.2.10", 8443), "[{TCP 22 0} {TCP 8443 0}]"},
		{"new UDP ports", "web", onNodes(80, corev1.ProtocolUDP, 514, 8472), "[{UDP 8472 0}]"},
		{"the Service is gone", "web", nil, "[]"},
	} {
		table.SetService(step.key, step.svc)
		if got := fmt.Sprint(table.Ungranted()[netip.MustParseAddr(node)]); got != step.want {
			t.Errorf("%s: got %s, want %s", step.name, got, step.want)
		}
	}
}
