//go:build linux

package agent

import (
	"net/netip"
	"time"

	"go.uber.org/zap"

	"purelb/election"
	"purelb/internal/model/marks"
)

// reports is the state of what the loop tells the world.
type reports struct {
	revision             uint64
	unpublished, unsaved bool
	saveAt, surveyAt     time.Time
	notes                marks.NodeNotes
	modes                map[netip.Prefix]election.Mode
	// troubled holds the addresses that the last survey did not find healthy. Until fullSurveyAt,
	// the next looks at no others.
	troubled     map[netip.Addr]*vip
	fullSurveyAt time.Time
}

// doubtAll makes the next survey look at every address.
func (r *reports) doubtAll() { r.fullSurveyAt = time.Time{} }

func (r *reports) next() time.Time {
	if r.unsaved {
		return earliest(r.saveAt, r.surveyAt)
	}
	return r.surveyAt
}

func (a *agent) report(now time.Time) {
	r := &a.reports
	if revision := a.machine.Revision(); revision != r.revision {
		r.revision, r.unpublished, r.unsaved = revision, true, true
		r.doubtAll()
	}
	if !now.Before(r.surveyAt) {
		r.surveyAt = now.Add(surveyInterval)
		a.survey(now)
	}
	if r.unpublished {
		r.unpublished = false
		a.publish()
	}
	if r.unsaved && !now.Before(r.saveAt) {
		a.save(now)
	}
}

func (a *agent) publish() {
	// A mistyped node name must leave no Lease behind. A node that holds
	// addresses needs one even without a Node, so that its peers know its MAC.
	if a.synced && (a.peers.nodeSeen || a.machine.Held() > 0) {
		a.lease.publish(a.machine.Lease(), a.machine.MayStretch(), a.reports.notes)
	}
	a.remote.setExpired(a.machine.Expired())
	modes := map[netip.Prefix]election.Mode{}
	for _, s := range a.machine.Subnets() {
		modes[s.Prefix] = s.Mode
		switch before, known := a.reports.modes[s.Prefix]; {
		case s.Mode != before && s.Mode != election.Wire:
			a.Log.Warn("Leases alone decide in this subnet, so a failover takes as long as a Lease lasts",
				zap.Stringer("subnet", s.Prefix), zap.String("cause", string(s.Mode)), zap.Strings("peers", s.Culprits))
		case s.Mode != before && known:
			a.Log.Info("probes decide in this subnet again", zap.Stringer("subnet", s.Prefix))
		}
	}
	a.reports.modes = modes
	a.metrics.setModes(modes)
}

func (a *agent) setNotes(notes marks.NodeNotes) {
	if notes = notes.Bounded(); !notes.Equal(a.reports.notes) {
		a.reports.notes, a.reports.unpublished = notes, true
	}
}
