package manifest

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"purelb/internal/base/safetext"
)

// Parse returns the documents in one file's content, with Lists replaced by
// their items. A broken document does not hide the others.
func Parse(file string, data []byte) ([]*Document, []Problem) {
	text, problem := decodeText(data)
	if problem != nil {
		problem.File = file
		return nil, []Problem{*problem}
	}
	p := parser{file: file, aliasBudget: maxAliasBytes}
	p.parse(text, 1)
	return p.documents, p.problems
}

type parser struct {
	file        string
	aliasBudget int
	documents   []*Document
	problems    []Problem
}

func (p *parser) refuse(problem Problem) {
	problem.File = p.file
	p.problems = append(p.problems, problem)
}

// parse cuts text at each "---" line, as kubectl does, and parses the parts apart.
func (p *parser) parse(text string, firstLine int) {
	start, startLine, offset, line := 0, firstLine, 0, firstLine
	for content := range strings.Lines(text) {
		rest, isMarker := strings.CutPrefix(content, "---")
		if isMarker && (rest == "" || strings.ContainsAny(rest[:1], " \t\n#")) {
			p.parsePart(text[start:offset], startLine)
			start, startLine = offset+len(content), line+1
			if rest = strings.TrimLeft(rest, " \t"); rest != "\n" {
				start, startLine = start-len(rest), line
			}
		}
		offset += len(content)
		line++
	}
	p.parsePart(text[start:], startLine)
}

var (
	// A directive such as "%YAML 1.2" stands before the "---" of its document.
	directives = regexp.MustCompile(`(?m)^%(YAML|TAG) .*$`)
	errorLine  = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
)

func (p *parser) parsePart(text string, firstLine int) {
	if strings.Contains(text, "%") {
		text = directives.ReplaceAllString(text, "")
	}
	trimmed := strings.TrimSpace(text)
	if trimmed == "" || p.aliasBudget < 0 {
		return
	}
	var jsonProblem *Problem
	if trimmed[0] == '{' || trimmed[0] == '[' {
		var roots []*yaml.Node
		if roots, jsonProblem = parseJSON(text); jsonProblem == nil {
			for _, root := range roots {
				p.add(root, firstLine, "")
			}
			return
		}
	}
	roots, err := parseYAML(text)
	if err != nil {
		problem := syntaxProblem(text, err)
		if jsonProblem != nil && !strings.HasPrefix(trimmed, "{{") {
			problem = *jsonProblem
		}
		problem.Line += firstLine - 1
		p.refuse(problem)
		return
	}
	for _, root := range roots {
		if len(roots) > 1 || root.Style&yaml.FlowStyle != 0 {
			text = ""
		}
		p.add(root, firstLine, text)
	}
}

func parseYAML(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		for _, root := range document.Content {
			root.HeadComment = strings.TrimSpace(document.HeadComment + "\n" + root.HeadComment)
			root.FootComment = strings.TrimSpace(root.FootComment + "\n" + document.FootComment)
			roots = append(roots, root)
		}
	}
}

