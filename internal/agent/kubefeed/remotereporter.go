//go:build linux

package kubefeed

import (
	"errors"
	"fmt"
	"net/netip"

	"purelb/announcer"
	"purelb/crds/bgpv1"
	"purelb/internal/agent/remote"
	"purelb/internal/base/wake"
	"purelb/internal/model/marks"
)

// RemoteReporter returns the reporter for the remote loop.
func (f *Feed) RemoteReporter() remote.Reporter {
	return remoteReporter{f.Options, f.annotations, f.lease, f.peering.status, &f.maintenance, f.local.Wake}
}

// remoteReporter runs on the remote loop's goroutine, and so has none of the feed's own state.
type remoteReporter struct {
	Options
	annotations *annotator
	lease       *leaseWriter
	status      *bgpStatusWriter
	maintenance *maintenance
	wake        wake.Signal
}

func (r remoteReporter) Routed(p netip.Prefix, services []string) {
	r.recordEvent(services, event{reasonAnnouncingRemote, fmt.Sprintf("Node %s draws traffic for %s", r.Node, p)})
}

func (r remoteReporter) OnInterface(addr netip.Addr, services []string) {
	r.annotations.setRouted(addr, services)
}

func (r remoteReporter) Refused(addr netip.Addr, link string, err error) {
	reason, message := reasonFailed, fmt.Sprintf("Node %s cannot put %s on %s: %v", r.Node, addr, link, err)
	if errors.Is(err, announcer.ErrForeign) {
		reason, message = reasonConflict, message+fixForeign
	}
	r.warnServices(r.annotations.routedServices(addr), addr, reason, message)
}

func (r remoteReporter) BidChanged(bid marks.Bid) { r.lease.setBid(bid) }

func (r remoteReporter) SpeakerChanged(status *bgpv1.NodeStatus) {
	r.status.setSpeaker(status)
	r.maintenance.speakerChanged(status)
	r.wake.Notify()
}
