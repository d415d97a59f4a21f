package daemon

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"purelb/internal/agent"
	"purelb/internal/agent/controlplane"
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
		ControlPlane: d.Agent.ControlPlane, Credentials: d.credentials, HandOver: handOver,
		Cluster: d.cluster, Config: d.config, Health: d.health, Metrics: d.metrics, Log: d.log,
	})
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
