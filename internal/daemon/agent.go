package daemon

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"purelb/internal/agent"
	"purelb/internal/agent/controlplane"
	"purelb/internal/ops/install"
)

// AgentOptions are the flags that only the agent takes.
type AgentOptions struct {
	StateDir         string
	ProtectHostPorts bool
	ControlPlane     controlplane.Settings
}

func (d *daemon) runAgent(ctx context.Context) error {
	handOver := make(chan os.Signal, 1)
	signal.Notify(handOver, syscall.SIGUSR1)
	return agent.Run(ctx, agent.Options{
		Node: d.Node, StateDir: d.Agent.StateDir, Lease: d.Lease, ProtectHostPorts: d.Agent.ProtectHostPorts,
		ControlPlane: d.Agent.ControlPlane, Credentials: d.credentials, HandOver: handOver, AwaitCluster: d.awaitV2,
		Cluster: d.cluster, Config: d.config, Health: d.health, Metrics: d.metrics, Log: d.log,
	})
}

// awaitV2 waits until the API server answers, and for as long as it has only PureLB's v1 CRDs.
// In such a cluster the agent would see no pools, and fight PureLB's agents over their addresses.
func (d *daemon) awaitV2(ctx context.Context) bool {
	warn := sync.OnceFunc(func() { d.log.Warn("announcing nothing", zap.Error(install.ErrV1Cluster)) })
	err := wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		_, err := install.CheckVersion(ctx, d.cluster.Client)
		if errors.Is(err, install.ErrV1Cluster) {
			warn()
		}
		return err == nil, nil
	})
	return err == nil
}

// runAlone holds the API server's address until there is a kubeconfig to connect with. cause is why there is none now.
func (d *daemon) runAlone(ctx context.Context, cause error) (found connection, err error) {
	alone, stop := context.WithCancel(ctx)
	searched := make(chan struct{})
	go func() {
		defer close(searched)
		defer stop()
		logged := ""
		_ = wait.PollUntilContextCancel(alone, time.Second, true, func(context.Context) (bool, error) {
			if cause.Error() != logged {
				logged = cause.Error()
				d.log.Info("serving no Services until there is a usable kubeconfig", zap.String("cause", logged))
			}
			found, cause = d.connect()
			return cause == nil, nil
		})
	}()
	err = controlplane.StandIn(alone, d.Agent.StateDir, d.Agent.ControlPlane, d.log, d.runRoles)
	stop()
	<-searched
	return found, err
}
