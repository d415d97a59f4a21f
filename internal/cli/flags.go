package cli

import (
	"strings"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/install"
)

const defaultNamespace = "purelb-system"

func env(names ...string) []string { return names }

// installFlags describe an install, for the commands that print a part of one.
func installFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "namespace", Aliases: []string{"n"}, EnvVars: env("PURELB_NAMESPACE"), Value: defaultNamespace, Usage: "install `NAMESPACE`"},
		&cli.StringSliceFlag{Name: "enable", Usage: "optional `FEATURE`, with the rights that it needs: " + strings.Join(install.Features(), ", ")},
	}
}
