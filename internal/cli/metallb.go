package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/crds/kaasv1alpha1"
	"purelb/crds/metallbv1beta1"
	"purelb/internal/controller/metallbconfig"
	"purelb/internal/model"
)

const defaultMetalLBNamespace = "metallb-system"

// metalLBFlags are common to controller, agent and all, and must agree among them.
func metalLBFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "metallb", EnvVars: env("PURELB_METALLB"), Usage: "serve MetalLB's objects too; stop MetalLB first"},
		&cli.StringFlag{Name: "metallb-namespace", EnvVars: env("PURELB_METALLB_NAMESPACE"), Value: defaultMetalLBNamespace, Usage: "`NAMESPACE` of MetalLB's objects"},
		&cli.StringFlag{Name: "metallb-class", EnvVars: env("PURELB_METALLB_CLASS"), Usage: "also serve Services with this loadBalancerClass: the `CLASS` in MetalLB's --lb-class"},
	}
}

func metalLBConfigFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "metallb-config", EnvVars: env("PURELB_METALLB_CONFIG"), Usage: "propagate MetalLBConfig objects to their target clusters"},
		&cli.StringFlag{Name: "metallb-config-local-cluster", EnvVars: env("PURELB_METALLB_CONFIG_LOCAL_CLUSTER"), Usage: "`NAMESPACE/NAME` by which MetalLBConfigs mean this cluster, which then needs no kubeconfig Secret"},
	}
}

func metalLBOptions(c *cli.Context) (model.MetalLBOptions, error) {
	opts := model.MetalLBOptions{Watch: c.Bool("metallb"), Namespace: c.String("metallb-namespace"), Class: c.String("metallb-class")}
	if len(validation.IsDNS1123Label(opts.Namespace)) > 0 {
		return opts, fmt.Errorf("--metallb-namespace %q is not a namespace name: use one such as %s", opts.Namespace, defaultMetalLBNamespace)
	}
	return opts, nil
}

// metalLBGroups lists the API groups that the MetalLB flags call for.
func (d *daemon) metalLBGroups() []string {
	var groups []string
	if d.flags.Bool("metallb") {
		groups = append(groups, metallbv1beta1.Group)
	}
	if d.flags.Bool("metallb-config") {
		groups = append(groups, kaasv1alpha1.Group)
	}
	return groups
}

// metalLBJobs returns the leader's work that the MetalLB flags call for.
func (d *daemon) metalLBJobs() ([]func(context.Context), error) {
	var jobs []func(context.Context)
	if d.flags.Bool("metallb") {
		jobs = append(jobs, (&metallbconfig.Reporter{Cluster: d.cluster, Config: d.config, Log: d.log}).Run)
	}
	local := d.flags.String("metallb-config-local-cluster")
	// Without the namespace, any project could name a cluster alike and write to this one.
	namespace, name, _ := strings.Cut(local, "/")
	switch {
	case local != "" && (len(validation.IsDNS1123Label(namespace)) > 0 || name == "" || len(validation.IsValidLabelValue(name)) > 0):
		return nil, fmt.Errorf("--metallb-config-local-cluster %q is not NAMESPACE/NAME: give the MetalLBConfig's namespace and its cluster-name label, as in default/mgmt", local)
	case d.flags.Bool("metallb-config"):
		jobs = append(jobs, (&metallbconfig.Propagator{Cluster: d.cluster, Log: d.log, Local: local}).Run)
	case local != "":
		return nil, errors.New("--metallb-config-local-cluster has no effect alone: add --metallb-config")
	}
	return jobs, nil
}
