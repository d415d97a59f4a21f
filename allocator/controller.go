package allocator

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"purelb/internal/base/health"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
)

const (
	// workers hide the latency of writes. Decisions are still made one at a time.
	workers = 4
	// tick ages Leases and feeds the watchdog.
	tick = 5 * time.Second
	// reviewEvery looks at every Service again, which keeps the Events of lasting problems alive.
	reviewEvery = 21 * time.Minute
	// writeGrace lets a write finish when the term ends, so that the next leader's first read includes it.
	writeGrace = time.Second
)

// Controller allocates while its process leads.
type Controller struct {
	cluster *kube.Cluster
	config  *model.Live
	health  *health.Monitor
	log     *zap.Logger
	metrics *metrics
	netBox  NetBoxOptions
}

// New returns a Controller and registers its metrics.
func New(cluster *kube.Cluster, live *model.Live, monitor *health.Monitor, registry prometheus.Registerer, log *zap.Logger, netBox NetBoxOptions) *Controller {
	return &Controller{cluster, live, monitor, log, newMetrics(registry), netBox}
}

// term is the state of one spell of leadership. None of it outlives the term.
type term struct {
	*Controller
	queue workqueue.TypedRateLimitingInterface[string]
	// surveyDue asks for the pools' status to be brought up to date.
	surveyDue      wake.Signal
	roster         roster
	outsideWorkers sync.WaitGroup

	mu      sync.Mutex
	ledger  *ledger
	members []member
	// waiting holds the Services to retry when an address is freed, and whether each was refused.
	waiting map[string]bool
	// retriedAt is the ledger's count of frees when they were last retried.
	retriedAt uint64
	// written holds the version that a successful patch replaced, until the cache has caught up.
	written   map[string]string
	rivalries map[string]rivalry
}

// Run allocates until ctx ends. Call it only while holding the leader Lease.
func (c *Controller) Run(ctx context.Context) {
	if c.readAfresh(ctx) != nil {
		return
	}
	t := &term{
		Controller: c,
		queue:      workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, 10*time.Second)),
		surveyDue:  wake.NewSignal(),
		ledger:     newLedger(c.config.Current(), network{}),
		waiting:    map[string]bool{}, written: map[string]string{}, rivalries: map[string]rivalry{},
	}
	c.metrics.leader.Set(1)
	defer c.metrics.endTerm()

	// Every address in use is on the books before the first decision.
	defer c.cluster.Services().Subscribe(t.observe)()
	t.follow(ctx, true)
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() { t.work(ctx) })
	}
	wg.Go(func() { newStatusWriter(t).run(ctx) })
	t.watchSurroundings(ctx)
	t.queue.ShutDown()
	wg.Wait()
	t.outsideWorkers.Wait()
}

func (c *Controller) readAfresh(ctx context.Context) error {
	services, nodes := c.cluster.Services(), c.cluster.Nodes()
	select {
	case <-c.config.Ready():
	case <-ctx.Done():
	}
	return cmp.Or(nodes.Wait(ctx), services.Refresh(ctx), ctx.Err())
}

func (t *term) observe(key string, _, svc *corev1.Service) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ledger.observe(time.Now(), key, svc)
	delete(t.written, key)
	if svc == nil {
		delete(t.waiting, key)
		delete(t.rivalries, key)
	}
	t.queue.Add(key)
	t.booksChanged()
}

// booksChanged follows every change to the ledger. The caller holds mu.
func (t *term) booksChanged() {
	t.surveyDue.Notify()
	for _, s := range t.ledger.outside.sources {
		s.wake.Notify()
	}
	if t.retriedAt != t.ledger.frees {
		t.retriedAt = t.ledger.frees
		for _, a := range t.ledger.inTurn(maps.Keys(t.waiting)) {
			t.queue.Add(a.key)
		}
	}
}

