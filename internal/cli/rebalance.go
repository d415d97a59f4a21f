package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"purelb/internal/base"
	"purelb/internal/ops/rebalance"
)

func rebalanceCommand() *cli.Command {
	return &cli.Command{
		Name:  "rebalance",
		Usage: "even out the local addresses among the fit nodes, with the fewest moves",
		Description: "Addresses move without a gap, and then stay. Those that only one node suits, or that are pinned, count but do not move.\n\n" + examples(
			"What would move?", "purelb rebalance --dry-run",
			"After a power cut, or a round of patching", "purelb rebalance"),
		Flags:  viewFlags(&cli.BoolFlag{Name: "dry-run", Usage: "show the moves, and make none"}, timeoutFlag()),
		Action: viewAction(runRebalance),
	}
}

func runRebalance(v view) error {
	if err := checkWait(v.Context, "timeout"); err != nil {
		return err
	}
	if v.OnlyNamespace != "" {
		return fmt.Errorf("purelb is not installed in namespace %q, and a rebalance covers the Services of every namespace: leave --namespace out", v.OnlyNamespace)
	}
	plan, err := rebalance.NewPlan(v.Snapshot)
	if err != nil {
		return err
	}
	if err := show(v.Context, plan, false, func(s screen) { printPlan(s, plan) }); err != nil {
		return err
	}
	outcome, err := makeMoves(v, plan, v.Duration("timeout"))
	if err == nil && v.String("output") == "table" {
		newScreen(v.App.Writer).printLine("%s", outcome)
	}
	return err
}

func makeMoves(v view, plan rebalance.Plan, timeout time.Duration) (outcome string, err error) {
	addresses := count(fmt.Sprint(len(plan.Moves)), "address", "addresses")
	switch {
	case len(plan.Moves) == 0:
		return "Nothing to move: the local addresses are as even as they can be.", nil
	case v.Bool("dry-run"):
		return addresses + " would move. Nothing was changed.", nil
	}
	if err := plan.Start(v.Context.Context, v.reader.Client); err != nil || timeout == 0 {
		return addresses + " will move.", err
	}
	ctx, cancel := context.WithTimeout(v.Context.Context, timeout)
	defer cancel()
	return addresses + " moved.", plan.Wait(ctx, v.reader.Client)
}

func printPlan(s screen, plan rebalance.Plan) {
	if len(plan.Moves) > 0 {
		s.table(row{"IP", "SERVICES", "FROM", "TO"}, base.Map(plan.Moves, func(m rebalance.Move) row { return row{m.IP, joined(m.Services), m.From, m.To} }))
		s.printLine("")
	}
	if len(plan.Nodes) > 0 {
		s.table(row{"NODE", "BEFORE", "AFTER"}, base.Map(plan.Nodes, func(n rebalance.Load) row { return row{n.Node, n.Before, n.After} }))
		s.printLine("")
	}
}
