//go:build linux

package agent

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
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
)

// secretPatience is how long a new configuration waits for its Secrets to be read.
const secretPatience = 3 * time.Second

// peering is the node's BGP configuration, and the Secrets behind it.
type peering struct {
	// current is what the speaker has, and told is set once that came from the API server.
	current *bgp.Config
	told    bool
	secrets map[secretName]*secretWatch
	// secretsChanged is set by the watches.
	secretsChanged atomic.Bool
	// waitUntil is set while a configuration waits for Secrets.
	waitUntil time.Time
	problems  []model.Problem
}

type secretName struct{ namespace, name string }

type secretWatch struct {
	cache   *kube.Cache[map[string][]byte]
	stop    context.CancelFunc
	started time.Time
}

// configureBGP gives the speaker the node's configuration, if that may have changed.
func (r *remote) configureBGP(ctx context.Context, now time.Time, changed bool) {
	p := &r.peering
	if !p.secretsChanged.Swap(false) && !changed && p.waitUntil.IsZero() {
		return
	}
	var node model.NodeBGP
	if r.view.node != nil {
		node = r.view.cfg.BGP.ForNode(r.view.node)
	}
	if p.waitUntil = r.watchSecrets(ctx, now, node.Peers); !p.waitUntil.IsZero() {
		return
	}
	next, problems := node.Speaker(p.password, p.current)
	if !p.told || !reflect.DeepEqual(next, p.current) {
		p.current, p.told, r.unsaved = next, true, true
		r.speaker.Configure(next)
	}
	r.reportBGP(problems)
	want := bgpStatusRequest{node: r.view.node, problems: problems}
	if len(node.Peers) > 0 {
		want.heartbeat = r.view.cfg.BGP.Heartbeat
	}
	r.status.setRequest(want)
}

func (r *remote) reportBGP(problems []model.Problem) {
	if reflect.DeepEqual(problems, r.peering.problems) {
		return
	}
	for _, old := range r.peering.problems {
		r.Cluster.Events.Resolved(old.Object, old.Reason)
	}
	for _, p := range problems {
		r.Log.Warn("the BGP configuration has a problem on this node", zap.String("object", model.Describe(p.Object)), zap.Stringer("problem", p))
		r.Cluster.Events.Warn(kube.FromAgent, p.Object, p.Reason, p.String())
	}
	r.peering.problems = problems
}

// watchSecrets watches the Secrets that peers name, each by its name, and no
// others. It returns until when to wait for them, or zero.
func (r *remote) watchSecrets(ctx context.Context, now time.Time, peers []model.BGPPeer) (waitUntil time.Time) {
	p := &r.peering
	old := p.secrets
	p.secrets = map[secretName]*secretWatch{}
	for _, peer := range peers {
		name := secretName{peer.Secret.Namespace, peer.Secret.Name}
		if name.name == "" || p.secrets[name] != nil {
			continue
		}
		w := old[name]
		if delete(old, name); w == nil {
			w = r.watchSecret(ctx, now, name)
		}
		p.secrets[name] = w
		if limit := w.started.Add(secretPatience); !w.cache.Synced() && now.Before(limit) {
			waitUntil = limit
		}
	}
	for _, w := range old {
		w.stop()
	}
	return waitUntil
}

func (r *remote) watchSecret(ctx context.Context, now time.Time, name secretName) *secretWatch {
	ctx, stop := context.WithCancel(ctx)
	source := kube.Secrets.In(r.Cluster.Client, name.namespace).Where(fields.OneTermEqualSelector("metadata.name", name.name).String())
	cache := kube.Watch(ctx, source, func(s *corev1.Secret) *map[string][]byte { return &s.Data })
	changed := func() {
		r.peering.secretsChanged.Store(true)
		r.inbox.wake.Notify()
	}
	cache.Subscribe(func(string, *map[string][]byte, *map[string][]byte) { changed() })
	go func() {
		if wake.Await(ctx, cache.Ready()) {
			changed()
		}
	}()
	return &secretWatch{cache, stop, now}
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
