package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"purelb/internal/base"

	"go.yaml.in/yaml/v3"
)

// Marshal returns the documents as one YAML stream. A document that was read as
// YAML and not edited comes out as it was written; others keep their comments.
func Marshal(documents []*Document) ([]byte, error) {
	var b bytes.Buffer
	for i, d := range documents {
		if i > 0 {
			b.WriteString("---\n")
		}
		if d.source != "" {
			b.WriteString(strings.Trim(d.source, "\n") + "\n")
			continue
		}
		root := d.layout(nil).node
		w := writer{layout: d.layout, keepStyle: root != nil && root.Style&yaml.FlowStyle == 0}
		encoder := yaml.NewEncoder(&b)
		encoder.SetIndent(2)
		encoder.CompactSeqIndent()
		if err := errors.Join(encoder.Encode(w.node(d.decoded(), nil)), encoder.Close()); err != nil {
			return nil, fmt.Errorf("writing %s: %w", d, err)
		}
	}
	return b.Bytes(), nil
}

// writer gives a value the order, comments and quotes with which it was written.
type writer struct {
	layout layout
	// keepStyle is false for JSON, whose braces and quotes were nobody's choice.
	keepStyle bool
}

func (w writer) node(value any, path []string) *yaml.Node {
	n := &yaml.Node{}
	switch value := value.(type) {
	case map[string]any:
		n.Kind = yaml.MappingNode
		for _, key := range w.order(value, path) {
			inner := append(slices.Clip(path), key)
			n.Content = append(n.Content, w.withStyle(scalar(key), w.layout(inner).key), w.node(value[key], inner))
		}
	case []any:
		n.Kind = yaml.SequenceNode
		for i, item := range value {
			n.Content = append(n.Content, w.node(item, append(slices.Clip(path), strconv.Itoa(i))))
		}
	default:
		n = scalar(value)
	}
	return w.withStyle(n, w.layout(path).node)
}

// scalar leaves the quoting to the library, which knows the words that YAML 1.1 takes for booleans and numbers.
func scalar(value any) *yaml.Node {
	n := &yaml.Node{}
	text, isText := value.(string)
	if isText && (text == "<<" || strings.Contains(text, "\n")) || n.Encode(value) != nil {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Style: yaml.DoubleQuotedStyle}
	}
	return n
}

func (w writer) withStyle(n, written *yaml.Node) *yaml.Node {
	if written == nil {
		return n
	}
	n.HeadComment, n.LineComment, n.FootComment = written.HeadComment, written.LineComment, written.FootComment
	style := written.Style &^ yaml.TaggedStyle
	if w.keepStyle && style != 0 && n.Kind == written.Kind && n.Value == written.Value && (n.Kind != yaml.ScalarNode || n.Tag == "!!str") {
		n.Style = style
	}
	return n
}

// order returns the keys as they were written, and new ones last. An object's header comes
// first, unless that would move the comment at its top.
func (w writer) order(mapping map[string]any, path []string) []string {
	keys, written := slices.Sorted(maps.Keys(mapping)), map[string]*yaml.Node{}
	for _, key := range keys {
		written[key] = cmp.Or(w.layout(append(slices.Clip(path), key)).key, &yaml.Node{Line: math.MaxInt32})
	}
	base.Sort(keys, func(a, b string) int {
		return cmp.Or(written[a].Line-written[b].Line, written[a].Column-written[b].Column)
	})
	if len(path) == 0 && len(keys) > 0 && written[keys[0]].HeadComment == "" {
		header := []string{"metadata", "kind", "apiVersion"}
		base.Sort(keys, func(a, b string) int { return slices.Index(header, b) - slices.Index(header, a) })
	}
	return keys
}
