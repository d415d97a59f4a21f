// Package agent is the node's side of purelb. It feeds what the API server and
// the kernel say into the election, and makes the node's interfaces match what
// comes out.
//
// One goroutine, the loop, owns the election's machine and the local addresses.
// It never waits for the API server or the disk: the Lease, the Services'
// annotations, Events and the state file each have a writer of their own.
//
// Remote addresses and BGP have a second loop, in the files named remote.
//
// Stopping removes nothing. The next agent adopts the addresses in place, and if
// none comes, their lifetimes end.
package agent

import (
	"context"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"purelb/internal/base/health"
	"purelb/internal/kube"
	"purelb/internal/model"
)

// Options are what [Run] needs.
type Options struct {
	Node     string
	StateDir string
	Lease    kube.LeaseTiming
	// HandOver receives a value when the host is shutting down.
	HandOver <-chan os.Signal
	// AwaitCluster returns true once the API server's objects may be acted on,
	// or false when its context ends. Until then the agent only keeps what it has.
	AwaitCluster func(context.Context) bool

	Cluster *kube.Cluster
	Config  *model.Live
	Health  *health.Monitor
	Metrics prometheus.Registerer
	Log     *zap.Logger
}

// The reasons of the agent's Events.
const (
	reasonAnnouncing       = "AnnouncingLocal"
	reasonAnnouncingRemote = "AnnouncingNonLocal"
	reasonMoved            = "AddressMoved"
	reasonConflict         = "AddressConflict"
	reasonFailed           = "AnnouncementFailed"
	reasonNoHolder         = "NoHolder"
	reasonUnserved         = "PortsUnserved"
	reasonHost             = "HostSetting"
)
