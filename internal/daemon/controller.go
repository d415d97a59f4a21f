package daemon

import (
	"context"
	"math"
	"os"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"purelb/internal/controller"
	"purelb/internal/controller/agentwatch"
	"purelb/internal/controller/ipam"
	"purelb/internal/controller/metallbconfig"
	"purelb/internal/controller/ucloud"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// ControllerOptions are the flags that only the controller takes.
type ControllerOptions struct {
	InstallCRDs     bool
	NetBoxClusterID string
	// MetalLBConfig turns the propagator on. LocalCluster is the NAMESPACE/NAME by which MetalLBConfigs mean this cluster.
	MetalLBConfig bool
	LocalCluster  string
	// These count only with Options.Model.Cloud.
	CloudSecret, CloudConfigMap string
	CloudBatchPeriod            time.Duration
}

func (d *daemon) runController(ctx context.Context) error {
	jobs, err := d.leaderJobs()
	if err != nil {
		return err
	}
	// A standby is ready too. It has no deadline, since it may wait for the Lease for ever.
	loop := d.health.Loop("controller", math.MaxInt64)
	if err := d.prepareCluster(ctx); err != nil {
		return err
	}
	loop.Ready()
	if d.Agent != nil {
		d.awaitOwnAgent(ctx)
	}
	kube.Lead(ctx, d.cluster, d.Node, d.Lease, func(term context.Context) {
		var wg sync.WaitGroup
		for _, job := range jobs {
			wg.Go(func() { job(term) })
		}
		wg.Wait()
	})
	return nil
}

// awaitOwnAgent gives this process's agent a moment to put the node's gateways and API server in its Lease.
// In a new install nothing else tells the controller of them, and it would hand them to the waiting Services.
func (d *daemon) awaitOwnAgent(ctx context.Context) {
	key := d.cluster.Namespace + "/" + marks.LeasePrefix + d.Node
	_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 5*time.Second, true, func(context.Context) (bool, error) {
		lease := d.cluster.Leases().Get(key)
		return lease != nil && len(marks.ReadNodeNotes(lease).APIServers) > 0, nil
	}) // An agent that cannot start must not stop allocation.
}

// leaderJobs prepares the work that only the leading controller does. Each job runs once for each
// term, and returns when its context ends.
func (d *daemon) leaderJobs() ([]func(context.Context), error) {
	o := d.Controller
	// The token has no flag, since every user of a host can read a command line.
	sources := ipam.Options{NetBoxClusterID: o.NetBoxClusterID, NetBoxToken: os.Getenv("NETBOX_USER_TOKEN")}
	jobs := []func(context.Context){controller.New(d.cluster, d.config, d.health, d.metrics, d.log, sources).Run}
	jobs = append(jobs, agentwatch.New(d.cluster, d.metrics, d.log).Run)
	if d.Model.MetalLB.Watch {
		jobs = append(jobs, (&metallbconfig.Reporter{Cluster: d.cluster, Config: d.config, Log: d.log}).Run)
	}
	if o.MetalLBConfig {
		jobs = append(jobs, (&metallbconfig.Propagator{Cluster: d.cluster, Log: d.log, Local: o.LocalCluster}).Run)
	}
	if d.Model.Cloud {
		cloud, err := ucloud.New(ucloud.Options{
			Getenv: os.Getenv, Secret: o.CloudSecret, ConfigMap: o.CloudConfigMap,
			BatchPeriod: o.CloudBatchPeriod, Log: d.log.Named("ucloud"), Metrics: d.metrics,
		})
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, func(term context.Context) { cloud.Lead(term, d.cluster, d.config) })
	}
	return jobs, nil
}
