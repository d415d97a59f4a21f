package manifest

import (
	"encoding/json"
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

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// maxProblems bounds the report on one document.
const maxProblems = 100

// Decode reads d strictly into a T, by its JSON tags. With a schema, it also
// applies the defaults and checks the constraints that the API server would.
//
// It reports every problem and returns all that it could read, so that later
// checks can run too: a misspelt field is read as the one it resembles, and a
// value of the wrong type is left out.
func Decode[T any](d *Document, schema *Schema) (*T, []Problem) {
	c := checker{document: d}
	root := clone(d.Declared().root)
	c.conform(root, reflect.TypeFor[T](), "")
	schema.check(&c, root, "")
	object := new(T)
	if err := json.Unmarshal(toJSON(root), object); err != nil && len(c.problems) == 0 {
		c.report(root.Line, "", err.Error(), "compare the object with the reference in the manual")
	}
	if meta, ok := any(object).(metav1.Object); ok {
		c.checkMetadata(meta)
	}
	return object, c.problems
}

// Mended returns d as Decode reads it: with misspelt fields renamed, and without
// unknown ones, nulls and values of the wrong type.
func Mended[T any](d *Document) *Document {
	return d.Declared().edit(func(root *yaml.Node) {
		(&checker{document: d}).conform(root, reflect.TypeFor[T](), "")
	})
}

type checker struct {
	document *Document
	problems []Problem
}

// report keeps the first problem of each field: later ones follow from it.
func (c *checker) report(line int, path, message, fix string) {
	if len(c.problems) >= maxProblems || slices.ContainsFunc(c.problems, func(p Problem) bool { return p.Field == path }) {
		return
	}
	c.problems = append(c.problems, Problem{File: c.document.File, Line: line, Object: c.document.String(), Field: path, Message: message, Fix: fix})
}

var unmarshalerType = reflect.TypeFor[json.Unmarshaler]()

// conform reports whether n can be decoded into t, after removing the parts of it that cannot.
func (c *checker) conform(n *yaml.Node, t reflect.Type, path string) bool {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	got, literal := typeOf(n)
	want := wantedType(t)
	switch {
	case got == typeNull:
	case got == typeObject && child(n, templateKey) != nil:
		p := template(n.Line)
		c.report(p.Line, path, p.Message, p.Fix)
		return false
	case reflect.PointerTo(t).Implements(unmarshalerType) || want == "":
		if err := json.Unmarshal(toJSON(n), reflect.New(t).Interface()); err != nil {
			c.report(n.Line, path, fmt.Sprintf("%s is not valid here: %s", describe(n, path), safetext.Short(err.Error())), "see the field's reference in the manual")
			return false
		}
	case got != want && (got != typeInteger || want != typeNumber):
		c.wrongType(n, want, path)
		return false
	case want == typeInteger && json.Unmarshal([]byte(literal), reflect.New(t).Interface()) != nil:
		c.report(n.Line, path, describe(n, path)+" is out of range", "give a number that fits in "+t.Kind().String())
		return false
	case want == typeArray:
		c.conformItems(n, t.Elem(), path)
	case want == typeObject:
		c.conformEntries(n, t, path)
	}
	return true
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
	case k == reflect.Float32, k == reflect.Float64:
		return typeNumber
	}
	return ""
}

func (c *checker) conformItems(n *yaml.Node, t reflect.Type, path string) {
	for i, item := range n.Content {
		if got, _ := typeOf(item); got == typeNull {
			c.report(item.Line, index(path, i), "the list item is empty", "fill it in or remove it")
		} else if !c.conform(item, t, index(path, i)) {
			// A null keeps the later items at their indexes.
			*item = yaml.Node{Kind: yaml.ScalarNode, Value: "null", Line: item.Line}
		}
	}
}

