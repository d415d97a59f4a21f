package manifest

import (
	"iter"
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

// WithDocument returns the document with field set to the whole of another.
func (d *Document) WithDocument(field string, other *Document) *Document {
	return d.with(set(d.decoded(), steps(field), other.decoded()), d.layout.grafted(steps(field), other.layout))
}

// WithItems returns the document with some items of the list at field replaced, at the cost of one copy.
// items is keyed by the paths that Items yields.
func (d *Document) WithItems(field string, items map[string]*Document) *Document {
	value, list, layouts := d.decoded(), steps(field), map[string]layout{}
	for path, item := range items {
		at := steps(path)
		value, layouts[at[len(list)]] = set(value, at, item.decoded()), item.layout
	}
	outer := d.layout.below(list)
	return d.with(value, d.layout.grafted(list, func(path []string) position {
		if len(path) > 0 && layouts[path[0]] != nil {
			return layouts[path[0]](path[1:])
		}
		return outer(path)
	}))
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

// Section returns the mapping at field as a document of its own, or nil.
func (d *Document) Section(field string) *Document {
	value, _ := lookUp(d.decoded(), steps(field))
	return d.section(field, value)
}

func (d *Document) section(field string, value any) *Document {
	if _, ok := value.(map[string]any); !ok {
		return nil
	}
	out := d.with(value, d.layout.below(steps(field)))
	out.repeats = nil
	for _, p := range d.repeats {
		if field == "" || Within(p.Field, field) && p.Field != field {
			p.Field = strings.TrimPrefix(p.Field[len(field):], ".")
			out.repeats = append(out.repeats, p)
		}
	}
	return out
}

// Items yields the path and the Section of each item of the list at field.
func (d *Document) Items(field string) iter.Seq2[string, *Document] {
	return func(yield func(string, *Document) bool) {
		value, _ := lookUp(d.decoded(), steps(field))
		list, _ := value.([]any)
		for i, item := range list {
			if !yield(index(field, i), d.section(index(field, i), item)) {
				return
			}
		}
	}
}
