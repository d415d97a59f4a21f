package cli

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/pflag"
	"github.com/urfave/cli/v2"
)

// run runs a command line. It stands in for App.Run of urfave/cli, whose help pages are text templates. A template can
// call any method by name, so the linker would keep every method of every library: 6 MB more.
func run(ctx context.Context, app *cli.App, args []string) error {
	root := &cli.Command{
		HelpName: app.Name, Usage: app.Usage, Description: app.Description, Subcommands: app.Commands,
		Flags: []cli.Flag{&cli.BoolFlag{Name: "version", Aliases: []string{"v"}, Usage: "print the version", DisableDefaultText: true}},
	}
	args = args[1:]
	if last := len(args) - 1; last >= 0 && args[last] == completionRequest && !slices.Contains(args, "--") {
		printCompletions(app.Writer, root, args[:last])
		return nil
	}
	command, args, err := chooseCommand(root, args)
	set := flag.NewFlagSet(command.HelpName, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	for _, f := range command.Flags {
		err = cmp.Or(err, f.Apply(set)) // This reads the flag's environment variables.
	}
	if err == nil {
		err = set.Parse(args)
	}
	c := cli.NewContext(app, set, nil)
	c.Context, c.Command = ctx, command
	switch {
	case errors.Is(err, flag.ErrHelp):
	case err != nil:
		return usageError(c, err)
	case command.Action != nil:
		return command.Action(c)
	case c.Args().Present():
		return fmt.Errorf("there is no command %q; `%s --help` lists them", c.Args().First(), command.HelpName)
	case c.Bool("version"):
		_, err = fmt.Fprintf(app.Writer, "%s version %s\n", app.Name, version())
		return err
	}
	return printHelp(app.Writer, command)
}

// chooseCommand reads a command line as kubectl does, so that flags may stand anywhere, and -ojson and -- work. It
// returns the command, and the rest of the line in the form that package flag takes, which reports --help as flag.ErrHelp.
func chooseCommand(root *cli.Command, args []string) (*cli.Command, []string, error) {
	if len(args) > 0 {
		// The daemons take no arguments, and also take long flags with one dash.
		if c := subcommand(root, args[0]); c != nil && c.Category == categoryRun {
			return c, args[1:], nil
		}
	}
	set := pflag.NewFlagSet(root.HelpName, pflag.ContinueOnError)
	declare(set, []cli.Flag{cli.HelpFlag}, []*cli.Command{root})
	var flags []string
	err := set.ParseAll(args, func(f *pflag.Flag, value string) error {
		flags = append(flags, "--"+f.Name+"="+value)
		return nil
	})
	command, rest := root, set.Args()
	for ; len(rest) > 0 && command.Action == nil; rest = rest[1:] {
		if next := subcommand(command, rest[0]); next != nil {
			command = next
		} else if rest[0] == "help" || rest[0] == "h" {
			flags = []string{"--help"}
		} else {
			flags = nil // So that the unknown command is reported, and not its flags.
			break
		}
	}
	return command, slices.Concat(flags, []string{"--"}, rest), err
}

// subcommand returns the command of that name, or nil. It sets the HelpName, which is the command line up to that word.
func subcommand(parent *cli.Command, name string) *cli.Command {
	c := parent.Command(name)
	if c != nil {
		c.HelpName = parent.HelpName + " " + c.Name
	}
	return c
}

// declare tells pflag the flags of all commands. The command that is chosen then refuses those that are not its own.
func declare(set *pflag.FlagSet, flags []cli.Flag, commands []*cli.Command) {
	for _, c := range slices.Backward(commands) { // The daemons come first, and their --namespace has no -n.
		declare(set, c.Flags, c.Subcommands)
	}
	for _, f := range flags {
		names := append(f.Names(), "")
		if set.Lookup(names[0]) != nil {
			continue
		}
		if _, isBool := f.(*cli.BoolFlag); isBool {
			set.BoolP(names[0], names[1], false, "")
		} else {
			set.StringP(names[0], names[1], "", "")
		}
	}
}
