package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"go.uber.org/zap"

	"purelb/internal/agent"
	"purelb/internal/kube"
)

func agentCommand() *cli.Command {
	return &cli.Command{
		Name:     "agent",
		Category: categoryRun,
		Usage:    "announce addresses from this node; needs a controller somewhere",
		Description: examples(
			"On each node, with CAP_NET_ADMIN and CAP_NET_RAW", "purelb agent --kubeconfig /etc/purelb/kubeconfig"),
		Flags:  slices.Concat(daemonFlags(), agentFlags()),
		Action: func(c *cli.Context) error { return runDaemon(c, runAgent, runFirewall) },
	}
}

func agentFlags() []cli.Flag { return []cli.Flag{firewallFlag()} }

func runAgent(ctx context.Context, d *daemon) error {
	handOver := make(chan os.Signal, 1)
	signal.Notify(handOver, syscall.SIGUSR1)
	return agent.Run(ctx, agent.Options{
		Node: d.node, StateDir: d.flags.String("state-dir"), Lease: d.timing,
		HandOver: handOver, AwaitCluster: d.awaitV2,
		Cluster: d.cluster, Config: d.config, Health: d.health, Metrics: d.metrics, Log: d.log,
	})
}

// awaitV2 waits until the API server answers, and for as long as it has only PureLB's v1 CRDs.
// There we would see no pools, and fight PureLB's agents over their addresses.
func (d *daemon) awaitV2(ctx context.Context) bool {
	warn := sync.OnceFunc(func() { d.log.Warn("announcing nothing", zap.Error(errV1Cluster)) })
	for {
		_, err := checkVersion(ctx, d.cluster.Client)
		if err == nil {
			return true
		} else if errors.Is(err, errV1Cluster) {
			warn()
		}
		if !kube.Sleep(ctx, 500*time.Millisecond) {
			return false
		}
	}
}
