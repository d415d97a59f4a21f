package manifest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"purelb/internal/base/safetext"
)

const notYAML = "not valid YAML: "

var errorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// syntaxProblem names the usual causes, which the YAML parser's own words hide.
func syntaxProblem(text string, firstLine int, err error) *Problem {
	message, errLine := err.Error(), firstLine
	if match := errorLine.FindStringSubmatch(message); match != nil {
		number, _ := strconv.Atoi(match[1])
		message, errLine = message[len(match[0]):], firstLine+max(number-1, 0)
	}
	fix := "check the indentation, colons and quotes on this line and the next few"
	switch {
	case strings.Contains(message, "exceeded max depth"):
		return tooDeep(errLine)
	case strings.Contains(message, "unknown anchor"):
		fix = "define the anchor above its alias, in the same document"
	case strings.Contains(message, "map merge"):
		message, fix = `"<<" is given something other than a mapping`, "give it the alias of a mapping, as in <<: *defaults"
	}
	line := firstLine - 1
	for content := range strings.Lines(text) {
		line++
		body := strings.TrimLeft(content, " \t\u00a0")
		indent := content[:len(content)-len(body)]
		switch {
		case !utf8.ValidString(content), strings.ContainsFunc(content, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }):
			return lineProblem(line, "the line has a control character, or is not UTF-8", "save the file as UTF-8, without colour codes")
		case strings.HasPrefix(body, "#"):
		case strings.Contains(indent, "\t"):
			return lineProblem(line, "the line is indented with a tab, which YAML forbids", "indent with spaces")
		case strings.Contains(indent, "\u00a0"), strings.Contains(body, ":\u00a0"), strings.HasPrefix(body, "-\u00a0"):
			return noBreakSpace(line)
		case strings.HasPrefix(body, "{{"), strings.HasPrefix(body, "{%"), line == errLine && strings.Contains(body, "{{"):
			return template(line)
		case strings.HasPrefix(body, "<<<<<<< "):
			return lineProblem(line, "the file has an unresolved merge conflict", "resolve it")
		case strings.HasPrefix(body, "//"), strings.HasPrefix(body, "/*"):
			return lineProblem(line, "the line is a comment in a style that neither JSON nor YAML has", "remove it")
		case strings.HasPrefix(body, "```"):
			return lineProblem(line, "the line is a Markdown code fence", "remove it")
		case strings.Contains(body, "<<:") && strings.HasPrefix(message, `"<<"`) && errLine == firstLine:
			errLine = line
		}
	}
	return lineProblem(errLine, notYAML+safetext.Short(message), fix)
}

// lineProblem returns a problem whose file the parser fills in.
func lineProblem(line int, message, fix string) *Problem {
	return new(ProblemAt("", line, message, fix))
}

func tooDeep(line int) *Problem {
	return lineProblem(line, fmt.Sprintf("values are nested deeper than the limit of %d levels", maxDepth), "look for an unclosed bracket, or an alias inside its own anchor")
}

func template(line int) *Problem {
	return lineProblem(line, "this looks like an unsubstituted variable of a template", "render the template first, as with helm template")
}

func noBreakSpace(line int) *Problem {
	return lineProblem(line, "the line has no-break spaces (U+00A0), as text copied from a web page does", "replace them with spaces")
}
