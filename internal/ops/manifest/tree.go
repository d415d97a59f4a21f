package manifest

import (
	"fmt"
	"iter"
	"math"
	"regexp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// An expander turns a parsed tree into one without aliases and merge keys, whose
// keys are all scalars and whose lines count from the top of the file. The rest
// of the package sees only such trees.
type expander struct {
	budget     *int
	lineOffset int
	problem    *Problem
}

func (e *expander) expand(n *yaml.Node, depth int, aliased bool) *yaml.Node {
	line := n.Line + e.lineOffset
	if aliased {
		*e.budget -= aliasValueCost + len(n.Value) + len(n.HeadComment) + len(n.LineComment) + len(n.FootComment)
	}
	switch {
	case e.problem != nil:
	case depth > maxDepth:
		e.problem = new(tooDeep(line))
	case *e.budget < 0:
		e.problem = &Problem{Line: line, Message: fmt.Sprintf("aliases expand to more than the limit of %d MiB", maxAliasBytes>>20), Fix: "use fewer aliases of aliases"}
	case n.Kind == yaml.AliasNode:
		return e.expand(n.Alias, depth, true)
	default:
		out := *n
		out.Line, out.Anchor, out.Content = line, "", nil
		for _, item := range n.Content {
			out.Content = append(out.Content, e.expand(item, depth+1, aliased))
		}
		if out.Kind == yaml.MappingNode && e.problem == nil {
			e.merge(&out)
		}
		return &out
	}
	return n
}

// merge replaces each "<<" key with the entries that the mapping lacks.
func (e *expander) merge(n *yaml.Node) {
	isMerge := func(key *yaml.Node) bool { return key.Tag == "!!merge" }
	for key := range entries(n) {
		if key.Kind != yaml.ScalarNode { // "{{ x }}" parses as a mapping whose key is a mapping.
			key.Kind, key.Tag, key.Value, key.Content = yaml.ScalarNode, "!!str", templateKey, nil
		}
	}
	if !slices.ContainsFunc(n.Content, isMerge) {
		return
	}
	have := map[string]bool{}
	for key := range entries(n) {
		have[key.Value] = true
	}
	var content []*yaml.Node
	for key, value := range entries(n) {
		if !isMerge(key) {
			content = append(content, key, value)
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for _, source := range sources {
			if source.Kind != yaml.MappingNode {
				e.problem = &Problem{Line: key.Line, Message: `"<<" is given something other than a mapping`, Fix: "give it the alias of a mapping, as in <<: *defaults"}
				return
			}
			for k, v := range entries(source) {
				if !have[k.Value] {
					have[k.Value] = true
					content = append(content, k, v)
				}
			}
		}
	}
	n.Content = content
}

// templateKey stands for a key that is not a scalar. It does no harm in an
// object that is skipped, so only Decode reports it.
const templateKey = "{{ }}"

// entries yields the keys and values of a mapping, and nothing for other nodes.
func entries(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; n != nil && n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

func child(n *yaml.Node, name string) *yaml.Node {
	for key, value := range entries(n) {
		if key.Value == name {
			return value
		}
	}
	return nil
}

// keepEntries removes from a mapping the entries for which keep is false.
func keepEntries(n *yaml.Node, keep func(key, value *yaml.Node) bool) {
	if n == nil || n.Kind != yaml.MappingNode {
		return
	}
	var content []*yaml.Node
	for key, value := range entries(n) {
		if keep(key, value) {
			content = append(content, key, value)
		}
	}
	n.Content = content
}

func clone(n *yaml.Node) *yaml.Node {
	out := *n
	out.Content = make([]*yaml.Node, len(n.Content))
	for i, item := range n.Content {
		out.Content[i] = clone(item)
	}
	return &out
}

// A jsonType is the name that OpenAPI gives to a type of value.
type jsonType string

const (
	typeNull    jsonType = "null"
	typeBoolean jsonType = "boolean"
	typeInteger jsonType = "integer"
	typeNumber  jsonType = "number"
	typeString  jsonType = "string"
	typeArray   jsonType = "array"
	typeObject  jsonType = "object"
)

// kubectl reads YAML 1.1, in which all of these are booleans unless quoted.
var (
	trueWords  = []string{"y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"}
	falseWords = []string{"n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"}
	// Other YAML 1.1 readers take "65000:10" for a number in base 60.
	base60 = regexp.MustCompile(`^[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+$`)
)

// typeOf returns the type that kubectl gives to n and, for a scalar, its value.
func typeOf(n *yaml.Node) (jsonType, string) {
	tag := n.ShortTag()
	mayBeBoolean := n.Style == 0 || tag == "!!bool"
	switch {
	case n.Kind == yaml.MappingNode:
		return typeObject, ""
	case n.Kind == yaml.SequenceNode:
		return typeArray, ""
	case tag == "!!null":
		return typeNull, "null"
	case mayBeBoolean && slices.Contains(trueWords, n.Value):
		return typeBoolean, "true"
	case mayBeBoolean && slices.Contains(falseWords, n.Value):
		return typeBoolean, "false"
	case tag == "!!int" || tag == "!!float":
		if i := int64(0); tag == "!!int" && n.Decode(&i) == nil {
			return typeInteger, strconv.FormatInt(i, 10)
		}
		if f := 0.0; n.Decode(&f) == nil && !math.IsNaN(f) && !math.IsInf(f, 0) {
			if f == math.Trunc(f) {
				return typeInteger, strconv.FormatFloat(f, 'f', -1, 64)
			}
			return typeNumber, strconv.FormatFloat(f, 'g', -1, 64)
		}
	}
	return typeString, n.Value
}

// textNode returns a scalar that every reader takes for the string s.
func textNode(s string, line int) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s, Line: line}
	if slices.Contains(trueWords, s) || slices.Contains(falseWords, s) || s == "<<" || base60.MatchString(s) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}
