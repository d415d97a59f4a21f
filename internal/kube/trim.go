package kube

import (
	"maps"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/model/marks"
)

// TrimService keeps what we read of a Service that is, or was, a load balancer or that has external
// addresses, and returns nil for any other.
func TrimService(svc *corev1.Service) *corev1.Service {
	marked := slices.ContainsFunc(svc.Finalizers, marks.IsServedKey)
	for key := range svc.Annotations {
		marked = marked || marks.IsServedKey(key)
	}
	for _, c := range svc.Status.Conditions {
		marked = marked || c.Type == marks.ConditionDHCP
	}
	if svc.Spec.Type != corev1.ServiceTypeLoadBalancer && !marked && len(svc.Spec.ExternalIPs) == 0 {
		return nil
	}
	svc.OwnerReferences = nil
	if svc.Annotations[marks.AnnotationReevaluate] == "" { // The controller asks who wrote that one.
		svc.ManagedFields = nil
	}
	maps.DeleteFunc(svc.Annotations, func(key, _ string) bool { return !marks.IsServedKey(key) })
	for key, value := range svc.Annotations {
		svc.Annotations[shared(key)] = value // A map keeps the key that it was last given.
	}
	for i := range svc.Status.Conditions {
		c := &svc.Status.Conditions[i]
		c.Type, c.Reason, c.Message = shared(c.Type), shared(c.Reason), shared(c.Message)
	}
	return svc
}

// shared returns a copy of s that equal strings have in common, for text that is the same in thousands of objects.
func shared(s string) string { return unique.Make(s).Value() }

// trimNode drops the version and every timestamp, so that a kubelet's heartbeat wakes nobody.
func trimNode(n *corev1.Node) *corev1.Node {
	out := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, UID: n.UID, Labels: n.Labels, Annotations: n.Annotations},
		Spec:       corev1.NodeSpec{ProviderID: n.Spec.ProviderID, Unschedulable: n.Spec.Unschedulable, Taints: n.Spec.Taints},
		Status:     corev1.NodeStatus{Addresses: n.Status.Addresses, DaemonEndpoints: n.Status.DaemonEndpoints},
	}
	for _, c := range n.Status.Conditions {
		if c.Type == corev1.NodeReady || c.Type == corev1.NodeNetworkUnavailable {
			out.Status.Conditions = append(out.Status.Conditions, corev1.NodeCondition{Type: c.Type, Status: c.Status, Message: c.Message})
		}
	}
	return out
}

func trimNamespace(ns *corev1.Namespace) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.Name, UID: ns.UID, Labels: ns.Labels}}
}
