package marks

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// conditionCloudFault is in the status of a cloud Service that has an address, while its load balancer is not as it asks.
const conditionCloudFault = "purelb.io/CloudFault"

// CloudFault returns what is wrong with the load balancer of svc, or nil.
func CloudFault(svc *corev1.Service) *metav1.Condition {
	return meta.FindStatusCondition(svc.Status.Conditions, conditionCloudFault)
}

// WithCloudFault returns the conditions of svc with this fault, or with none if reason is empty. It returns nil
// if they say that already.
func WithCloudFault(svc *corev1.Service, reason, message string, now time.Time) *[]metav1.Condition {
	if reason == "" {
		return withoutConditions(svc.Status.Conditions, conditionCloudFault)
	}
	return withCondition(svc.Status.Conditions, metav1.Condition{
		Type: conditionCloudFault, Status: metav1.ConditionTrue, Reason: reason, Message: safetext.Clip(message, 2000), LastTransitionTime: metav1.NewTime(now),
	})
}
