//go:build linux

// Package kubefeed is the agent's contact with the API server.
//
// Inwards, it keeps the node's [placement.Table] up to date and hands each change to the local and the
// remote loop. Outwards, its reporters subscribe to the loops, and have the node's Lease, the Services' annotations and DHCP
// leases, Events and the BGPNodeStatus written, each from a goroutine of its own, so that no loop waits for the server.
package kubefeed

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"purelb/internal/agent/local"
	"purelb/internal/agent/nft"
	"purelb/internal/agent/proxy"
	"purelb/internal/agent/remote"
	"purelb/internal/agent/state"
	"purelb/internal/base"
	"purelb/internal/base/health"
	"purelb/internal/base/metric"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// joinLimit is the longest that a node puts off serving in order to join the rings first.
const joinLimit = 5 * time.Second

// Options are what a Feed needs.
type Options struct {
	Node    string
	Lease   kube.LeaseTiming
	Cluster *kube.Cluster
	Config  *model.Live
	Rules   *nft.Rules
	Store   *state.Store
	Others  OtherParts
	// Health is told when the agent can serve.
	Health  *health.Loop
	Metrics prometheus.Registerer
	Log     *zap.Logger
}

// OtherParts is what the rest of the agent adds to the node's Lease.
type OtherParts struct {
	// ControlPlane returns what the Lease should say of the API server's floating address.
	ControlPlane func() *marks.ControlPlane
	// Troubles each say what is wrong with one part, and the fix, or else nothing.
	Troubles []func() string
	// Impaired names the interfaces that one of the Troubles keeps from serving addresses.
	Impaired func() []string
}

// common is what every part of the feed has. Any goroutine may use it.
type common struct {
	Node    string
	Cluster *kube.Cluster
	Log     *zap.Logger
	metrics *metrics
}

// Feed connects the loops to the API server. Except for Run, its methods run on the local loop's goroutine.
type Feed struct {
	Options
	*clusterView
	local  *local.Loop
	remote *remote.Loop
	inbox  *inbox

	lease       *leaseWriter
	annotations *annotator
	connections *connectionCounter
	peering     *peering
	dhcp        *dhcpHost
	proxy       *proxyWatch

	addressReporter *addressReporter
	nodeReporter    *nodeReporter

	// changedServices holds the keys of the Services that the table has yet to hear of.
	changedServices []string
	// routed holds the remote addresses, as true once the remote loop knows their routes.
	routed map[netip.Addr]bool
	// syncedAt is when the local loop first knew every address.
	syncedAt time.Time
	// remoteStarted is set once the remote loop knows every route.
	remoteStarted bool
	// fitness is this node's state at the last turn. A change restarts moveTimer's wait before preferred addresses return.
	fitness   fitness
	moveTimer placement.MoveTimer
}

// New returns a feed for the loop, which carries on from the last agent's record. Call [Feed.FeedRemote] next.
func New(opts Options, loop *local.Loop, saved state.Record) *Feed {
	c := common{Node: opts.Node, Cluster: opts.Cluster, Log: opts.Log, metrics: newMetrics(opts.Metrics)}
	view := &clusterView{common: c, addresses: map[netip.Addr]*address{}, leases: map[string]peerLease{}}
	f := &Feed{
		Options: opts, clusterView: view, local: loop, routed: map[netip.Addr]bool{},
		inbox:       &inbox{Mailbox: wake.Mailbox[changes]{Signal: loop.Wake}, endpointsWanted: wake.NewSignal()},
		lease:       newLeaseWriter(c, opts.Lease, loop.Wake),
		annotations: &annotator{common: c, queue: newServiceQueue(), held: map[netip.Addr]announcement{}, routed: map[netip.Addr][]string{}},
		connections: &connectionCounter{common: c, rules: opts.Rules, wake: wake.NewSignal()},
		peering:     &peering{common: c, status: newBGPStatusWriter(c), changed: wake.NewSignal(), wakeLocal: loop.Wake, current: saved.Remote.BGP},
		dhcp:        newDHCPHost(c, view, loop, opts.Store, saved.DHCP),
	}
	f.proxy = &proxyWatch{common: c, view: view, local: loop, inbox: f.inbox, rules: opts.Rules, store: opts.Store, outageAt: saved.OutageAt}
	f.nodeReporter = &nodeReporter{
		common: c, view: view, local: loop, lease: f.lease, rules: opts.Rules, proxy: f.proxy, connections: f.connections, others: opts.Others,
	}
	if saved.Remote.BGP != nil {
		f.nodeReporter.sessions.resumeUntil = time.Now().Add(sessionsResume)
	}
	f.addressReporter = &addressReporter{
		common: c, view: view, local: loop, annotations: f.annotations, notes: &f.nodeReporter.notes, afterCheck: f.nodeReporter.check, deferredEvents: map[netip.Addr]event{},
	}
	opts.Metrics.MustRegister(f.connections, f.annotations)
	return f
}

// Reporters returns the reporters for the local loop. They must subscribe after the feed itself.
func (f *Feed) Reporters() []local.Reporter {
	return []local.Reporter{f.addressReporter, f.nodeReporter}
}

// FeedRemote names the remote loop, which cannot be made before [Feed.RemoteReporter] exists.
func (f *Feed) FeedRemote(loop *remote.Loop) { f.remote, f.peering.remote = loop, loop }

