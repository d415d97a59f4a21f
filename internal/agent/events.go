//go:build linux

package agent

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
)

// repeatWarning keeps a lasting problem in view: Events expire after an hour.
const repeatWarning = 30 * time.Minute

type event struct{ reason, message string }

// warning is the last one of its reason for an address.
type warning struct {
	message string
	at      time.Time
}

func (a *agent) eachService(keys []string, do func(corev1.ObjectReference)) {
	for _, key := range keys {
		if svc := a.Cluster.Services().Get(key); svc != nil {
			do(kube.Services.Ref(svc))
		}
	}
}

func (a *agent) tell(services []string, e *event) {
	a.eachService(services, func(ref corev1.ObjectReference) { a.Cluster.Events.Normal(kube.FromAgent, ref, e.reason, e.message) })
}

// warn puts a warning on every Service that has addr, and reports whether it is
// news. Callers may repeat themselves. The recorder's own memory would not do,
// as the two addresses of one Service would take turns in it.
func (a *agent) warn(addr netip.Addr, reason, message string) bool {
	v := a.services.vips[addr]
	if v == nil {
		return false
	}
	if last := v.warnings[reason]; last.message == message && time.Since(last.at) < repeatWarning {
		return false
	}
	if v.warnings == nil {
		v.warnings = map[string]warning{}
	}
	v.warnings[reason] = warning{message, time.Now()}
	a.eachService(v.sharers, func(ref corev1.ObjectReference) { a.Cluster.Events.Warn(kube.FromAgent, ref, reason, message) })
	return true
}

// resolve makes a warning news again.
func (a *agent) resolve(v *vip, reasons ...string) {
	for _, reason := range reasons {
		if _, ok := v.warnings[reason]; ok {
			delete(v.warnings, reason)
			a.eachService(v.sharers, func(ref corev1.ObjectReference) { a.Cluster.Events.Resolved(ref, reason) })
		}
	}
}
