package marks

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConditionRoutes, in a Service's status, lists each of its addresses whose route is wider than itself, with the
// route's length. It is in the status because whoever may edit a Service may write any annotation.
const ConditionRoutes = "purelb.io/Routes"

// RouteBits returns the length of the route that the controller has recorded for addr. confirmed is false for a
// Service that only an earlier release has written to, which kept the routes in the Allocation alone.
func RouteBits(svc *corev1.Service, addr netip.Addr) (bits int, confirmed bool) {
	var routes []netip.Prefix
	condition := meta.FindStatusCondition(svc.Status.Conditions, ConditionRoutes)
	if condition != nil {
		for text := range strings.FieldsSeq(condition.Message) {
			route, _ := netip.ParsePrefix(text) // A bad one matches no address.
			routes = append(routes, route)
		}
	} else if record := ReadAllocation(svc); record != nil {
		routes = record.Routes
	}
	for _, route := range routes {
		if route.Addr() == addr && route.Bits() >= 8 {
			return route.Bits(), condition != nil
		}
	}
	return addr.BitLen(), condition != nil
}

// WithRoutes returns the conditions of svc with these routes recorded, or nil if it has them already.
func WithRoutes(svc *corev1.Service, routes []netip.Prefix, now time.Time) *[]metav1.Condition {
	condition := metav1.Condition{Type: ConditionRoutes, Status: metav1.ConditionTrue, Reason: "NotAggregated"}
	for _, route := range routes {
		condition.Reason, condition.Message = "Aggregated", strings.TrimSpace(condition.Message+" "+route.String())
	}
	return withCondition(svc.Status.Conditions, condition, now)
}

// WithoutAddresses returns the conditions of svc without ConditionRoutes and ConditionDHCP, or nil if it lacks those already.
func WithoutAddresses(svc *corev1.Service) *[]metav1.Condition {
	return withoutConditions(svc.Status.Conditions, ConditionRoutes, ConditionDHCP)
}

// withCondition returns a copy of conditions with c in place of any other of its type, or nil if that changes nothing.
func withCondition(conditions []metav1.Condition, c metav1.Condition, now time.Time) *[]metav1.Condition {
	conditions, c.LastTransitionTime = slices.Clone(conditions), metav1.NewTime(now)
	if !meta.SetStatusCondition(&conditions, c) {
		return nil
	}
	return &conditions
}

// withoutConditions returns a copy of conditions without those of some types, or nil if there are none to remove.
func withoutConditions(conditions []metav1.Condition, types ...string) *[]metav1.Condition {
	rest := slices.DeleteFunc(slices.Clone(conditions), func(c metav1.Condition) bool { return slices.Contains(types, c.Type) })
	if len(rest) == len(conditions) {
		return nil
	}
	return &rest
}
