package migrate

import (
	"fmt"
	"slices"

	"purelb/internal/ops/convert"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/validate"
)

// Conversion is the outcome of converting files. Documents count only if there are no Problems.
type Conversion struct {
	Documents       []*manifest.Document
	Problems, Notes []manifest.Problem
}

// Files converts what manifest.Read returned: objects or, if there are none, Helm values.
// namespace is the install namespace. network is called only if a v1 group has to be placed.
func Files(documents []*manifest.Document, problems []manifest.Problem, paths []string, namespace string, network func() *convert.Network) Conversion {
	r := validate.Input(documents, problems, paths, validate.Options{Network: network})
	values := slices.DeleteFunc(slices.Clone(documents), func(d *manifest.Document) bool { return !convert.IsHelmValues(d) })
	if len(r.Documents) == 0 && len(values) > 0 && len(problems) == 0 {
		return helmValues(values, network)
	}
	c := Conversion{Problems: r.Problems, Notes: slices.Concat(r.Notes, r.Warnings)}
	for _, d := range r.Documents {
		c.Documents = append(c.Documents, d.Declared())
		if r.Converted > 0 && d.Namespace != "" && d.Namespace != namespace && installOnly(d) {
			c.Notes = append(c.Notes, d.Problem("metadata.namespace", "in v2 it counts only in the install namespace",
				fmt.Sprintf("change it to %s, unless you install in %s", namespace, d.Namespace)))
		}
	}
	c.convertMetalLB(r, namespace, network)
	if others := validate.Kinds(r.Skipped); others != "" && len(r.Documents) > 0 {
		c.Notes = append(c.Notes, manifest.ProblemAt("", 0, "the output leaves out "+others, "keep those from the original"))
	}
	return c
}

// installOnly reports whether a converted object counts only in the install namespace.
func installOnly(d *manifest.Document) bool { return d.Kind == "LBNodeAgent" || d.Has("spec.netbox") }

func helmValues(values []*manifest.Document, network func() *convert.Network) Conversion {
	if len(values) > 1 {
		return Conversion{Problems: []manifest.Problem{values[1].Problem("", "this is a second set of Helm values, after that in "+values[0].File, "convert each on its own")}}
	}
	converted, objects := convert.HelmValues(values[0], network)
	c := Conversion{Documents: []*manifest.Document{converted.Document}, Problems: converted.Problems, Notes: converted.Notes}
	if len(c.Problems) == 0 {
		r := validate.Documents(objects, validate.Options{})
		c.Problems, c.Notes = r.Problems, append(c.Notes, r.Warnings...)
	}
	return c
}
