package agent

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"purelb/announcer"
	"purelb/internal/agent/controlplane"
	"purelb/internal/agent/kubefeed"
	"purelb/internal/agent/local"
	"purelb/internal/agent/nft"
	"purelb/internal/agent/remote"
	"purelb/internal/agent/state"
	"purelb/internal/base/metric"
	"purelb/internal/base/wake"
	"purelb/internal/model"
)

// Feed tells the local loop which addresses exist, who the peers are, and whether this node is in touch
// with them. It reports the outcome to the same source.
type Feed interface {
	local.Source
	local.Reporter
	// Run does all that may block, until ctx ends. It outlasts the loop, whose hand-over it must publish.
	Run(ctx context.Context)
}

// Run announces addresses until ctx ends.
func Run(ctx context.Context, opts Options) error {
	if err := announcer.CheckCapabilities(); err != nil {
		return err
	}
	beat := opts.Health.Loop("agent", 30*time.Second)
	defer beat.Stop()
	if opts.Cluster != nil {
		defer controlplane.StopStandIn(opts.StateDir)()
	}
	release := state.ClaimNode(ctx, beat, opts.Log)
	if release == nil {
		return nil
	}
	defer release()
	store, saved := state.Open(ctx, opts.StateDir, opts.Node, opts.Log, beat.Beat)
	if store == nil {
		return nil
	}
	defer store.Close()

	// Each loop has a Host of its own, so that neither waits for the other's listing.
	localHost, err := announcer.Open()
	if err != nil {
		return err
	}
	defer localHost.Close()
	remoteHost, err := announcer.Open()
	if err != nil {
		return err
	}
	defer remoteHost.Close()
	wire, err := announcer.OpenWire()
	if err != nil {
		return err
	}
	defer wire.Close()
	replyRoutes, err := announcer.OpenReplies()
	if err != nil {
		return err
	}
	defer replyRoutes.Close()

	rules := nft.Open(nft.Options{Node: opts.Node, ProtectHostPorts: opts.ProtectHostPorts})
	defer rules.Close()

	countChange := addressMetrics(opts.Metrics)
	localLoop, err := local.New(local.Options{
		Node: opts.Node, Kernel: rules.Guarded(localHost), BeforeHolding: rules.Guard, Wire: wire,
		AddressChanged: countChange, Metrics: opts.Metrics, Log: opts.Log,
		Save: func(section state.Local) { store.Update(func(r *state.Record) { r.Local = section }) },
	}, saved)
	if err != nil {
		return err
	}
	replies := &replyKeeper{loop: localLoop, rules: rules, log: opts.Log, wake: wake.NewSignal()}
	control := controlplane.New(controlplane.Options{
		Node: opts.Node, Settings: opts.ControlPlane, StateDir: opts.StateDir, Credentials: opts.Credentials,
		OpenPorts: rules.OpenOwnPorts, Health: opts.Health, Metrics: opts.Metrics, Log: opts.Log,
	}, localLoop)
	var cluster *kubefeed.Feed
	var reporter remote.Reporter = noReporter{}
	if opts.Cluster != nil {
		cluster = kubefeed.New(kubefeed.Options{
			Node: opts.Node, Lease: opts.Lease, Cluster: opts.Cluster, Config: opts.Config, Rules: rules, Store: store,
			Others: kubefeed.OtherParts{ControlPlane: control.Notes, Troubles: []func() string{store.Trouble, control.Trouble, replies.Trouble}, Impaired: replies.Impaired},
			Health: beat, Metrics: opts.Metrics, Log: opts.Log,
		}, localLoop, saved)
		reporter = cluster.RemoteReporter()
	} else if err := control.CheckAddresses(); err != nil {
		return err // Without a cluster, the API server's address is the agent's only work.
	}
	remoteLoop := remote.New(remote.Options{
		Node: opts.Node, Kernel: rules.Guarded(remoteHost), Store: store, Reporter: reporter, AddressChanged: countChange,
		Health: opts.Health, Metrics: opts.Metrics, Log: opts.Log,
	}, saved)
	watch := &peerWatch{loop: localLoop, outbidder: remoteLoop.Outbidder, rules: rules, setHops: replies.setHops}
	localLoop.AddSource(watch)
	localLoop.Subscribe(replies, watch)

	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	workers.Go(func() { store.Run(background) })
	workers.Go(func() { rules.Run(background, localLoop.Wake) })
	workers.Go(func() { replies.run(background, replyRoutes.Sync) })
	workers.Go(func() { remoteLoop.Run(background) })
	startFeed := func(f Feed) {
		localLoop.AddSource(f)
		localLoop.Subscribe(f)
		workers.Go(func() { f.Run(background) })
	}
	startFeed(control)
	if cluster != nil {
		cluster.FeedRemote(remoteLoop)
		startFeed(cluster)
		localLoop.Subscribe(cluster.Reporters()...)
	} else {
		startFeed(&noCluster{until: time.Now().Add(model.DefaultAgent().Local.Valid), finish: func() {
			localLoop.FinishStartup(func(string) bool { return false })
			remoteLoop.FinishStartup()
			rules.Synced()
		}})
	}
	// With the last agent's record this agent can serve at once. Otherwise the feed says when.
	if cluster == nil || !saved.Stale && saved.Local.Election != nil && len(saved.Local.Election.Leases) > 0 {
		beat.Ready()
	}
	running, stopLoop := context.WithCancel(background)
	defer stopLoop()
	defer context.AfterFunc(ctx, func() {
		control.Linger()
		stopLoop()
	})()
	localLoop.Run(running, opts.HandOver, beat.Beat)
	return nil
}

// addressMetrics returns a function that counts what the two loops' keepers do.
func addressMetrics(reg prometheus.Registerer) func(announcer.Change) {
	counters := map[announcer.ChangeKind]prometheus.Counter{
		announcer.Added:       metric.Counter(reg, "purelb_lbnodeagent_address_additions_total", "Addresses added to an interface."),
		announcer.Removed:     metric.Counter(reg, "purelb_lbnodeagent_address_withdrawals_total", "Addresses removed from an interface."),
		announcer.Renewed:     metric.Counter(reg, "purelb_lbnodeagent_address_renewals_total", "Address lifetimes renewed."),
		announcer.RenewFailed: metric.Counter(reg, "purelb_lbnodeagent_address_renewal_errors_total", "Renewals that the kernel refused."),
		announcer.Restored:    metric.Counter(reg, "purelb_lbnodeagent_address_restorations_total", "Addresses put back after another program removed them."),
	}
	return func(change announcer.Change) {
		if c := counters[change.Kind]; c != nil {
			c.Inc()
		}
	}
}
