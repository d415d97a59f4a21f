package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/drain"
	"purelb/internal/ops/overview"
)

func drainCommand() *cli.Command {
	return &cli.Command{
		Name:      "drain",
		Usage:     "move a node's addresses to other nodes, and keep them off it",
		ArgsUsage: "NODE",
		Description: "The node stays drained, through restarts and reboots, until `purelb undrain`. No pod is evicted.\n\n" + examples(
			"Before work on a node", "purelb drain edge-1",
			"Before a reboot, let long connections end", "purelb drain edge-1 --wait-connections --timeout 10m",
			"Without waiting", "purelb drain edge-1 --timeout 0"),
		Flags: append(connectFlags(), timeoutFlag(),
			&cli.BoolFlag{Name: "wait-connections", Usage: "also wait, within --timeout, until no connection passes through the node"}),
		Action: func(c *cli.Context) error { return runDrain(c, drain.Drain) },
	}
}

func undrainCommand() *cli.Command {
	return &cli.Command{
		Name:      "undrain",
		Usage:     "let a drained node hold addresses again",
		ArgsUsage: "NODE",
		Description: "Healthy holders keep what they have.\n\n" + examples(
			"After work on a node", "purelb undrain edge-1"),
		Flags:  append(connectFlags(), timeoutFlag()),
		Action: func(c *cli.Context) error { return runDrain(c, drain.Undrain) },
	}
}

func runDrain(c *cli.Context, run func(context.Context, drain.Request) error) error {
	node := nodeArg(c.Args().First())
	if c.NArg() != 1 || node == "" {
		return usageError(c, errors.New("give the name of one node"))
	}
	if c.Bool("wait-connections") && c.Duration("timeout") == 0 {
		return errors.New("--wait-connections needs time to wait: give a --timeout such as 10m")
	}
	client, err := connect(c)
	if err := cmp.Or(checkWait(c, "timeout"), err); err != nil {
		return err
	}
	namespace := overview.FindNamespace(c.Context, client, c.String("namespace"))
	return run(c.Context, drain.Request{
		Client: client, Namespace: namespace, Node: node, Timeout: c.Duration("timeout"), Out: c.App.Writer,
		WaitConnections: c.Bool("wait-connections"),
	})
}

// nodeArg accepts what `kubectl get nodes -o name` prints, as well as a bare name.
func nodeArg(arg string) string {
	if kind, name, found := strings.Cut(arg, "/"); found && (kind == "node" || kind == "nodes" || kind == "no") {
		return name
	}
	return arg
}
