package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	kjson "sigs.k8s.io/json"
	kyaml "sigs.k8s.io/yaml"
)

// Parse returns the documents in one file's content, with Lists replaced by
// their items. A broken document does not hide the others.
func Parse(file string, data []byte) ([]*Document, []Problem) {
	p := parser{trees: &treeCache{}}
	p.parseFile(file, data)
	return p.documents, p.problems
}

type parser struct {
	documents []*Document
	problems  []Problem
	trees     *treeCache
	// full is set once the input has passed a limit, and nothing more is read.
	full bool

	// These two are about the file that is being read.
	file        string
	aliasBudget int
}

// refuse records a problem of the current file, unless problem is nil.
func (p *parser) refuse(problem *Problem) {
	if problem == nil {
		return
	}
	problem.File = p.file
	p.problems = append(p.problems, *problem)
	if len(p.problems) == MaxProblems {
		p.problems, p.full = append(p.problems, TooManyProblems(p.file)), true
	}
}

// lineEnds gives every line the same ending, so that lines can be counted. It also drops the byte-order
// marks that joining files with cat leaves at the start of later lines.
var lineEnds = strings.NewReplacer("\r\n\uFEFF", "\n", "\n\uFEFF", "\n", "\r\n", "\n", "\r", "\n")

func (p *parser) parseFile(file string, data []byte) {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // The parsers refuse what is not text.
	p.parse(file, lineEnds.Replace(string(text)), 1)
}

// parse cuts text at each "---" line, as kubectl does, and parses the parts apart.
func (p *parser) parse(file, text string, firstLine int) {
	p.file, p.aliasBudget = file, maxAliasBytes
	start, startLine, offset, line := 0, firstLine, 0, firstLine
	for content := range strings.Lines(text) {
		rest, isMarker := strings.CutPrefix(content, "---")
		if isMarker && (rest == "" || strings.ContainsAny(rest[:1], " \t\n#")) {
			p.parsePart(text[start:offset], startLine)
			start, startLine = offset+len(content), line+1
			rest = strings.TrimLeft(rest, " \t")
			if rest != "\n" {
				start, startLine = start-len(rest), line
			}
		}
		offset += len(content)
		line++
	}
	p.parsePart(text[start:], startLine)
}

// A directive such as "%YAML 1.2" stands before the "---" of its document.
var directives = regexp.MustCompile(`(?m)^%(YAML|TAG) .*$`)

func (p *parser) parsePart(text string, firstLine int) {
	if strings.Contains(text, "%") { // The search is slow, and copies the text.
		text = directives.ReplaceAllString(text, "")
	}
	trimmed := strings.TrimSpace(text)
	if trimmed == "" || p.full || p.aliasBudget < 0 {
		return
	}
	if tooDense(text) {
		p.refuse(lineProblem(firstLine, "the document has more values than the limit for its size", "leave out the objects that are not load balancer configuration, or split its lists"))
		return
	}
	var values []jsonValue
	var notJSON *Problem
	if trimmed[0] == '{' || trimmed[0] == '[' {
		values, notJSON = splitJSON(text, firstLine)
	}
	for _, v := range values {
		p.refuse(p.add(layoutOfJSON.Replace(string(v.data)), v.line, v.data))
	}
	if len(values) > 0 {
		return
	}
	// Text in braces that is not JSON may be YAML. If it is neither, JSON is what was meant.
	problem := p.add(text, firstLine, nil)
	if problem != nil && notJSON != nil && strings.HasPrefix(problem.Message, notYAML) {
		problem = notJSON
	}
	p.refuse(problem)
}

type jsonValue struct {
	data json.RawMessage
	line int
}

// layoutOfJSON hides what is JSON but not YAML from the parser that finds the lines.
var layoutOfJSON = strings.NewReplacer("\t", " ", `\ud`, `\u0`, `\uD`, `\u0`)

