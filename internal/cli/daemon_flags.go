package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/internal/agent/controlplane"
	"purelb/internal/daemon"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/netbox"
)

const (
	defaultMetalLBNamespace = "metallb-system"
	maxBatchSeconds         = 3600
)

// daemonFlags are common to controller, agent and all.
func daemonFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "kubeconfig", EnvVars: env("KUBECONFIG"), Usage: "kubeconfig `FILE`", DefaultText: "the pod's service account, else ~/.kube/config, else k3s's or RKE2's"},
		nodeNameFlag(),
		&cli.StringFlag{Name: "namespace", EnvVars: env("PURELB_NAMESPACE"), Value: defaultNamespace, Usage: "install `NAMESPACE`"},
		stateDirFlag(),
		&cli.StringFlag{Name: "metrics-address", EnvVars: env("PURELB_METRICS_ADDRESS"), Usage: "`HOST:PORT` for /metrics, /healthz and /readyz, or \"off\"", DefaultText: ":7472"},
		&cli.StringFlag{Name: "host", EnvVars: env("PURELB_HOST"), Usage: "`HOST` part of the default --metrics-address"},
		&cli.IntFlag{Name: "port", EnvVars: env("PURELB_PORT"), Value: 7472, Usage: "`PORT` part of the default --metrics-address"},
		&cli.StringFlag{Name: "log-level", EnvVars: env("PURELB_LOG_LEVEL"), Value: "info", Usage: "`LEVEL`: debug, info, warn or error"},
		&cli.StringFlag{Name: "log-format", EnvVars: env("PURELB_LOG_FORMAT"), Value: "auto", Usage: "`FORMAT`: text, json, or auto for text on a terminal"},
		&cli.DurationFlag{Name: "lease-duration", EnvVars: env("PURELB_LEASE_DURATION"), Value: 10 * time.Second, Usage: "how long a Lease lasts without renewal; unless set, a node's stretches to 30s while probes decide"},
		&cli.DurationFlag{Name: "renew-deadline", EnvVars: env("PURELB_RENEW_DEADLINE"), Value: 7 * time.Second, Usage: "how long a holder trusts a Lease that it cannot renew"},
		&cli.DurationFlag{Name: "retry-period", EnvVars: env("PURELB_RETRY_PERIOD"), Value: 2 * time.Second, Usage: "gap between failed Lease writes"},
		&cli.StringFlag{Name: "default-announcer", EnvVars: env("DEFAULT_ANNOUNCER"), Value: marks.Brand, Usage: "\"PureLB\" serves Services without a loadBalancerClass; any other `VALUE` leaves them alone"},
		&cli.BoolFlag{Name: "metallb", EnvVars: env("PURELB_METALLB"), Usage: "serve MetalLB's objects too; stop MetalLB first"},
		&cli.StringFlag{Name: "metallb-namespace", EnvVars: env("PURELB_METALLB_NAMESPACE"), Value: defaultMetalLBNamespace, Usage: "`NAMESPACE` of MetalLB's objects"},
		&cli.StringFlag{Name: "metallb-class", EnvVars: env("PURELB_METALLB_CLASS"), Usage: "also serve Services with this loadBalancerClass: the `CLASS` in MetalLB's --lb-class"},
		&cli.BoolFlag{Name: "kube-vip", EnvVars: env("PURELB_KUBE_VIP"), Usage: "also serve Services with kube-vip's loadBalancerClass; stop kube-vip first"},
	}
}

func controllerFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "metallb-config", EnvVars: env("PURELB_METALLB_CONFIG"), Usage: "propagate MetalLBConfig objects to their target clusters"},
		&cli.StringFlag{Name: "metallb-config-local-cluster", EnvVars: env("PURELB_METALLB_CONFIG_LOCAL_CLUSTER"), Usage: "`NAMESPACE/NAME` by which MetalLBConfigs mean this cluster, which then needs no kubeconfig Secret"},
		&cli.StringFlag{Name: "cloud-provider", EnvVars: env("PURELB_CLOUD_PROVIDER"), Usage: "`NAME` of the cloud whose load balancers serve the Services that name no pool: ucloud"},
		&cli.StringFlag{Name: "ucloud-config-map", EnvVars: env("PURELB_UCLOUD_CONFIG_MAP"), Value: "kube-system/uk8sconfig", Usage: "`NAMESPACE/NAME` of the ConfigMap with the UCLOUD_ keys that the environment and the Secret lack"},
		&cli.StringFlag{Name: "ucloud-secret", EnvVars: env("PURELB_UCLOUD_SECRET"), Usage: "`NAMESPACE/NAME` of a Secret with the UCLOUD_ keys that the environment lacks"},
		&cli.IntFlag{Name: "endpoint-updates-batch-period", EnvVars: env("PURELB_ENDPOINT_UPDATES_BATCH_PERIOD"), Value: 10, Usage: "`SECONDS` between updates of cloud backends for changed endpoints; 0 for no wait"},
		&cli.StringFlag{Name: "netbox-cluster-id", EnvVars: env("PURELB_NETBOX_CLUSTER_ID"), Usage: "`ID` that names this cluster in NetBox records; unique, and never changed", DefaultText: "the UID of namespace kube-system"},
		&cli.BoolFlag{Name: "install-crds", EnvVars: env("PURELB_INSTALL_CRDS"), Value: true, Usage: "create the CRDs, the namespace and the default LBNodeAgent where they are missing"},
	}
}

