// Package cli is the command line: one file for each subcommand.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
)

// categoryRun heads the daemons in --help.
const categoryRun = "Run"

// commands lists the commands as --help shows them.
func commands() []*cli.Command {
	return slices.Concat(
		category(categoryRun, allCommand(), controllerCommand(), agentCommand()),
		category("Operate",
			drainCommand(),
			undrainCommand(),
			rebalanceCommand(),
			cleanupCommand(),
			statusCommand(),
			poolsCommand(),
			servicesCommand(),
			electionCommand(),
			inspectCommand(),
			bgpCommand(),
			dashboardCommand(),
			doctorCommand(),
			validateCommand(),
			migrateCommand(),
			versionCommand(),
		),
		category("Install", manifestsCommand(), kubeconfigCommand(), completionCommand()),
	)
}

func category(name string, commands ...*cli.Command) []*cli.Command {
	for _, c := range commands {
		c.Category = name
	}
	return commands
}

// Run runs a command line and returns the exit code. The first SIGINT or SIGTERM asks the command to
// stop; a second one kills it.
func Run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	app := newApp(args[0])
	err := run(ctx, app, args)
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		fmt.Fprintf(os.Stderr, "%s: %v\n", app.Name, err)
	}
	if coder, ok := errors.AsType[cli.ExitCoder](err); ok {
		return coder.ExitCode()
	}
	return 1
}

func newApp(program string) *cli.App {
	name := "purelb"
	if strings.HasPrefix(filepath.Base(program), "kubectl-") {
		name = "kubectl purelb"
	}
	return &cli.App{
		Name:  name,
		Usage: "a load balancer for Kubernetes on your own machines",
		Description: examples(
			"Serve LoadBalancer Services; run it on each node", "purelb all --kubeconfig /etc/rancher/k3s/k3s.yaml",
			"See a command's flags", "purelb all --help"),
		Commands: commands(),
		Reader:   os.Stdin, Writer: os.Stdout, ErrWriter: os.Stderr,
	}
}

// usageError replaces a page of help with one line, so that the mistake stays in view.
func usageError(c *cli.Context, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, c.Command.HelpName)
}

// withoutArguments refuses arguments, with a fix, and otherwise runs the action.
func withoutArguments(fix string, action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		if c.Args().Present() {
			return usageError(c, fmt.Errorf("unexpected argument %q: %s", c.Args().First(), fix))
		}
		return action(c)
	}
}

// examples formats pairs of a comment and a command for --help.
func examples(pairs ...string) string {
	var b strings.Builder
	b.WriteString("Examples:")
	for pair := range slices.Chunk(pairs, 2) {
		fmt.Fprintf(&b, "\n\n  # %s\n  %s", pair[0], pair[1])
	}
	return b.String()
}
