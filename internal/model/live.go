package model

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"purelb/crds/bgpv1"
	"purelb/crds/purelbv2"
	"purelb/internal/base/wake"
	"purelb/internal/kinds"
	"purelb/internal/kube"
)

// Live follows the API and holds the current Config.
type Live struct {
	current atomic.Pointer[Config]
	ready   chan struct{}
	changed wake.Signal
	sources []source

	mu        sync.Mutex
	listeners []wake.Signal

	// The last good specs, for CRDs so old that they cannot store them in status.
	goodGroups map[types.UID]*purelbv2.ServiceGroupSpec
	goodAgents map[types.UID]*purelbv2.LBNodeAgentSpec
	goodBGP    map[types.UID]*bgpv1.BGPConfigurationSpec
}

// source is one watched kind.
type source struct {
	wait func(context.Context) error
	fill func(*Objects)
}

// Watch follows the configuration until ctx ends.
func Watch(ctx context.Context, cluster *kube.Cluster, opts Options) *Live {
	l := &Live{ready: make(chan struct{}), changed: wake.NewSignal()}
	follow(l, kube.Watch(ctx, kinds.ServiceGroups.In(cluster.Client, ""), trimServiceGroup),
		func(o *Objects, all []*purelbv2.ServiceGroup) { o.ServiceGroups = all })
	follow(l, kube.Watch(ctx, kinds.LBNodeAgents.In(cluster.Client, ""), trimAgent),
		func(o *Objects, all []*purelbv2.LBNodeAgent) { o.LBNodeAgents = all })
	follow(l, kube.Watch(ctx, kinds.BGPConfigurations.In(cluster.Client, ""), trimBGPConfiguration),
		func(o *Objects, all []*bgpv1.BGPConfiguration) { o.BGPConfigurations = all })
	if opts.MetalLB.Watch {
		l.followMetalLB(ctx, cluster)
	}
	go l.run(ctx, opts)
	return l
}

// follow adds a kind. Its cache should drop status and resourceVersion, so that status writes cause no rebuild.
func follow[T any](l *Live, cache *kube.Cache[T], set func(*Objects, []*T)) {
	kube.NotifyOn(l.changed, cache)
	l.sources = append(l.sources, source{cache.Wait, func(o *Objects) { set(o, cache.List()) }})
}

func trimServiceGroup(sg *purelbv2.ServiceGroup) *purelbv2.ServiceGroup {
	sg.ResourceVersion, sg.Status = "", purelbv2.ServiceGroupStatus{LastGoodSpec: sg.Status.LastGoodSpec}
	return kube.Whole(sg)
}

func trimAgent(a *purelbv2.LBNodeAgent) *purelbv2.LBNodeAgent {
	a.ResourceVersion, a.Status = "", purelbv2.LBNodeAgentStatus{LastGoodSpec: a.Status.LastGoodSpec}
	return kube.Whole(a)
}

// Current returns the model. It is nil until every kind has been read once: unknown, not empty.
func (l *Live) Current() *Config { return l.current.Load() }

// Ready is closed once Current is not nil.
func (l *Live) Ready() <-chan struct{} { return l.ready }

// Notify notifies s whenever Current changes, and at once if there is a model already.
func (l *Live) Notify(s wake.Signal) (cancel func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listeners = append(l.listeners, s)
	if l.Current() != nil {
		s.Notify()
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.listeners = slices.DeleteFunc(l.listeners, func(other wake.Signal) bool { return other == s })
	}
}

func (l *Live) run(ctx context.Context, opts Options) {
	for _, s := range l.sources {
		if s.wait(ctx) != nil {
			return
		}
	}
	for {
		var objects Objects
		for _, s := range l.sources {
			s.fill(&objects)
		}
		l.recall(&objects)
		cfg := Build(objects, opts)
		l.remember(cfg)
		l.publish(cfg)
		select {
		case <-l.changed:
		case <-ctx.Done():
			return
		}
	}
}

func (l *Live) publish(cfg *Config) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current.Swap(cfg) == nil {
		close(l.ready)
	}
	for _, s := range l.listeners {
		s.Notify()
	}
}

// recall puts the last good spec that this process saw into copies of the objects.
func (l *Live) recall(o *Objects) {
	for i, sg := range o.ServiceGroups {
		if good := l.goodGroups[sg.UID]; good != nil {
			o.ServiceGroups[i] = new(*sg)
			o.ServiceGroups[i].Status.LastGoodSpec = good
		}
	}
	for i, a := range o.LBNodeAgents {
		if good := l.goodAgents[a.UID]; good != nil {
			o.LBNodeAgents[i] = new(*a)
			o.LBNodeAgents[i].Status.LastGoodSpec = good
		}
	}
	for i, b := range o.BGPConfigurations {
		if good := l.goodBGP[b.UID]; good != nil {
			o.BGPConfigurations[i] = new(*b)
			o.BGPConfigurations[i].Status.LastGoodSpec = good
		}
	}
}

func (l *Live) remember(cfg *Config) {
	l.goodGroups = map[types.UID]*purelbv2.ServiceGroupSpec{}
	for _, sg := range cfg.Objects.ServiceGroups {
		l.goodGroups[sg.UID] = cfg.LastGoodGroup(sg)
	}
	l.goodAgents = map[types.UID]*purelbv2.LBNodeAgentSpec{}
	for _, a := range cfg.Objects.LBNodeAgents {
		l.goodAgents[a.UID] = cfg.LastGoodAgent(a)
	}
	l.goodBGP = map[types.UID]*bgpv1.BGPConfigurationSpec{}
	for _, b := range cfg.Objects.BGPConfigurations {
		l.goodBGP[b.UID] = cfg.LastGoodBGP(b)
	}
}

// LastGoodGroup returns the newest spec of sg that had no error, or nil.
func (c *Config) LastGoodGroup(sg *purelbv2.ServiceGroup) *purelbv2.ServiceGroupSpec {
	if FirstError(c.ProblemsOf(kinds.ServiceGroups.Ref(sg))) == nil {
		return &sg.Spec
	}
	return sg.Status.LastGoodSpec
}

// LastGoodAgent returns the newest spec of a that had no error, or nil.
func (c *Config) LastGoodAgent(a *purelbv2.LBNodeAgent) *purelbv2.LBNodeAgentSpec {
	if FirstError(c.ProblemsOf(kinds.LBNodeAgents.Ref(a))) == nil {
		return &a.Spec
	}
	return a.Status.LastGoodSpec
}
