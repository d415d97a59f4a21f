package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"purelb/internal/base"
)

// A Schema is the part of a CRD's OpenAPI schema that can be checked without a
// CEL interpreter, which is too large to link. The controller's own
// validation repeats each CEL rule, as it must for clusters with an older CRD.
// It has only the keywords that our CRDs use, and a test fails when they gain another.
type Schema struct {
	Type                 jsonType           `json:"type"`
	Properties           map[string]*Schema `json:"properties"`
	AdditionalProperties *Schema            `json:"additionalProperties"`
	Items                *Schema            `json:"items"`
	Required             []string           `json:"required"`
	Default              any                `json:"default"`
	Enum                 []any              `json:"enum"`
	Minimum              *int64             `json:"minimum"`
	Maximum              *int64             `json:"maximum"`
	MinLength            *int               `json:"minLength"`
	MaxLength            *int               `json:"maxLength"`
	MaxItems             *int               `json:"maxItems"`
	Pattern              *regexp.Regexp     `json:"pattern"`
	ListType             string             `json:"x-kubernetes-list-type"`
	ListMapKeys          []string           `json:"x-kubernetes-list-map-keys"`
}

// SchemaOf returns the schema of one version in a CustomResourceDefinition, or
// nil if it lacks that version.
func SchemaOf(crd *Document, version string) (*Schema, error) {
	for _, v := range crd.Items("spec.versions") {
		if v.Text("name") == version {
			schema := &Schema{}
			return schema, kjson.UnmarshalCaseSensitivePreserveInts(encode(v.valueAt("schema.openAPIV3Schema")), schema)
		}
	}
	return nil, nil
}

// A jsonType is the name that OpenAPI gives to a type of value.
type jsonType string

const (
	typeBoolean jsonType = "boolean"
	typeInteger jsonType = "integer"
	typeNumber  jsonType = "number"
	typeString  jsonType = "string"
	typeArray   jsonType = "array"
	typeObject  jsonType = "object"
)

// typeOf returns "" for null.
func typeOf(value any) jsonType {
	switch value.(type) {
	case bool:
		return typeBoolean
	case int64:
		return typeInteger
	case float64:
		return typeNumber
	case string:
		return typeString
	case []any:
		return typeArray
	case map[string]any:
		return typeObject
	}
	return ""
}

func jsonText(value any) string { return string(encode(value)) }

// check fills in the defaults of value and reports what breaks a constraint.
func (s *Schema) check(c *checker, value any, field string) {
	switch got := typeOf(value); {
	case s == nil || value == nil:
	case s.Type != "" && got != s.Type && (got != typeInteger || s.Type != typeNumber):
		c.wrongType(value, s.Type, field)
	case len(s.Enum) > 0:
		s.checkEnum(c, value, field)
	case got == typeObject:
		s.checkObject(c, value.(map[string]any), field)
	case got == typeArray:
		s.checkArray(c, value.([]any), field)
	case got == typeString:
		c.checkSize(field, utf8.RuneCountInString(value.(string)), s.MinLength, s.MaxLength, "characters")
		if s.Pattern != nil && !s.Pattern.MatchString(value.(string)) {
			c.report(field, c.describe(value, field)+" is not in the form that the API server accepts", "make it match "+s.Pattern.String())
		}
	case got == typeInteger && s.Minimum != nil && value.(int64) < *s.Minimum:
		c.report(field, c.describe(value, field)+" is too small", fmt.Sprint("give at least ", *s.Minimum))
	case got == typeInteger && s.Maximum != nil && value.(int64) > *s.Maximum:
		c.report(field, c.describe(value, field)+" is too large", fmt.Sprint("give at most ", *s.Maximum))
	}
}

func (s *Schema) checkEnum(c *checker, value any, field string) {
	allowed := base.Map(s.Enum, jsonText)
	if slices.Contains(allowed, jsonText(value)) {
		return
	}
	fix := "use one of " + strings.Join(allowed, ", ")
	if meant, ok := base.Nearest(jsonText(value), allowed); ok {
		fix = "did you mean " + meant + "?"
	}
	c.report(field, c.describe(value, field)+" is not allowed", fix)
}

func (s *Schema) checkObject(c *checker, mapping map[string]any, field string) {
	for name, property := range s.Properties {
		if property.Default != nil && mapping[name] == nil {
			mapping[name] = runtime.DeepCopyJSONValue(property.Default)
		}
	}
	for _, name := range s.Required {
		if mapping[name] == nil {
			c.report(join(field, name), "the field is required", "add "+name)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		cmp.Or(s.Properties[key], s.AdditionalProperties).check(c, mapping[key], join(field, key))
	}
}

func (s *Schema) checkArray(c *checker, list []any, field string) {
	c.checkSize(field, len(list), nil, s.MaxItems, "items")
	seen := map[string]int{}
	for i, item := range list {
		s.Items.check(c, item, index(field, i))
		identity := ""
		if s.ListType == "set" {
			identity = jsonText(item)
		}
		for _, name := range s.ListMapKeys {
			if key := lookUp(item, []string{name}); key != nil {
				identity += jsonText(key) + ","
			}
		}
		if first, repeated := seen[identity]; repeated && identity != "" {
			c.report(index(field, i), "the item repeats "+index(field, first), "remove one of them")
		}
		seen[identity] = i
	}
}

func (c *checker) checkSize(field string, size int, least, most *int, unit string) {
	switch {
	case least != nil && size == 0 && *least > 0:
		c.report(field, "the field is empty", "fill it in")
	case least != nil && size < *least:
		c.report(field, fmt.Sprintf("the field has %d %s", size, unit), fmt.Sprintf("give at least %d", *least))
	case most != nil && size > *most:
		c.report(field, fmt.Sprintf("the field has %d %s", size, unit), fmt.Sprintf("give at most %d", *most))
	}
}
