package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"purelb/crds/bgpv1"
	"purelb/internal/base"
	"purelb/internal/ops/overview"
)

func bgpCommand() *cli.Command {
	return &cli.Command{
		Name:  "bgp",
		Usage: "show BGP sessions and routes",
		Subcommands: []*cli.Command{{
			Name:        "sessions",
			Usage:       "list each node's sessions, and why one is down",
			Description: examples("Fail unless all are established", "purelb bgp sessions --check"),
			Flags:       viewFlags(nodeFlag(), checkFlag()),
			Action:      viewAction(bgpSessions),
		}, {
			Name:        "dataplane",
			Usage:       "list the routes that each node imports, advertises and receives",
			Description: examples("What one node tells its routers", "purelb bgp dataplane --node node-a --import-only"),
			Flags: viewFlags(nodeFlag(), checkFlag(),
				&cli.StringFlag{Name: "vrf", Usage: "`NAME` of the VRF; there is only \"default\""},
				&cli.BoolFlag{Name: "import-only", Usage: "show only our own addresses and routes"},
				&cli.BoolFlag{Name: "export-only", Usage: "show only the routes from peers"}),
			Action: viewAction(bgpDataplane),
		}},
	}
}

func bgpSessions(v view) error {
	report := v.Sessions(v.String("node"))
	failed := v.Bool("check") && len(report.Problems) > 0
	return show(v.Context, report, failed, func(s screen) {
		printSessions(s, report, v.Now)
		s.problems(report.Problems)
	})
}

func printSessions(s screen, report overview.Sessions, now time.Time) {
	headings := row{"NODE", "ROUTER ID", "NEIGHBOR", "PEER ASN", "STATE", "UPTIME", "PREFIXES", "BFD", "SELECTOR"}
	s.table(headings, base.Map(report.Sessions, func(x overview.Session) row {
		bfd := verdict{"off", true}
		if x.BFD != nil {
			bfd = verdict{x.BFD.State, x.BFD.State == bgpv1.BFDUp}
		}
		prefixes := fmt.Sprintf("%d sent, %d received", x.PrefixesSent, x.PrefixesReceived)
		return row{x.Node, x.RouterID, x.Address, x.PeerASN, verdict{x.State, x.Up()}, orBlank(x.Uptime(now)), prefixes, bfd, x.Selector}
	}))
	for _, why := range report.NoOutbidding {
		s.printLine("No outbidding: %s.", why)
	}
}

func bgpDataplane(v view) error {
	imports, exports := !v.Bool("export-only"), !v.Bool("import-only")
	if !imports && !exports {
		return errors.New("--import-only and --export-only leave nothing to show: use one of them")
	}
	if vrf := v.String("vrf"); !slices.Contains([]string{"", "default", "global"}, vrf) {
		return fmt.Errorf("--vrf %q: purelb keeps every route in the default VRF, so leave the flag out", vrf)
	}
	d := v.Dataplane(v.String("node"), imports, exports)
	return show(v.Context, d, v.Bool("check") && len(d.Problems) > 0, func(s screen) {
		if imports {
			s.table(row{"NODE", "INTERFACE", "ADDRESS", "IN RIB?"}, base.Map(d.Imported, importedRow))
			s.printLine("")
			s.table(row{"NODE", "ROUTE", "ADVERTISED TO", "SERVICE"}, base.Map(d.Advertised, advertisedRow))
		}
		if imports && exports {
			s.printLine("")
		}
		if exports {
			s.table(row{"NODE", "RECEIVED ROUTE", "IN KERNEL?", "TABLE", "METRIC"}, base.Map(d.Received, receivedRow))
		}
		if len(d.Truncated) > 0 {
			s.printLine("There are more routes than these on %s.", joined(d.Truncated))
		}
		s.problems(d.Problems)
	})
}

func importedRow(a overview.Imported) row { return row{a.Node, a.Interface, a.Address, yesNo(a.InRIB)} }

func advertisedRow(r overview.Advertised) row {
	return row{r.Node, r.Prefix, joined(r.AdvertisedTo), joined(r.Services)}
}

func receivedRow(r overview.Received) row {
	if r.Kernel == nil {
		return row{r.Node, r.Prefix, "no", "", ""}
	}
	return row{r.Node, r.Prefix, yesNo(r.Kernel.Installed), r.Kernel.Table, r.Kernel.Metric}
}
