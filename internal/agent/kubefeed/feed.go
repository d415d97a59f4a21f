//go:build linux

// Package kubefeed is the agent's contact with the API server.
//
// Inwards, it keeps the node's [placement.Table] up to date and hands each change to the local and the
// remote loop. Outwards, it writes the node's Lease, the Services' annotations and DHCP leases, Events and the
// BGPNodeStatus, each from a goroutine of its own, so that no loop waits for the server.
package kubefeed

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"purelb/bgp"
	"purelb/dhcp"
	"purelb/internal/agent/local"
	"purelb/internal/agent/nft"
	"purelb/internal/agent/remote"
	"purelb/internal/base"
	"purelb/internal/base/health"
	"purelb/internal/base/metric"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// Options are what a Feed needs.
type Options struct {
	Node  string
	Lease kube.LeaseTiming
	// AwaitCluster returns true once the API server's objects may be acted on, or false when its context ends.
	AwaitCluster func(context.Context) bool
	Cluster      *kube.Cluster
	Config       *model.Live
	Rules        *nft.Rules
	// ControlPlane returns what the Lease should say of the API server's floating address.
	ControlPlane func() *marks.ControlPlane
	// SavedDHCP holds the leases that the last agent knew, and SaveDHCP keeps them for the next.
	SavedDHCP []dhcp.Record
	SaveDHCP  func([]dhcp.Record)
	// Troubles each say what is wrong with another part of the agent, and the fix, or else nothing.
	Troubles []func() string
	// Impaired names the interfaces that one of the Troubles keeps from serving addresses.
	Impaired func() []string
	// LastOutage is when the last agent last missed the API server, and SaveOutage records that for the next.
	LastOutage time.Time
	SaveOutage func(time.Time)
	// Health is told when the agent can serve.
	Health  *health.Loop
	Metrics prometheus.Registerer
	Log     *zap.Logger
}

// Feed is the state of the feed. Except for Run, its methods run on the local loop's goroutine.
type Feed struct {
	Options
	local   *local.Loop
	remote  *remote.Loop
	metrics *metrics

	inbox       *inbox
	lease       *leaseWriter
	annotations *annotator
	connections *connectionCounter
	peering     *peering
	leasing     *leasing

	// apiServers is where this node reaches the API server. Run sets it before the inbox has any news.
	apiServers []netip.AddrPort

	// table and cfg are nil until every cache has been read.
	table *placement.Table
	cfg   *model.Config
	// routers are the addresses of the node's BGP peers.
	routers []netip.Addr
	// changedServices holds the keys of the Services that the table has yet to hear of.
	changedServices []string
	// addresses holds the local addresses. routed holds the remote ones, as true once the remote loop knows their routes.
	addresses map[netip.Addr]*address
	routed    map[netip.Addr]bool
	// syncedAt is when the local loop first knew every address.
	syncedAt time.Time
	// remoteStarted is set once the remote loop knows every route.
	remoteStarted       bool
	inTouch, wasInTouch bool

	peers       peers
	proxy       proxyWatch
	reports     reports
	maintenance maintenance
}

// address is what is kept of a local address, for reports.
type address struct {
	*placement.Local
	// owner is the node whose own address this is, if any.
	owner string
	// role says what the address is, if it is part of the infrastructure.
	role string
	// decided is unset until the endpoints that the address depends on are known.
	decided bool
	// failed is set if this node has tried to add the address, and could not.
	failed bool
	// warned is set once the address has had a warning. Most never do, and have none to resolve.
	warned bool
	// noHolder is why no node could hold the address at the last survey.
	noHolder string
}

// New returns a feed for the loop. Call [Feed.FeedRemote] next.
func New(opts Options, loop *local.Loop) *Feed {
	f := &Feed{
		Options: opts, local: loop, metrics: newMetrics(opts.Metrics), inbox: newInbox(loop.Wake), peering: newPeering(opts),
		addresses: map[netip.Addr]*address{}, routed: map[netip.Addr]bool{},
		peers:   peers{heartbeats: map[string]marks.Heartbeat{}},
		reports: reports{deferredEvents: map[netip.Addr]event{}},
	}
	f.proxy.states, f.proxy.outageAt = map[string]marks.ProxyState{}, opts.LastOutage
	f.lease = newLeaseWriter(opts, f.metrics, f.inbox.setInTouch)
	f.connections = newConnectionCounter(opts)
	f.annotations = newAnnotator(opts, f.metrics)
	opts.Metrics.MustRegister(f.annotations)
	f.leasing = newLeasing(f)
	return f
}

