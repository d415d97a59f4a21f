//go:build linux

package allocation

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
	"purelb/test/lab"
)

// TestTakeover starts from the objects that k3s's ServiceLB and kube-vip leave behind.
func TestTakeover(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Nodes: 2})
	l.Apply(t, lanGroup("default", "192.168.1.128-192.168.1.139")+"\n---\n"+lanGroup("kube-vip", "192.168.1.200-192.168.1.219"))
	serviceLB, kubeVIP := leaveServiceLB(t, l), leaveKubeVIP(t, l)
	l.StartAll(t, "all", "--kube-vip")
	t.Run("from ServiceLB", serviceLB)
	t.Run("from kube-vip", kubeVIP)
	t.Run("re-evaluate in a manifest", func(t *testing.T) { reevaluateInManifest(t, l) })
}

func withCloudFinalizer(s lab.Service) lab.Service {
	edit := s.Edit
	s.Edit = func(svc *corev1.Service) {
		svc.Finalizers = []string{marks.CloudFinalizer}
		if edit != nil {
			edit(svc)
		}
	}
	return s
}

func workload(kind, name, labels string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: kube-system, name: %s, labels: {%s}},
  spec: {selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}}, spec: {containers: [{name: x, image: x}]}}}}`, kind, name, labels)
}

// wantFinalizerKept deletes Services, and checks that they stay.
func wantFinalizerKept(t *testing.T, l *lab.Lab, names ...string) {
	t.Helper()
	for _, name := range names {
		l.DeleteService(t, name)
	}
	lab.Consistently(t, time.Second, "the finalizers to stay", func() error {
		for _, name := range names {
			if !slices.Contains(l.Service(t, name).Finalizers, marks.CloudFinalizer) {
				return errors.New(name + " has lost it")
			}
		}
		return nil
	})
}

func leaveServiceLB(t *testing.T, l *lab.Lab) func(*testing.T) {
	nodes := []string{l.Nodes[0].IPv4.String(), l.Nodes[1].IPv4.String()}
	for _, s := range []lab.Service{lab.Annotated("left"), lab.Annotated("asking", "addresses", "192.168.1.135"), lab.Annotated("stuck")} {
		l.CreateService(t, withCloudFinalizer(s))
		setStatus(t, l, s.Name, nodes...)
	}
	l.Apply(t, workload("DaemonSet", "svclb-asking", "svccontroller.k3s.cattle.io/svcnamespace: default, svccontroller.k3s.cattle.io/svcname: asking"))
	l.CreateService(t, withCloudFinalizer(lab.Annotated("was-cloud", "re-evaluate", "true", "addresses", "192.168.1.136")))
	setStatus(t, l, "was-cloud", "198.51.100.1")

	return func(t *testing.T) {
		l.WaitEvent(t, "left", "ForeignController")
		wantAddress(t, l, "was-cloud", "192.168.1.136")
		wantFinalizerKept(t, l, "stuck")
		if got := lab.Addresses(l.Service(t, "left")); len(got) != 2 {
			t.Errorf("while ServiceLB runs, its Service has %v", got)
		}

		l.Kubectl(t, "-n", "kube-system", "delete", "daemonset", "svclb-asking")
		wantAddress(t, l, "left", "192.168.1.128")
		wantAddress(t, l, "asking", "192.168.1.135")
		l.WaitHolder(t, netip.MustParseAddr("192.168.1.128"))
		l.WaitDeleted(t, "stuck")
		l.DeleteService(t, "left")
		l.WaitDeleted(t, "left")
		wantFinalizerKept(t, l, "was-cloud")
	}
}

func leaveKubeVIP(t *testing.T, l *lab.Lab) func(*testing.T) {
	service := func(name, addr string, port int32, more ...string) lab.Service {
		s := lab.Service{Name: name, NoEndpoints: true, Annotations: map[string]string{"kube-vip.io/loadbalancerIPs": addr}}
		for pair := range slices.Chunk(more, 2) {
			s.Annotations["kube-vip.io/"+pair[0]] = pair[1]
		}
		s.Edit = func(svc *corev1.Service) {
			svc.Labels, svc.Spec.Ports = map[string]string{"implementation": "kube-vip"}, []corev1.ServicePort{{Port: port}}
			if name == "classed" {
				svc.Spec.LoadBalancerClass = new("kube-vip.io/kube-vip-class")
			}
		}
		return s
	}
	// A killed kube-vip leaves the status, and one that stops cleanly clears it.
	for _, s := range []lab.Service{
		service("http", "192.168.1.205", 80), service("https", "192.168.1.205", 443), service("cleared", "192.168.1.205", 53),
		service("classed", "192.168.1.206", 80), service("egress", "192.168.1.207", 80, "egress", "true"),
		service("ignored", "192.168.1.208", 80, "ignore", "true"), service("dhcp", "0.0.0.0", 80),
	} {
		l.CreateService(t, withCloudFinalizer(s))
	}
	setStatus(t, l, "http", "192.168.1.205")
	setStatus(t, l, "https", "192.168.1.205")

	return func(t *testing.T) {
		l.Apply(t, workload("Deployment", "kube-vip-cloud-provider", ""))
		for name, addr := range map[string]string{"http": "205", "https": "205", "cleared": "205", "classed": "206", "egress": "207"} {
			wantAddress(t, l, name, "192.168.1."+addr)
			l.WaitHolder(t, netip.MustParseAddr("192.168.1."+addr))
		}
		l.WaitEvent(t, "egress", "UnknownAnnotation", "kube-vip.io/egress")
		l.WaitEvent(t, "dhcp", "AllocationFailed", "kube-vip.io/loadbalancerIPs", "DHCP")
		if svc := l.Service(t, "ignored"); marks.Marked(svc) || len(lab.Addresses(svc)) > 0 {
			t.Errorf("an ignored Service is served: %v", svc)
		}

		wantFinalizerKept(t, l, "http")
		l.Kubectl(t, "-n", "kube-system", "delete", "deployment", "kube-vip-cloud-provider")
		l.WaitDeleted(t, "http")
		l.CreateExpecting(t, service("http", "192.168.1.205", 80), "192.168.1.205")
	}
}

func reevaluateInManifest(t *testing.T, l *lab.Lab) {
	for i, mode := range []string{"--server-side=true", "--server-side=false"} {
		name, old, next := fmt.Sprint("git-", i), fmt.Sprint("192.168.1.", 150+i), fmt.Sprint("192.168.1.", 160+i)
		apply := func(more string) {
			path := l.WriteFile(t, name+".yaml", fmt.Sprintf(`{apiVersion: v1, kind: Service, spec: {type: LoadBalancer, ports: [{port: 80}]},
  metadata: {name: %s, annotations: {purelb.io/service-group: %[1]s, %s}}}`, name, more))
			l.Kubectl(t, "apply", mode, "-f", path)
		}
		l.Apply(t, lanGroup(name, old))
		apply("")
		wantAddress(t, l, name, old)
		l.Apply(t, lanGroup(name, next))
		l.WaitEvent(t, name, "AddressOutsidePool")
		apply(`purelb.io/re-evaluate: "true"`)
		wantAddress(t, l, name, next)
		if got := l.Service(t, name).Annotations[marks.AnnotationReevaluate]; got != "true" {
			t.Errorf("%s: the Service has drifted from its manifest", mode)
		}

		// It has acted once, and moves nothing more.
		l.Apply(t, lanGroup(name, old))
		l.WaitEvent(t, name, "AddressOutsidePool", next)
		apply(`purelb.io/re-evaluate: "true"`)
		wantAddress(t, l, name, next)

		// One that is set by hand is removed, as ever.
		apply("")
		l.Kubectl(t, "annotate", "service", name, marks.AnnotationReevaluate+"=true")
		wantAddress(t, l, name, old)
		if _, left := l.Service(t, name).Annotations[marks.AnnotationReevaluate]; left {
			t.Error("an annotation that no manifest has was not removed")
		}
	}
}
