//go:build linux

package kubefeed

import (
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnnotationPatch(t *testing.T) {
	const key, unchanged, removed = "purelb.io/announcing-IPv4", "unchanged", "removed"
	for name, tt := range map[string]struct {
		status, held, before, want string
		guarded                    bool
	}{
		"first claim":         {"192.0.2.1", "192.0.2.1", "", "a,eth0,192.0.2.1", false},
		"already right":       {"192.0.2.1", "192.0.2.1", "a,eth0,192.0.2.1", unchanged, false},
		"former holders go":   {"192.0.2.1", "192.0.2.1", "b,eth0,192.0.2.1 a,eth0,192.0.2.1 c,e,192.0.2.9", "a,eth0,192.0.2.1", false},
		"the old form":        {"192.0.2.1", "192.0.2.1", "a,eth0", "a,eth0,192.0.2.1", false},
		"nonsense":            {"192.0.2.1", "192.0.2.1", ",, x b,\x1b[2J,192.0.2.1", "a,eth0,192.0.2.1", false},
		"not ours to correct": {"192.0.2.1", "", "b,eth0,192.0.2.1 c,e,192.0.2.9", unchanged, false},
		"let go":              {"192.0.2.1", "", "a,eth0,192.0.2.1", removed, true},
		"address gone":        {"", "", "a,eth0,192.0.2.1", removed, true},
		"one of several":      {"192.0.2.1 192.0.2.2", "192.0.2.2", "b,eth1,192.0.2.1", "b,eth1,192.0.2.1 a,eth0,192.0.2.2", true},
	} {
		svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "web", ResourceVersion: "7", Annotations: map[string]string{key: tt.before}}}
		for ip := range strings.FieldsSeq(tt.status) {
			svc.Status.LoadBalancer.Ingress = append(svc.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: ip})
		}
		n := &annotator{common: common{Node: "a"}, held: map[netip.Addr]announcement{}}
		if tt.held != "" {
			n.held[netip.MustParseAddr(tt.held)] = announcement{"eth0", []string{"ns/web"}}
		}
		patch, _ := n.patchFor(svc)
		got := unchanged
		if value, ok := patch.Annotations[key]; value != nil {
			got = *value
		} else if ok {
			got = removed
		}
		if got != tt.want || (patch.ResourceVersion != "") != tt.guarded {
			t.Errorf("%s: got %q at version %q, want %q, guarded: %v", name, got, patch.ResourceVersion, tt.want, tt.guarded)
		}
	}
}
