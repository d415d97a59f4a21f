//go:build linux

package lab

import (
	"slices"
	"strings"
)

// Annotated describes a Service without endpoints, with annotations as key and value in turn. A key without
// a slash is one of ours: "addresses" stands for "purelb.io/addresses".
func Annotated(name string, pairs ...string) Service {
	s := Service{Name: name, NoEndpoints: true, Annotations: map[string]string{}}
	for pair := range slices.Chunk(pairs, 2) {
		key := pair[0]
		if !strings.Contains(key, "/") {
			key = "purelb.io/" + key
		}
		s.Annotations[key] = pair[1]
	}
	return s
}

// InGroup is Annotated for a Service that asks for a ServiceGroup.
func InGroup(name, group string, pairs ...string) Service {
	return Annotated(name, append([]string{"service-group", group}, pairs...)...)
}
