// Package controller is the leader's loop over Services. It feeds the allocator's Ledger, writes the Ledger's
// decisions to the API, and runs the packages ipam and status beside that.
package controller

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"purelb/allocator"
	"purelb/internal/base/health"
	"purelb/internal/base/wake"
	"purelb/internal/controller/ipam"
	"purelb/internal/controller/status"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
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
	ipam    ipam.Options
}

// New returns a Controller and registers its metrics.
func New(cluster *kube.Cluster, live *model.Live, monitor *health.Monitor, registry prometheus.Registerer, log *zap.Logger, options ipam.Options) *Controller {
	return &Controller{cluster, live, monitor, log, newMetrics(registry), options}
}

// term is the state of one period of leadership. None of it outlives the term.
type term struct {
	*Controller
	queue workqueue.TypedRateLimitingInterface[string]
	// urgent has a worker of its own, for Services that may be taking a port from the nodes. They are in queue too.
	urgent workqueue.TypedInterface[string]
	// statusDue asks for the pools' status to be brought up to date.
	statusDue wake.Signal
	// endpointsWanted says that the ledger has asked for a Service's endpoints.
	endpointsWanted wake.Signal
	// apiURLs are where we reach the API server, and apiServers lists the servers' own addresses.
	apiURLs      []netip.AddrPort
	apiServers   *kube.Cache[discoveryv1.EndpointSlice]
	predecessors predecessors
	// heartbeats ages the nodes' Leases, by name. It is nil before the first look at them.
	heartbeats map[string]marks.Heartbeat

	mu         sync.Mutex
	ledger     *allocator.Ledger
	sources    *ipam.Sources
	liveLeases []*coordinationv1.Lease
	// waiting holds the Services to retry when an address is freed, and whether each was refused.
	waiting map[string]bool
	// retriedAt is the ledger's count of frees when the waiting Services were last retried.
	retriedAt uint64
	// written holds the version that a successful write replaced, until the cache has caught up.
	written     map[string]string
	overwritten map[string]overwrites
}

// Run allocates until ctx ends. Call it only while holding the leader Lease.
func (c *Controller) Run(ctx context.Context) {
	apiServers := kube.Watch(ctx, kube.APIServerSlices(c.cluster.Client), kube.Whole)
	before := watchPredecessors(ctx, c.cluster.Client)
	if c.readAfresh(ctx, apiServers.Wait, before.serviceLB.Wait, before.kubeVIP.Wait) != nil {
		return
	}
	t := &term{
		Controller: c, predecessors: before, apiServers: apiServers, apiURLs: c.cluster.Client.ServerAddresses(ctx),
		queue:     workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, 10*time.Second)),
		urgent:    workqueue.NewTyped[string](),
		statusDue: wake.NewSignal(), endpointsWanted: wake.NewSignal(),
		ledger:  allocator.New(c.config.Current(), allocator.Network{}),
		waiting: map[string]bool{}, written: map[string]string{}, overwritten: map[string]overwrites{},
	}
	t.ledger.Endpoints = t.endpoints
	t.sources = &ipam.Sources{
		Options: c.ipam, Cluster: c.cluster, Log: c.log, Operations: c.metrics.ipam,
		Lock: &t.mu, Ledger: t.ledger, Requeue: t.requeue, Changed: t.ledgerChanged,
	}
	t.sources.Init()
	writer := &status.Writer{Cluster: c.cluster, Log: c.log, Metrics: c.metrics.pools, Due: t.statusDue, Snapshot: t.snapshot}
	c.metrics.leader.Set(1)
	defer c.metrics.leader.Set(0)

	// Every address in use is in the ledger before the first decision.
	defer c.cluster.Services().Subscribe(t.observe)()
	t.follow(ctx, true)
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() { t.work(ctx) })
	}
	wg.Go(func() { t.workUrgently(ctx) })
	wg.Go(func() { writer.Run(ctx) })
	wg.Go(func() { t.followEndpoints(ctx) })
	t.watchConfigAndNodes(ctx)
	t.queue.ShutDown()
	t.urgent.ShutDown()
	wg.Wait()
	t.sources.Wait()
}

// readAfresh waits for all that decisions rest on. It waits only briefly for optional caches, which older roles may not allow.
func (c *Controller) readAfresh(ctx context.Context, optional ...func(context.Context) error) error {
	services, nodes := c.cluster.Services(), c.cluster.Nodes()
	optional = append(optional, c.cluster.Leases().Wait)
	wake.Await(ctx, c.config.Ready())
	err := cmp.Or(nodes.Wait(ctx), services.Refresh(ctx))
	briefly, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for _, wait := range optional {
		_ = wait(briefly) // The client has logged the reason.
	}
	return cmp.Or(err, ctx.Err())
}

func (t *term) observe(key string, _, svc *corev1.Service) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ledger.Observe(time.Now(), key, svc)
	t.sources.Observe(key, svc)
	delete(t.written, key)
	if svc == nil {
		delete(t.waiting, key)
		delete(t.overwritten, key)
	} else if a := t.ledger.Account(key); a != nil && a.TakesUngrantedPort() {
		t.urgent.Add(key)
	}
	t.queue.Add(key)
	t.ledgerChanged()
}

// ledgerChanged follows every change to the ledger. The caller holds mu.
func (t *term) ledgerChanged() {
	t.statusDue.Notify()
	t.sources.Wake()
	if t.retriedAt != t.ledger.Frees() {
		t.retriedAt = t.ledger.Frees()
		t.requeue(t.ledger.InTurn(maps.Keys(t.waiting))...)
	}
}

