// Package agent is the node's side of purelb. It starts these parts, and joins them:
//
//   - kubefeed turns what the API server says into addresses and peers, and reports back to it.
//   - controlplane adds the API server's own address, which needs no API server.
//   - local runs the election, and keeps the addresses that this node wins.
//   - remote keeps routed addresses on the dummy interface, and tells the BGP speaker.
//   - nft keeps the rules that close the node's own ports, and that keep connections through a move.
//   - state keeps the file from which a restarted agent carries on.
package agent

import (
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"purelb/internal/agent/controlplane"
	"purelb/internal/base/health"
	"purelb/internal/kube"
	"purelb/internal/model"
)

// Options are what [Run] needs.
type Options struct {
	Node     string
	StateDir string
	Lease    kube.LeaseTiming
	// ProtectHostPorts lets only the Services' ports answer on their addresses.
	ProtectHostPorts bool
	ControlPlane     controlplane.Settings
	// HandOver receives a value when the host is shutting down.
	HandOver <-chan os.Signal

	// Credentials, Cluster and Config are nil without a kubeconfig. The agent then has only the API server's address.
	Credentials *rest.Config
	Cluster     *kube.Cluster
	Config      *model.Live
	Health      *health.Monitor
	Metrics     prometheus.Registerer
	Log         *zap.Logger
}
