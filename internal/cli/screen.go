package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/ops/overview"
)

// screen prints for people. Text from the cluster never reaches the terminal as a control sequence.
type screen struct {
	io.Writer
	colour bool
}

func newScreen(w io.Writer) screen {
	return screen{w, isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// verdict is a word that gets a colour on a terminal.
type verdict struct {
	word string
	good bool
}

func (s screen) paint(v verdict) string {
	word := safetext.Printable(v.word)
	switch {
	case !s.colour:
		return word
	case v.good:
		return "\x1b[32m" + word + "\x1b[0m"
	}
	return "\x1b[31m" + word + "\x1b[0m"
}

func (v verdict) String() string { return v.word }

func yesNo(good bool) verdict {
	if good {
		return verdict{"yes", true}
	}
	return verdict{"no", false}
}

func (s screen) printLine(format string, args ...any) {
	fmt.Fprintln(s, safetext.Printable(fmt.Sprintf(format, args...)))
}

// row is one line of a table. Its values are shown as fmt prints them, and a verdict in its colour.
type row []any

func (r row) cells() []string {
	return base.Map(r, func(value any) string { return cmp.Or(safetext.Printable(fmt.Sprint(value)), "-") })
}

// maxColumnWidth keeps one long cell from widening every row.
const maxColumnWidth = 80

// table lines the columns up itself, since text/tabwriter would count the colour codes.
func (s screen) table(headings row, body []row) {
	rows := append([]row{headings}, body...)
	cells, widths := base.Map(rows, row.cells), make([]int, len(headings))
	for _, line := range cells {
		for i, cell := range line {
			widths[i] = max(widths[i], min(utf8.RuneCountInString(cell), maxColumnWidth))
		}
	}
	for r, line := range cells {
		var b strings.Builder
		for i, cell := range line {
			padding := strings.Repeat(" ", max(widths[i]-utf8.RuneCountInString(cell), 0)+3)
			if v, ok := rows[r][i].(verdict); ok {
				cell = s.paint(v)
			}
			b.WriteString(cell + padding)
		}
		fmt.Fprintln(s, strings.TrimRight(b.String(), " "))
	}
}

func (s screen) problems(problems []overview.Finding) {
	for _, p := range problems {
		fmt.Fprintf(s, "\n%s %s\n", s.paint(verdict{"Problem:", false}), safetext.Printable(p.Message))
		if p.Fix != "" {
			s.printLine("    Fix: %s", p.Fix)
		}
	}
}

// joined writes values with commas between them.
func joined[T any](values []T) string {
	return strings.Join(base.Map(values, func(v T) string { return fmt.Sprint(v) }), ",")
}

// orBlank hides a value that is not set.
func orBlank[T comparable](v T) string {
	if v == *new(T) {
		return ""
	}
	return fmt.Sprint(v)
}

// count writes a number with the noun in the right form.
func count(number, one, many string) string {
	if number == "1" {
		return number + " " + one
	}
	return number + " " + many
}
