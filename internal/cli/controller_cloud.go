package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"purelb/internal/controller/ucloud"
)

const maxBatchSeconds = 3600

func cloudFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "cloud-provider", EnvVars: env("PURELB_CLOUD_PROVIDER"), Usage: "`NAME` of the cloud whose load balancers serve the Services that name no pool: ucloud"},
		&cli.StringFlag{Name: "ucloud-config-map", EnvVars: env("PURELB_UCLOUD_CONFIG_MAP"), Value: "kube-system/uk8sconfig", Usage: "`NAMESPACE/NAME` of the ConfigMap with the UCLOUD_ keys that the environment and the Secret lack"},
		&cli.StringFlag{Name: "ucloud-secret", EnvVars: env("PURELB_UCLOUD_SECRET"), Usage: "`NAMESPACE/NAME` of a Secret with the UCLOUD_ keys that the environment lacks"},
		&cli.IntFlag{Name: "endpoint-updates-batch-period", EnvVars: env("PURELB_ENDPOINT_UPDATES_BATCH_PERIOD"), Value: 10, Usage: "`SECONDS` between updates of cloud backends for changed endpoints; 0 for no wait"},
	}
}

// inCloud reports whether the controller is to serve cloud Services.
func inCloud(c *cli.Context) (bool, error) {
	provider := c.String("cloud-provider")
	if provider != "" && provider != "ucloud" {
		return false, fmt.Errorf("--cloud-provider %q is not known: use ucloud, which also serves SurferCloud", provider)
	}
	return provider != "", nil
}

// cloudJobs returns the leader's work for --cloud-provider, if it is set.
func cloudJobs(d *daemon) ([]func(context.Context), error) {
	if on, err := inCloud(d.flags); !on {
		return nil, err
	}
	seconds := d.flags.Int("endpoint-updates-batch-period")
	if seconds < 0 || seconds > maxBatchSeconds {
		return nil, fmt.Errorf("--endpoint-updates-batch-period %d is out of range: use 0 to %d seconds", seconds, maxBatchSeconds)
	}
	controller, err := ucloud.New(ucloud.Options{
		Getenv: os.Getenv, Secret: d.flags.String("ucloud-secret"), ConfigMap: d.flags.String("ucloud-config-map"),
		BatchPeriod: time.Duration(seconds) * time.Second, Log: d.log.Named("ucloud"), Metrics: d.metrics,
	})
	if err != nil {
		return nil, err
	}
	return []func(context.Context){func(term context.Context) { controller.Lead(term, d.cluster, d.config) }}, nil
}
