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
	// reviewEvery is the longest time between two looks at a Service. They keep the Events of lasting problems alive.
	reviewEvery = 21 * time.Minute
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
	// reviewAt is when to look at every Service again.
	reviewAt time.Time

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
	predecessors := watchPredecessors(ctx, c.cluster.Client)
	if c.readAfresh(ctx, apiServers.Wait, predecessors.serviceLB.Wait, predecessors.kubeVIP.Wait) != nil {
		return
	}
	t := &term{
		Controller: c, predecessors: predecessors, apiServers: apiServers, apiURLs: c.cluster.Client.ServerAddresses(ctx),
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
	t.follow(ctx)
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() { t.work(ctx, t.queue) })
	}
	wg.Go(func() { t.work(ctx, t.urgent) })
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

// observe takes in a version of a Service, which is nil if the Service is gone.
func (t *term) observe(key string, _, svc *corev1.Service) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ledger.Observe(time.Now(), key, svc)
	t.sources.Observe(key, svc)
	delete(t.written, key)
	if svc == nil {
		delete(t.waiting, key)
		delete(t.overwritten, key)
	} else if t.ledger.Account(key).TakesUngrantedPort() {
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
		t.requeue(t.ledger.InAllocationOrder(maps.Keys(t.waiting))...)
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
	for ; ctx.Err() == nil; changed.Wait(ctx, tick) {
		t.follow(ctx)
		loop.Beat()
	}
}

// follow takes in the configuration and the nodes, and looks at every Service again if they changed, or if a review is due.
func (t *term) follow(ctx context.Context) {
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
	if changed || now.After(t.reviewAt) {
		t.reviewAt = now.Add(reviewEvery)
		t.requeue(t.ledger.ReserveInOrder(now)...)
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