// FeedRemote names the remote loop, and the BGP configuration with which it started.
func (f *Feed) FeedRemote(loop *remote.Loop, current *bgp.Config) {
	f.remote, f.peering.apply, f.peering.current = loop, loop.SetPeering, current
	f.peering.setView = loop.Outbidder.SetView
	loop.Outbidder.PublishTo(f.lease.setBid)
}

// Run watches and writes until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { f.lease.run(ctx) })
	workers.Go(func() { f.annotations.run(ctx) })
	workers.Go(func() { f.leasing.writer.run(ctx) })
	workers.Go(func() { f.connections.run(ctx, f.local.Wake) })
	workers.Go(func() { f.peering.status.run(ctx) })
	workers.Go(func() { f.peering.run(ctx) })
	observed := wake.NewSignal()
	workers.Go(func() { f.proxy.observe(ctx, observed.Notify) })
	if f.AwaitCluster(ctx) && wake.Await(ctx, observed) {
		f.apiServers = f.Cluster.Client.ServerAddresses(ctx)
		f.inbox.follow(ctx, f.Cluster, f.Config)
	}
}

// Update tells the table what the API server has said since the last turn, and the loops what follows from that.
func (f *Feed) Update(now time.Time) {
	news, ok := f.inbox.take()
	if !ok {
		return
	}
	cfg := f.Config.Current()
	first := f.table == nil
	if first {
		f.table = placement.New(f.Node, cfg)
		f.table.Endpoints, f.table.Recalled = f.endpoints, f.recalled
		f.table.SetNotes(f.Node, marks.NodeNotes{ControlPlane: f.ControlPlane()})
	}
	f.table.SetConfig(cfg)
	ownNodeChanged := (first || len(news.nodes) > 0) && f.identify(now)
	for _, name := range news.nodes {
		if name != f.Node {
			f.setNode(now, name, f.Cluster.Nodes().Get(name))
		}
	}
	for _, change := range news.leases {
		f.leaseChanged(now, change)
	}
	if first || ownNodeChanged {
		f.judgeCordon(first)
	}
	if ownNodeChanged || cfg != f.cfg {
		f.configure(cfg)
	}
	if first {
		f.proxy.judge.State, f.proxy.outages = f.proxy.states[f.Node], f.Cluster.Client.Outages()
		f.judgeProxy(now)
	}
	f.followMaintenance(now)
	f.changedServices = append(f.changedServices, news.services...)
	if !f.catchUp() {
		f.local.Wake.Notify()
	} else {
		f.finishStartup()
	}
	if !f.local.Starting() {
		f.inTouch, f.wasInTouch = news.inTouch, f.wasInTouch || news.inTouch
		f.local.Election.SetAPI(now, f.inTouch)
		f.leasing.writer.setInTouch(f.inTouch)
	}
	if f.inTouch {
		f.Health.Ready()
	}
}

func (f *Feed) configure(cfg *model.Config) {
	settings := placement.SettingsFor(cfg, f.peers.self)
	f.cfg, f.routers = cfg, settings.Routers
	f.peering.set(cfg, f.peers.self)
	f.metrics.selectorState.Set(metric.OneIf(settings.Object.Name != ""))
	f.local.Configure(settings)
	f.remote.Configure(settings.Agent)
}

func (f *Feed) endpoints(service string) ([]base.Endpoint, bool) {
	f.inbox.wantEndpoints()
	if !f.Cluster.Endpoints().Synced() {
		return nil, false
	}
	return f.Cluster.Endpoints().Of(service), true
}

func (f *Feed) recalled(addr netip.Addr) bool {
	return f.local.Recalled(addr) || f.local.Starting() && f.remote.Recalled(addr)
}

