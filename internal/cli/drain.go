package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/drain"
	"purelb/internal/ops/overview"
)

func drainCommand() *cli.Command {
	return &cli.Command{
		Name:      "drain",
		Category:  categoryOperate,
		Usage:     "move a node's addresses to other nodes, and keep them off it",
		ArgsUsage: "NODE",
		Description: "The node stays drained, through restarts and reboots, until `purelb undrain`. No pod is evicted.\n\n" + examples(
			"Before work on a node", "purelb drain edge-1",
			"Before a reboot, let long connections end", "purelb drain edge-1 --wait-connections --timeout 10m",
			"Without waiting", "purelb drain edge-1 --timeout 0"),
		Flags: append(drainFlags(),
			&cli.BoolFlag{Name: "wait-connections", Usage: "also wait, within --timeout, until no connection passes through the node"}),
		Action: func(c *cli.Context) error { return runDrain(c, drain.Drain) },
	}
}

func undrainCommand() *cli.Command {
	return &cli.Command{
		Name:      "undrain",
		Category:  categoryOperate,
		Usage:     "let a drained node hold addresses again",
		ArgsUsage: "NODE",
		Description: "Healthy holders keep what they have.\n\n" + examples(
			"After work on a node", "purelb undrain edge-1"),
		Flags:  drainFlags(),
		Action: func(c *cli.Context) error { return runDrain(c, drain.Undrain) },
	}
}

func drainFlags() []cli.Flag {
	return append(connectFlags(),
		&cli.DurationFlag{Name: "timeout", Value: 30 * time.Second, Usage: "how long to wait for the agents; 0 does not wait"})
}

func runDrain(c *cli.Context, run func(context.Context, drain.Request) error) error {
	args := c.Args().Slice()
	if len(args) != 1 || nodeArg(args[0]) == "" {
		return usageError(c, errors.New("give the name of one node"))
	}
	if c.Duration("timeout") < 0 {
		return fmt.Errorf("--timeout %s is negative: use 0 to skip the wait", c.Duration("timeout"))
	}
	if c.Bool("wait-connections") && c.Duration("timeout") == 0 {
		return errors.New("--wait-connections needs time to wait: give a --timeout such as 10m")
	}
	client, err := connect(c)
	if err != nil {
		return err
	}
	namespace := overview.FindNamespace(c.Context, client, c.String("namespace"))
	return run(c.Context, drain.Request{
		Client: client, Namespace: namespace, Node: nodeArg(args[0]), Timeout: c.Duration("timeout"), Out: c.App.Writer,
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
