package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"purelb/internal/base"
)

// A Schema is the part of a CRD's OpenAPI schema that can be checked without a
// CEL interpreter, which is too large to link. The controller's own
// validation repeats each CEL rule, as it must for clusters with an older CRD.
type Schema struct {
	Type                 jsonType           `json:"type"`
	Properties           map[string]*Schema `json:"properties"`
	AdditionalProperties *Schema            `json:"additionalProperties"`
	Items                *Schema            `json:"items"`
	Required             []string           `json:"required"`
	Default              json.RawMessage    `json:"default"`
	Enum                 []json.RawMessage  `json:"enum"`
	Minimum              *float64           `json:"minimum"`
	Maximum              *float64           `json:"maximum"`
	MinLength            *int               `json:"minLength"`
	MaxLength            *int               `json:"maxLength"`
	MinItems             *int               `json:"minItems"`
	MaxItems             *int               `json:"maxItems"`
	MinProperties        *int               `json:"minProperties"`
	MaxProperties        *int               `json:"maxProperties"`
	Pattern              *regexp.Regexp     `json:"pattern"`
	ListType             string             `json:"x-kubernetes-list-type"`
	ListMapKeys          []string           `json:"x-kubernetes-list-map-keys"`
}

// SchemaOf returns the schema of one version in a CustomResourceDefinition, or
// nil if it lacks that version.
func SchemaOf(crd *Document, version string) (*Schema, error) {
	var definition struct {
		Spec struct {
			Versions []struct {
				Name   string `json:"name"`
				Schema struct {
					OpenAPI *Schema `json:"openAPIV3Schema"`
				} `json:"schema"`
			} `json:"versions"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(crd.JSON(), &definition); err != nil {
		return nil, fmt.Errorf("reading %s: %w", crd, err)
	}
	var schema *Schema
	for _, v := range definition.Spec.Versions {
		if v.Name == version {
			schema = v.Schema.OpenAPI
		}
	}
	return schema, nil
}

// check fills in the defaults of n and reports what breaks a constraint.
func (s *Schema) check(c *checker, n *yaml.Node, path string) {
	got, literal := typeOf(n)
	switch {
	case s == nil || got == typeNull:
		return
	case s.Type != "" && got != s.Type && (got != typeInteger || s.Type != typeNumber):
		c.wrongType(n, s.Type, path)
	case len(s.Enum) > 0:
		s.checkEnum(c, n, path)
	case got == typeObject:
		s.checkObject(c, n, path)
	case got == typeArray:
		s.checkArray(c, n, path)
	case got == typeString:
		c.checkSize(n, path, utf8.RuneCountInString(literal), s.MinLength, s.MaxLength, "characters")
		if s.Pattern != nil && !s.Pattern.MatchString(literal) {
			c.report(n.Line, path, describe(n, path)+" is not in the form that the API server accepts", "make it match "+s.Pattern.String())
		}
	case got == typeInteger || got == typeNumber:
		s.checkNumber(c, n, literal, path)
	}
}

func (s *Schema) checkEnum(c *checker, n *yaml.Node, path string) {
	var allowed []string
	for _, value := range s.Enum {
		if bytes.Equal(value, toJSON(n)) {
			return
		}
		allowed = append(allowed, string(value))
	}
	fix := "use one of " + strings.Join(allowed, ", ")
	if meant, ok := base.Nearest(string(toJSON(n)), allowed); ok {
		fix = "did you mean " + meant + "?"
	}
	c.report(n.Line, path, describe(n, path)+" is not allowed", fix)
}

func (s *Schema) checkNumber(c *checker, n *yaml.Node, literal, path string) {
	value, _ := strconv.ParseFloat(literal, 64)
	show := func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }
	if s.Minimum != nil && value < *s.Minimum {
		c.report(n.Line, path, describe(n, path)+" is too small", "give at least "+show(*s.Minimum))
	}
	if s.Maximum != nil && value > *s.Maximum {
		c.report(n.Line, path, describe(n, path)+" is too large", "give at most "+show(*s.Maximum))
	}
}

func (s *Schema) checkObject(c *checker, n *yaml.Node, path string) {
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if text := s.Properties[name].Default; text != nil && child(n, name) == nil {
			if value, err := valueNode(text, n.Line); err == nil {
				n.Content = append(n.Content, textNode(name, n.Line), value)
			}
		}
	}
	for _, name := range s.Required {
		if child(n, name) == nil {
			_, line := find(c.document.root, join(path, name))
			c.report(line, join(path, name), "the field is required", "add "+name)
		}
	}
	c.checkSize(n, path, len(n.Content)/2, s.MinProperties, s.MaxProperties, "keys")
	for key, value := range entries(n) {
		schema := s.Properties[key.Value]
		if schema == nil {
			schema = s.AdditionalProperties
		}
		schema.check(c, value, join(path, key.Value))
	}
}

func (s *Schema) checkArray(c *checker, n *yaml.Node, path string) {
	c.checkSize(n, path, len(n.Content), s.MinItems, s.MaxItems, "items")
	seen := map[string]int{}
	for i, item := range n.Content {
		s.Items.check(c, item, index(path, i))
		var identity []byte
		if s.ListType == "set" {
			identity = toJSON(item)
		}
		for _, name := range s.ListMapKeys {
			if value := child(item, name); value != nil {
				identity = append(append(identity, toJSON(value)...), ',')
			}
		}
		if first, repeated := seen[string(identity)]; repeated && identity != nil {
			c.report(item.Line, index(path, i), "the item repeats "+index(path, first), "remove one of them")
		}
		seen[string(identity)] = i
	}
}

func (c *checker) checkSize(n *yaml.Node, path string, size int, least, most *int, unit string) {
	switch {
	case least != nil && size == 0 && *least > 0:
		c.report(n.Line, path, "the field is empty", "fill it in")
	case least != nil && size < *least:
		c.report(n.Line, path, fmt.Sprintf("the field has %d %s", size, unit), fmt.Sprintf("give at least %d", *least))
	case most != nil && size > *most:
		c.report(n.Line, path, fmt.Sprintf("the field has %d %s", size, unit), fmt.Sprintf("give at most %d", *most))
	}
}
