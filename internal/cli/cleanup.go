package cli

import (
	"github.com/urfave/cli/v2"

	"purelb/internal/ops/cleanup"
)

func cleanupCommand() *cli.Command {
	return &cli.Command{
		Name:  "cleanup",
		Usage: "remove all that purelb has put on this node, and nothing else",
		Description: "Run it on the node, as root, once its agent has stopped. It needs no API server.\n\n" + examples(
			"Take a node out for good", "purelb drain edge-1 && sudo systemctl disable --now purelb && sudo purelb cleanup"),
		Flags: []cli.Flag{nodeNameFlag(), stateDirFlag()},
		Action: withoutArguments("cleanup works on the machine that runs it", func(c *cli.Context) error {
			node, err := nodeName(c)
			if err != nil {
				return err
			}
			return cleanup.Run(c.App.Writer, c.String("state-dir"), node)
		}),
	}
}
