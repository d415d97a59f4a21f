package cli

import (
	"slices"

	"github.com/urfave/cli/v2"
)

func allCommand() *cli.Command {
	return &cli.Command{
		Name:     "all",
		Category: categoryRun,
		Usage:    "run the controller and the agent; do this on each node",
		Description: examples(
			"On each node of a bare cluster, as root", "purelb all --kubeconfig /etc/kubernetes/admin.conf",
			"Where the Node's name is not the host name", "purelb all --node-name edge-1"),
		Flags:  slices.Concat(daemonFlags(), controllerFlags(), agentFlags()),
		Action: func(c *cli.Context) error { return runDaemon(c, runController, runAgent, runFirewall) },
	}
}
