package agent

import (
	"context"
	"net/netip"
	"time"

	"purelb/crds/bgpv1"
	"purelb/internal/agent/local"
	"purelb/internal/model/marks"
)

// noCluster is the Feed of an agent that has no kubeconfig. It keeps the Services' addresses that the node's last
// agent left for as long as they would have lasted without one, and reports to nobody.
type noCluster struct {
	until time.Time
	// finish drops those addresses.
	finish func()
}

func (n *noCluster) Update(now time.Time) {
	if !n.until.IsZero() && !now.Before(n.until) {
		n.until = time.Time{}
		n.finish()
	}
}

func (n *noCluster) Report(time.Time) time.Time { return n.until }
func (*noCluster) Observe(local.Event)          {}
func (*noCluster) Run(context.Context)          {}

// noReporter is the remote loop's reporter in such an agent. The loop logs what it does.
type noReporter struct{}

func (noReporter) Routed(netip.Prefix, []string)     {}
func (noReporter) OnInterface(netip.Addr, []string)  {}
func (noReporter) Refused(netip.Addr, string, error) {}
func (noReporter) BidChanged(marks.Bid)              {}
func (noReporter) SpeakerChanged(*bgpv1.NodeStatus)  {}
