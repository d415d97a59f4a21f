package cli

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/internal/kube"
	"purelb/internal/model"
)

// daemonFlags are common to controller, agent and all.
func daemonFlags() []cli.Flag {
	return append([]cli.Flag{
		&cli.StringFlag{Name: "kubeconfig", EnvVars: env("KUBECONFIG"), Usage: "kubeconfig `FILE`", DefaultText: "the pod's service account, else ~/.kube/config, else k3s's or RKE2's"},
		nodeNameFlag(),
		&cli.StringFlag{Name: "namespace", EnvVars: env("PURELB_NAMESPACE"), Value: defaultNamespace, Usage: "install `NAMESPACE`"},
		&cli.StringFlag{Name: "state-dir", EnvVars: env("PURELB_STATE_DIR"), Value: "/run/purelb", Usage: "`DIR` for the agent's state file"},
		&cli.StringFlag{Name: "metrics-address", EnvVars: env("PURELB_METRICS_ADDRESS"), Usage: "`HOST:PORT` for /metrics, /healthz and /readyz, or \"off\"", DefaultText: ":7472"},
		&cli.StringFlag{Name: "host", EnvVars: env("PURELB_HOST"), Usage: "`HOST` part of the default --metrics-address"},
		&cli.IntFlag{Name: "port", EnvVars: env("PURELB_PORT"), Value: 7472, Usage: "`PORT` part of the default --metrics-address"},
		&cli.StringFlag{Name: "log-level", EnvVars: env("PURELB_LOG_LEVEL"), Value: "info", Usage: "`LEVEL`: debug, info, warn or error"},
		&cli.StringFlag{Name: "log-format", EnvVars: env("PURELB_LOG_FORMAT"), Value: "auto", Usage: "`FORMAT`: text, json, or auto for text on a terminal"},
		&cli.DurationFlag{Name: "lease-duration", EnvVars: env("PURELB_LEASE_DURATION"), Value: 10 * time.Second, Usage: "how long a Lease lasts without renewal; unless set, a node's stretches to 30s while probes decide"},
		&cli.DurationFlag{Name: "renew-deadline", EnvVars: env("PURELB_RENEW_DEADLINE"), Value: 7 * time.Second, Usage: "how long a holder trusts a Lease that it cannot renew"},
		&cli.DurationFlag{Name: "retry-period", EnvVars: env("PURELB_RETRY_PERIOD"), Value: 2 * time.Second, Usage: "gap between failed Lease writes"},
		&cli.StringFlag{Name: "default-announcer", EnvVars: env("DEFAULT_ANNOUNCER"), Value: model.Brand, Usage: "\"PureLB\" serves Services without a loadBalancerClass; any other `VALUE` leaves them alone"},
	}, metalLBFlags()...)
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

func checkNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("--namespace %q is not a namespace name: use one such as %s", name, defaultNamespace)
	}
	return nil
}

func configOptions(c *cli.Context) (model.Options, error) {
	opts := model.Options{Namespace: c.String("namespace"), ServeClassless: c.String("default-announcer") == model.Brand}
	err := checkNamespace(opts.Namespace)
	if err != nil {
		return opts, err
	}
	if opts.Cloud, err = inCloud(c); err != nil {
		return opts, err
	}
	opts.MetalLB, err = metalLBOptions(c)
	return opts, err
}

// warnOfNearAnnouncer speaks up for a value such as "purelb", which does the opposite of what its author meant.
func warnOfNearAnnouncer(log *zap.Logger, value string) {
	if value != model.Brand && strings.EqualFold(strings.Trim(value, ` ."'`), model.Brand) {
		log.Warn("Services without a loadBalancerClass are left alone, because --default-announcer is not exactly "+model.Brand,
			zap.String("value", value), zap.String("fix", "write "+model.Brand+" to serve them, or none to leave them alone"))
	}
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

func metricsAddress(c *cli.Context) string {
	return cmp.Or(c.String("metrics-address"), net.JoinHostPort(c.String("host"), strconv.Itoa(c.Int("port"))))
}
