// Package base holds the small things that every layer needs. It and its subpackages import nothing else of ours.
package base

import "fmt"

// Problem says what is wrong and how to fix it. A type that adds a level, a code or an object embeds it.
// A *Problem is an error.
type Problem struct {
	// Field is a path such as "spec.local.v4pools[0].pool", or empty.
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	// Fix is empty where Message includes it.
	Fix string `json:"fix,omitempty"`
}

// Problemf returns a Problem with this fix and a formatted message.
func Problemf(fix, format string, args ...any) Problem {
	return Problem{Message: fmt.Sprintf(format, args...), Fix: fix}
}

// Errorf is Problemf as an error.
func Errorf(fix, format string, args ...any) error { return new(Problemf(fix, format, args...)) }

// At returns p as a problem of this field.
func (p Problem) At(field string) Problem {
	p.Field = field
	return p
}

// String returns "field: message; fix", without the parts that are empty.
func (p Problem) String() string {
	text := p.Message
	if p.Field != "" {
		text = p.Field + ": " + text
	}
	if p.Fix != "" {
		text += "; " + p.Fix
	}
	return text
}

func (p *Problem) Error() string { return p.String() }
