package controlplane

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"purelb/election"
	"purelb/internal/agent/local"
	"purelb/internal/base"
	"purelb/internal/base/health"
	"purelb/internal/base/metric"
	"purelb/internal/base/wake"
	"purelb/internal/model/marks"
)

// lingerFor is how long a holder that is told to stop watches whether its API server is stopping too.
const lingerFor = 1500 * time.Millisecond

// Options are what a Feed needs.
type Options struct {
	Node     string
	Settings Settings
	// StateDir is where a stand-in leaves its settings. Those take precedence over this process's own, since the cluster was built on them.
	StateDir string
	// Credentials are nil while the agent has none.
	Credentials *rest.Config
	// OpenPorts lets TCP ports of this node answer on an address. None closes them.
	OpenPorts func(netip.Addr, []uint16)
	Health    *health.Monitor
	Metrics   prometheus.Registerer
	Log       *zap.Logger
}

// Feed tells the local loop of the API server's address. Except for Run and Linger, its methods run on the local loop's goroutine.
type Feed struct {
	Options
	loop                            *local.Loop
	held, serverReady, problemCount *prometheus.GaugeVec

	mu     sync.Mutex
	latest findings

	holding, stopping atomic.Bool

	// applied are the settings that the loop has been told of, and unfit the addresses that this node must never hold.
	applied Settings
	unfit   map[netip.Addr]bool
	// joined is set once the node is known to be a control node.
	joined bool
	// linkProblems are those of the addresses on this node's links. linksRead says that they must be worked out again.
	linkProblems []base.Problem
	linksRead    bool

	verdict  verdict
	notes    *marks.ControlPlane
	problems []string
	peers    map[string]election.Fitness
	holders  map[netip.Addr]string
	reportAt time.Time
}

// findings are what Run passes to the local loop's goroutine.
type findings struct {
	// standIn has the settings that a stand-in has left, and settings has those together with our own.
	standIn, settings Settings
	verdict           verdict
	// listens says that something has listened on the API server's port of every address.
	listens bool
}

// New returns a feed for the loop. Call it before the loop runs.
func New(opts Options, loop *local.Loop) *Feed {
	f := &Feed{
		Options: opts, loop: loop,
		held:         metric.Gauges(opts.Metrics, "purelb_control_plane_address_held", "1 if the API server's address has a holder, as far as this node knows.", "address", "holder"),
		serverReady:  metric.Gauges(opts.Metrics, "purelb_control_plane_api_server_ready", "1 if a control node's API server is ready, as this node hears it.", "control_node"),
		problemCount: metric.Gauges(opts.Metrics, "purelb_control_plane_problems", "Problems with the API server's address that this node has found, and logged."),
	}
	if !opts.Settings.IsZero() {
		removeStandInSettings(opts.StateDir) // The file may be from this very process, before its flags were changed.
	}
	f.latest.standIn, _ = readStandInSettings(opts.StateDir)
	f.latest.settings = f.latest.standIn.with(opts.Settings)
	f.Update(time.Now()) // Before any other feed can drop what the last agent left.
	return f
}

// CheckAddresses returns an error if an address cannot be right for this node. A node without an address of that family may be waiting for DHCP.
func (f *Feed) CheckAddresses() (err error) {
	for _, addr := range f.applied.Addresses {
		if problem := f.loop.Links().ControlPlaneMisfit(addr); problem != nil && f.loop.Links().HaveFamilyOf(addr) {
			err = errors.Join(err, problem)
		}
	}
	return err
}

// Run checks the API server until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	readiness := f.Health.Loop("control-plane", time.Minute)
	defer readiness.Stop()
	readiness.Ready()
	checker, found, standInSeenAt := newChecker(f.Credentials), f.findings(), time.Now()
	for start := time.Now(); ctx.Err() == nil; start = time.Now() {
		found.standIn = followStandIn(f.StateDir, found.standIn, &standInSeenAt)
		found.settings = found.standIn.with(f.Settings)
		pause := 2 * time.Second
		if !found.settings.IsZero() {
			port := found.settings.Ports[0]
			found.listens = found.listens || listensEverywhere(ctx, port)
			found.verdict.add(checker.check(ctx, port), start, time.Now(), f.stopping.Load())
			pause = checkInterval
		}
		f.mu.Lock()
		before, problems := f.latest, f.problems
		f.latest = found
		f.mu.Unlock()
		if before.listens != found.listens || before.verdict.health != found.verdict.health || !before.settings.equal(found.settings) {
			f.loop.Wake.Notify()
		}
		readiness.Beat()
		var obstacle error
		if len(problems) > 0 && f.Credentials == nil { // Otherwise the Lease has them, and the agent has other work.
			obstacle = errors.New(problems[0])
		}
		readiness.SetObstacle(obstacle)
		wake.Sleep(ctx, pause-time.Since(start))
	}
}

