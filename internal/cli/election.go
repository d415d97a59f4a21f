package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"purelb/internal/base"
	"purelb/internal/ops/overview"
)

func electionCommand() *cli.Command {
	return &cli.Command{
		Name:        "election",
		Usage:       "list the nodes' Leases and what each announces",
		Description: examples("Where would this node's addresses go?", "purelb election --simulate-drain node-a"),
		Flags: viewFlags(nodeFlag(), checkFlag(),
			&cli.StringFlag{Name: "simulate-drain", Usage: "show where this `NODE`'s addresses would go; with --check, fail if one has nowhere"}),
		Action: viewAction(showElection),
	}
}

func showElection(v view) error {
	if node := v.String("simulate-drain"); node != "" {
		return simulateDrain(v, nodeArg(node))
	}
	e := v.Election()
	if node := v.String("node"); node != "" {
		e.Nodes = slices.DeleteFunc(e.Nodes, func(n overview.Node) bool { return n.Name != node })
	}
	return show(v.Context, electionForScripts(v, e), v.Bool("check") && len(e.Problems) > 0, func(s screen) {
		s.table(row{"NODE", "SUBNETS", "RENEWED", "EXPIRES", "HEALTHY", "ANNOUNCING", "FAILOVER", "CONFIG"}, base.Map(e.Nodes, nodeRow))
		s.printLine("")
		s.table(row{"SUBNET", "HEALTHY NODES"}, base.Map(e.Subnets, func(n overview.Subnet) row { return row{n.Prefix, joined(n.Nodes)} }))
		s.problems(e.Problems)
	})
}

func nodeRow(n overview.Node) row {
	expires, healthy := fmt.Sprintf("in %ds", max(n.ExpiresIn, 0)), yesNo(n.Healthy)
	if !n.Healthy {
		expires = "expired"
	} else if n.Drained {
		healthy.word = "drained"
	}
	return row{n.Name, joined(n.Subnets), fmt.Sprintf("%ds ago", n.RenewedAgo), expires, healthy, len(n.Announcing), n.Failover, n.Config}
}

func simulateDrain(v view, node string) error {
	if err := v.CheckNode(node); err != nil {
		return err
	}
	moves := v.SimulateDrain(node)
	stuck := slices.ContainsFunc(moves, func(m overview.Move) bool { return m.To == "" })
	return show(v.Context, moves, v.Bool("check") && stuck, func(s screen) {
		s.table(row{"SERVICE", "IP", "CURRENT", "NEW WINNER", "SUBNET"}, base.Map(moves, func(m overview.Move) row {
			return row{m.Service, m.IP, m.From, verdict{cmp.Or(m.To, "none"), m.To != ""}, orBlank(m.Subnet)}
		}))
	})
}
