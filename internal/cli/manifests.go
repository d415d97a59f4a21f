package cli

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/install"
)

func manifestsCommand() *cli.Command {
	return &cli.Command{
		Name:     "manifests",
		Category: categoryInstall,
		Usage:    "print the objects that install purelb in a cluster",
		Description: examples(
			"Install or upgrade", "purelb manifests --image registry.example/purelb:1.0.0 | kubectl apply -f -",
			"Upgrade the CRDs and roles of nodes that run the systemd unit", "purelb manifests --no-daemonset | kubectl apply -f -"),
		Flags: append(installFlags(),
			&cli.StringFlag{Name: "image", Usage: "`REF` of the image that the DaemonSet runs"},
			&cli.BoolFlag{Name: "no-daemonset", Usage: "print only the namespace, the CRDs and the roles"},
			&cli.BoolFlag{Name: "foreign-crds", Usage: "add the CRDs and namespace that enabled features share with MetalLB or a management cluster; leave this out where those exist"},
		),
		Action: printManifests,
	}
}

func printManifests(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("unexpected argument %q: give the image as --image REF", c.Args().First())
	}
	if (c.String("image") == "") != c.Bool("no-daemonset") {
		return errors.New("give either --image REF, or --no-daemonset where systemd runs purelb")
	}
	manifests, err := install.Manifests(install.Options{
		Namespace: c.String("namespace"), Image: c.String("image"),
		Enable: c.StringSlice("enable"), ForeignCRDs: c.Bool("foreign-crds"),
	})
	if err == nil {
		_, err = c.App.Writer.Write(manifests)
	}
	return err
}
