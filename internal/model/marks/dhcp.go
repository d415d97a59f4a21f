package marks

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/dhcp"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

const (
	// AnnotationDHCPHostname is the host name that a Service gives to the DHCP server.
	AnnotationDHCPHostname = "purelb.io/dhcp-hostname"
	// ConditionDHCP, in a Service's status, lists its leases as JSON: one, or two while it moves. It is in the
	// status because whoever may edit a Service may write any annotation, and could so release another's lease.
	ConditionDHCP = "purelb.io/DHCP"

	// The reasons of the Events, and the codes of the findings, for a lease in trouble.
	ReasonNoLease    = "DHCPNoLease"
	ReasonNotRenewed = "DHCPNotRenewed"
	ReasonLeaseLost  = "DHCPLeaseLost"
)

// ReadDHCP returns the records of a Service, which may be nil.
func ReadDHCP(svc *corev1.Service) (records []dhcp.Record) {
	if svc == nil || svc.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return nil
	}
	condition := meta.FindStatusCondition(svc.Status.Conditions, ConditionDHCP)
	if condition == nil || json.Unmarshal([]byte(condition.Message), &records) != nil {
		return nil
	}
	return slices.DeleteFunc(records, func(r dhcp.Record) bool {
		notIPv4 := slices.ContainsFunc([]netip.Addr{r.Want, r.Prefer, r.Lease.Addr, r.Lease.Server}, netip.Addr.Is6)
		return r.Identity == "" || notIPv4 || r.Bound() != r.Lease.Server.IsValid()
	})
}

// Leased reports whether a Service has addr from DHCP.
func Leased(svc *corev1.Service, addr netip.Addr) bool {
	return slices.ContainsFunc(ReadDHCP(svc), func(r dhcp.Record) bool { return r.Lease.Addr == addr })
}

// WithDHCP returns conditions with these records in place of any others, or nil if they have them already.
func WithDHCP(conditions []metav1.Condition, records []dhcp.Record, now time.Time) *[]metav1.Condition {
	if len(records) == 0 {
		return withoutConditions(conditions, ConditionDHCP)
	}
	text, _ := json.Marshal(records) // Addresses, strings and times within centuries always encode.
	c := metav1.Condition{Type: ConditionDHCP, Status: metav1.ConditionFalse, Reason: "Waiting", Message: string(text)}
	if records[0].Bound() && records[0].Ended == "" {
		c.Status, c.Reason = metav1.ConditionTrue, "Leased"
	}
	return withCondition(conditions, c, now)
}

// DHCPHostname returns the host name that a Service's annotations ask for, or "" and perhaps what is wrong with it.
func DHCPHostname(svc *corev1.Service) (string, *base.Problem) {
	for _, key := range []string{AnnotationDHCPHostname, kubeVIPHostname} {
		name := strings.ToLower(strings.TrimSpace(svc.Annotations[key]))
		if name == "" {
			continue
		}
		if len(validation.IsDNS1123Label(name)) > 0 {
			return "", new(base.Problemf("write at most 63 letters, digits and hyphens, without dots",
				"%s is not a host name, so the default is sent", safetext.Quote(svc.Annotations[key])).At("metadata.annotations." + key))
		}
		return name, nil
	}
	return "", nil
}
