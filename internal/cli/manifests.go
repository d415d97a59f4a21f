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
			"Upgrade the CRDs and roles of nodes that run the systemd unit", "purelb manifests --no-daemonset | kubectl apply -f -",
			"Before kubeadm, on each control node", "purelb manifests --static-pod --image registry.example/purelb:1.0.0 --control-plane-address 192.168.1.10"),
		Flags: append(append(installFlags(), controlPlaneFlags()...),
			&cli.BoolFlag{Name: "static-pod", Usage: "print only a static pod that holds the --control-plane-address"},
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
	if (c.String("image") == "") != c.Bool("no-daemonset") && !c.Bool("static-pod") {
		return errors.New("give either --image REF, or --no-daemonset where systemd runs purelb")
	}
	controlPlane, err := controlPlaneSettings(c)
	render := install.Manifests
	switch {
	case err != nil:
		return err
	case c.Bool("no-daemonset") && !controlPlane.IsZero() && !c.Bool("static-pod"):
		return errors.New("--control-plane-address has no effect with --no-daemonset: set PURELB_CONTROL_PLANE_ADDRESS in /etc/purelb/purelb.env")
	case !c.Bool("static-pod"):
	case controlPlane.IsZero() || c.String("image") == "" || c.IsSet("enable") || c.Bool("foreign-crds"):
		return errors.New("--static-pod needs --image and --control-plane-address, and takes neither --enable nor --foreign-crds")
	default:
		render = install.StaticPod
	}
	manifests, err := render(install.Options{
		Namespace: c.String("namespace"), Image: c.String("image"),
		Enable: c.StringSlice("enable"), ForeignCRDs: c.Bool("foreign-crds"), ControlPlaneFlags: controlPlane.Flags(),
	})
	if err == nil {
		_, err = c.App.Writer.Write(manifests)
	}
	return err
}
