package cli

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/overview"
)

// view is a command that shows a snapshot of the cluster.
type view struct {
	*cli.Context
	*overview.Snapshot
	reader *overview.Reader
}

func viewFlags(more ...cli.Flag) []cli.Flag {
	return slices.Concat(more, connectFlags(), []cli.Flag{outputFlag()})
}

func checkFlag() cli.Flag {
	return &cli.BoolFlag{Name: "check", Usage: "exit with 1 if something is wrong"}
}

func nodeFlag() cli.Flag { return &cli.StringFlag{Name: "node", Usage: "show only this `NODE`"} }

// viewAction runs an action on a fresh snapshot, for a command without arguments.
func viewAction(action func(view) error) cli.ActionFunc {
	return withoutArguments("this command takes only flags", func(c *cli.Context) error {
		v, err := openView(c)
		if err != nil {
			return err
		}
		if v.OnlyNamespace != "" && len(v.Services()) == 0 {
			fmt.Fprintf(c.App.ErrWriter, "Warning: namespace %q has no Service that purelb serves, and no install; leave --namespace out to see every Service.\n", v.OnlyNamespace)
		}
		return action(v)
	})
}

// openView finds the install by itself. A --namespace that holds none limits the Services shown instead.
func openView(c *cli.Context) (view, error) {
	client, err := connect(c)
	if err != nil {
		return view{}, err
	}
	v := view{Context: c, reader: overview.NewReader(c.Context, client, c.String("namespace"))}
	v.Snapshot, err = v.reader.Snapshot(c.Context)
	if err != nil {
		return v, err
	}
	if c.IsSet("namespace") && c.String("namespace") != v.Namespace {
		v.OnlyNamespace = c.String("namespace")
	}
	return v, v.CheckNode(c.String("node"))
}
