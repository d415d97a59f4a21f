// Package nft keeps a node's own ports, such as SSH and kubelet, from answering on the Services' addresses.
//
// It owns one nftables table, "inet purelb", and touches no other. Every node filters every address, held or
// not, so that a failover needs no change here. The table outlives the process, as the addresses do.
//
// A Service's change writes only that Service's elements. The table is read, and compared with every Service,
// only at the start, after an error, and when the kernel says that something else has changed it.
package nft

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base/health"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
)

const (
	// tick is the longest wait between passes, and so the longest that an address outstays its lingering.
	tick = 10 * time.Second
	// rest bounds the work during a burst of changes.
	rest = 20 * time.Millisecond
)

// Run keeps the table in step with the Services until ctx ends. Until they are known, it leaves the table's
// contents alone. It fails only if it cannot make the table at the start.
func Run(ctx context.Context, cluster *kube.Cluster, live *model.Live, monitor *health.Monitor, log *zap.Logger) error {
	loop := monitor.Loop("firewall", 6*tick)
	defer loop.Stop()
	if err := create(); err != nil {
		return err
	}
	loop.Ready()
	changed := wake.NewSignal()
	src := &source{services: cluster.Services(), nodes: cluster.Nodes()}
	defer src.subscribe(changed)()
	defer live.Notify(changed)()
	p, k := newPolicy(), &keeper{wake: changed.Notify}
	defer k.close()

	for wake.Sleep(ctx, rest) {
		loop.Beat()
		wait := time.Second // A cache that syncs with nothing in it gives no signal.
		if cfg := live.Current(); cfg != nil && src.services.Synced() && src.nodes.Synced() {
			now := time.Now()
			src.update(now, cfg, p)
			if err := k.apply(now, p); err != nil {
				log.Error("cannot update the nftables table, so the node's own ports may answer on a Service's address", zap.Error(err))
			}
			wait = k.patience(now)
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return nil
}

// source tells a policy what has changed in the cluster.
type source struct {
	services *kube.Cache[corev1.Service]
	nodes    *kube.Cache[corev1.Node]
	// cfg is the configuration by which the Services were read.
	cfg *model.Config

	mu            sync.Mutex
	staleServices map[string]bool
	staleNodes    bool
}

func (s *source) subscribe(changed wake.Signal) (cancel func()) {
	s.staleServices = map[string]bool{}
	cancelServices := s.services.Subscribe(func(key string, _, _ *corev1.Service) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.staleServices[key] = true
		changed.Notify()
	})
	cancelNodes := s.nodes.Subscribe(func(string, *corev1.Node, *corev1.Node) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.staleNodes = true
		changed.Notify()
	})
	return func() {
		cancelServices()
		cancelNodes()
	}
}

func (s *source) update(now time.Time, cfg *model.Config, p *policy) {
	s.mu.Lock()
	keys, staleNodes := s.staleServices, s.staleNodes
	s.staleServices, s.staleNodes = map[string]bool{}, false
	s.mu.Unlock()
	if cfg != s.cfg {
		s.cfg = cfg
		for _, svc := range s.services.List() {
			keys[kube.Key(svc)] = true
		}
	}
	for key := range keys {
		if svc := s.services.Get(key); svc != nil {
			p.setService(now, key, cfg.Announced(svc), svc.Spec.Ports)
		} else {
			p.setService(now, key, nil, nil)
		}
	}
	if staleNodes {
		p.setNodes(s.nodes.List())
	}
}
