package manifest

import (
	"cmp"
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
	object := toObject[T](c, value)
	return object, c.problems
}

// DecodeAndMend is Decode without a schema. It also returns d as it was read: with misspelt fields renamed, and
// without unknown ones, nulls and values of the wrong type.
func DecodeAndMend[T any](d *Document) (*T, *Document, []Problem) {
	c, value := mend[T](d)
	object, mended := toObject[T](c, value), d.with(value, c.document.layout)
	mended.repeats = nil
	return object, mended, c.problems
}

func toObject[T any](c *checker, value any) *T {
	object := new(T)
	if err := unmarshalStrict(value, object); err != nil && len(c.problems) == 0 {
		c.report("", err.Error(), "compare the object with the reference in the manual")
	}
	if meta, ok := any(object).(metav1.Object); ok {
		c.checkMetadata(meta)
	}
	return object
}

// mend returns the content of d that fits a T, and a checker with the problems of the rest.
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

// checker collects the problems of one document.
type checker struct {
	document Document
	problems []Problem
	// full is set once no more problems are wanted.
	full bool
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