func (f *Feed) findings() findings {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.latest
}

// Linger delays a holder's stop. A pod is not told whether its host is going down, but then the API server
// stops with it, and the address must be handed over while there is still an agent to let go of it.
func (f *Feed) Linger() {
	f.stopping.Store(true)
	letGo := func(context.Context) (bool, error) { return !f.holding.Load(), nil }
	_ = wait.PollUntilContextTimeout(context.Background(), 20*time.Millisecond, lingerFor, true, letGo) // After a timeout the next agent inherits the address.
}

func (f *Feed) Update(now time.Time) {
	found := f.findings()
	if found.settings.IsZero() && f.applied.IsZero() {
		return
	}
	if found.verdict.health != f.verdict.health || found.verdict.state != f.verdict.state {
		f.logVerdict(found.verdict)
		f.reportAt = now
	}
	f.verdict = found.verdict
	f.loop.Election.SetHealth(now, f.verdict.health)
	if found.settings.equal(f.applied) && !f.linksRead && (f.joined || !found.listens) {
		return
	}
	if !found.settings.equal(f.applied) {
		f.apply(found.settings)
	}
	f.linksRead, f.linkProblems, f.reportAt = false, nil, now
	for _, addr := range f.Settings.Addresses {
		if !slices.Contains(f.applied.Addresses, addr) {
			f.linkProblems = append(f.linkProblems, base.Problemf("give both the same address",
				"--control-plane-address %s is ignored, since this node's static pod has another", addr))
		}
	}
	joined := f.joined || found.listens
	for _, addr := range f.applied.Addresses {
		problem := f.loop.Links().ControlPlaneMisfit(addr)
		if problem != nil {
			f.linkProblems = append(f.linkProblems, *problem)
		}
		f.unfit[addr] = f.unfit[addr] || problem != nil && f.loop.Links().Reach(addr)
		joined = joined || f.loop.HeldOn(addr) != "" || !f.unfit[addr] && f.loop.HasPermanent(addr)
	}
	if joined && !f.joined {
		f.Log.Info("this node may hold the API server's address", zap.Stringers("addresses", f.applied.Addresses))
	}
	f.joined = joined
	for _, addr := range f.applied.Addresses {
		f.loop.SetControlPlane(addr, joined && !f.unfit[addr])
	}
}

func (f *Feed) apply(s Settings) {
	for _, addr := range f.applied.Addresses {
		if !slices.Contains(s.Addresses, addr) {
			f.loop.SetControlPlane(addr, false)
			f.OpenPorts(addr, nil)
		}
	}
	for _, addr := range s.Addresses {
		f.OpenPorts(addr, s.Ports)
	}
	f.applied, f.unfit = s, map[netip.Addr]bool{}
	f.loop.UseLinksOf(s.Addresses)
	if !s.IsZero() {
		f.Log.Info("taking part in holding the API server's address once an API server listens on all of this node's addresses",
			zap.Stringers("addresses", s.Addresses), zap.Uint16("port", s.Ports[0]))
	}
}

func (f *Feed) logVerdict(v verdict) {
	switch {
	case v.state == f.verdict.state:
	case v.state == marks.APIServerReady:
		f.Log.Info("this node's API server is ready")
	case v.state == marks.APIServerAlive:
		f.Log.Info("this node's API server answers, but refuses to say whether it is ready; a kubeconfig for it would tell")
	case f.joined:
		f.Log.Warn("this node's API server is not ready, so any node whose server is takes its address", zap.String("cause", v.detail))
	}
}
