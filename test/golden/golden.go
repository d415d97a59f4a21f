// Package golden gives tests the files that the first release stored. README.md says how each was made.
package golden

import (
	"embed"
	"encoding/json"
	"errors"
	"testing"

	"sigs.k8s.io/yaml"
)

//go:embed testdata
var files embed.FS

// Bytes returns a file as it was written.
func Bytes(t testing.TB, name string) []byte {
	t.Helper()
	data, err := files.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Decode reads a JSON or YAML file, and fails the test if T has no place for one of its fields.
func Decode[T any](t testing.TB, name string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict(Bytes(t, name), value); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

// Objects returns the objects of one kind, by name, from a file that `kubectl get` wrote. It is as strict as Decode.
func Objects[T any](t testing.TB, name, kind string) map[string]*T {
	t.Helper()
	var headers struct {
		Items []struct {
			Kind     string
			Metadata struct{ Name string }
		}
	}
	var whole struct{ Items []json.RawMessage }
	if err := errors.Join(yaml.Unmarshal(Bytes(t, name), &headers), yaml.Unmarshal(Bytes(t, name), &whole)); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	objects := map[string]*T{}
	for i, header := range headers.Items {
		if header.Kind != kind {
			continue
		}
		object := new(T)
		if err := yaml.UnmarshalStrict(whole.Items[i], object); err != nil {
			t.Fatalf("%s: %s %s: %v", name, kind, header.Metadata.Name, err)
		}
		objects[header.Metadata.Name] = object
	}
	if len(objects) == 0 {
		t.Fatalf("%s has no %s", name, kind)
	}
	return objects
}
