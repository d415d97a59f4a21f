//go:build linux

package manual

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"purelb/crds"
)

type schema struct {
	Description string            `json:"description"`
	Properties  map[string]schema `json:"properties"`
	Items       *schema           `json:"items"`
}

// walk visits every field but those of Kubernetes' own types.
func (s schema) walk(path string, visit func(path string, field schema)) {
	if s.Items != nil {
		s.Items.walk(path, visit)
	}
	for name, field := range s.Properties {
		if slices.Contains([]string{"metadata", "apiVersion", "kind", "matchExpressions", "matchLabels"}, name) {
			continue
		}
		if visit(path+"."+name, field); name != "conditions" || field.Items == nil {
			field.walk(path+"."+name, visit)
		}
	}
}

// fields returns each field of an API group by its path, as in "ServiceGroup.spec.local".
func fields(t *testing.T, group string) map[string]schema {
	t.Helper()
	all := map[string]schema{}
	for _, manifest := range crds.Manifests(group) {
		var crd struct {
			Spec struct {
				Names    struct{ Kind string }
				Versions []struct {
					Schema struct{ OpenAPIV3Schema schema }
				}
			}
		}
		if err := yaml.Unmarshal(manifest, &crd); err != nil {
			t.Fatal(err)
		}
		for _, version := range crd.Spec.Versions {
			version.Schema.OpenAPIV3Schema.walk(crd.Spec.Names.Kind, func(path string, field schema) { all[path] = field })
		}
	}
	return all
}

// Each API's own pages must name all its fields, and their tables no others.
func TestFields(t *testing.T) {
	fieldName := regexp.MustCompile(`\w+`)
	for _, api := range []struct{ groups, pages []string }{
		{[]string{"purelb.io"}, []string{"configuration.md", "pools.md", "dhcp.md", "netbox.md"}},
		{[]string{"bgp.purelb.io"}, []string{"bgp.md", "bgp-reference.md"}},
		{[]string{"metallb.io", "kaas.mirantis.com"}, []string{"metallb.md", "metallbconfig.md"}},
	} {
		text := manual(t, api.pages...)
		named := matches(fieldName, strings.Join(matches(quoted, fenced.ReplaceAllString(text, "")), " "))
		var paths strings.Builder
		for _, group := range api.groups {
			for path, field := range fields(t, group) {
				paths.WriteString(path + ".\n")
				if field.Description == "" {
					t.Errorf("kubectl explain has nothing on %s", path)
				}
				if steps := strings.Split(path, "."); len(steps) > 2 && !slices.Contains(named, steps[len(steps)-1]) {
					t.Errorf("%s lack %s", api.pages, path)
				}
			}
		}
		for _, term := range defined(t, text, "Field") {
			// A name that starts in upper case is a condition, and one with a slash a label.
			path := strings.TrimLeft(strings.ReplaceAll(term, "[]", ""), "….")
			if !reasonName.MatchString(path) && !strings.Contains(path, "/") && !strings.Contains(paths.String(), "."+path+".") {
				t.Errorf("%s have the field %s, and the CRDs do not", api.pages, term)
			}
		}
	}
}
