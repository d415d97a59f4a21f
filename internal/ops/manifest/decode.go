package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// maxDocumentProblems bounds the report on one document.
const maxDocumentProblems = 100

// Decode reads d strictly into a T, by its JSON tags. With a schema, it also
// applies the defaults and checks the constraints that the API server would.
//
// It reports every problem and returns all that it could read, so that later
// checks can run too: a misspelt field is read as the one it resembles, and a
// value of the wrong type is left out.
func Decode[T any](d *Document, schema *Schema) (*T, []Problem) {
	c, value := mend[T](d)
	schema.check(c, value, "")
	object := new(T)
	if err := unmarshalStrict(value, object); err != nil && len(c.problems) == 0 {
		c.report("", err.Error(), "compare the object with the reference in the manual")
	}
	if meta, ok := any(object).(metav1.Object); ok {
		c.checkMetadata(meta)
	}
	return object, c.problems
}

// Mended returns d as Decode reads it: with misspelt fields renamed, and without
// unknown ones, nulls and values of the wrong type.
func Mended[T any](d *Document) *Document {
	c, value := mend[T](d)
	out := d.with(value, c.document.layout)
	out.repeats = nil
	return out
}

func mend[T any](d *Document) (*checker, any) {
	c := &checker{document: *d.Declared()}
	c.document.Kind, c.document.Namespace, c.document.Name = d.Kind, d.Namespace, d.Name
	if len(c.document.data) > maxObjectBytes {
		c.report("", fmt.Sprintf("the object is larger than the API server's limit of %d MiB", maxObjectBytes>>20), "split it")
		c.full = true
		return c, map[string]any{}
	}
	for _, p := range d.repeats[:min(len(d.repeats), maxDocumentProblems)] {
		p.File, p.Object = d.File, d.String()
		c.problems = append(c.problems, p)
	}
	value := c.document.decoded()
	c.dropNulls(value, "")
	c.conform(value, reflect.TypeFor[T](), "")
	return c, value
}

func unmarshalStrict(value, into any) error {
	unknown, err := kjson.UnmarshalStrict(encode(value), into)
	return errors.Join(append(unknown, err)...)
}

type checker struct {
	document Document
	problems []Problem
	full     bool
}

// report keeps the first problem of each field: later ones follow from it.
func (c *checker) report(field, message, fix string) {
	c.full = c.full || len(c.problems) >= maxDocumentProblems
	if !c.full && !slices.ContainsFunc(c.problems, func(p Problem) bool { return p.Field == field }) {
		c.problems = append(c.problems, c.document.Problem(field, message, fix))
	}
}

// dropNulls removes the keys that have no value, as the API server does, and reports the list items that have none.
func (c *checker) dropNulls(value any, field string) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, item any) bool { return item == nil })
		for _, key := range slices.Sorted(maps.Keys(value)) {
			c.dropNulls(value[key], join(field, key))
		}
	case []any:
		for i, item := range value {
			if item == nil {
				c.report(index(field, i), "the list item is empty", "fill it in or remove it")
			}
			c.dropNulls(item, index(field, i))
		}
	}
}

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
	fields := map[string]reflect.Type{}
	if t.Kind() != reflect.Struct {
		return nil
	}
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

var (
	typeNames = map[jsonType]string{
		typeBoolean: "true or false", typeInteger: "a whole number", typeNumber: "a number",
		typeString: "text", typeArray: "a list", typeObject: "a mapping",
	}
	variable    = regexp.MustCompile(`\$\{|\$\(|\{\{|^\$\w+$`)
	secretField = regexp.MustCompile(`(?i)(password|token|secret)\w*$`)
)

func (c *checker) wrongType(value any, want jsonType, field string) {
	got := typeOf(value)
	text, _ := value.(string)
	message, fix := fmt.Sprintf("%s is given where %s is needed", c.describe(value, field), typeNames[want]), "write "+typeNames[want]
	switch {
	case variable.MatchString(text):
		message, fix = c.describe(value, field)+" looks like an unsubstituted variable", "replace it with "+typeNames[want]
	case want == typeArray:
		fix = `start each item on a line of its own with "- "`
	case want == typeObject && got == typeArray:
		fix = `remove the "- " before its first key`
	case want == typeObject:
		fix = `write its fields as "key: value" lines, indented below it`
	case want == typeString && got != typeArray && got != typeObject:
		fix = "put it in quotes"
	case got == typeString && c.written(value, field).Style != 0:
		fix += ", without quotes"
	}
	c.report(field, message, fix)
}

// written returns a scalar as the file has it, such as off for false.
func (c *checker) written(value any, field string) *yaml.Node {
	return cmp.Or(c.document.layout(steps(field)).node, &yaml.Node{Value: fmt.Sprint(value)})
}

// describe shows a value in a message, unless it may be a secret.
func (c *checker) describe(value any, field string) string {
	switch got := typeOf(value); {
	case got == typeArray, got == typeObject:
		return typeNames[got]
	case secretField.MatchString(field):
		return "the value"
	case got == typeString:
		return safetext.Quote(value.(string))
	case got == typeBoolean:
		return "the boolean " + c.written(value, field).Value
	}
	return "the number " + safetext.Short(c.written(value, field).Value)
}

func (c *checker) checkMetadata(meta metav1.Object) {
	// A file may leave the namespace to kubectl.
	namespaced := meta.GetNamespace() != ""
	for _, err := range apivalidation.ValidateObjectMetaAccessor(meta, namespaced, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata")) {
		value, _ := err.BadValue.(string)
		switch {
		case err.Type == field.ErrorTypeRequired && err.Field == "metadata.name":
			c.report(err.Field, "the object has no name", "add metadata.name")
		case variable.MatchString(value):
			c.report(err.Field, safetext.Quote(value)+" looks like an unsubstituted variable", "replace it with its value")
		default:
			rule, _, _ := strings.Cut(err.Detail, " (e.g.")
			c.report(err.Field, "the API server refuses "+safetext.Quote(value), rule)
		}
	}
}
