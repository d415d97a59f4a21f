//go:build linux

package kubefeed

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
)

// The reasons of the agent's Events.
const (
	reasonAnnouncing       = "AnnouncingLocal"
	reasonAnnouncingRemote = "AnnouncingNonLocal"
	reasonMoved            = "AddressMoved"
	reasonConflict         = "AddressConflict"
	reasonFailed           = "AnnouncementFailed"
	reasonNoHolder         = "NoHolder"
	reasonUnserved         = "PortsUnserved"
	reasonInterface        = "UnknownInterface"
	reasonLinkUnknown      = "InterfaceNotNamed"
	reasonPreference       = "PreferenceIgnored"
	reasonHost             = "HostSetting"
)

const fixForeign = "; remove it there, or give the Service another address"

type event struct{ reason, message string }

func (c common) eachService(keys []string, do func(corev1.ObjectReference)) {
	for _, key := range keys {
		if svc := c.Cluster.Services().Get(key); svc != nil {
			do(kube.Services.Ref(svc))
		}
	}
}

// recordEvent puts a Normal Event on Services.
func (c common) recordEvent(services []string, e event) {
	c.eachService(services, func(ref corev1.ObjectReference) { c.Cluster.Events.Normal(kube.FromAgent, ref, e.reason, e.message) })
}

// warnServices puts a warning about an address on Services, and reports whether it is new. Callers may repeat themselves.
func (c common) warnServices(services []string, addr netip.Addr, reason, message string) (isNew bool) {
	c.eachService(services, func(ref corev1.ObjectReference) {
		isNew = c.Cluster.Events.WarnAbout(addr.String(), kube.FromAgent, ref, reason, message) || isNew
	})
	return isNew
}
