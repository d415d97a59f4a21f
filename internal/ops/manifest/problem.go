package manifest

import (
	"strconv"
	"strings"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// A Problem is one thing wrong with the input, and where it is.
type Problem struct {
	base.Problem
	File   string
	Line   int    // 0 if the problem is with the whole file
	Object string // as in "ServiceGroup purelb-system/default"
}

// ProblemAt returns a problem of no particular object. The file may be empty, and the line 0.
func ProblemAt(file string, line int, message, fix string) Problem {
	return Problem{Problem: base.Problem{Message: message, Fix: fix}, File: file, Line: line}
}

// Position returns the file and, if it is known, the line.
func (p Problem) Position() string {
	if p.File != "" && p.Line > 0 {
		return p.File + ":" + strconv.Itoa(p.Line)
	}
	return p.File
}

// String renders the problem on one line that is safe to print on a terminal.
func (p Problem) String() string {
	parts := base.Filter([]string{p.Position(), p.Object, p.Problem.String()}, func(part string) bool { return part != "" })
	return safetext.Printable(strings.Join(parts, ": "))
}

func (p Problem) Error() string { return p.String() }

// An Outcome is what checking or converting some documents gave.
type Outcome struct {
	// Documents may be applied only if there are no Problems.
	Documents []*Document
	// Notes are the guesses made, and the changes in behaviour.
	Problems, Notes []Problem
}

// Fail adds a problem with a field of d.
func (o *Outcome) Fail(d *Document, field, message, fix string) {
	o.Problems = append(o.Problems, d.Problem(field, message, fix))
}
