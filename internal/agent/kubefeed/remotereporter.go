//go:build linux

package kubefeed

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"purelb/announcer"
	"purelb/crds/bgpv1"
	"purelb/internal/agent/remote"
	"purelb/internal/base"
	"purelb/internal/base/wake"
	"purelb/internal/model/marks"
)

// RemoteReporter returns the reporter for the remote loop.
func (f *Feed) RemoteReporter() remote.Reporter {
	return remoteReporter{f.common, f.annotations, f.lease, f.peering.status, &f.nodeReporter.sessions, f.local.Wake}
}

// remoteReporter runs on the remote loop's goroutine, and so has no clusterView.
type remoteReporter struct {
	common
	annotations *annotator
	lease       *leaseWriter
	status      *bgpStatusWriter
	sessions    *bgpSessions
	wakeLocal   wake.Signal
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
	r.sessions.speakerChanged(status)
	r.wakeLocal.Notify()
}

// bgpSessions is what the node's Lease needs to know of the speaker.
type bgpSessions struct {
	// established names the peers that have a session, and sent holds the routes that the speaker sends to them.
	established atomic.Pointer[[]string]
	sent        atomic.Pointer[[]netip.Prefix]
	// Until resumeUntil every session counts as up, except with the peers in notResuming: the last agent had no
	// session with those, or this one has had one already.
	resumeUntil time.Time
	notResuming []string
}

// sessionsResume is how long a restarted agent's sessions may take to come back before other nodes
// step in. Routers keep the routes meanwhile, and a restart must move nothing.
const sessionsResume = 15 * time.Second

// speakerChanged may be called from any goroutine.
func (s *bgpSessions) speakerChanged(status *bgpv1.NodeStatus) {
	status = cmp.Or(status, &bgpv1.NodeStatus{})
	var sent []netip.Prefix
	for _, route := range cmp.Or(status.RIB, &bgpv1.RIBStatus{}).LocalRoutes {
		if prefix, err := netip.ParsePrefix(route.Prefix); err == nil && len(route.AdvertisedTo) > 0 && len(sent) < marks.MaxAdvertised {
			sent = append(sent, prefix)
		}
	}
	s.sent.Store(&sent)
	established := base.Filter(status.Neighbors, func(n bgpv1.NeighborStatus) bool { return n.State == bgpv1.StateEstablished })
	s.established.Store(new(base.Map(established, func(n bgpv1.NeighborStatus) string { return n.Name })))
}

// peersDown returns those of the node's BGP peers with which it has no session.
func (s *bgpSessions) peersDown(now time.Time, peers []string) []string {
	established := s.established.Load()
	return base.Filter(peers, func(name string) bool {
		up := established != nil && slices.Contains(*established, name)
		resuming := now.Before(s.resumeUntil) && !slices.Contains(s.notResuming, name)
		if up && resuming {
			s.notResuming = append(s.notResuming, name)
		}
		return !up && !resuming
	})
}
