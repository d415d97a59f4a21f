package allocator

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/model/marks"
)

func cloudFinalizer(s *corev1.Service) { s.Finalizers = []string{marks.CloudFinalizer} }

func TestWhoseFinalizerIsRemoved(t *testing.T) {
	kubeVIP := func(s *corev1.Service) { s.Labels = map[string]string{"implementation": "kube-vip"} }
	stopped := Predecessors{Known: true}
	for name, tc := range map[string]struct {
		provider string
		running  Predecessors
		edits    []edit
		removed  bool
	}{
		"ServiceLB has stopped":           {"", stopped, []edit{status("10.0.0.100")}, true},
		"ServiceLB runs":                  {"k3s://n", Predecessors{Known: true, ServiceLB: true}, []edit{status("10.0.0.100")}, false},
		"we cannot tell":                  {"k3s://n", Predecessors{}, []edit{status("10.0.0.100")}, false},
		"pending under ServiceLB":         {"k3s://n", stopped, nil, true},
		"a foreign address on k3s":        {"k3s://n", stopped, []edit{status("198.51.100.1")}, false},
		"no evidence of the owner":        {"", stopped, nil, false},
		"moved off a cloud":               {"aws:///n", stopped, []edit{status("198.51.100.1"), reevaluate}, false},
		"with a cloud record":             {"k3s://n", stopped, []edit{annotate(marks.AnnotationCloudRecord, "{}")}, false},
		"of another class":                {"k3s://n", stopped, []edit{otherClass, status("10.0.0.100")}, false},
		"a cloud that shows nodes":        {"hcloud://1", stopped, []edit{status("10.0.0.100")}, false},
		"kube-vip on a node's address":    {"", stopped, []edit{status("10.0.0.100"), annotate(marks.AnnotationKubeVIPHost, "n")}, false},
		"kube-vip's label in a cloud":     {"aws:///n", stopped, []edit{kubeVIP, status("198.51.100.1")}, false},
		"pending under kube-vip on k3s":   {"k3s://n", Predecessors{Known: true, KubeVIPProvider: true}, nil, false},
		"kube-vip's provider has stopped": {"", stopped, []edit{kubeVIP}, true},
		"kube-vip's provider runs":        {"k3s://n", Predecessors{Known: true, KubeVIPProvider: true}, []edit{kubeVIP}, false},
	} {
		w := withDefault(t, "10.0.0.1")
		w.cluster.Nodes, w.cluster.Predecessors = []*corev1.Node{{Spec: corev1.NodeSpec{ProviderID: tc.provider}}}, tc.running
		w.nodes("10.0.0.100/24")
		w.store("a", append(tc.edits, cloudFinalizer)...)
		w.settle("a")
		w.store("a", terminating)
		w.settle("a")
		if left := w.services["a"].Finalizers; slices.Contains(left, marks.CloudFinalizer) == tc.removed {
			t.Errorf("%s: the finalizers are %v", name, left)
		}
	}
}

func TestOnlyServiceLBsNodeAddressesAreReplaced(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.9")
	w.cluster.Predecessors = Predecessors{Known: true}
	w.nodes("10.0.0.100/24")
	w.gets("left", "10.0.0.1", status("10.0.0.100"))
	for _, mark := range []string{marks.AnnotationKubeVIPHost, marks.AnnotationMetalLBPool, "metallb.universe.tf/ip-allocated-from-pool"} {
		w.noted(w.gets(mark, "10.0.0.100", status("10.0.0.100"), annotate(mark, "x")), ReasonForeign)
	}
}

func TestKubeVIPsServicesShareOnlyWhatTheyName(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.9", "fd00::1-fd00::9")
	names := func(addrs string) edit { return annotate("kube-vip.io/loadbalancerIPs", addrs) }
	w.gets("a", "10.0.0.5 fd00::1", names("10.0.0.5"), families(require, v4, v6), func(s *corev1.Service) { s.Spec.LoadBalancerIP = "10.0.0.6" })
	w.gets("b", "10.0.0.5 fd00::2", names("10.0.0.5"), families(require, v4, v6), port(443, ""))
	w.refused(w.gets("c", "", names("10.0.0.5")), CausePorts)
	w.refused(w.gets("d", "", asks("10.0.0.5"), port(22, "")), CauseSharingKey)
	w.refused(w.gets("e", "", names("0.0.0.0")), CauseBadRequest, "kube-vip.io/loadbalancerIPs", "DHCP")
	w.refused(w.gets("f", "", names("shop.example.com")), CauseBadRequest, "not an IP address")
	w.gets("g", "10.0.0.7", names("10.0.0.8"), asks("10.0.0.7"))

	// An upgrade moves nothing, and a later edit does.
	w.noted(w.gets("old", "10.0.0.2", marked, status("10.0.0.2"), annotate(marks.AnnotationAllocation, `{"v":1,"addresses":["10.0.0.2"]}`), names("10.0.0.3")), reasonMismatch)
	w.gets("old", "10.0.0.4", names("10.0.0.4"))
}

func TestReevaluateInAManifestActsOnce(t *testing.T) {
	applied := func(s *corev1.Service) {
		fields := metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:purelb.io/re-evaluate":{}}}}`)
		s.ManagedFields = []metav1.ManagedFieldsEntry{{Operation: metav1.ManagedFieldsOperationApply, FieldsV1: fields}}
	}
	w := withDefault(t, "10.0.0.1")
	w.gets("a", "10.0.0.1")
	w.group("default", local("", "10.0.0.2"))
	w.gets("a", "10.0.0.2", reevaluate, applied)
	w.group("default", local("", "10.0.0.3"))
	w.newLeader()
	w.noted(w.gets("a", "10.0.0.2"), reasonOutsidePool)
	w.gets("a", "10.0.0.2", annotate(marks.AnnotationReevaluate, ""))
	w.gets("a", "10.0.0.3", reevaluate)
}
