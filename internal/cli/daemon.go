package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/urfave/cli/v2"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"purelb/internal/base/health"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/systemd"
)

// daemon is what the controller and the agent share in one process.
type daemon struct {
	flags   *cli.Context
	log     *zap.Logger
	node    string
	timing  kube.LeaseTiming
	cluster *kube.Cluster
	config  *model.Live
	health  *health.Monitor
	metrics *prometheus.Registry
}

// role is the controller or the agent. It runs until ctx ends; an error ends the process.
type role func(ctx context.Context, d *daemon) error

func runDaemon(c *cli.Context, roles ...role) error {
	if c.Args().Present() {
		return fmt.Errorf("unexpected argument %q: write flags as --name=value", c.Args().First())
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40) // Memory is scarcer on an edge node than the CPU that a small heap costs.
	}
	// Starting up leaves garbage that an idle process would take minutes to give back.
	defer time.AfterFunc(10*time.Second, debug.FreeOSMemory).Stop()
	// Watches and Events outlast the roles, which use them while they stop.
	background, cancel := context.WithCancel(context.WithoutCancel(c.Context))
	defer cancel()
	d, err := newDaemon(background, c)
	if err != nil {
		return err
	}
	d.log.Info("starting", zap.String("command", c.Command.Name), zap.String("version", version()),
		zap.String("node", d.node), zap.String("server", d.cluster.Client.Host()))
	group, ctx := errgroup.WithContext(c.Context)
	group.Go(func() error { return d.serveHTTP(ctx, metricsAddress(c)) })
	for _, run := range roles {
		group.Go(func() error { return run(ctx, d) })
	}
	group.Go(func() error { return systemd.Notify(ctx, d.health.Live, d.health.Ready) })
	if err := group.Wait(); err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	d.log.Info("stopped")
	return nil
}

func newDaemon(ctx context.Context, c *cli.Context) (*daemon, error) {
	log, logErr := newLogger(c.String("log-level"), c.String("log-format"))
	node, nodeErr := nodeName(c)
	timing, timingErr := leaseTiming(c)
	opts, optsErr := configOptions(c)
	restConfig, restErr := kube.LoadConfig(c.String("kubeconfig"), nil)
	if err := errors.Join(logErr, nodeErr, timingErr, optsErr, restErr); err != nil {
		return nil, err
	}
	warnOfNearAnnouncer(log, c.String("default-announcer"))
	kube.NoticeDeadServersSooner()
	client, err := kube.NewClient(restConfig, log)
	if err != nil {
		return nil, err
	}
	cluster := kube.NewCluster(ctx, client, opts.Namespace, node)
	cluster.Stamp = model.Process{Release: version(), Options: opts}.Stamp()
	d := &daemon{
		flags: c, log: log, node: node, timing: timing, cluster: cluster,
		config: model.Watch(ctx, cluster, opts), health: &health.Monitor{},
	}
	d.metrics = d.newRegistry()
	return d, nil
}
