package manifest

import (
	"strconv"
	"strings"

	"purelb/internal/base/safetext"
)

// A Problem is one thing wrong with the input, and how to mend it.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`   // 0 if the problem is with the whole file
	Object  string `json:"object"` // as in "ServiceGroup purelb-system/default"
	Field   string `json:"field"`  // as in "spec.local.v4pools[0].pool"
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// Place returns the file and, if it is known, the line.
func (p Problem) Place() string {
	if p.File != "" && p.Line > 0 {
		return p.File + ":" + strconv.Itoa(p.Line)
	}
	return p.File
}

// Error renders the problem on one line that is safe to print on a terminal.
func (p Problem) Error() string {
	var b strings.Builder
	for _, part := range []string{p.Place(), p.Object, p.Field} {
		if part != "" {
			b.WriteString(part + ": ")
		}
	}
	b.WriteString(p.Message)
	if p.Fix != "" {
		b.WriteString("; " + p.Fix)
	}
	return safetext.Printable(b.String())
}
