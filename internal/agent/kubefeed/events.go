//go:build linux

package kubefeed

import (
	"errors"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"purelb/announcer"
	"purelb/crds/bgpv1"
	"purelb/internal/agent/remote"
	"purelb/internal/base/wake"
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

func (o Options) eachService(keys []string, do func(corev1.ObjectReference)) {
	for _, key := range keys {
		if svc := o.Cluster.Services().Get(key); svc != nil {
			do(kube.Services.Ref(svc))
		}
	}
}

func (o Options) tell(services []string, e event) {
	o.eachService(services, func(ref corev1.ObjectReference) { o.Cluster.Events.Normal(kube.FromAgent, ref, e.reason, e.message) })
}

// warnServices puts a warning about an address on Services, and reports whether it is news. Callers may repeat themselves.
func (o Options) warnServices(services []string, addr netip.Addr, reason, message string) (news bool) {
	o.eachService(services, func(ref corev1.ObjectReference) {
		news = o.Cluster.Events.WarnAbout(addr.String(), kube.FromAgent, ref, reason, message) || news
	})
	return news
}

func (f *Feed) servicesOf(addr netip.Addr) []string {
	if a := f.addresses[addr]; a != nil {
		return a.Services
	}
	return nil
}

func (f *Feed) warn(addr netip.Addr, reason, message string) bool {
	if a := f.addresses[addr]; a != nil {
		a.warned = true
	}
	return f.warnServices(f.servicesOf(addr), addr, reason, message)
}

// resolve makes a warning news again.
func (f *Feed) resolve(addr netip.Addr, reason string) {
	if a := f.addresses[addr]; a != nil && a.warned {
		f.eachService(a.Services, func(ref corev1.ObjectReference) { f.Cluster.Events.ResolvedAbout(addr.String(), ref, reason) })
	}
}

// RemoteReporter returns the reporter for the remote loop.
func (f *Feed) RemoteReporter() remote.Reporter {
	return remoteReporter{f.Options, f.annotations, f.peering.status, &f.maintenance, f.local.Wake}
}

// remoteReporter runs on the remote loop's goroutine, and so has none of the feed's own state.
type remoteReporter struct {
	Options
	annotations *annotator
	status      *bgpStatusWriter
	maintenance *maintenance
	wake        wake.Signal
}

func (r remoteReporter) Routed(p netip.Prefix, services []string) {
	r.tell(services, event{reasonAnnouncingRemote, fmt.Sprintf("Node %s draws traffic for %s", r.Node, p)})
}

func (r remoteReporter) OnInterface(addr netip.Addr, services []string) {
	r.annotations.setRouted(addr, services)
}

func (r remoteReporter) Refused(addr netip.Addr, services []string, link string, err error) {
	reason, message := reasonFailed, fmt.Sprintf("Node %s cannot put %s on %s: %v", r.Node, addr, link, err)
	if errors.Is(err, announcer.ErrForeign) {
		reason, message = reasonConflict, message+fixForeign
	}
	r.warnServices(services, addr, reason, message)
}

func (r remoteReporter) SpeakerChanged(status *bgpv1.NodeStatus) {
	r.status.setSpeaker(status)
	r.maintenance.speakerChanged(status)
	r.wake.Notify()
}
