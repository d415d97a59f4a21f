// Package daemon wires the controller and the agent into a process: one API client, one watch of
// the configuration, the log, the HTTP port and systemd's notifications.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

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
	health  *health.Monitor
	metrics *prometheus.Registry
	// These are nil until there is a kubeconfig.
	credentials *rest.Config
	cluster     *kube.Cluster
	config      *model.Live
}

// Run runs the roles until ctx ends, or until one of them fails.
func Run(ctx context.Context, o Options) error {
	log, err := newLogger(o.LogLevel, o.LogFormat)
	if err != nil {
		return err
	}
	warnOfNearAnnouncer(log, o.DefaultAnnouncer)
	kube.NoticeDeadServersSooner()
	d := &daemon{Options: o, log: log, health: &health.Monitor{}}

	ctx, stop := context.WithCancel(ctx)
	go keepMemoryLow(ctx)
	var group errgroup.Group
	group.Go(func() error { return systemd.Notify(ctx, d.health.Live, d.health.Ready) })
	err = d.run(ctx)
	stop()
	if err := cmp.Or(err, group.Wait()); err != nil {
		return err
	}
	d.log.Info("stopped")
	return nil
}

// connection is a kubeconfig that can be used. Its server may be down.
type connection struct {
	credentials *rest.Config
	client      *kube.Client
}

func (d *daemon) connect() (c connection, err error) {
	c.credentials, err = kube.LoadConfig(d.Kubeconfig, nil)
	if err == nil {
		c.client, err = kube.NewClient(c.credentials, d.log)
	}
	return c, err
}

func (d *daemon) run(ctx context.Context) error {
	starting := d.log.With(zap.String("command", d.Command), zap.String("version", d.Version), zap.String("node", d.Node))
	found, err := d.connect()
	if err != nil && d.Agent != nil && !d.Agent.ControlPlane.IsZero() {
		starting.Info("starting")
		found, err = d.runAlone(ctx, err)
	}
	if err != nil || ctx.Err() != nil {
		return err
	}
	starting.Info("starting", zap.String("server", found.client.Host()))
	// Watches and Events outlast the roles, which use them while they stop.
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	d.credentials, d.cluster = found.credentials, kube.NewCluster(background, found.client, d.Model.Namespace, d.Node)
	_, portText, _ := net.SplitHostPort(d.MetricsAddress) // An address that is off has no port.
	port, _ := strconv.ParseUint(portText, 10, 16)
	d.cluster.Stamp = marks.Process[model.Options]{Release: d.Version, Options: d.Model, Port: uint16(port)}.Stamp()
	d.config = configwatch.Start(background, d.cluster, d.Model, d.log)
	return d.runRoles(ctx)
}

// runRoles runs those that can work, and the HTTP port, until ctx ends or one fails.
func (d *daemon) runRoles(ctx context.Context) error {
	d.metrics = d.newRegistry()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return d.serveHTTP(ctx) })
	if d.Controller != nil && d.cluster != nil {
		group.Go(func() error { return d.runController(ctx) })
	}
	if d.Agent != nil {
		group.Go(func() error { return d.runAgent(ctx) })
	}
	if err := group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// warnOfNearAnnouncer warns of a value such as "purelb", which does the opposite of what its author meant.
func warnOfNearAnnouncer(log *zap.Logger, value string) {
	if value != marks.Brand && strings.EqualFold(strings.Trim(value, ` ."'`), marks.Brand) {
		log.Warn("Services without a loadBalancerClass are left alone, because --default-announcer is not exactly "+marks.Brand,
			zap.String("value", value), zap.String("fix", "write "+marks.Brand+" to serve them, or none to leave them alone"))
	}
}
