package cli

import (
	"context"
	"slices"

	"github.com/urfave/cli/v2"
)

func agentCommand() *cli.Command {
	return &cli.Command{
		Name:     "agent",
		Category: categoryRun,
		Usage:    "announce addresses from this node; needs a controller somewhere",
		Description: examples(
			"On each node, with CAP_NET_ADMIN and CAP_NET_RAW", "purelb agent --kubeconfig /etc/purelb/kubeconfig"),
		Flags:  slices.Concat(daemonFlags(), agentFlags()),
		Action: func(c *cli.Context) error { return runDaemon(c, runAgent) },
	}
}

func agentFlags() []cli.Flag { return nil }

func runAgent(ctx context.Context, _ *daemon) error {
	<-ctx.Done()
	return nil
}
