package cli

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"purelb/internal/base/safetext"
	"purelb/internal/kube"
	"purelb/internal/ops/doctor"
	"purelb/internal/ops/validate"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:        "doctor",
		Usage:       "check that purelb can work on this node, changing nothing; exits with 1 on a FAIL",
		Description: examples("On a node, with the daemon's own credentials", "sudo purelb doctor --kubeconfig /etc/purelb/kubeconfig"),
		Flags:       viewFlags(nodeNameFlag()),
		Action:      withoutArguments("doctor examines the machine that runs it", runDoctor),
	}
}

type doctorReport struct {
	OK     bool           `json:"ok"`
	Checks []doctor.Check `json:"checks"`
}

func runDoctor(c *cli.Context) error {
	node, err := nodeName(c)
	if err != nil {
		return err
	}
	checks := doctor.Run(c.Context, node, c.String("namespace"), func() (*kube.Client, error) { return connect(c) })
	failed := slices.ContainsFunc(checks, func(check doctor.Check) bool { return check.Level == validate.Fail })
	return show(c, doctorReport{!failed, checks}, failed, func(s screen) {
		for _, check := range checks {
			fmt.Fprintf(s, "%s %s: %s\n", s.paint(verdict{string(check.Level), check.Level == validate.Pass}), check.Topic, safetext.Printable(check.Message))
			if check.Fix != "" {
				s.printLine("     Fix: %s", check.Fix)
			}
		}
	})
}
