package cli

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"purelb/internal/base"
	"purelb/internal/ops/overview"
)

func servicesCommand() *cli.Command {
	return &cli.Command{
		Name:  "services",
		Usage: "list the Services, their addresses and who announces them",
		Description: examples(
			"Only those with a problem", "purelb services --problems",
			"Who has this address?", "purelb services --ip 192.168.1.240"),
		Flags: viewFlags(nodeFlag(),
			&cli.StringFlag{Name: "pool", Usage: "show only the Services of this `POOL`"},
			&cli.StringFlag{Name: "ip", Usage: "show only the Services with this `ADDRESS`"},
			&cli.BoolFlag{Name: "problems", Usage: "show only Services with a problem, and exit with 1 if there are any"}),
		Action: viewAction(func(v view) error {
			ip, err := netip.ParseAddr(v.String("ip"))
			if v.IsSet("ip") && err != nil {
				return fmt.Errorf("--ip %q is not an IP address: write one without a mask", v.String("ip"))
			}
			pool, node, problems := v.String("pool"), v.String("node"), v.Bool("problems")
			services := slices.DeleteFunc(v.Services(), func(svc overview.Service) bool {
				return pool != "" && !slices.Contains(strings.Split(svc.Pool, ", "), pool) ||
					node != "" && !slices.Contains(svc.Nodes(), node) ||
					ip.IsValid() && !slices.Contains(ipsOf(svc), ip) ||
					problems && svc.Status == overview.StateOK
			})
			return show(v.Context, servicesForScripts(services), problems && len(services) > 0, func(s screen) {
				printServices(s, services)
				for _, svc := range services {
					if svc.Status == overview.StateNotOurs {
						s.printLine("%s/%s has no address: %s", svc.Namespace, svc.Name, svc.Problems[0].String())
					}
				}
			})
		}),
	}
}

func ipsOf(svc overview.Service) []netip.Addr {
	return base.Map(svc.Addresses, func(a overview.Address) netip.Addr { return a.IP })
}

func printServices(s screen, services []overview.Service) {
	headings := row{"NAMESPACE", "SERVICE", "IPS", "POOL", "TYPE", "ANNOUNCING", "SHARING", "STATUS"}
	s.table(headings, base.Map(services, func(svc overview.Service) row {
		return row{svc.Namespace, svc.Name, joined(ipsOf(svc)), svc.Pool, svc.Type, joined(svc.Nodes()), svc.SharingKey, statusOf(svc)}
	}))
}

func statusOf(svc overview.Service) verdict {
	return verdict{svc.Status, svc.Status == overview.StateOK}
}
