package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/overview"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:        "status",
		Usage:       "sum up the load balancer's health; exits with 1 if something is wrong",
		Description: examples("As a check in a script", "purelb status -o json"),
		Flags:       viewFlags(),
		Action: viewAction(func(v view) error {
			rivals, _ := overview.FindRivals(v.Context.Context, v.reader.Client) // Few identities may list workloads, and the rest is shown without them.
			status := v.Status(rivals)
			return show(v.Context, statusForScripts(status), !status.OK, func(s screen) {
				printStatus(s, status)
				s.problems(status.Problems)
			})
		}),
	}
}

func printStatus(s screen, status overview.Status) {
	remarks := ""
	remark := func(format string, nodes []string) {
		if len(nodes) > 0 {
			remarks += "; " + fmt.Sprintf(format, joined(nodes))
		}
	}
	remark("failover by Leases alone on %s", status.LeaseOnlyNodes)
	remark("failover takes seconds on %s, whose ICMP echo to other nodes is dropped", status.NoEchoNodes)
	remark("drained: %s", status.DrainedNodes)
	remark("cordoned: %s", status.CordonedNodes)
	for _, node := range slices.Sorted(maps.Keys(status.Connections)) {
		remarks += fmt.Sprintf("; %d connection(s) still pass through %s", status.Connections[node], node)
	}
	remark("the cordon of %s moves nothing, as it was made before every agent was upgraded", status.IgnoredCordons)
	bgp := "no peers"
	if status.Sessions.Total > 0 {
		bgp = status.Sessions.String() + " sessions established"
	}
	for _, why := range status.NoOutbidding {
		bgp += "; no outbidding: " + why
	}
	overall := verdict{"OK", true}
	if !status.OK {
		overall = verdict{fmt.Sprintf("WARNING (%s)", count(fmt.Sprint(len(status.Problems)), "problem", "problems")), false}
	}
	s.printLine("Components: controller on %s, %s agents", cmp.Or(status.Controller.Leader, "no host"), status.Agents)
	s.printLine("Pools:      %d in force, %d addresses in use", status.Pools, status.Addresses)
	s.printLine("Election:   %s nodes healthy in %d subnets%s", status.Agents, status.Subnets, remarks)
	for _, address := range status.ControlPlane {
		s.printLine("API server: %s", address)
	}
	s.printLine("BGP:        %s", bgp)
	s.printLine("Services:   %s OK", status.Services)
	for _, where := range status.ConnectionsNotKept {
		s.printLine("Moves:      connections are not kept %s", where)
	}
	fmt.Fprintf(s, "\nOverall: %s\n", s.paint(overall))
}
