package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/overview"
)

func inspectCommand() *cli.Command {
	return &cli.Command{
		Name:      "inspect",
		Usage:     "say why a Service is pending or unreachable, and the fix; exits with 1 if it has a problem",
		ArgsUsage: "[NAMESPACE/]NAME",
		Description: "A bare NAME is looked for in --namespace if that is given, else in the namespace of the kubeconfig's context.\n\n" +
			examples("One Service, from its pool to its endpoints", "purelb inspect shop/web"),
		Flags:  viewFlags(),
		Action: inspect,
	}
}

func inspect(c *cli.Context) error {
	if c.NArg() != 1 {
		return usageError(c, errors.New("name one Service, as NAMESPACE/NAME"))
	}
	v, err := openView(c)
	if err != nil {
		return err
	}
	namespace, name, err := serviceNamed(c, c.Args().First())
	if err != nil {
		return err
	}
	in, err := v.Inspect(c.Context, v.reader.Client, namespace, name)
	if err != nil {
		return err
	}
	return show(c, inspectionForScripts(v, in), len(in.Problems) > 0, func(s screen) { printInspection(s, in, v.Now) })
}

// serviceNamed looks for a bare name where kubectl would.
func serviceNamed(c *cli.Context, arg string) (namespace, name string, err error) {
	if namespace, name, qualified := strings.Cut(arg, "/"); qualified {
		return namespace, name, nil
	}
	if c.IsSet("namespace") {
		return c.String("namespace"), arg, nil
	}
	namespace, err = contextNamespace(c)
	return namespace, arg, err
}

func printInspection(s screen, in *overview.Inspection, now time.Time) {
	section := func(title string, lines []string) {
		s.printLine("")
		s.printLine("%s:", title)
		if len(lines) == 0 {
			lines = []string{"none"}
		}
		for _, line := range lines {
			s.printLine("  %s", line)
		}
	}
	fmt.Fprintf(s, "Service %s/%s: %s\n", in.Namespace, in.Name, s.paint(statusOf(in.Service)))
	section("Allocation", allocationLines(in))
	for _, lease := range in.DHCP {
		section("DHCP", leaseLines(lease, now))
	}
	var ranks, announcers, sessions, endpoints, events []string
	for _, a := range in.Addresses {
		if a.Local {
			ranks = append(ranks, fmt.Sprintf("%s: %s", a.IP, cmp.Or(strings.Join(a.Candidates, ", then "), "no candidate")))
		}
		if a.Holder != "" {
			announcers = append(announcers, fmt.Sprintf("%s is on %s of %s", a.IP, a.Interface, a.Holder))
		}
		if a.Node != "" {
			announcers = append(announcers, fmt.Sprintf("%s is the own address of %s", a.IP, a.Node))
		}
		if len(a.RoutedBy) > 0 {
			announcers = append(announcers, fmt.Sprintf("%s is routed by %s", a.IP, joined(a.RoutedBy)))
		}
	}
	for _, x := range in.Sessions {
		sessions = append(sessions, fmt.Sprintf("%s to %s: %s", x.Node, x.Address, x.State))
	}
	for _, e := range in.Endpoints {
		state := "ready"
		if !e.Ready {
			state = "terminating, still serving"
		}
		endpoints = append(endpoints, fmt.Sprintf("%s on %s: %s", e.Family, cmp.Or(e.Node, "no node"), state))
	}
	for _, e := range in.Events {
		events = append(events, fmt.Sprintf("%s ago, %s: %s", max(now.Sub(e.Time), 0).Truncate(time.Second), e.Reason, e.Message))
	}
	if in.EventsForbidden {
		events = []string{"these credentials may not list them; an administrator's may"}
	}
	section("Election", ranks)
	section("Announcement", announcers)
	section("BGP", sessions)
	section("Endpoints", endpoints)
	section("Events", events)
	if len(in.Problems) > 0 {
		fmt.Fprint(s, "\nDiagnosis:")
		s.problems(in.Problems)
	}
}

func allocationLines(in *overview.Inspection) (lines []string) {
	for _, fact := range [][2]string{
		{"Addresses", joined(ipsOf(in.Service))}, {"Pool", in.Pool}, {"Type", in.Type}, {"Asks for", in.Request},
		{"Sharing key", in.SharingKey}, {"Shared with", joined(in.Sharers())}, {"Traffic policy", in.TrafficPolicy},
	} {
		if fact[1] != "" {
			lines = append(lines, fmt.Sprintf("%-15s %s", fact[0]+":", fact[1]))
		}
	}
	return lines
}

func leaseLines(lease overview.DHCPLease, now time.Time) []string {
	lines := []string{"Identity:       " + lease.Identity, "MAC:            " + lease.MAC, "Client ID:      01:" + lease.MAC, "Host name:      " + cmp.Or(lease.Hostname, "none")}
	if lease.Address.IsValid() {
		lines = append(lines, "Server:         "+lease.Server.String(),
			fmt.Sprintf("Expires:        %s (in %s)", lease.Expires.Format(time.RFC3339), max(lease.Expires.Sub(now), 0).Truncate(time.Second)))
	}
	return lines
}
