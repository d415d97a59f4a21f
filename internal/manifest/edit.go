package manifest

import (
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
	return d.with(field, textNode(text, 0))
}

// WithBool returns the document with field set to a boolean.
func (d *Document) WithBool(field string, value bool) *Document {
	word := "false"
	if value {
		word = "true"
	}
	return d.with(field, &yaml.Node{Kind: yaml.ScalarNode, Value: word})
}

// WithDocument returns the document with field set to the whole of another.
func (d *Document) WithDocument(field string, value *Document) *Document {
	return d.with(field, clone(value.root))
}

// with sets field, making mappings of the keys that lead to it where they are
// missing or hold something else. The lists on the way must exist.
func (d *Document) with(field string, value *yaml.Node) *Document {
	return d.edit(func(root *yaml.Node) {
		n := ensure(root, field)
		if value.Line == 0 {
			setLine(value, n.Line)
		}
		if value.Kind == yaml.ScalarNode {
			value.LineComment = n.LineComment
		}
		*n = *value
	})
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
