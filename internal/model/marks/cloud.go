package marks

import (
	"cmp"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"purelb/internal/base/safetext"
)

// CloudAnnotationPrefix starts each annotation with which a user asks for a UCloud load balancer.
const CloudAnnotationPrefix = "service.beta.kubernetes.io/ucloud-load-balancer-"

// CloudBinding describes the cloud load balancer of a Service, for display.
type CloudBinding struct {
	// Kind is ULB4, ULB7 or ALB. ID is empty until the load balancer exists.
	Kind, ID string
}

// ReadCloudBinding reports whether the annotations of svc show it to be a cloud Service, and on which load balancer.
func ReadCloudBinding(svc *corev1.Service) (CloudBinding, bool) {
	if svc.Spec.Type != corev1.ServiceTypeLoadBalancer || svc.Spec.LoadBalancerClass != nil {
		return CloudBinding{}, false
	}
	// This is the part of the controller's record that others read.
	var record struct {
		UID          types.UID
		Kind, Tenure string
		LB           struct{ ID string }
	}
	if json.Unmarshal([]byte(svc.Annotations[AnnotationCloudRecord]), &record) == nil && record.UID == svc.UID {
		if record.Tenure == "kept" { // The Service has left the cloud.
			return CloudBinding{}, false
		}
		return CloudBinding{record.Kind, record.LB.ID}, true
	}
	asked := map[string]string{}
	for key, value := range svc.Annotations {
		if name, ok := strings.CutPrefix(key, CloudAnnotationPrefix); ok {
			asked[name] = safetext.Excerpt(strings.ToLower(strings.TrimSpace(value)))
		}
	}
	b := CloudBinding{"ULB4", cmp.Or(asked["id"], asked["id-provision"])}
	switch listen := cmp.Or(asked["listentype"], asked["vserver-listentype"]); {
	case len(asked) == 0:
		return CloudBinding{}, false
	case listen == "application" || strings.HasPrefix(b.ID, "alb-"):
		b.Kind = "ALB"
	case listen == "requestproxy" || listen == "" && strings.HasPrefix(asked["vserver-protocol"], "http"):
		b.Kind = "ULB7"
	}
	return b, true
}
