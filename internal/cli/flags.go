package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/install"
)

const defaultNamespace = "purelb-system"

func env(names ...string) []string { return names }

func namespaceFlag() cli.Flag {
	return &cli.StringFlag{Name: "namespace", Aliases: []string{"n"}, EnvVars: env("PURELB_NAMESPACE"), Value: defaultNamespace, Usage: "install `NAMESPACE`"}
}

// installFlags describe an install, for the commands that print a part of one.
func installFlags() []cli.Flag {
	return []cli.Flag{
		namespaceFlag(),
		&cli.StringSliceFlag{Name: "enable", Usage: "optional `FEATURE`, with the rights that it needs: " + strings.Join(install.Features(), ", ")},
	}
}

func timeoutFlag() cli.Flag {
	return &cli.DurationFlag{Name: "timeout", Value: 30 * time.Second, Usage: "how long to wait for the agents; 0 does not wait"}
}

func checkWait(c *cli.Context, flag string) error {
	if c.Duration(flag) < 0 {
		return fmt.Errorf("--%s %s is negative: use 0 to skip the wait", flag, c.Duration(flag))
	}
	return nil
}
