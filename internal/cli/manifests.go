package cli

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/install"
)

func manifestsCommand() *cli.Command {
	return &cli.Command{
		Name:  "manifests",
		Usage: "print the objects that install purelb in a cluster",
		Description: examples(
			"Install or upgrade", "purelb manifests --image registry.example/purelb:1.0.0 | kubectl apply -f -",
			"Upgrade the CRDs and roles of nodes that run the systemd unit", "purelb manifests --no-daemonset | kubectl apply -f -",
			"Before kubeadm, on each control node", "purelb manifests --static-pod --image registry.example/purelb:1.0.0 --control-plane-address 192.168.1.10"),
		Flags: slices.Concat(installFlags(), controlPlaneFlags(), []cli.Flag{
			&cli.BoolFlag{Name: "static-pod", Usage: "print only a static pod that holds the --control-plane-address"},
			&cli.StringFlag{Name: "image", Usage: "`REF` of the image that the DaemonSet runs"},
			&cli.BoolFlag{Name: "no-daemonset", Usage: "print only the namespace, the CRDs and the roles"},
			&cli.BoolFlag{Name: "foreign-crds", Usage: "add the CRDs and namespace that enabled features share with MetalLB or a management cluster; leave this out where those exist"},
		}),
		Action: withoutArguments("give the image as --image REF", printManifests),
	}
}

func printManifests(c *cli.Context) error {
	image, staticPod := c.String("image"), c.Bool("static-pod")
	controlPlane, err := controlPlaneSettings(c)
	render := install.Manifests
	switch {
	case err != nil:
		return err
	case staticPod && (controlPlane.IsZero() || image == "" || c.IsSet("enable") || c.Bool("foreign-crds")):
		return errors.New("--static-pod needs --image and --control-plane-address, and takes neither --enable nor --foreign-crds")
	case staticPod:
		render = install.StaticPod
	case (image == "") != c.Bool("no-daemonset"):
		return errors.New("give either --image REF, or --no-daemonset where systemd runs purelb")
	case image == "" && !controlPlane.IsZero():
		return errors.New("--control-plane-address has no effect with --no-daemonset: set PURELB_CONTROL_PLANE_ADDRESS in /etc/purelb/purelb.env")
	}
	manifests, err := render(install.Options{
		Namespace: c.String("namespace"), Image: image,
		Enable: c.StringSlice("enable"), ForeignCRDs: c.Bool("foreign-crds"), ControlPlaneFlags: controlPlane.Flags(),
	})
	if err == nil {
		_, err = c.App.Writer.Write(manifests)
	}
	return err
}