// Run watches and writes until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { f.lease.run(ctx) })
	workers.Go(func() { f.annotations.run(ctx) })
	workers.Go(func() { writeEach(ctx, f.dhcp.writer.queue, f.Log, f.dhcp.writer.write) })
	workers.Go(func() { f.connections.run(ctx, f.local.Wake) })
	workers.Go(func() { f.peering.status.run(ctx) })
	workers.Go(func() { f.peering.run(ctx) })
	observed := wake.NewSignal()
	workers.Go(func() {
		proxy.Watch(ctx, func(seen proxy.Observation) {
			f.proxy.observed.Store(&seen)
			observed.Notify()
		})
	})
	// There is no Config while the API server is away or the cluster awaits its migration. The agent then only keeps what it has.
	if wake.Await(ctx, f.Config.Ready(), observed) {
		f.apiServers = f.Cluster.Client.ServerAddresses(ctx)
		f.inbox.follow(ctx, f.Cluster, f.Config)
	}
}

// Update tells the table what the API server has said since the last turn, and the loops what follows from that.
func (f *Feed) Update(now time.Time) {
	if !f.inbox.synced.Load() {
		return
	}
	renewed := f.lease.renewed.Load()
	changed, cfg := f.inbox.Take(), f.Config.Current()
	first := f.table == nil
	if first {
		f.table = placement.New(f.Node, cfg)
		f.table.Endpoints, f.table.Recalled = f.endpoints, f.recalled
		f.table.SetNotes(f.Node, marks.NodeNotes{ControlPlane: f.Others.ControlPlane()})
	}
	f.table.SetConfig(cfg)
	ownNodeChanged := (first || len(changed.nodes) > 0) && f.findOwnNode(now)
	for _, name := range changed.nodes {
		if name != f.Node {
			f.setNode(now, name, f.Cluster.Nodes().Get(name))
		}
	}
	for _, change := range changed.leases {
		f.setLease(now, change.node, change.object)
	}
	if first || ownNodeChanged {
		f.updateCordon(first)
	}
	if ownNodeChanged || cfg != f.cfg {
		f.configure(cfg)
	}
	if first {
		f.proxy.outages = f.Cluster.Client.Outages()
		f.proxy.check(now)
	}
	f.followMaintenance(now)
	f.changedServices = append(f.changedServices, changed.services...)
	if !f.applyChanges() {
		f.local.Wake.Notify()
	} else {
		f.finishStartup()
	}
	if !f.local.Starting() {
		f.apiReachable, f.apiWasReachable = renewed, f.apiWasReachable || renewed
		f.local.Election.SetAPI(now, f.apiReachable)
		f.dhcp.writer.setAPIReachable(f.apiReachable)
	}
	if f.apiReachable {
		f.Health.Ready()
	}
}

// Observe passes on what the table, the DHCP client and the remote loop need to know of the local loop.
func (f *Feed) Observe(e local.Event) {
	switch {
	case e.Kind == local.Claimed || e.Kind == local.Released:
		f.dhcp.due = true
	case e.Kind == local.LinksRead && f.cfg != nil:
		f.table.SetLinks(f.local.Links())
	case e.Kind == local.ElectionChanged && f.table != nil:
		f.table.SetExpired(f.local.Election.Expired())
	case e.Kind == local.Leaving:
		f.remote.Leave()
	}
}

// Report gives the DHCP client its turn.
func (f *Feed) Report(now time.Time) time.Time { return f.dhcp.turn(now) }

func (f *Feed) configure(cfg *model.Config) {
	settings := placement.SettingsFor(cfg, f.self)
	f.cfg, f.routers = cfg, settings.Routers
	f.peering.set(cfg, f.self)
	f.metrics.selectorState.Set(metric.OneIf(settings.Object.Name != ""))
	f.local.Configure(settings)
	f.remote.Configure(settings.Agent)
}

func (f *Feed) endpoints(service string) ([]base.Endpoint, bool) {
	f.inbox.endpointsWanted.Notify()
	return f.Cluster.Endpoints().Of(service)
}

func (f *Feed) recalled(addr netip.Addr) bool {
	return f.local.Recalled(addr) || f.local.Starting() && f.remote.Recalled(addr)
}

// applyChanges works for one turn's budget, and reports whether nothing is left. Services go
// first, since an address with only some of its sharers could bar its holder.
func (f *Feed) applyChanges() bool {
	for start := time.Now(); time.Since(start) < local.TurnBudget; {
		if len(f.changedServices) > 0 {
			f.serviceChanged(f.changedServices[0])
			f.changedServices = f.changedServices[1:]
			if len(f.changedServices) == 0 {
				f.withholdPorts()
			}
			continue
		}
		f.changedServices = nil
		vip, ok := f.table.Next()
		if !ok {
			return true
		}
		f.Rules.SetPorts(vip.Addr, base.Map(vip.Ports, rulePort)) // First, so that the ports are open before the address is up.
		f.feedLocal(vip)
		f.feedRemote(vip)
		f.checkPreferredNodes(vip)
	}
	return false
}

func (f *Feed) serviceChanged(key string) {
	svc := f.Cluster.Services().Get(key)
	f.table.SetService(key, svc)
	f.dhcp.setService(key, svc)
	if svc == nil {
		f.metrics.winnerChanges.DeleteLabelValues(key)
	} else {
		f.annotations.check(key, svc)
	}
}

// finishStartup lets each loop drop the addresses that the last agent left, and that the API server does not confirm.
func (f *Feed) finishStartup() {
	if f.local.Starting() {
		f.local.FinishStartup(f.hasLease)
		f.Rules.Synced()
		f.dhcp.finishStartup()
		f.syncedAt = time.Now()
		f.nodeReporter.unpublished = true
		clear(f.addressReporter.deferredEvents)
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

// joinedRings reports whether this node may begin to draw routed traffic. A router spreads the connections that exist
// over a new next hop too, and the node must be able to pass those on.
func (f *Feed) joinedRings() bool {
	return f.Rules.Report().Joined || time.Since(f.syncedAt) > joinLimit
}
