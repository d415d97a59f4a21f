package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/urfave/cli/v2"
)

// run reads a command line as kubectl does, so that flags may stand anywhere, and -ojson and -- work. urfave/cli
// takes flags only between the command and its arguments, so pflag parses the line and it is handed on in that order.
func run(ctx context.Context, app *cli.App, args []string) error {
	// The daemons take no arguments, and also take long flags with one dash. A shell asks for completions of half a line.
	isDaemon := len(args) > 1 && app.Command(args[1]) != nil && app.Command(args[1]).Category == categoryRun
	if isDaemon || args[len(args)-1] == "--generate-bash-completion" {
		return app.RunContext(ctx, args)
	}
	set := pflag.NewFlagSet(app.Name, pflag.ContinueOnError)
	declare(set, []cli.Flag{cli.HelpFlag, cli.VersionFlag}, app.Commands)
	var flags []string
	err := set.ParseAll(args[1:], func(flag *pflag.Flag, value string) error {
		flags = append(flags, "--"+flag.Name+"="+value)
		return nil
	})
	words, rest := args[:1:1], set.Args()
	for commands := app.Commands; len(rest) > 0; rest = rest[1:] {
		i := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(rest[0]) })
		if i < 0 {
			break
		}
		words, commands = append(words, rest[0]), commands[i].Subcommands
	}
	if err != nil {
		return fmt.Errorf("%w; see `%s --help`", err, strings.Join(append([]string{app.Name}, words[1:]...), " "))
	}
	if len(words) == 1 && len(rest) > 0 {
		flags = nil // So that the unknown command is reported, and not its flags.
	}
	if slices.Contains(flags, "--help=true") {
		rest = nil // urfave/cli would take them for help topics.
	}
	return app.RunContext(ctx, slices.Concat(words, flags, []string{"--"}, rest))
}

// declare tells pflag the flags of all commands. The command that is chosen then refuses those that are not its own.
func declare(set *pflag.FlagSet, flags []cli.Flag, commands []*cli.Command) {
	for _, c := range slices.Backward(commands) { // The daemons come first, and their --namespace has no -n.
		declare(set, c.Flags, c.Subcommands)
	}
	for _, flag := range flags {
		names := append(flag.Names(), "")
		if set.Lookup(names[0]) != nil {
			continue
		}
		if _, isBool := flag.(*cli.BoolFlag); isBool {
			set.BoolP(names[0], names[1], false, "")
		} else {
			set.StringP(names[0], names[1], "", "")
		}
	}
}
