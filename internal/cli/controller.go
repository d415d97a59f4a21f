package cli

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/urfave/cli/v2"

	"purelb/allocator"
	"purelb/internal/kube"
)

func controllerCommand() *cli.Command {
	return &cli.Command{
		Name:     "controller",
		Category: categoryRun,
		Usage:    "give Services their addresses; of several controllers, one leads",
		Description: examples(
			"Anywhere that reaches the API server; it needs no privileges", "purelb controller --kubeconfig ~/.kube/config",
			"Serve only Services whose loadBalancerClass is purelb.io/purelbv2", "purelb controller --default-announcer none"),
		Flags:  slices.Concat(daemonFlags(), controllerFlags()),
		Action: func(c *cli.Context) error { return runDaemon(c, runController) },
	}
}

func controllerFlags() []cli.Flag {
	return append(slices.Concat(metalLBConfigFlags(), cloudFlags(), netBoxFlags()),
		&cli.BoolFlag{Name: "install-crds", EnvVars: env("PURELB_INSTALL_CRDS"), Value: true, Usage: "create the CRDs, the namespace and the default LBNodeAgent where they are missing"},
	)
}

// leaderJobs prepares the work that only the leading controller does. Each job runs once for each
// term, and returns when its context ends.
func leaderJobs(d *daemon) ([]func(context.Context), error) {
	jobs, err := d.metalLBJobs()
	if err != nil {
		return nil, err
	}
	netBox, err := netBoxOptions(d.flags)
	if err != nil {
		return nil, err
	}
	jobs = append(jobs, allocator.New(d.cluster, d.config, d.health, d.metrics, d.log, netBox).Run)
	cloud, err := cloudJobs(d)
	return append(jobs, cloud...), err
}

func runController(ctx context.Context, d *daemon) error {
	jobs, err := leaderJobs(d)
	if err != nil {
		return err
	}
	// A standby is ready too. Its loop is the Lease's, which may wait on the API server for ever.
	loop := d.health.Loop("controller", math.MaxInt64)
	if err := d.prepareCluster(ctx); err != nil {
		return err
	}
	loop.Ready()
	kube.Lead(ctx, d.cluster, d.node, d.timing, func(term context.Context) {
		var wg sync.WaitGroup
		for _, job := range jobs {
			wg.Go(func() { job(term) })
		}
		wg.Wait()
	})
	return nil
}
