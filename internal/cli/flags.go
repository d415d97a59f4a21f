package cli

import (
	"fmt"
	"slices"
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

// arguments returns a command's arguments, and applies the flags among them. The flag parser stops
// at the first argument, but users of kubectl put flags anywhere. Call it before reading any flag.
func arguments(c *cli.Context) ([]string, error) {
	var args []string
	for rest := c.Args().Slice(); len(rest) > 0; rest = rest[1:] {
		if !strings.HasPrefix(rest[0], "-") {
			args = append(args, rest[0])
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(rest[0], "-"), "=")
		i := slices.IndexFunc(c.Command.Flags, func(f cli.Flag) bool { return slices.Contains(f.Names(), name) })
		if i < 0 {
			return nil, usageError(c, fmt.Errorf("there is no flag %q", rest[0]), true)
		}
		flag := c.Command.Flags[i]
		if flag == cli.HelpFlag {
			cli.HelpPrinter(c.App.Writer, cli.CommandHelpTemplate, c.Command)
			return nil, cli.Exit("", 0)
		}
		if _, isBool := flag.(*cli.BoolFlag); isBool && !hasValue {
			value = "true"
		} else if !hasValue {
			if rest = rest[1:]; len(rest) == 0 {
				return nil, usageError(c, fmt.Errorf("flag --%s needs a value", name), true)
			}
			value = rest[0]
		}
		if err := c.Set(flag.Names()[0], value); err != nil {
			return nil, usageError(c, fmt.Errorf("invalid value %q for --%s: %w", value, name, err), true)
		}
	}
	return args, nil
}
