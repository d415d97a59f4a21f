package daemon

import (
	"context"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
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
	d.awaitAgent(ctx)
	kube.Lead(ctx, d.cluster, d.Node, d.Lease, func(term context.Context) {
		var wg sync.WaitGroup
		for _, job := range jobs {
			wg.Go(func() { job(term) })
		}
		wg.Wait()
	})
	return nil
}

// awaitAgent gives an agent a moment to put its node's gateways and API server in its Lease. In a new install nothing
// else tells the controller of them, and it would hand them to the waiting Services. A process that has an agent waits
// for that one. Any other waits for the first, and only if it is the cluster's first controller.
func (d *daemon) awaitAgent(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // An agent that cannot start must not stop allocation.
	defer cancel()
	leases, nodes := d.cluster.Leases(), d.cluster.Nodes()
	reports := func(lease *coordinationv1.Lease) bool {
		return lease != nil && len(marks.ReadNodeNotes(lease).APIServers) > 0
	}
	known := func(context.Context) (bool, error) {
		if d.Agent != nil {
			return reports(leases.Get(d.cluster.Namespace + "/" + marks.LeasePrefix + d.Node)), nil
		}
		ledBefore := leases.Get(d.cluster.Namespace+"/"+kube.LeaderLease) != nil
		return ledBefore || slices.ContainsFunc(leases.List(), reports) || nodes.Wait(ctx) == nil && len(nodes.List()) == 0, nil
	}
	_ = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, known)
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