// splitJSON reads values that stand back to back, as jq prints them.
func splitJSON(text string, line int) ([]jsonValue, *Problem) {
	var values []jsonValue
	decoder := json.NewDecoder(strings.NewReader(text))
	for counted := 0; len(values) <= maxDocuments; {
		var data json.RawMessage
		err := decoder.Decode(&data)
		if errors.Is(err, io.EOF) {
			break
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line += strings.Count(text[counted:max(counted, min(int(syntax.Offset), len(text)))], "\n")
			return nil, lineProblem(line, "not valid JSON: "+err.Error(), "check the commas, quotes and brackets")
		}
		if err != nil {
			return nil, lineProblem(line+strings.Count(text[counted:], "\n"), "not valid JSON: it ends too soon", "check that the file is complete")
		}
		start := int(decoder.InputOffset()) - len(data)
		line, counted = line+strings.Count(text[counted:start], "\n"), start
		values = append(values, jsonValue{data, line})
	}
	return values, nil
}

// parseTree returns the nodes of a text with one YAML document, or nil for one with only comments.
func parseTree(text string) (*yaml.Node, error) {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(&document)
	if err == nil {
		err = decoder.Decode(&second) // kubectl would silently drop whatever follows a "..." line.
	}
	if err == nil {
		err = fmt.Errorf("yaml: line %d: a second document starts here", second.Line)
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(document.Content) == 0 {
		return nil, nil
	}
	root := document.Content[0]
	root.HeadComment = strings.TrimSpace(document.HeadComment + "\n" + root.HeadComment)
	root.FootComment = strings.TrimSpace(root.FootComment + "\n" + document.FootComment)
	return root, nil
}

// add reads one YAML document or, if data is given, one JSON value whose layout is that of text.
// It returns the problem that makes the whole of text unreadable, or nil.
func (p *parser) add(text string, firstLine int, data []byte) *Problem {
	if len(text) > 1<<20 { // The parsers hold 25 times a long List's text at once, so garbage must not add to that.
		defer debug.SetGCPercent(debug.SetGCPercent(4))
	}
	root, err := parseTree(text)
	if err != nil && data == nil {
		return syntaxProblem(text, firstLine, err)
	}
	whole := &Document{File: p.file, layout: p.trees.layoutOf(text, firstLine)}
	if root != nil {
		g := guard{aliasBudget: &p.aliasBudget, lineOffset: firstLine - 1}
		if problem := g.check(root, "", 0, false); problem != nil {
			return problem
		}
		whole.repeats = g.repeats
		if root.Style&yaml.FlowStyle == 0 {
			whole.source = text
		}
	}
	if data == nil {
		data, err = kyaml.YAMLToJSON([]byte(text))
		if err != nil {
			return syntaxProblem(text, firstLine, err)
		}
	}
	var value any
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &value); err != nil {
		return syntaxProblem(text, firstLine, err)
	}
	p.addObjects(whole, "", value)
	return nil
}

// addObjects adds the objects in value, which is the part of whole at field.
func (p *parser) addObjects(whole *Document, field string, value any) {
	list, _ := value.([]any)
	for i, item := range list {
		p.addObjects(whole, index(field, i), item)
	}
	mapping, ok := value.(map[string]any)
	if !ok || p.full {
		return
	}
	itemKind, isList := strings.CutSuffix(textAt(value, "kind"), "List")
	items, hasItems := mapping["items"].([]any)
	if isList && hasItems {
		delete(mapping, "items")
	}
	d := whole.part(field, mapping)
	if field == "" {
		d.source = whole.source
	}
	switch damage := d.damage(mapping); {
	case damage != nil:
		p.refuse(damage)
	case isList && hasItems:
		for _, item := range items {
			// The API server leaves the type off the items of a built-in kind's list.
			if object, ok := item.(map[string]any); ok && itemKind != "" && object["kind"] == nil && object["apiVersion"] == nil {
				object["apiVersion"], object["kind"] = d.APIVersion, itemKind
			}
		}
		p.addObjects(whole, join(field, "items"), items)
	case len(p.documents) == maxDocuments:
		p.refuse(lineProblem(0, fmt.Sprintf("the input has more than the limit of %d objects", maxDocuments), "name only the files that hold load balancer configuration"))
		p.full = true
	default:
		p.documents = append(p.documents, d)
	}
}

// damage finds the faults that leave even the kind of a document in doubt.
func (d *Document) damage(mapping map[string]any) *Problem {
	for _, p := range d.repeats {
		if len(steps(p.Field)) == 1 {
			p.Object, p.Fix = d.String(), `if a second object starts here, put a "---" line before it; otherwise remove one of the keys`
			return &p
		}
	}
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		if strings.Contains(key, "\u00a0") {
			return noBreakSpace(d.layout([]string{key}).line)
		}
	}
	return nil
}
