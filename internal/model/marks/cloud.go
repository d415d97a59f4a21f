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

// CloudKind is a kind of cloud load balancer.
type CloudKind string

// The kinds of load balancer.
const (
	ULB4 CloudKind = "ULB4"
	ULB7 CloudKind = "ULB7"
	ALB  CloudKind = "ALB"
)

// CloudOrigin says how a Service came by its load balancer.
type CloudOrigin string

const (
	OriginMade  CloudOrigin = "made"  // Created for this Service, and deleted with it.
	OriginNamed CloudOrigin = "named" // The user's, from the id annotation.
	OriginFound CloudOrigin = "found" // Matched by address alone, so it may be a user's.
	OriginKept  CloudOrigin = "kept"  // Made, then given up when the Service left the cloud.
)

// CloudRecord is what the cloud back end must remember of a Service across a crash, in AnnotationCloudRecord.
// The back end seals the encoded record, so no field may be renamed or moved.
type CloudRecord struct {
	Version int `json:"version"`
	// UID tells our record from one that was copied with a manifest.
	UID types.UID `json:"uid"`
	// Scope is the region and project. In another, every lookup would say "absent".
	Scope    string        `json:"scope,omitempty"`
	Kind     CloudKind     `json:"kind,omitempty"`
	Internal bool          `json:"internal,omitempty"`
	Origin   CloudOrigin   `json:"tenure,omitempty"`
	LB       CloudResource `json:"lb,omitzero"`
	// EIP is the address that is ours to release. A user's is never recorded.
	EIP CloudResource `json:"eip,omitzero"`
	// ListenerRequested is when we last asked for a listener that no read has shown yet.
	// It is kept only for a load balancer that outlives the Service.
	ListenerRequested time.Time `json:"listening,omitzero"`
	// ListenerRetried means that the listener was asked for twice, so a call may still be
	// under way after the listener shows.
	ListenerRetried bool `json:"relistened,omitempty"`
	// Direct and RemoveCordoned are the last good values of the annotations that choose the backends.
	Direct         bool `json:"direct,omitempty"`
	RemoveCordoned bool `json:"removeCordoned,omitempty"`
}

// CloudResource follows one billed resource through its life.
type CloudResource struct {
	ID string `json:"id,omitempty"`
	// Creating is when a create with an unknown outcome was sent.
	Creating time.Time `json:"creating,omitzero"`
	// Missing is when a complete listing first lacked the resource.
	Missing time.Time `json:"missing,omitzero"`
	// Deleting means that we asked for its removal, so absence needs no second look.
	Deleting bool `json:"deleting,omitempty"`
	// Quantity is the number of periods bought, which the cloud does not report.
	Quantity int `json:"quantity,omitempty"`
	// Subnet is the one that a load balancer was made in, if the cloud does not report it.
	Subnet string `json:"subnet,omitempty"`
}

// ReadCloudRecord returns the Service's own record. A damaged or copied one counts
// as none, which is safe because the marks in the cloud lead to the same resources.
func ReadCloudRecord(svc *corev1.Service) (CloudRecord, bool) {
	var r CloudRecord
	if json.Unmarshal([]byte(svc.Annotations[AnnotationCloudRecord]), &r) != nil || r.UID != svc.UID {
		return CloudRecord{}, false
	}
	return r, true
}

// IsALB tells an ALB from a ULB by its ID.
func IsALB(id string) bool { return strings.HasPrefix(id, "alb-") }

// CloudBinding describes the cloud load balancer of a Service, for display.
type CloudBinding struct {
	Kind CloudKind
	ID   string // Empty until the load balancer exists.
}

// ReadCloudBinding reports whether the annotations of svc show it to be a cloud Service, and on which load balancer.
func ReadCloudBinding(svc *corev1.Service) (CloudBinding, bool) {
	if svc.Spec.Type != corev1.ServiceTypeLoadBalancer || svc.Spec.LoadBalancerClass != nil {
		return CloudBinding{}, false
	}
	if record, ok := ReadCloudRecord(svc); ok && record.Origin == OriginKept {
		return CloudBinding{}, false
	} else if ok {
		return CloudBinding{record.Kind, record.LB.ID}, true
	}
	asked := map[string]string{}
	for key, value := range svc.Annotations {
		if name, ok := strings.CutPrefix(key, CloudAnnotationPrefix); ok {
			asked[name] = safetext.Excerpt(strings.ToLower(strings.TrimSpace(value)))
		}
	}
	b := CloudBinding{ULB4, cmp.Or(asked["id"], asked["id-provision"])}
	switch listen := cmp.Or(asked["listentype"], asked["vserver-listentype"]); {
	case len(asked) == 0:
		return CloudBinding{}, false
	case listen == "application" || IsALB(b.ID):
		b.Kind = ALB
	case listen == "requestproxy" || listen == "" && strings.HasPrefix(asked["vserver-protocol"], "http"):
		b.Kind = ULB7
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
	return withCondition(svc.Status.Conditions, metav1.Condition{Type: conditionCloudFault, Status: metav1.ConditionTrue, Reason: reason, Message: safetext.Clip(message, 2000)}, now)
}
