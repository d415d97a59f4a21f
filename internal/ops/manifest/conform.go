package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// conform reports whether value decodes into t, after removing the parts of it that do not. The strict decoder
// judges. It stops at the first wrong type and names no list index, so conform asks it again about each part.
func (c *checker) conform(value any, t reflect.Type, field string) bool {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	err := unmarshalStrict(value, reflect.New(t).Interface())
	got, want := typeOf(value), wantedType(t)
	switch {
	case err == nil:
		return true
	case want == "" || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) || want == typeString && got == want:
		c.report(field, fmt.Sprintf("%s is not valid here: %s", c.describe(value, field), safetext.Short(err.Error())), "see the field's reference in the manual")
	case got != want:
		c.wrongType(value, want, field)
	case got == typeArray:
		for i, item := range value.([]any) {
			if !c.conform(item, t.Elem(), index(field, i)) {
				value.([]any)[i] = nil // A null keeps the later items at their indexes.
			}
		}
		return true
	case got == typeObject:
		c.conformEntries(value.(map[string]any), t, field)
		return true
	default:
		c.report(field, c.describe(value, field)+" is out of range", "give a number that fits in "+t.Kind().String())
	}
	return false
}

func wantedType(t reflect.Type) jsonType {
	switch k := t.Kind(); {
	case k == reflect.Struct, k == reflect.Map:
		return typeObject
	case k == reflect.String, k == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return typeString
	case k == reflect.Slice:
		return typeArray
	case k == reflect.Bool:
		return typeBoolean
	case k >= reflect.Int && k <= reflect.Uint64:
		return typeInteger
	}
	return ""
}

func (c *checker) conformEntries(mapping map[string]any, t reflect.Type, field string) {
	fields := jsonFields(t)
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		value := mapping[key]
		delete(mapping, key)
		if t.Kind() == reflect.Struct && fields[key] == nil {
			meant, ok := c.unknownField(key, value, fields, field)
			if !ok || mapping[meant] != nil {
				continue
			}
			c.document.layout = c.document.layout.moved(steps(join(field, key)), steps(join(field, meant)))
			key = meant
		}
		itemType := fields[key]
		if t.Kind() == reflect.Map {
			itemType = t.Elem()
		}
		if c.conform(value, itemType, join(field, key)) {
			mapping[key] = value
		}
	}
}

// unknownField reports key, and returns the field that it resembles.
func (c *checker) unknownField(key string, value any, fields map[string]reflect.Type, field string) (string, bool) {
	if c.full {
		return "", false
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(name string) bool { return field == "metadata" && slices.Contains(ServerMetadata, name) })
	// Between "v4pool" and "v4pools", the shape of the value decides.
	meant, ok := base.Nearest(key, slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return (wantedType(fields[name]) == typeArray) != (typeOf(value) == typeArray)
	}))
	if !ok {
		meant, ok = base.Nearest(key, names)
	}
	fix := "remove it or check its indentation; the fields here are " + strings.Join(names, ", ")
	if ok {
		fix = fmt.Sprintf("did you mean %q?", meant)
	} else if holders := holdersOf(key, fields); len(holders) > 0 {
		fix = "it belongs under " + strings.Join(holders, " or ")
	}
	c.report(join(field, key), "unknown field "+safetext.Quote(key), fix)
	return meant, ok
}

// holdersOf returns the fields that have a field called name directly inside.
func holdersOf(name string, fields map[string]reflect.Type) []string {
	var holders []string
	for holder, t := range fields {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if jsonFields(t)[name] != nil && holder != "status" {
			holders = append(holders, holder)
		}
	}
	slices.Sort(holders)
	return holders
}

func jsonFields(t reflect.Type) map[string]reflect.Type {
	if t.Kind() != reflect.Struct {
		return nil
	}
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct:
			maps.Copy(fields, jsonFields(f.Type))
		case f.IsExported() && name != "" && name != "-":
			fields[name] = f.Type
		}
	}
	return fields
}
