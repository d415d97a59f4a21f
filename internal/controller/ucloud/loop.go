package ucloud

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	k8swait "k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"purelb/internal/base/timers"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// maxWarnings bounds what the loop remembers of a Service whose passes fail in ever new ways.
const maxWarnings = 32

// loop decides when each Service gets a pass, for one term of leadership.
// Each pass has a goroutine of its own, so a slow one holds no other back.
type loop struct {
	*Controller
	timing       timing
	queue        workqueue.TypedDelayingInterface[string]
	poolsChanged wake.Signal

	mu     sync.Mutex
	states map[string]*state
}

// state is what the loop remembers of a Service that concerns it.
type state struct {
	// The loop's mutex guards these three.
	followsPods bool // Its backends depend on its endpoints.
	stale       bool // Its endpoints have changed, and the pass waits for the next batch period.
	audit       bool // A sweep has seen a duplicate of one of its resources.

	// The rest belongs to the pass that is running.
	retries int
	failing bool
	// warnings are those that have been reported and may still hold.
	warnings []event
}

func newLoop(c *Controller) *loop {
	return &loop{
		Controller: c, timing: c.gateway.timing, queue: workqueue.NewTypedDelayingQueue[string](),
		poolsChanged: wake.NewSignal(), states: map[string]*state{},
	}
}

// run returns once ctx has ended and every pass with it.
func (l *loop) run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { l.watch(ctx) })
	wg.Go(func() { l.sweepPeriodically(ctx) })
	for {
		key, closed := l.queue.Get()
		if closed {
			break
		}
		wg.Go(func() {
			defer l.queue.Done(key)
			l.process(ctx, key)
		})
	}
	wg.Wait()
	l.failing.Set(0)
	l.orphans.Set(0)
}

// watch queues the passes that a batch period or a change of pools makes due.
func (l *loop) watch(ctx context.Context) {
	defer l.queue.ShutDown()
	batches := time.Tick(l.timing.batch)
	for {
		select {
		case <-ctx.Done():
			return
		case <-batches:
			l.enqueue(func(s *state) bool { return s.stale })
		case <-l.poolsChanged:
			for _, svc := range l.cluster.services() {
				l.mu.Lock()
				_, known := l.states[kube.Key(svc)]
				l.mu.Unlock()
				if known != l.wants(svc) {
					l.queue.Add(kube.Key(svc))
				}
			}
		}
	}
}

func (l *loop) enqueue(due func(*state) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, s := range l.states {
		if due(s) {
			s.stale = false
			l.queue.Add(key)
		}
	}
}

func (l *loop) sweepPeriodically(ctx context.Context) {
	for {
		duplicated, err := l.sweep(ctx)
		if err != nil && ctx.Err() == nil {
			l.log.Warn("cannot look for leaked cloud resources", zap.Error(err))
		}
		for _, key := range duplicated {
			l.update(key, func(s *state) { s.audit = true })
			l.queue.Add(key)
		}
		if !wake.Sleep(ctx, l.timing.resync) {
			return
		}
	}
}

// update changes the guarded part of a Service's state, which it makes if need be.
func (l *loop) update(key string, change func(*state)) *state {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.states[key] == nil {
		l.states[key] = &state{}
	}
	change(l.states[key])
	return l.states[key]
}

// serviceChanged ignores our own writes to a Service, or a failing pass would start the next at once.
func (l *loop) serviceChanged(before, after *corev1.Service) {
	switch {
	case before != nil && l.concerns(before) && (after == nil || !l.concerns(after)):
		l.queue.Add(kube.Key(before)) // The pass drops the Service's state.
	case after != nil && l.concerns(after) && (before == nil || differ(before, after)):
		l.queue.Add(kube.Key(after))
	}
}

// differ reports whether a Service has changed in a way that a pass's own writes do not explain.
func differ(before, after *corev1.Service) bool {
	byOthers := func(svc *corev1.Service) map[string]string {
		m := maps.Clone(svc.Annotations)
		maps.DeleteFunc(m, func(key, _ string) bool { return slices.Contains(writtenAnnotations, key) })
		return m
	}
	removed := func(key string) bool { return before.Annotations[key] != "" && after.Annotations[key] == "" }
	return before.UID != after.UID || !before.DeletionTimestamp.Equal(after.DeletionTimestamp) ||
		len(after.Finalizers) < len(before.Finalizers) || slices.ContainsFunc(writtenAnnotations, removed) ||
		!maps.Equal(byOthers(before), byOthers(after)) ||
		!equality.Semantic.DeepEqual(before.Spec, after.Spec) ||
		!equality.Semantic.DeepEqual(before.Status.LoadBalancer, after.Status.LoadBalancer)
}

