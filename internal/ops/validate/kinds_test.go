package validate

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"purelb/crds"
	"purelb/internal/ops/manifest"
)

// TestSchemasAreUnderstood fails when a CRD gains a constraint that validate would not check.
func TestSchemasAreUnderstood(t *testing.T) {
	// Go's types cover format and int-or-string. CEL rules are compared with the API server end to end.
	known := []string{
		"description", "format", "anyOf", "x-kubernetes-int-or-string", "x-kubernetes-map-type",
		"x-kubernetes-preserve-unknown-fields", "x-kubernetes-validations",
	}
	for field := range reflect.TypeFor[manifest.Schema]().Fields() {
		known = append(known, field.Tag.Get("json"))
	}
	var walk func(path string, text json.RawMessage)
	walk = func(path string, text json.RawMessage) {
		var keywords, properties map[string]json.RawMessage
		if err := json.Unmarshal(text, &keywords); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		for keyword, value := range keywords {
			switch {
			case keyword == "items" || keyword == "additionalProperties":
				walk(path+"[]", value)
			case keyword == "properties" && json.Unmarshal(value, &properties) == nil:
				for name, property := range properties {
					walk(path+"."+name, property)
				}
			case !slices.Contains(known, keyword):
				t.Errorf("%s uses %s, which manifest.Schema does not check", path, keyword)
			}
		}
	}
	for _, group := range []string{"purelb.io", "bgp.purelb.io", "metallb.io", "kaas.mirantis.com"} {
		for _, text := range crds.Manifests(group) {
			documents, problems := manifest.Parse(group, text)
			if len(documents) != 1 || len(problems) > 0 {
				t.Fatalf("a CRD of %s: %v", group, problems)
			}
			name := documents[0].Text("spec.names.kind")
			for _, version := range documents[0].Items("spec.versions") {
				d := &manifest.Document{APIVersion: group + "/" + version.Text("name"), Kind: name}
				listed := slices.ContainsFunc(kinds, func(k kind) bool { return k.apiVersion == d.APIVersion && k.name == name })
				if !listed || schemaOf(d) == nil {
					t.Errorf("%s %s is not in the table of kinds, or its schema cannot be read", d.APIVersion, name)
				}
				walk(strings.ToLower(name), version.Section("schema.openAPIV3Schema").JSON())
			}
		}
	}
}
