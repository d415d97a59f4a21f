//go:build linux

package kubefeed

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"purelb/bgp"
	"purelb/election"
	"purelb/internal/agent/outbid"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
)

// secretPatience is how long a new configuration waits for its Secrets to be read.
const secretPatience = 3 * time.Second

// leasePatience is how long the first configuration waits for the node's first Lease.
const leasePatience = 2 * time.Second

// peering works out the node's BGP configuration, from the model, the Node and the Secrets that hold passwords.
type peering struct {
	Options
	apply   func(*bgp.Config)
	setView func(*outbid.View)
	status  *bgpStatusWriter
	changed wake.Signal
	input   atomic.Pointer[peeringInput]

	// current is what the speaker has, and applied is set once that came from the API server.
	current  *bgp.Config
	applied  bool
	secrets  map[secretName]*secretWatch
	problems []model.Problem
	// view is what the outbidder has, and subnets are those of this node's last Lease.
	view    *outbid.View
	subnets []election.Presence
}

type peeringInput struct {
	cfg  *model.Config
	node *corev1.Node
}

type secretName struct{ namespace, name string }

type secretWatch struct {
	cache *kube.Cache[map[string][]byte]
	stop  context.CancelFunc
	// settled is closed once the Secret has been read, or has been waited for long enough.
	settled <-chan struct{}
}

func newPeering(opts Options) *peering {
	return &peering{Options: opts, status: newBGPStatusWriter(opts), changed: wake.NewSignal()}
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
	patience, cancel := context.WithTimeout(ctx, leasePatience)
	defer cancel()
	for waiting := true; waiting; {
		waiting = p.lease(p.Node) == nil && wake.Await(patience, othersChanged)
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
		p.apply(next)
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

// watchSecrets watches the Secrets that peers name, each by its name, and no others. It waits a little for new ones.
func (p *peering) watchSecrets(ctx context.Context, peers []model.BGPPeer) {
	old := p.secrets
	p.secrets = map[secretName]*secretWatch{}
	for _, peer := range peers {
		name := secretName{peer.Secret.Namespace, peer.Secret.Name}
		if name.name == "" || p.secrets[name] != nil {
			continue
		}
		p.secrets[name] = old[name]
		if old[name] == nil {
			p.secrets[name] = p.watchSecret(ctx, name)
		}
		delete(old, name)
	}
	for _, w := range old {
		w.stop()
	}
	for _, w := range p.secrets {
		<-w.settled
	}
}

func (p *peering) watchSecret(ctx context.Context, name secretName) *secretWatch {
	ctx, stop := context.WithCancel(ctx)
	source := kube.Secrets.In(p.Cluster.Client, name.namespace).Where(fields.OneTermEqualSelector("metadata.name", name.name).String())
	cache := kube.Watch(ctx, source, func(s *corev1.Secret) *map[string][]byte { return &s.Data })
	kube.NotifyOn(p.changed, cache)
	patience, settle := context.WithTimeout(ctx, secretPatience)
	go func() {
		defer settle()
		if wake.Await(ctx, cache.Ready()) {
			p.changed.Notify()
		}
	}()
	return &secretWatch{cache, stop, patience.Done()}
}

func (p *peering) password(key model.SecretKey) (string, error) {
	cache := p.secrets[secretName{key.Namespace, key.Name}].cache
	data := cache.Get(key.Namespace + "/" + key.Name)
	switch {
	case data != nil:
		return string((*data)[key.Key]), nil
	case cache.Synced():
		return "", errors.New("does not exist")
	}
	return "", errors.New("cannot be read")
}
