//go:build linux

package kubefeed

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/bgp"
	"purelb/election"
	"purelb/internal/agent/outbid"
	"purelb/internal/agent/remote"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
)

// leaseWait is how long the first configuration waits for the node's first Lease.
const leaseWait = 2 * time.Second

// peering works out the node's BGP configuration, from the model, the Node and the Secrets that hold passwords.
type peering struct {
	common
	remote    *remote.Loop
	wakeLocal wake.Signal
	status    *bgpStatusWriter
	changed   wake.Signal
	input     atomic.Pointer[peeringInput]

	// current is what the speaker has, and applied is set once that came from the API server.
	current  *bgp.Config
	applied  bool
	secrets  map[secretName]*secretWatch
	problems []model.Problem
	// outbidView is what the outbidder has, and subnets are those of this node's last Lease.
	outbidView *outbid.View
	subnets    []election.Presence
}

type peeringInput struct {
	cfg  *model.Config
	node *corev1.Node
}

// set names the model and this node's Node, which may be nil. It does not block.
func (p *peering) set(cfg *model.Config, node *corev1.Node) {
	p.input.Store(&peeringInput{cfg, node})
	p.changed.Notify()
}

func (p *peering) run(ctx context.Context) {
	// The first call of set comes once every cache has been read.
	if !wake.Await(ctx, p.changed) {
		return
	}
	p.changed.Notify()
	othersChanged := wake.NewSignal()
	defer kube.NotifyOn(othersChanged, p.Cluster.Nodes())()
	defer kube.NotifyOn(othersChanged, p.Cluster.Leases())()
	// A new node's own Lease tells which subnets it shares, and so whether its sessions get graceful restart.
	limited, cancel := context.WithTimeout(ctx, leaseWait)
	defer cancel()
	for waiting := true; waiting; {
		waiting = p.lease(p.Node) == nil && wake.Await(limited, othersChanged)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-othersChanged:
			p.updateOutbidding(p.input.Load().cfg.BGP)
		case <-p.changed:
			input := p.input.Load()
			p.updateOutbidding(input.cfg.BGP) // First, so that no route goes out with the wrong MED.
			p.configure(ctx, input.cfg, input.node)
		}
	}
}

func (p *peering) configure(ctx context.Context, cfg *model.Config, node *corev1.Node) {
	var settings model.NodeBGP
	if node != nil {
		settings = cfg.BGP.ForNode(node)
	}
	p.watchSecrets(ctx, settings.Peers)
	if ctx.Err() != nil {
		return
	}
	next, problems := settings.Speaker(p.password, p.current)
	if !p.applied || !reflect.DeepEqual(next, p.current) {
		p.current, p.applied = next, true
		p.remote.SetPeering(next)
	}
	p.report(problems)
	want := bgpStatusRequest{node: node, problems: problems}
	if len(settings.Peers) > 0 {
		want.heartbeat = cfg.BGP.Heartbeat
	}
	p.status.setRequest(want)
}

func (p *peering) report(problems []model.Problem) {
	if reflect.DeepEqual(problems, p.problems) {
		return
	}
	for _, old := range p.problems {
		p.Cluster.Events.Resolved(old.Object, old.Reason)
	}
	for _, problem := range problems {
		p.Log.Warn("the BGP configuration has a problem on this node", zap.String("object", model.Describe(problem.Object)), zap.Stringer("problem", problem))
		p.Cluster.Events.Warn(kube.FromAgent, problem.Object, problem.Reason, problem.String())
	}
	p.problems = problems
}
