package migrate

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// A Service on the nodes' addresses has no ownership mark and no holder, so a wait for those would never end.
func TestServiceOnNodesIsTakenOn(t *testing.T) {
	svc := &corev1.Service{}
	svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.1"}}
	if notTakenOn(svc, nil) == "" {
		t.Error("a Service that only shows a node's address counts as taken on")
	}
	svc.Annotations = map[string]string{marks.AnnotationPoolType: model.TypeNodes}
	svc.Status.Conditions = *marks.WithNodeGrant(nil, &marks.NodeGrant{Pool: "default"}, time.Now())
	if lack := notTakenOn(svc, nil); lack != "" {
		t.Errorf("purelb %s the Service", lack)
	}
}