func (t *term) requeue(accounts ...*allocator.Account) {
	for _, a := range accounts {
		t.queue.Add(a.Key)
	}
}

func (t *term) snapshot() *status.Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	pending := 0
	for _, refused := range t.waiting {
		if refused {
			pending++
		}
	}
	return status.NewSnapshot(t.ledger, t.liveLeases, pending)
}

func (t *term) watchConfigAndNodes(ctx context.Context) {
	loop := t.health.Loop("allocator", 12*tick)
	defer loop.Stop()
	loop.Ready()
	changed := wake.NewSignal()
	defer t.config.Notify(changed)()
	defer kube.NotifyOn(changed, t.cluster.Nodes())()
	defer kube.NotifyOn(changed, t.cluster.Leases())()
	defer kube.NotifyOn(changed, t.apiServers)()
	defer kube.NotifyOn(changed, t.predecessors.serviceLB)()
	defer kube.NotifyOn(changed, t.predecessors.kubeVIP)()
	defer kube.NotifyOn(changed, t.predecessors.olderKubeVIP)()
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
	now, leases := time.Now(), t.cluster.Leases().List()
	t.observeLeases(now, leases)
	alive := func(lease *coordinationv1.Lease) bool { return t.heartbeats[lease.Name].Alive(now) }
	cfg := t.config.Current()
	net := allocator.NewNetwork(now, cfg, allocator.Cluster{
		Nodes: t.cluster.Nodes().List(), Leases: leases, Alive: alive, Predecessors: t.predecessors.current(),
		APIURLs: t.apiURLs, APIServers: kube.EndpointAddresses(t.apiServers.List()),
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.liveLeases = slices.DeleteFunc(leases, func(lease *coordinationv1.Lease) bool { return !alive(lease) })
	t.statusDue.Notify()
	changed := t.ledger.Configure(now, cfg, net)
	t.sources.Follow(ctx, t.liveLeases)
	t.requeue(t.ledger.Overdue(now)...)
	if changed || force {
		t.requeue(t.ledger.ReserveInTurn(now)...)
	}
}

func (t *term) observeLeases(now time.Time, leases []*coordinationv1.Lease) {
	heartbeats := map[string]marks.Heartbeat{}
	for _, lease := range leases {
		if t.heartbeats == nil {
			heartbeats[lease.Name] = marks.FoundHeartbeat(now, lease)
		} else {
			heartbeats[lease.Name] = t.heartbeats[lease.Name].Observe(now, lease)
		}
	}
	t.heartbeats = heartbeats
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

// workUrgently may decide for a Service while another worker does. Each write names the version that it was made for,
// so only one lands.
func (t *term) workUrgently(ctx context.Context) {
	for key, shutdown := t.urgent.Get(); !shutdown; key, shutdown = t.urgent.Get() {
		if ctx.Err() == nil && t.reconcile(ctx, key) != nil {
			t.queue.AddRateLimited(key)
		}
		t.urgent.Done(key)
	}
}

func (t *term) reconcile(ctx context.Context, key string) error {
	d, backoff := t.decide(key)
	if d == nil {
		return nil
	}
	t.metrics.updates.Inc()
	t.reportProblems(d)
	if backoff > 0 {
		t.warn(d, "", model.Reasonf(allocator.ReasonForeign, "another controller keeps rewriting this Service's status, so we back off and keep its address reserved: "+
			"stop that controller (in k3s, --disable=servicelb), or give the Service a loadBalancerClass"))
		t.queue.AddAfter(key, backoff)
		return nil
	}
	if d.Change == nil {
		return nil
	}
	switch err := t.write(ctx, d); {
	case err == nil:
		t.wrote(key, d)
		t.reportChange(d)
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		// Someone else changed the Service first. The watch brings that version, and with it a new decision.
	default:
		t.metrics.updateErrors.Inc()
		if kube.Answered(err) {
			t.warn(d, "", model.Reasonf(status.ReasonWriteFailed, "cannot write the Service's status; trying again: %v", err))
		}
		return err
	}
	return nil
}

// decide returns nil if there is nothing to look at, and a positive time if the write must wait that long.
func (t *term) decide(key string) (*allocator.Decision, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a, now := t.ledger.Account(key), time.Now()
	if a == nil || t.written[key] == a.Service.ResourceVersion {
		return nil, 0
	}
	d := t.ledger.Decide(now, a)
	delete(t.waiting, key)
	if d.Waits() {
		t.waiting[key] = d.Refusal != nil
	}
	t.ledgerChanged()
	if d.Restores {
		return &d, t.overwritten[key].wait(now)
	}
	return &d, 0
}

func (t *term) write(ctx context.Context, d *allocator.Decision) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(writeGrace, cancel) })()
	patch := kube.ServicePatch{}
	patch.Metadata = kube.Meta{ResourceVersion: d.Change.Version, Annotations: d.Change.Annotations, Finalizers: d.Change.Finalizers}
	if d.Change.Ingress != nil || d.Change.Conditions != nil {
		patch.Status = &kube.IngressPatch{Conditions: d.Change.Conditions}
		patch.Status.LoadBalancer.Ingress = *cmp.Or(d.Change.Ingress, &d.Service.Status.LoadBalancer.Ingress)
	}
	_, err := kube.Services.In(t.cluster.Client, d.Service.Namespace).PatchStatus(writing, d.Service.Name, patch)
	return err
}

func (t *term) wrote(key string, d *allocator.Decision) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.ledger.Account(key)
	if a == nil {
		return
	}
	if a.Service == d.Service {
		t.written[key] = d.Service.ResourceVersion
	}
	if d.Restores {
		t.overwritten[key] = t.overwritten[key].restored(time.Now())
	}
}
