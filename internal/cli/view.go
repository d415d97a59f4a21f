package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"purelb/internal/kube"
	"purelb/internal/ops/overview"
)

// view is a command that shows a snapshot of the cluster.
type view struct {
	*cli.Context
	*overview.Snapshot
	client *kube.Client
}

func viewFlags(more ...cli.Flag) []cli.Flag {
	return slices.Concat(more, connectFlags(), []cli.Flag{outputFlag()})
}

func checkFlag() cli.Flag {
	return &cli.BoolFlag{Name: "check", Usage: "exit with 1 if something is wrong"}
}

func nodeFlag() cli.Flag { return &cli.StringFlag{Name: "node", Usage: "show only this `NODE`"} }

// viewAction runs show on a fresh snapshot, for a command without arguments.
func viewAction(show func(view) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if c.Args().Present() {
			return usageError(c, fmt.Errorf("unexpected argument %q", c.Args().First()), true)
		}
		v, err := openView(c)
		if err != nil {
			return err
		}
		if v.Only != "" && len(v.Services()) == 0 {
			fmt.Fprintf(c.App.ErrWriter, "Warning: namespace %q has no Service that purelb serves, and no install; leave --namespace out to see every Service.\n", v.Only)
		}
		return show(v)
	}
}

func openView(c *cli.Context) (v view, err error) {
	v.Context = c
	if v.client, err = connect(c); err != nil {
		return v, err
	}
	if err := v.read(); err != nil {
		return v, err
	}
	if err := v.CheckNode(c.String("node")); err != nil {
		return v, err
	}
	return v, v.ReadBGP(c.Context, v.client)
}

// read finds the install by itself. A --namespace that holds none limits the Services shown instead.
func (v *view) read() error {
	ctx, given := v.Context.Context, v.String("namespace")
	install, cfg, err := readInstall(ctx, v.client, given)
	if err != nil {
		return err
	}
	if v.Snapshot, err = overview.Read(ctx, v.client, install, cfg); err != nil {
		return err
	}
	if v.IsSet("namespace") && given != install.Namespace {
		v.Only = given
	}
	return nil
}

// show prints a report, and then fails if it is one that checks and found something.
func show[T any](c *cli.Context, report T, failed bool, print func(screen)) error {
	err := writeData(c, report, func(w io.Writer) { print(newScreen(w)) })
	if err == nil && failed {
		return errReported
	}
	return err
}