// catchUp works for one turn's budget, and reports whether nothing is left. Services go
// first, since an address with only some of its sharers could bar its holder.
func (f *Feed) catchUp() bool {
	for start := time.Now(); time.Since(start) < local.TurnBudget; {
		if len(f.changedServices) > 0 {
			f.serviceChanged(f.changedServices[0])
			f.changedServices = f.changedServices[1:]
			continue
		}
		f.changedServices = nil
		vip, ok := f.table.Next()
		if !ok {
			return true
		}
		f.feedRules(vip)
		f.feedLocal(vip)
		f.feedRemote(vip)
		f.checkWish(vip)
	}
	return false
}

func (f *Feed) serviceChanged(key string) {
	svc := f.Cluster.Services().Get(key)
	f.table.SetService(key, svc)
	f.connections.setService(key, svc)
	f.leasing.setService(key, svc)
	if svc == nil {
		f.metrics.winnerChanges.DeleteLabelValues(key)
	} else {
		f.annotations.check(key, svc)
	}
}

// finishStartup lets each loop drop what it recalled and the API server does not confirm.
func (f *Feed) finishStartup() {
	if f.local.Starting() {
		f.local.FinishStartup(f.peers.hasLease)
		f.Rules.Synced()
		f.leasing.finishStartup()
		f.syncedAt = time.Now()
		f.reports.unpublished = true
		clear(f.reports.deferredEvents)
	}
	if f.remoteStarted || !f.joinedRings() {
		return
	}
	for _, decided := range f.routed {
		if !decided {
			return
		}
	}
	f.remoteStarted = true
	f.remote.FinishStartup()
}

func (f *Feed) feedLocal(vip placement.VIP) {
	f.reports.surveyAll()
	a := f.addresses[vip.Addr]
	if vip.Local == nil {
		delete(f.addresses, vip.Addr)
		f.maintenance.patience.Forget(vip.Addr)
		f.local.RemoveVIP(vip.Addr)
		return
	}
	if a == nil {
		a = &address{Local: &placement.Local{}}
		f.addresses[vip.Addr] = a
		if vip.Role == "" && !vip.Local.ControlPlane {
			f.adoptByAnnotation(vip)
		}
	}
	f.maintenance.patience.Apply(time.Now(), f.Node, vip.Local, !f.local.Starting())
	f.adoptFromKubeVIP(vip)
	before := a.Local
	a.Local, a.owner, a.role, a.decided = vip.Local, vip.Owner, vip.Role, !vip.Pending
	switch {
	case vip.Owner != "" || vip.Role != "":
		f.local.RemoveVIP(vip.Addr)
	case a.ControlPlane: // The loop keeps it if this is a control node.
		f.local.RemoveVIP(vip.Addr)
		f.local.ConfirmVIP(vip.Addr, a.Services)
	case vip.Pending:
		f.local.ConfirmVIP(vip.Addr, a.Services)
	default:
		a.MustCheck = f.heldByNodeWithoutLease(vip.Addr)
		f.local.SetVIP(a.VIP, a.Services)
	}
	if a.AffinityUnmet && !before.AffinityUnmet {
		f.metrics.affinityFallbacks.Inc()
	}
	f.sharersChanged(vip.Addr, before.Services)
}

// adoptByAnnotation offers the loop an address that a Service says this node announces.
// That is how PureLB's addresses are taken over in place. If the Service names another node for an address
// that this one has, that node claimed it while no agent ran here, and clients must hear from this one again.
func (f *Feed) adoptByAnnotation(vip placement.VIP) {
	for _, key := range vip.Local.Services {
		for _, holder := range marks.Holders(f.table.Service(key)) {
			if holder.Node == f.Node && holder.Addr == vip.Addr {
				f.local.Adopt(vip.Addr, holder.Interface)
			} else if holder.Addr == vip.Addr && f.local.Starting() {
				f.local.Election.Reannounce(time.Now(), vip.Addr)
			}
		}
	}
}

func (f *Feed) feedRemote(vip placement.VIP) {
	_, wasRouted := f.routed[vip.Addr]
	switch {
	case vip.Remote != nil:
		f.routed[vip.Addr] = !vip.Pending
		if !vip.Pending {
			f.remote.Set(vip.Addr, vip.Remote)
		}
	case wasRouted:
		delete(f.routed, vip.Addr)
		f.remote.Set(vip.Addr, nil)
	}
}