func agentFlags() []cli.Flag {
	return append(controlPlaneFlags(),
		&cli.BoolFlag{Name: "protect-host-ports", Value: true, EnvVars: env("PURELB_PROTECT_HOST_PORTS"), Usage: "let only the Services' ports through on their addresses, so that SSH and kubelet do not answer there"},
	)
}

func controlPlaneFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "control-plane-address", EnvVars: env("PURELB_CONTROL_PLANE_ADDRESS"), Usage: "floating `ADDRESS` for the API server, held by a node whose own server is ready; one for each family"},
		&cli.IntSliceFlag{Name: "control-plane-port", EnvVars: env("PURELB_CONTROL_PLANE_PORT"), Usage: "TCP `PORT` that answers on that address; may be repeated, with the API server's first", DefaultText: "6443"},
	}
}

func controlPlaneSettings(c *cli.Context) (controlplane.Settings, error) {
	return controlplane.Parse(c.StringSlice("control-plane-address"), c.IntSlice("control-plane-port"))
}

func stateDirFlag() cli.Flag {
	return &cli.StringFlag{Name: "state-dir", EnvVars: env("PURELB_STATE_DIR"), Value: "/run/purelb", Usage: "`DIR` for the agent's state file"}
}

func nodeNameFlag() cli.Flag {
	return &cli.StringFlag{Name: "node-name", EnvVars: env("PURELB_NODE_NAME"), Usage: "`NAME` of this machine's Node", DefaultText: "the host name"}
}

func nodeName(c *cli.Context) (string, error) {
	host, _ := os.Hostname() // An empty name is refused below.
	// kubelet lowercases the host name too.
	name := cmp.Or(c.String("node-name"), strings.ToLower(host))
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%q cannot be a Node's name: set --node-name to the name that `kubectl get nodes` shows", name)
	}
	return name, nil
}

func checkNamespace(c *cli.Context, flag, example string) error {
	if len(validation.IsDNS1123Label(c.String(flag))) > 0 {
		return fmt.Errorf("--%s %q is not a namespace name: use one such as %s", flag, c.String(flag), example)
	}
	return nil
}

func modelOptions(c *cli.Context) (model.Options, error) {
	provider := c.String("cloud-provider")
	o := model.Options{
		Namespace: c.String("namespace"), ServeClassless: c.String("default-announcer") == marks.Brand, Cloud: provider != "", KubeVIP: c.Bool("kube-vip"),
		MetalLB: model.MetalLBOptions{Watch: c.Bool("metallb"), Namespace: c.String("metallb-namespace"), Class: c.String("metallb-class")},
	}
	if provider != "" && provider != "ucloud" {
		return o, fmt.Errorf("--cloud-provider %q is not known: use ucloud, which also serves SurferCloud", provider)
	}
	return o, errors.Join(checkNamespace(c, "namespace", defaultNamespace), checkNamespace(c, "metallb-namespace", defaultMetalLBNamespace))
}

func controllerOptions(c *cli.Context) (*daemon.ControllerOptions, error) {
	seconds := c.Int("endpoint-updates-batch-period")
	o := &daemon.ControllerOptions{
		InstallCRDs: c.Bool("install-crds"), NetBoxClusterID: c.String("netbox-cluster-id"),
		MetalLBConfig: c.Bool("metallb-config"), LocalCluster: c.String("metallb-config-local-cluster"),
		CloudSecret: c.String("ucloud-secret"), CloudConfigMap: c.String("ucloud-config-map"), CloudBatchPeriod: time.Duration(seconds) * time.Second,
	}
	// Without the namespace, any project could name a cluster alike and write to this one.
	namespace, name, _ := strings.Cut(o.LocalCluster, "/")
	idErr := netbox.CheckCluster(o.NetBoxClusterID)
	switch {
	case o.LocalCluster != "" && (len(validation.IsDNS1123Label(namespace)) > 0 || name == "" || len(validation.IsValidLabelValue(name)) > 0):
		return nil, fmt.Errorf("--metallb-config-local-cluster %q is not NAMESPACE/NAME: give the MetalLBConfig's namespace and its cluster-name label, as in default/mgmt", o.LocalCluster)
	case o.LocalCluster != "" && !o.MetalLBConfig:
		return nil, errors.New("--metallb-config-local-cluster has no effect alone: add --metallb-config")
	case o.NetBoxClusterID != "" && idErr != nil:
		return nil, fmt.Errorf("--netbox-cluster-id: %w", idErr)
	case c.String("cloud-provider") != "" && (seconds < 0 || seconds > maxBatchSeconds):
		return nil, fmt.Errorf("--endpoint-updates-batch-period %d is out of range: use 0 to %d seconds", seconds, maxBatchSeconds)
	}
	return o, nil
}

func agentOptions(c *cli.Context) (*daemon.AgentOptions, error) {
	controlPlane, err := controlPlaneSettings(c)
	return &daemon.AgentOptions{StateDir: c.String("state-dir"), ProtectHostPorts: c.Bool("protect-host-ports"), ControlPlane: controlPlane}, err
}

// leaseTiming scales the settings that were left out, so that changing only the duration works.
func leaseTiming(c *cli.Context) (kube.LeaseTiming, error) {
	t := kube.LeaseTiming{
		Duration: c.Duration("lease-duration"), RenewDeadline: c.Duration("renew-deadline"),
		RetryPeriod: c.Duration("retry-period"), DurationSet: c.IsSet("lease-duration"),
	}
	if !c.IsSet("renew-deadline") {
		t.RenewDeadline = t.Duration * 7 / 10
	}
	if !c.IsSet("retry-period") {
		t.RetryPeriod = min(t.RetryPeriod, t.RenewDeadline*2/7)
	}
	return t, t.Validate()
}
