// Package crds embeds the CustomResourceDefinitions that are generated from the API types in its
// subpackages.
package crds

import (
	"embed"
	"io/fs"
	"strings"
)

//go:embed bases/*.yaml
var bases embed.FS

// Manifests returns the definitions of one API group, such as "purelb.io", one YAML document each.
func Manifests(group string) [][]byte {
	var docs [][]byte
	// The files are compiled in, so reading them cannot fail.
	entries, _ := fs.ReadDir(bases, "bases")
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), group+"_") {
			doc, _ := bases.ReadFile("bases/" + e.Name())
			docs = append(docs, doc)
		}
	}
	return docs
}