// syntaxProblem names the usual causes, which the YAML parser's own words hide.
func syntaxProblem(text string, err error) Problem {
	match := errorLine.FindStringSubmatch(err.Error())
	problem := Problem{Line: 1, Message: err.Error(), Fix: "check the indentation, colons and quotes on this line and the next few"}
	if match != nil {
		problem.Message = strings.TrimPrefix(problem.Message, match[0])
		if line, err := strconv.Atoi(match[1]); err == nil {
			problem.Line = line
		}
	}
	if strings.Contains(problem.Message, "exceeded max depth") {
		return tooDeep(problem.Line)
	}
	if strings.Contains(problem.Message, "unknown anchor") {
		problem.Fix = "define the anchor above its alias, in the same document"
	}
	problem.Message = "not valid YAML: " + safetext.Short(problem.Message)
	line := 0
	for content := range strings.Lines(text) {
		line++
		body := strings.TrimLeft(content, " \t\u00a0")
		indent := content[:len(content)-len(body)]
		switch {
		case strings.HasPrefix(body, "#"):
		case strings.Contains(indent, "\t"):
			return Problem{Line: line, Message: "the line is indented with a tab, which YAML forbids", Fix: "indent with spaces"}
		case strings.Contains(indent, "\u00a0"), strings.Contains(body, ":\u00a0"), strings.HasPrefix(body, "-\u00a0"):
			return noBreakSpace(line)
		case strings.HasPrefix(body, "{{"), strings.HasPrefix(body, "{%"), line == problem.Line && strings.Contains(body, "{{"):
			return template(line)
		case strings.HasPrefix(body, "<<<<<<< "):
			return Problem{Line: line, Message: "the file has an unresolved merge conflict", Fix: "resolve it"}
		case strings.HasPrefix(body, "//"), strings.HasPrefix(body, "/*"):
			return Problem{Line: line, Message: "the line is a comment in a style that neither JSON nor YAML has", Fix: "remove it"}
		case strings.HasPrefix(body, "```"):
			return Problem{Line: line, Message: "the line is a Markdown code fence", Fix: "remove it"}
		}
	}
	return problem
}

func tooDeep(line int) Problem {
	return Problem{Line: line, Message: fmt.Sprintf("values are nested deeper than the limit of %d levels", maxDepth), Fix: "look for an unclosed bracket, or an alias inside its own anchor"}
}

func template(line int) Problem {
	return Problem{Line: line, Message: "this looks like an unsubstituted variable of a template", Fix: "render the template first, as with helm template"}
}

func noBreakSpace(line int) Problem {
	return Problem{Line: line, Message: "the line has no-break spaces (U+00A0), as text copied from a web page does", Fix: "replace them with spaces"}
}

// add expands one parsed root. source is its text, if that can stand for it.
func (p *parser) add(root *yaml.Node, firstLine int, source string) {
	e := expander{budget: &p.aliasBudget, lineOffset: firstLine - 1}
	root = e.expand(root, 0, false)
	if e.problem != nil {
		p.refuse(*e.problem)
		return
	}
	p.addObjects(root, source)
}

func (p *parser) addObjects(root *yaml.Node, source string) {
	if root.Kind == yaml.SequenceNode {
		for _, item := range root.Content {
			p.addObjects(item, "")
		}
	}
	if root.Kind != yaml.MappingNode {
		return
	}
	d := newDocument(p.file, root, source)
	if problem := d.damage(); problem != nil {
		p.problems = append(p.problems, *problem)
		return
	}
	itemKind, isList := strings.CutSuffix(d.Kind, "List")
	items := child(root, "items")
	if !isList || items == nil || items.Kind != yaml.SequenceNode {
		p.documents = append(p.documents, d)
		return
	}
	for _, item := range items.Content {
		// The API server leaves the type off the items of a built-in kind's list.
		if itemKind != "" && item.Kind == yaml.MappingNode && child(item, "kind") == nil && child(item, "apiVersion") == nil {
			item.Content = slices.Insert(item.Content, 0, textNode("apiVersion", item.Line), textNode(d.APIVersion, item.Line), textNode("kind", item.Line), textNode(itemKind, item.Line))
		}
		p.addObjects(item, "")
	}
}

// damage finds faults that leave even the kind of a document in doubt.
func (d *Document) damage() *Problem {
	lines := map[string]int{}
	for key := range entries(d.root) {
		if first, repeated := lines[key.Value]; repeated {
			return &Problem{
				File: d.File, Line: key.Line, Object: d.String(), Field: safetext.Short(key.Value),
				Message: fmt.Sprintf("the key is repeated (first on line %d), so one value would be lost", first),
				Fix:     `if a second object starts here, put a "---" line before it; otherwise remove one of the keys`,
			}
		}
		if strings.Contains(key.Value, "\u00a0") {
			problem := noBreakSpace(key.Line)
			problem.File = d.File
			return &problem
		}
		lines[key.Value] = key.Line
	}
	return nil
}
