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

// destination is the namespace in which a v1 object ends up. v1 read every object from every
// namespace; what lay in the old install namespace follows the install.
func (j *progress) destination(o *object, d *manifest.Document) string {
	if installOnly(d) || o.GetNamespace() == oldNamespace || slices.Contains(namespacesOf(j.Backup.Installed), o.GetNamespace()) {
		return j.Namespace
	}
	return o.GetNamespace()
}

// convert sets j.Converted, or refuses if the result would not be valid. It returns the notes.
func (j *progress) convert(network *convert.Network) ([]manifest.Problem, error) {
	var documents []*manifest.Document
	for _, o := range j.Backup.Objects {
		d, err := manifest.FromValue(o)
		if err != nil {
			return nil, err
		}
		if to := j.destination(o, d); to != o.GetNamespace() {
			// An owner cannot be in another namespace, and Helm adopts only what names its own.
			d = d.Without("metadata.ownerReferences").WithText("metadata.namespace", to)
			if field := "metadata.annotations[meta.helm.sh/release-namespace]"; d.Has(field) {
				d = d.WithText(field, to)
			}
		}
		d.File = describe(o) // Problems must name the object as it is now.
		documents = append(documents, d)
	}
	r := validate.Documents(documents, validate.Options{Namespace: j.Namespace, Network: func() *convert.Network { return network }})
	if len(r.Problems) > 0 {
		for i := range r.Problems {
			r.Problems[i].Object = ""
		}
		return nil, refusal("the v1 objects cannot be converted as they are", r.Problems)
	}
	for _, d := range r.Documents {
		converted := &object{}
		if err := converted.UnmarshalJSON(d.Declared().JSON()); err != nil {
			return nil, err
		}
		j.Converted = append(j.Converted, converted)
	}
	return append(r.Notes, r.Warnings...), nil
}

// changes says what becomes of each object. Converted is in the order of Backup.Objects.
func (j *progress) changes() []string {
	var lines []string
	for i, o := range j.Converted {
		line := describe(j.Backup.Objects[i]) + " becomes " + purelbv2.Version
		if source := sourceOf(o); source != "" && o.GetKind() == "ServiceGroup" {
			line += ", " + source
		}
		if o.GetNamespace() != j.Backup.Objects[i].GetNamespace() {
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
