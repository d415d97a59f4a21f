package cli

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"purelb/internal/base"
	"purelb/internal/ops/overview"
)

func poolsCommand() *cli.Command {
	return &cli.Command{
		Name:        "pools",
		Usage:       "list the address ranges and their use",
		Description: examples("Who has which address of one pool", "purelb pools --service-group default --show-services"),
		Flags: viewFlags(
			&cli.StringFlag{Name: "service-group", Usage: "show only this `POOL`"},
			&cli.BoolFlag{Name: "show-services", Usage: "list the Services in each range"}),
		Action: viewAction(func(v view) error {
			pools := v.Pools()
			if name := v.String("service-group"); name != "" {
				pools.Ranges = slices.DeleteFunc(pools.Ranges, func(r overview.Range) bool { return r.Pool != name })
				if len(pools.Ranges) == 0 {
					return fmt.Errorf("no pool %q is in force: `purelb pools` lists them, and what is wrong with the others", name)
				}
			}
			return show(v.Context, poolsForScripts(v, pools), false, func(s screen) {
				printPools(s, pools)
				if v.Bool("show-services") {
					printUses(s, pools)
				}
				s.problems(pools.Problems)
			})
		}),
	}
}

func printPools(s screen, pools overview.Pools) {
	headings := row{"SERVICEGROUP", "TYPE", "POOL RANGE", "SUBNET", "FAMILY", "SIZE", "USED", "AVAIL", "UTIL%"}
	s.table(headings, base.Map(pools.Ranges, func(r overview.Range) row {
		used := verdict{"-", true}
		if percent := r.Percent(); percent >= 0 {
			used = verdict{fmt.Sprintf("%.0f", percent), percent < 90}
		}
		return row{r.Pool, r.Type, r.Range, orBlank(r.Subnet), r.Family, orBlank(r.Size), r.Used, orBlank(r.Available), used}
	}))
}

func printUses(s screen, pools overview.Pools) {
	var rows []row
	for _, r := range pools.Ranges {
		for _, use := range r.Services {
			rows = append(rows, row{r.Pool, use.IP, use.Service})
		}
	}
	s.printLine("")
	s.table(row{"SERVICEGROUP", "IP", "SERVICE"}, rows)
}
