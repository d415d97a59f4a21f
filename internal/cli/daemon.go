package cli

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"purelb/internal/daemon"
)

func allCommand() *cli.Command {
	return &cli.Command{
		Name:  "all",
		Usage: "run the controller and the agent; do this on each node",
		Description: examples(
			"On each node of a bare cluster, as root", "purelb all --kubeconfig /etc/kubernetes/admin.conf",
			"Where the Node's name is not the host name", "purelb all --node-name edge-1"),
		Flags:  slices.Concat(daemonFlags(), controllerFlags(), agentFlags()),
		Action: daemonAction,
	}
}

func controllerCommand() *cli.Command {
	return &cli.Command{
		Name:  "controller",
		Usage: "give Services their addresses; of several controllers, one leads",
		Description: examples(
			"Anywhere that reaches the API server; it needs no privileges", "purelb controller --kubeconfig ~/.kube/config",
			"Serve only Services whose loadBalancerClass is purelb.io/purelbv2", "purelb controller --default-announcer none"),
		Flags:  slices.Concat(daemonFlags(), controllerFlags()),
		Action: daemonAction,
	}
}

func agentCommand() *cli.Command {
	return &cli.Command{
		Name:  "agent",
		Usage: "announce addresses from this node; needs a controller somewhere",
		Description: examples(
			"On each node, with CAP_NET_ADMIN and CAP_NET_RAW", "purelb agent --kubeconfig /etc/purelb/kubeconfig",
			"On each control node, even before Kubernetes runs", "purelb agent --control-plane-address 192.168.1.10"),
		Flags:  slices.Concat(daemonFlags(), agentFlags()),
		Action: daemonAction,
	}
}

var daemonAction = withoutArguments("write flags as --name=value", runDaemon)

func runDaemon(c *cli.Context) error {
	o := daemon.Options{
		Command: c.Command.Name, Version: version(), Kubeconfig: c.String("kubeconfig"), DefaultAnnouncer: c.String("default-announcer"),
		MetricsAddress: cmp.Or(c.String("metrics-address"), net.JoinHostPort(c.String("host"), strconv.Itoa(c.Int("port")))),
		LogLevel:       c.String("log-level"), LogFormat: c.String("log-format"),
	}
	var nodeErr, leaseErr, modelErr, controllerErr, agentErr error
	o.Node, nodeErr = nodeName(c)
	o.Lease, leaseErr = leaseTiming(c)
	o.Model, modelErr = modelOptions(c)
	if o.Command != "agent" {
		o.Controller, controllerErr = controllerOptions(c)
	}
	if o.Command != "controller" {
		o.Agent, agentErr = agentOptions(c)
	}
	if err := errors.Join(nodeErr, leaseErr, modelErr, controllerErr, agentErr); err != nil {
		return err
	}
	return daemon.Run(c.Context, o)
}