func (l *loop) nodeChanged(before, after *corev1.Node) {
	if asBackend(before) != asBackend(after) {
		l.hosts.Store(nil)
		l.enqueue(func(*state) bool { return true })
	}
}

func (l *loop) endpointsChanged(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch s := l.states[key]; {
	case s == nil || !s.followsPods:
	case l.timing.batch == 0:
		l.queue.Add(key)
	default:
		s.stale = true
	}
}

// process makes one pass, reports its outcome and schedules the next.
func (l *loop) process(ctx context.Context, key string) {
	if ctx.Err() != nil {
		return
	}
	var audit bool
	// Until the pass has read the Service, any change of endpoints may matter.
	s := l.update(key, func(s *state) { audit, s.audit, s.followsPods = s.audit, false, true })
	p, err := l.reconcile(ctx, key, audit)
	switch {
	case ctx.Err() != nil:
		return
	case p == nil && err != nil:
		l.log.Warn("cannot read a Service", zap.String("service", key), zap.Error(err))
	case p == nil:
		l.setFailing(s, false)
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.states, key)
		return
	default:
		l.update(key, func(s *state) { s.followsPods = marks.LocalPolicy(p.svc) || p.spec != nil && p.spec.direct })
		l.reportOutcome(s, p, err)
		unsaved := p.saveFault(ctx, err == nil)
		if kube.Answered(unsaved) && !apierrors.IsConflict(unsaved) {
			l.report(p.svc, corev1.EventTypeWarning, event{reasonFailed, unsaved.Error() + "; will retry"})
		}
		err = errors.Join(err, unsaved)
	}
	l.queue.AddAfter(key, l.delay(s, err))
}

// reportOutcome turns the outcome of a pass into Events.
func (l *loop) reportOutcome(s *state, p *pass, err error) {
	failing := false
	for _, cause := range causes(err) {
		switch {
		case apierrors.IsConflict(cause), apierrors.IsNotFound(cause): // Someone else wrote the Service.
		case is[waiting](cause):
			p.warn(reasonWaiting, "%s", cause)
		case is[refusal](cause):
			failing = true
			p.warn(reasonRefused, "%s", cause)
		default:
			failing = true
			p.warn(reasonFailed, "%s; will retry", cause)
		}
	}
	l.setFailing(s, failing)
	lasting := slices.Clone(p.warnings)
	for _, e := range s.warnings {
		switch {
		case slices.Contains(lasting, e):
		case err != nil && e.reason != reasonRefused && len(lasting) < maxWarnings:
			lasting = append(lasting, e) // A pass that stopped early may not have reached a warning that still holds.
		default:
			l.cluster.resolve(p.svc, e)
		}
	}
	for _, e := range p.warnings {
		if e.reason != reasonWaiting {
			l.report(p.svc, corev1.EventTypeWarning, e)
		} else if !slices.Contains(s.warnings, e) {
			l.report(p.svc, corev1.EventTypeNormal, e)
		}
	}
	s.warnings = lasting
}

func (l *loop) setFailing(s *state, failing bool) {
	switch {
	case failing && !s.failing:
		l.failing.Inc()
	case !failing && s.failing:
		l.failing.Dec()
	}
	s.failing = failing
}

// delay is the time until the next pass, if nothing changes before.
func (l *loop) delay(s *state, err error) time.Duration {
	if err == nil {
		s.retries = 0
		return k8swait.Jitter(l.timing.resync, 0.2)
	}
	backoff := timers.Backoff(l.timing.retry, s.retries, l.timing.resync)
	s.retries++
	soonest := l.timing.resync
	for _, cause := range causes(err) {
		switch code := codeOf(cause); {
		case is[waiting](cause):
			soonest = min(soonest, backoff, 15*l.timing.retry)
		case is[refusal](cause), code == codeNoBalance, code == codeNoCredit, code == codeQuota:
			// These errors wait for a person, who may act in the console, unseen by us.
			soonest = min(soonest, max(backoff, 30*l.timing.retry))
		default:
			soonest = min(soonest, backoff)
		}
	}
	return soonest
}