func (c *checker) conformEntries(n *yaml.Node, t reflect.Type, path string) {
	lines := map[string]int{}
	keepEntries(n, func(key, value *yaml.Node) bool {
		if first, repeated := lines[key.Value]; repeated {
			c.report(key.Line, join(path, key.Value), fmt.Sprintf("the key is repeated (first on line %d), so one value would be lost", first), "remove one; in a list, start each item with a dash")
			return false
		}
		lines[key.Value] = key.Line
		if t.Kind() == reflect.Map {
			return c.conform(value, t.Elem(), join(path, key.Value))
		}
		fields := jsonFields(t)
		if _, known := fields[key.Value]; !known {
			meant, ok := c.unknownField(key, value, t, path)
			if !ok || child(n, meant) != nil {
				return false
			}
			key.Value = meant
		}
		got, _ := typeOf(value)
		return got != typeNull && c.conform(value, fields[key.Value], join(path, key.Value))
	})
}

// unknownField reports key, and returns the field of t that it resembles.
func (c *checker) unknownField(key, value *yaml.Node, t reflect.Type, path string) (string, bool) {
	if len(c.problems) >= maxProblems {
		return "", false
	}
	fields := jsonFields(t)
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(name string) bool { return path == "metadata" && slices.Contains(serverMetadata, name) })
	// Between "v4pool" and "v4pools", the shape of the value decides.
	got, _ := typeOf(value)
	meant, ok := base.Nearest(key.Value, slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return (wantedType(fields[name]) == typeArray) != (got == typeArray)
	}))
	if !ok {
		meant, ok = base.Nearest(key.Value, names)
	}
	fix := "remove it or check its indentation; the fields here are " + strings.Join(names, ", ")
	if ok {
		fix = fmt.Sprintf("did you mean %q?", meant)
	} else if holders := holdersOf(key.Value, fields); len(holders) > 0 {
		fix = "it belongs under " + strings.Join(holders, " or ")
	}
	c.report(key.Line, join(path, key.Value), "unknown field "+safetext.Quote(key.Value), fix)
	return meant, ok
}

// holdersOf returns the fields that have a field called name directly inside.
func holdersOf(name string, fields map[string]reflect.Type) []string {
	var holders []string
	for holder, t := range fields {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if t.Kind() == reflect.Struct && jsonFields(t)[name] != nil && holder != "status" {
			holders = append(holders, holder)
		}
	}
	slices.Sort(holders)
	return holders
}

func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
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

func (c *checker) wrongType(n *yaml.Node, want jsonType, path string) {
	message := fmt.Sprintf("%s is given where %s is needed", describe(n, path), typeNames[want])
	fix := "write " + typeNames[want]
	switch got, _ := typeOf(n); {
	case variable.MatchString(n.Value):
		message, fix = describe(n, path)+" looks like an unsubstituted variable", "replace it with "+typeNames[want]
	case want == typeArray:
		fix = `start each item on a line of its own with "- "`
	case want == typeObject && got == typeArray:
		fix = `remove the "- " before its first key`
	case want == typeObject:
		fix = `write its fields as "key: value" lines, indented below it`
	case want == typeString && n.Kind == yaml.ScalarNode:
		fix = "put it in quotes"
	case got == typeString && n.Style != 0:
		fix += ", without quotes"
	}
	c.report(n.Line, path, message, fix)
}

// describe shows a value in a message, unless it may be a secret.
func describe(n *yaml.Node, path string) string {
	got, _ := typeOf(n)
	switch {
	case n.Kind != yaml.ScalarNode:
		return typeNames[got]
	case secretField.MatchString(path):
		return "the value"
	case got == typeString:
		return safetext.Quote(n.Value)
	case got == typeBoolean:
		return "the boolean " + n.Value
	}
	return "the number " + safetext.Short(n.Value)
}

func (c *checker) checkMetadata(meta metav1.Object) {
	// A file may leave the namespace to kubectl.
	namespaced := meta.GetNamespace() != ""
	for _, err := range apivalidation.ValidateObjectMetaAccessor(meta, namespaced, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata")) {
		_, line := find(c.document.root, err.Field)
		value, _ := err.BadValue.(string)
		switch {
		case err.Type == field.ErrorTypeRequired && err.Field == "metadata.name":
			c.report(line, err.Field, "the object has no name", "add metadata.name")
		case variable.MatchString(value):
			c.report(line, err.Field, safetext.Quote(value)+" looks like an unsubstituted variable", "replace it with its value")
		default:
			rule, _, _ := strings.Cut(err.Detail, " (e.g.")
			c.report(line, err.Field, "the API server refuses "+safetext.Quote(value), rule)
		}
	}
}
