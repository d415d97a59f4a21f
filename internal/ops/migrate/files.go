package migrate

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/ops/convert"
	"purelb/internal/ops/kubevip"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/metallb"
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
	if len(r.Documents) == 0 && slices.ContainsFunc(documents, kubevip.IsConfiguration) {
		return kubeVIPFiles(documents, problems, namespace, network())
	}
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

// kubeVIPFiles converts only kube-vip's documents. Services among the others tell which addresses they name.
func kubeVIPFiles(documents []*manifest.Document, problems []manifest.Problem, namespace string, network *convert.Network) Conversion {
	c := Conversion{Problems: problems}
	var sources, others []*manifest.Document
	var services []*corev1.Service
	for _, d := range documents {
		svc := &corev1.Service{}
		if kubevip.IsConfiguration(d) {
			sources = append(sources, d)
			continue
		}
		if d.APIVersion == "v1" && d.Kind == "Service" && json.Unmarshal(d.JSON(), svc) == nil {
			services = append(services, svc)
		}
		others = append(others, d)
	}
	c.addKubeVIP(sources, services, namespace, network)
	if kinds := validate.Kinds(others); kinds != "" {
		c.Notes = append(c.Notes, manifest.ProblemAt("", 0, "the output leaves out "+kinds, "keep those that are not kube-vip's own"))
	}
	if len(c.Documents)+len(c.Problems) == 0 {
		c.Problems = append(c.Problems, sources[0].Problem("", "there is no pool and no setting to convert", "also name the ConfigMap kubevip, or the Services that name their addresses"))
	}
	return c
}

// installOnly reports whether a converted object counts only in the install namespace.
func installOnly(d *manifest.Document) bool {
	return d.Kind == "LBNodeAgent" || d.Has("spec.netbox") || d.Has("spec.dhcp")
}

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

// replaceMetalLB puts ServiceGroups and a BGPConfiguration in the place of MetalLB's documents, if r has
// any. It returns the conversion, whose Secrets are left to the caller.
func (c *Conversion) replaceMetalLB(r *validate.Result, namespace string, network func() *convert.Network) metallb.Conversion {
	if len(c.Problems) > 0 || !slices.ContainsFunc(r.Documents, validate.IsMetalLB) {
		return metallb.Conversion{}
	}
	converted := metallb.Convert(r.Config, namespace, network().Subnets)
	for _, p := range slices.Concat(converted.Guesses, converted.Lost) {
		c.Notes = append(c.Notes, r.Locate(p))
	}
	c.Documents = slices.DeleteFunc(c.Documents, validate.IsMetalLB)
	for _, group := range converted.Groups {
		c.add(manifest.FromValue(group))
	}
	if converted.BGP != nil {
		c.add(manifest.FromValue(converted.BGP))
	}
	if len(c.Documents) == 0 {
		c.Problems = append(c.Problems, r.Documents[0].Problem("", "there is no pool and no peer to convert", "name all of MetalLB's files together"))
	}
	// The new objects may clash with ones that the files already had.
	c.Problems = append(c.Problems, validate.Documents(c.Documents, validate.Options{}).Problems...)
	return converted
}

func (c *Conversion) add(d *manifest.Document, err error) {
	if err != nil {
		c.Problems = append(c.Problems, manifest.ProblemAt("", 0, err.Error(), "report this as a bug"))
	} else {
		c.Documents = append(c.Documents, d.Declared())
	}
}

// convertMetalLB is replaceMetalLB for files, whose Secrets we cannot reach.
func (c *Conversion) convertMetalLB(r *validate.Result, namespace string, network func() *convert.Network) {
	for _, secret := range c.replaceMetalLB(r, namespace, network).Secrets {
		c.Notes = append(c.Notes, manifest.ProblemAt("", 0, fmt.Sprintf("a BGPConfiguration reads passwords from its own namespace, and Secret %s is in MetalLB's", secret.Name), "copy it to "+namespace+" before you apply the output"))
	}
}
