package manifest

import (
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// A layout tells where a field was written. It never tells what the field means.
type layout func(path []string) position

// A position is a field as it was written. For a field that was not written, node is nil and line is that
// of the nearest field that encloses it. key is nil for a list item and for the whole document.
type position struct {
	key, node *yaml.Node
	line      int
}

// moved returns the layout after the field at from has moved to to.
func (l layout) moved(from, to []string) layout { return l.grafted(to, l.below(from)) }

// below returns the layout of the value at prefix.
func (l layout) below(prefix []string) layout {
	return func(path []string) position { return l(slices.Concat(prefix, path)) }
}

// grafted returns a layout in which inner answers for everything at prefix.
func (l layout) grafted(prefix []string, inner layout) layout {
	return func(path []string) position {
		if len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix) {
			return inner(path[len(prefix):])
		}
		return l(path)
	}
}

// onLine returns the layout with every field on one line.
func (l layout) onLine(line int) layout {
	return func(path []string) position {
		s := l(path)
		s.line = line
		return s
	}
}

// treeCache holds the YAML nodes of the one text that was last asked about. Nodes take many times
// the memory of their text, so the others are parsed again when a line or a comment is needed.
type treeCache struct {
	text    *string
	root    *yaml.Node
	entries map[*yaml.Node]map[string]position
}

func (c *treeCache) layoutOf(text string, firstLine int) layout {
	return func(path []string) position {
		if c.text != &text {
			*c = treeCache{text: &text, entries: map[*yaml.Node]map[string]position{}}
			c.root, _ = parseTree(text) // Without a tree, every field is on the first line.
		}
		if c.root == nil {
			return position{line: firstLine}
		}
		at := position{node: c.root, line: c.root.Line}
		for _, step := range path {
			next := c.entry(at.node, step)
			if next.node == nil {
				at = position{line: at.line}
				break
			}
			at = next
		}
		at.line += firstLine - 1
		return at
	}
}

func (c *treeCache) entry(n *yaml.Node, step string) position {
	if i, err := strconv.Atoi(step); err == nil && n.Kind == yaml.SequenceNode && i >= 0 && i < len(n.Content) {
		return position{node: target(n.Content[i]), line: n.Content[i].Line}
	}
	byKey := c.entries[n]
	if byKey == nil {
		byKey = map[string]position{}
		addEntries(byKey, n)
	}
	if len(byKey) > 32 { // A small mapping is cheaper to read again than to keep.
		c.entries[n] = byKey
	}
	return byKey[step]
}

// addEntries follows "<<" in kubectl's order: a later key wins, and the first mapping in a list.
func addEntries(byKey map[string]position, n *yaml.Node) {
	for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
		key, value := n.Content[i], target(n.Content[i+1])
		switch {
		case key.Tag != "!!merge":
			byKey[key.Value] = position{key, value, key.Line}
		case value.Kind == yaml.MappingNode:
			addEntries(byKey, value)
		default:
			for _, merged := range slices.Backward(value.Content) {
				addEntries(byKey, target(merged))
			}
		}
	}
}

// target returns the node that an alias stands for, and any other node as it is.
func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
