//go:build linux

package kubefeed

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
)

// secretWait is how long a new configuration waits for its Secrets to be read.
const secretWait = 3 * time.Second

type secretName struct{ namespace, name string }

type secretWatch struct {
	cache *kube.Cache[map[string][]byte]
	stop  context.CancelFunc
	// settled is closed once the Secret has been read, or has been waited for long enough.
	settled <-chan struct{}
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
	waiting, settle := context.WithTimeout(ctx, secretWait)
	go func() {
		defer settle()
		if wake.Await(ctx, cache.Ready()) {
			p.changed.Notify()
		}
	}()
	return &secretWatch{cache, stop, waiting.Done()}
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
