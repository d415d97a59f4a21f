package manifest

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Edits keep the order, comments and lines of what they leave, so that a
// converted file is still its author's, and a problem found after conversion
// points into the original.

func (d *Document) edit(change func(root *yaml.Node)) *Document {
	root := clone(d.root)
	change(root)
	return newDocument(d.File, root, "")
}

// splitLast returns the path of the mapping that holds field, and the key in it.
func splitLast(field string) (parent, key string) {
	for rest := field; rest != ""; {
		parent = strings.TrimSuffix(field[:len(field)-len(rest)], ".")
		key, rest = nextStep(rest)
	}
	return parent, key
}

// Without returns the document without the given keys.
func (d *Document) Without(fields ...string) *Document {
	if !slices.ContainsFunc(fields, func(field string) bool { n, _ := find(d.root, field); return n != nil }) {
		return d
	}
	return d.edit(func(root *yaml.Node) {
		for _, field := range fields {
			parent, name := splitLast(field)
			n, _ := find(root, parent)
			keepEntries(n, func(key, _ *yaml.Node) bool { return key.Value != name })
		}
	})
}

// Renamed returns the document with the last key of field changed to name.
func (d *Document) Renamed(field, name string) *Document {
	return d.edit(func(root *yaml.Node) {
		parent, old := splitLast(field)
		n, _ := find(root, parent)
		for key := range entries(n) {
			if key.Value == old {
				key.Value = name
			}
		}
	})
}

// WithText returns the document with field set to a string.
func (d *Document) WithText(field, text string) *Document {
	return d.WithTexts(map[string]string{field: text})
}

// WithTexts is WithText for many fields, at the cost of one copy.
func (d *Document) WithTexts(texts map[string]string) *Document {
	if len(texts) == 0 {
		return d
	}
	return d.edit(func(root *yaml.Node) {
		for _, field := range slices.Sorted(maps.Keys(texts)) {
			set(root, field, textNode(texts[field], 0))
		}
	})
}

// WithBool returns the document with field set to a boolean.
func (d *Document) WithBool(field string, value bool) *Document {
	word := "false"
	if value {
		word = "true"
	}
	return d.edit(func(root *yaml.Node) { set(root, field, &yaml.Node{Kind: yaml.ScalarNode, Value: word}) })
}

// WithDocument returns the document with field set to the whole of another.
func (d *Document) WithDocument(field string, value *Document) *Document {
	return d.edit(func(root *yaml.Node) { set(root, field, clone(value.root)) })
}

// set replaces field, making mappings of the keys that lead to it where they are
// missing or hold something else. The lists on the way must exist.
func set(root *yaml.Node, field string, value *yaml.Node) {
	n := ensure(root, field)
	if value.Line == 0 {
		setLine(value, n.Line)
	}
	if value.Kind == yaml.ScalarNode {
		value.LineComment = n.LineComment
	}
	*n = *value
}

func ensure(root *yaml.Node, field string) *yaml.Node {
	n, line := find(root, field)
	if n != nil {
		return n
	}
	parentField, name := splitLast(field)
	parent := ensure(root, parentField)
	if parent.Kind != yaml.MappingNode {
		*parent = yaml.Node{Kind: yaml.MappingNode, Line: parent.Line}
	}
	n = &yaml.Node{Kind: yaml.ScalarNode, Line: line}
	parent.Content = append(parent.Content, textNode(name, line), n)
	return n
}

// Gathered returns the document with the given keys of the mapping at field
// moved into a mapping of their own, as the only item of a new list there.
func (d *Document) Gathered(field string, keys []string, list string) *Document {
	return d.edit(func(root *yaml.Node) {
		n, _ := find(root, field)
		item := &yaml.Node{Kind: yaml.MappingNode}
		keepEntries(n, func(key, value *yaml.Node) bool {
			if slices.Contains(keys, key.Value) {
				item.Content = append(item.Content, key, value)
				return false
			}
			return key.Value != list
		})
		if len(item.Content) > 0 {
			item.Line = item.Content[0].Line
			n.Content = append(n.Content, textNode(list, item.Line), &yaml.Node{Kind: yaml.SequenceNode, Line: item.Line, Content: []*yaml.Node{item}})
		}
	})
}

// Section returns the mapping at field as a document of its own, or nil.
func (d *Document) Section(field string) *Document {
	n, _ := find(d.root, field)
	if n == nil || n.Kind != yaml.MappingNode {
		return nil
	}
	return newDocument(d.File, n, "")
}

// Items yields the path and the Section of each item of the list at field.
func (d *Document) Items(field string) iter.Seq2[string, *Document] {
	return func(yield func(string, *Document) bool) {
		n, _ := find(d.root, field)
		for i := 0; n != nil && n.Kind == yaml.SequenceNode && i < len(n.Content); i++ {
			if !yield(index(field, i), d.Section(index(field, i))) {
				return
			}
		}
	}
}
