// Package migrate converts files and clusters from PureLB, MetalLB or kube-vip to purelb, and rolls clusters back.
//
// It never writes a Service's status, so no address can change. A cluster's CRDs are never deleted,
// because that would delete their objects: they are changed in place, through an interim version.
// Every step checks the cluster before it acts, so any step can be repeated.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/ops/manifest"
)

// Plan is a change to a cluster, to be shown before it is run.
type Plan struct {
	summary string
	steps   []step
	notes   []string
	// closing is printed after the last step, and recovery after a failure.
	closing, recovery string
	// out is where the steps print while the plan runs.
	out io.Writer
}

type step struct {
	text    string
	details []string
	run     func(context.Context) error
}

func (p *Plan) add(text string, run func(context.Context) error, details ...string) {
	p.steps = append(p.steps, step{text, details, run})
}

func (p *Plan) note(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool { return len(p.steps) == 0 }

// Show prints the plan.
func (p *Plan) Show(out io.Writer) {
	fmt.Fprintln(out, safetext.Printable(p.summary))
	for i, s := range p.steps {
		fmt.Fprintf(out, "%3d. %s\n", i+1, safetext.Printable(s.text))
		for _, detail := range s.details {
			fmt.Fprintf(out, "       %s\n", safetext.Printable(detail))
		}
	}
	for _, note := range p.notes {
		fmt.Fprintf(out, "Note: %s\n", safetext.Printable(note))
	}
}

// Run carries the plan out, and stops at the first step that fails.
func (p *Plan) Run(ctx context.Context, out io.Writer) error {
	p.out = out
	for i, s := range p.steps {
		fmt.Fprintf(out, "[%d/%d] %s\n", i+1, len(p.steps), safetext.Printable(s.text))
		err := s.run(ctx)
		if _, final := errors.AsType[changedAddresses](err); final {
			return err
		}
		if err != nil {
			return fmt.Errorf("stopped at step %d: %w\n%s", i+1, err, p.recovery)
		}
	}
	fmt.Fprintln(out, safetext.Printable(p.closing))
	return nil
}

func refusal(what string, problems []manifest.Problem) error {
	lines := base.Map(problems, func(p manifest.Problem) string { return "  " + p.Error() })
	return fmt.Errorf("%s; mend these and run again:\n%s", what, strings.Join(lines, "\n"))
}
