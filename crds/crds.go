// Package crds embeds the CustomResourceDefinitions that are generated from the API types in its
// subpackages.
package crds

import (
	"embed"
	"io/fs"
)

//go:embed bases/*.yaml
var bases embed.FS

// Manifests returns the definitions of one API group, such as "purelb.io", one YAML document each.
func Manifests(group string) (docs [][]byte) {
	// The files are compiled in, so reading them cannot fail.
	names, _ := fs.Glob(bases, "bases/"+group+"_*")
	for _, name := range names {
		doc, _ := bases.ReadFile(name)
		docs = append(docs, doc)
	}
	return docs
}
