package cli

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"purelb/allocator"
	"purelb/netbox"
)

func netBoxFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "netbox-cluster-id", EnvVars: env("PURELB_NETBOX_CLUSTER_ID"), Usage: "`ID` that names this cluster in NetBox records; unique, and never changed", DefaultText: "the UID of namespace kube-system"},
	}
}

func netBoxOptions(c *cli.Context) (allocator.NetBoxOptions, error) {
	// The token has no flag, since every user of a host can read a command line.
	options := allocator.NetBoxOptions{ClusterID: c.String("netbox-cluster-id"), Token: os.Getenv("NETBOX_USER_TOKEN")}
	if err := netbox.CheckCluster(options.ClusterID); options.ClusterID != "" && err != nil {
		return options, fmt.Errorf("--netbox-cluster-id: %w", err)
	}
	return options, nil
}
