package migrate

import (
	"slices"

	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/ops/convert"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/validate"
)

// oldNamespace is where PureLB v0.13 was installed.
const oldNamespace = "purelb"

// convert sets p.Converted, or refuses if the result would not be valid. It returns the notes.
func (p *progress) convert(network *convert.Network) ([]manifest.Problem, error) {
	documents := manifest.FromObjects(p.Backup.Objects...)
	for i, o := range p.Backup.Objects {
		d := documents[i]
		// v1 read every object from every namespace. Those in the old install namespace move with the install.
		moves := installOnly(d) || o.GetNamespace() == oldNamespace || slices.Contains(namespacesOf(p.Backup.Installed), o.GetNamespace())
		if moves && o.GetNamespace() != p.Namespace {
			// An owner cannot be in another namespace, and Helm adopts only an object that names the release's namespace.
			d = d.Without("metadata.ownerReferences").WithText("metadata.namespace", p.Namespace)
			if field := "metadata.annotations[meta.helm.sh/release-namespace]"; d.Has(field) {
				d = d.WithText(field, p.Namespace)
			}
		}
		d.File = describe(o) // Problems must name the object as it is now.
		documents[i] = d
	}
	r := validate.Documents(documents, validate.Options{Namespace: p.Namespace, Network: func() *convert.Network { return network }})
	if len(r.Problems) > 0 {
		for i := range r.Problems {
			r.Problems[i].Object = ""
		}
		return nil, refusal("the v1 objects cannot be converted as they are", r.Problems)
	}
	p.Converted = base.Map(r.Documents, func(d *manifest.Document) *object { return d.Declared().Object() })
	return slices.Concat(r.Notes, r.Warnings), nil
}

// changes says what becomes of each object. Converted is in the order of Backup.Objects.
func (p *progress) changes() []string {
	var lines []string
	for i, o := range p.Converted {
		line := describe(p.Backup.Objects[i]) + " becomes " + purelbv2.Version
		if source := sourceOf(o); source != "" && o.GetKind() == "ServiceGroup" {
			line += ", " + source
		}
		if o.GetNamespace() != p.Backup.Objects[i].GetNamespace() {
			line += ", in namespace " + o.GetNamespace()
		}
		lines = append(lines, line)
	}
	return lines
}

// sourceOf returns "local", "remote" or "netbox" for a v2 ServiceGroup.
func sourceOf(group *object) string {
	spec, _ := group.Object["spec"].(map[string]any)
	return base.Find([]string{"local", "remote", "netbox"}, func(source string) bool { return spec[source] != nil })
}
