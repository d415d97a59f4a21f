package cli

import (
	"bytes"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"purelb/internal/base/wake"
	"purelb/internal/ops/overview"
)

func dashboardCommand() *cli.Command {
	return &cli.Command{
		Name:        "dashboard",
		Usage:       "redraw status, Services, pools and BGP sessions until Ctrl-C; into a pipe, draw them once",
		Description: examples("Watch a failover", "purelb dashboard"),
		Flags: viewFlags(
			&cli.DurationFlag{Name: "interval", Value: time.Second, Usage: "gap between redraws"},
			&cli.DurationFlag{Name: "gobgp-interval", Value: 5 * time.Second, Usage: "gap between updates of the BGP sessions"}),
		Action: viewAction(dashboard),
	}
}

type dashboardReport struct {
	Status   overview.Status    `json:"status"`
	Services []overview.Service `json:"services"`
	Pools    overview.Pools     `json:"pools"`
	BGP      overview.Sessions  `json:"bgp"`
}

func dashboard(v view) error {
	ctx, out, interval := v.Context.Context, v.App.Writer, v.Duration("interval")
	if interval < 100*time.Millisecond {
		return fmt.Errorf("--interval %s is too short: use 100ms or more", interval)
	}
	rivals, _ := overview.FindRivals(ctx, v.reader.Client) // Few identities may list workloads, and the rest is shown without them.
	report := func() dashboardReport {
		return dashboardReport{v.Status(rivals), v.Services(), v.Pools(), v.Sessions("")}
	}
	if r := report(); !isTerminal(out) || v.String("output") != "table" {
		return show(v.Context, r, false, func(s screen) { r.print(s, v.Now) })
	}
	v.reader.Follow = true
	var failure error
	bgpShown := time.Now()
	for {
		// One write for each frame, so that it does not flicker.
		frame := bytes.NewBufferString("\x1b[H\x1b[2J")
		s := screen{frame, newScreen(out).colour}
		if failure != nil {
			s.printLine("Out of date: %v", failure)
		}
		report().print(s, v.Now)
		if _, err := frame.WriteTo(out); err != nil || !wake.Sleep(ctx, interval) {
			return err
		}
		next, err := v.reader.Snapshot(ctx)
		failure = err
		if err != nil {
			continue
		}
		if time.Since(bgpShown) < v.Duration("gobgp-interval") {
			next.BGP = v.BGP
		} else {
			bgpShown = time.Now()
		}
		next.OnlyNamespace, v.Snapshot = v.OnlyNamespace, next
	}
}

func (r dashboardReport) print(s screen, now time.Time) {
	printStatus(s, r.Status)
	s.printLine("")
	printServices(s, r.Services)
	s.printLine("")
	printPools(s, r.Pools)
	if len(r.BGP.Sessions) > 0 {
		s.printLine("")
		printSessions(s, r.BGP, now)
	}
	s.problems(r.Status.Problems)
}
