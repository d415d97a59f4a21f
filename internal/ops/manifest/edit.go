package manifest

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Edits keep the order, comments and lines of what they leave, so that a
// converted file is still its author's, and a problem found after conversion
// points into the original.

// Without returns the document without the given keys.
func (d *Document) Without(fields ...string) *Document {
	value, changed := d.decoded(), false
	for _, field := range fields {
		_, found := take(value, steps(field))
		changed = changed || found
	}
	if !changed {
		return d
	}
	return d.with(value, d.layout)
}

// Renamed returns the document with the last key of field changed to name.
func (d *Document) Renamed(field, name string) *Document {
	value, from := d.decoded(), steps(field)
	item, found := take(value, from)
	if !found {
		return d
	}
	to := slices.Concat(from[:len(from)-1], []string{name})
	return d.with(set(value, to, item), d.layout.moved(from, to))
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
	value := d.decoded()
	for field, text := range texts {
		value = set(value, steps(field), text)
	}
	return d.with(value, d.layout)
}

// WithBool returns the document with field set to a boolean.
func (d *Document) WithBool(field string, value bool) *Document {
	return d.with(set(d.decoded(), steps(field), value), d.layout)
}

// WithParts returns the document with each field set to the whole of another document.
func (d *Document) WithParts(parts map[string]*Document) *Document {
	if len(parts) == 0 {
		return d
	}
	value, layouts := d.decoded(), map[string]layout{}
	for field, part := range parts {
		value = set(value, steps(field), part.decoded())
		layouts[strings.Join(steps(field), ".")] = part.layout
	}
	// One lookup serves all parts. Calling grafted for each would make a chain that grows with their number.
	return d.with(value, func(path []string) position {
		for n := range len(path) + 1 {
			if inner := layouts[strings.Join(path[:n], ".")]; inner != nil {
				return inner(path[n:])
			}
		}
		return d.layout(path)
	})
}

// Gathered returns the document with the given keys of the mapping at field
// moved into a mapping of their own, as the only item of a new list there.
func (d *Document) Gathered(field string, keys []string, list string) *Document {
	value, l, gathered := d.decoded(), d.layout, map[string]any{}
	if first := d.layout(steps(join(field, keys[0]))); first.key != nil { // The list stands where its first key did.
		l = l.grafted(steps(join(field, list)), func([]string) position { return position{key: &yaml.Node{Line: first.key.Line}, line: first.line} })
	}
	for _, key := range keys {
		from := steps(join(field, key))
		if item, found := take(value, from); found {
			gathered[key], l = item, l.moved(from, steps(join(index(join(field, list), 0), key)))
		}
	}
	return d.with(set(value, steps(join(field, list)), []any{gathered}), l)
}
