// Package daemon wires the controller and the agent into a process: one API client, one watch of
// the configuration, the log, the HTTP port and systemd's notifications.
package daemon

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"purelb/internal/base/health"
	"purelb/internal/configwatch"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/systemd"
)

// Options are the daemon's flags as checked values.
type Options struct {
	// Command and Version are for the log, the metrics and the Leases.
	Command, Version    string
	Kubeconfig, Node    string
	MetricsAddress      string
	LogLevel, LogFormat string
	// DefaultAnnouncer is the flag as it was written. Model.ServeClassless is its meaning.
	DefaultAnnouncer string
	Lease            kube.LeaseTiming
	Model            model.Options

	// Controller and Agent are nil for a role that this process does not have.
	Controller *ControllerOptions
	Agent      *AgentOptions
}

// daemon is what the controller and the agent share in one process.
type daemon struct {
	Options
	log     *zap.Logger
	cluster *kube.Cluster
	config  *model.Live
	health  *health.Monitor
	metrics *prometheus.Registry
}

// Run runs the roles until ctx ends, or until one of them fails.
func Run(ctx context.Context, o Options) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40) // Memory is scarcer on an edge node than the CPU that a small heap costs.
	}
	// Starting up leaves garbage that an idle process would take minutes to give back.
	defer time.AfterFunc(10*time.Second, debug.FreeOSMemory).Stop()
	// Watches and Events outlast the roles, which use them while they stop.
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	d, err := newDaemon(background, o)
	if err != nil {
		return err
	}
	d.log.Info("starting", zap.String("command", o.Command), zap.String("version", o.Version),
		zap.String("node", o.Node), zap.String("server", d.cluster.Client.Host()))

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return d.serveHTTP(ctx) })
	if o.Controller != nil {
		group.Go(func() error { return d.runController(ctx) })
	}
	if o.Agent != nil {
		group.Go(func() error { return d.runAgent(ctx) })
	}
	group.Go(func() error { return systemd.Notify(ctx, d.health.Live, d.health.Ready) })
	if err := group.Wait(); err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	d.log.Info("stopped")
	return nil
}

func newDaemon(ctx context.Context, o Options) (*daemon, error) {
	log, logErr := newLogger(o.LogLevel, o.LogFormat)
	restConfig, restErr := kube.LoadConfig(o.Kubeconfig, nil)
	if err := errors.Join(logErr, restErr); err != nil {
		return nil, err
	}
	warnOfNearAnnouncer(log, o.DefaultAnnouncer)
	kube.NoticeDeadServersSooner()
	client, err := kube.NewClient(restConfig, log)
	if err != nil {
		return nil, err
	}
	cluster := kube.NewCluster(ctx, client, o.Model.Namespace, o.Node)
	cluster.Stamp = marks.Process[model.Options]{Release: o.Version, Options: o.Model}.Stamp()
	d := &daemon{Options: o, log: log, cluster: cluster, config: configwatch.Start(ctx, cluster, o.Model), health: &health.Monitor{}}
	d.metrics = d.newRegistry()
	return d, nil
}

// warnOfNearAnnouncer warns of a value such as "purelb", which does the opposite of what its author meant.
func warnOfNearAnnouncer(log *zap.Logger, value string) {
	if value != marks.Brand && strings.EqualFold(strings.Trim(value, ` ."'`), marks.Brand) {
		log.Warn("Services without a loadBalancerClass are left alone, because --default-announcer is not exactly "+marks.Brand,
			zap.String("value", value), zap.String("fix", "write "+marks.Brand+" to serve them, or none to leave them alone"))
	}
}
