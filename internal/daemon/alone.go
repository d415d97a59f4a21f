package daemon

import (
	"context"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"purelb/internal/agent/controlplane"
)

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
