//go:build linux

// Package metallb tests MetalLB's objects, the takeover of its clusters and MetalLBConfig through the
// real binary. MetalLB itself does not run here: its leavings are made by hand.
package metallb

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	mlb "purelb/crds/metallbv1beta1"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "bird") }

const namespace = "metallb-system"

// object returns one YAML document. kind may start with an API version, as in "v1beta2 BGPPeer".
func object(kind, name, spec string) string {
	version := mlb.Version
	if v, k, ok := strings.Cut(kind, " "); ok {
		version, kind = v, k
	}
	if spec != "" {
		spec = "spec: {" + spec + "}\n"
	}
	return fmt.Sprintf("apiVersion: metallb.io/%s\nkind: %s\nmetadata: {name: %s, namespace: %s}\n%s---\n", version, kind, name, namespace, spec)
}

func inPool(name, pool string) lab.Service {
	return lab.Service{Name: name, Annotations: map[string]string{"metallb.io/address-pool": pool}}
}

func addrs(texts ...string) (all []netip.Addr) {
	for _, text := range texts {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

// leftByMetalLB makes a Service that already has addresses, written as MetalLB writes them.
func leftByMetalLB(t *testing.T, l *lab.Lab, s lab.Service, addresses ...string) {
	t.Helper()
	svc := l.CreateService(t, s)
	for _, ip := range addresses {
		svc.Status.LoadBalancer.Ingress = append(svc.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: ip})
	}
	_, err := kube.Services.In(l.Kube, svc.Namespace).UpdateStatus(t.Context(), svc)
	lab.Must(t, err)
}

func waitPool(t *testing.T, c *lab.Cluster, name, what string, ok func(*mlb.IPAddressPool) bool) {
	t.Helper()
	lab.Eventually(t, "pool "+name+" "+what, func() error {
		pool, err := kinds.IPAddressPools.In(c.Kube, namespace).Get(t.Context(), name)
		if err == nil && !ok(pool) {
			err = fmt.Errorf("it has annotations %v, spec %+v and status %+v", pool.Annotations, pool.Spec, pool.Status)
		}
		return err
	})
}