func (t *term) watchSurroundings(ctx context.Context) {
	loop := t.health.Loop("allocator", 12*tick)
	defer loop.Stop()
	loop.Ready()
	changed := wake.NewSignal()
	defer t.config.Notify(changed)()
	defer kube.NotifyOn(changed, t.cluster.Nodes())()
	defer kube.NotifyOn(changed, t.cluster.Leases())()
	ticks, reviews := time.NewTicker(tick), time.NewTicker(reviewEvery)
	defer ticks.Stop()
	defer reviews.Stop()
	for {
		select {
		case <-changed:
			t.follow(ctx, false)
		case <-ticks.C:
			t.follow(ctx, false)
		case <-reviews.C:
			t.follow(ctx, true)
		case <-ctx.Done():
			return
		}
		loop.Beat()
	}
}

// follow takes in the configuration and the nodes, and looks at every Service again if they changed.
func (t *term) follow(ctx context.Context, force bool) {
	now, cfg := time.Now(), t.config.Current()
	members := t.roster.update(now, t.cluster.Leases().List())
	net := newNetwork(t.cluster.Nodes().List(), members)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.members = members
	t.surveyDue.Notify()
	same := cfg == t.ledger.cfg && net.equal(t.ledger.net)
	t.ledger.cfg, t.ledger.net = cfg, net
	if t.followOutside(ctx, now); same && !force {
		return
	}
	for _, a := range t.ledger.reserveInTurn(now) {
		t.queue.Add(a.key)
	}
}

func (t *term) work(ctx context.Context) {
	for {
		key, shutdown := t.queue.Get()
		if shutdown {
			return
		}
		if ctx.Err() == nil && t.reconcile(ctx, key) != nil {
			t.queue.AddRateLimited(key)
		} else {
			t.queue.Forget(key)
		}
		t.queue.Done(key)
	}
}

func (t *term) reconcile(ctx context.Context, key string) error {
	d, truce := t.decide(key)
	if d == nil {
		return nil
	}
	t.metrics.updates.Inc()
	t.reportProblems(d)
	if truce > 0 {
		t.warn(d, note{reasonForeign, "another controller keeps rewriting this Service's status, so we back off and keep its address reserved: " +
			"stop that controller (in k3s, --disable=servicelb), or give the Service a loadBalancerClass"})
		t.queue.AddAfter(key, truce)
		return nil
	}
	if d.patch == nil {
		return nil
	}
	switch err := t.write(ctx, d); {
	case err == nil:
		t.wrote(key, d)
		t.reportChange(d)
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		// The change that got in first is on its way to observe.
	default:
		t.metrics.updateErrors.Inc()
		if kube.Answered(err) {
			t.warn(d, note{reasonWriteFailed, "cannot write the Service's status; trying again: " + err.Error()})
		}
		return err
	}
	return nil
}

// decide returns nil if there is nothing to look at, and a positive time if the patch must wait that long.
func (t *term) decide(key string) (*decision, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a, now := t.ledger.accounts[key], time.Now()
	if a == nil || t.written[key] == a.svc.ResourceVersion {
		return nil, 0
	}
	d := t.ledger.decide(now, a)
	if delete(t.waiting, key); d.waits() {
		t.waiting[key] = d.refusal != nil
	}
	t.booksChanged()
	if d.restores {
		return &d, t.rivalries[key].truce(now)
	}
	return &d, 0
}

func (t *term) write(ctx context.Context, d *decision) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(writeGrace, cancel) })()
	_, err := kube.Services.In(t.cluster.Client, d.svc.Namespace).PatchStatus(writing, d.svc.Name, d.patch)
	return err
}

func (t *term) wrote(key string, d *decision) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.ledger.accounts[key]
	if a == nil {
		return
	}
	if a.svc == d.svc {
		t.written[key] = d.svc.ResourceVersion
	}
	if d.restores {
		t.rivalries[key] = t.rivalries[key].restored(time.Now())
	}
}
