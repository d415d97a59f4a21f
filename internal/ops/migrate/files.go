package migrate

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/ops/convert"
	"purelb/internal/ops/kubevip"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/validate"
)

// Files converts what manifest.Read returned: objects or, if there are none, Helm values.
// namespace is the install namespace. network is called only if the nodes' subnets are needed.
func Files(documents []*manifest.Document, problems []manifest.Problem, paths []string, namespace string, network func() *convert.Network) manifest.Outcome {
	r := validate.Input(documents, problems, paths, validate.Options{Network: network})
	if len(r.Documents) == 0 && slices.ContainsFunc(documents, kubevip.IsConfiguration) {
		return kubeVIPFiles(documents, problems, namespace, network().Subnets)
	}
	if values := base.Filter(documents, convert.IsHelmValues); len(r.Documents) == 0 && len(values) > 0 && len(problems) == 0 {
		return helmValues(values, network)
	}
	c := manifest.Outcome{Problems: r.Problems, Notes: slices.Concat(r.Notes, r.Warnings)}
	for _, d := range r.Documents {
		c.Documents = append(c.Documents, d.Declared())
		if r.Converted > 0 && d.Namespace != "" && d.Namespace != namespace && installOnly(d) {
			c.Notes = append(c.Notes, d.Problem("metadata.namespace", "in v2 it counts only in the install namespace",
				fmt.Sprintf("change it to %s, unless you install in %s", namespace, d.Namespace)))
		}
	}
	if len(c.Problems) == 0 && slices.ContainsFunc(r.Documents, validate.IsMetalLB) {
		for _, secret := range replaceMetalLB(&c, r, namespace, network().Subnets) {
			message := fmt.Sprintf("a BGPConfiguration reads passwords from its own namespace, and Secret %s is in MetalLB's", secret.Name)
			c.Notes = append(c.Notes, manifest.ProblemAt("", 0, message, "copy it to "+namespace+" before you apply the output"))
		}
	}
	if others := validate.Kinds(r.Skipped); others != "" && len(r.Documents) > 0 {
		c.Notes = append(c.Notes, manifest.ProblemAt("", 0, "the output leaves out "+others, "keep those from the original"))
	}
	return c
}

// kubeVIPFiles converts only kube-vip's documents. Services among the others tell which addresses they name.
func kubeVIPFiles(documents []*manifest.Document, problems []manifest.Problem, namespace string, subnets []netip.Prefix) manifest.Outcome {
	sources := base.Filter(documents, kubevip.IsConfiguration)
	others := slices.DeleteFunc(slices.Clone(documents), kubevip.IsConfiguration)
	var services []*corev1.Service
	for _, d := range others {
		svc := &corev1.Service{}
		if d.APIVersion == "v1" && d.Kind == "Service" && json.Unmarshal(d.JSON(), svc) == nil {
			services = append(services, svc)
		}
	}
	c := convertKubeVIP(sources, services, namespace, subnets)
	c.Problems = append(problems, c.Problems...)
	if kinds := validate.Kinds(others); kinds != "" {
		c.Notes = append(c.Notes, manifest.ProblemAt("", 0, "the output leaves out "+kinds, "keep those that are not kube-vip's own"))
	}
	if len(c.Documents)+len(c.Problems) == 0 {
		c.Fail(sources[0], "", "there is no pool and no setting to convert", "also name the ConfigMap kubevip, or the Services that name their addresses")
	}
	return c
}

// installOnly reports whether a converted object counts only in the install namespace.
func installOnly(d *manifest.Document) bool {
	return d.Kind == "LBNodeAgent" || d.Has("spec.netbox") || d.Has("spec.dhcp")
}

func helmValues(values []*manifest.Document, network func() *convert.Network) (c manifest.Outcome) {
	if len(values) > 1 {
		c.Fail(values[1], "", "this is a second set of Helm values, after that in "+values[0].File, "convert each on its own")
		return c
	}
	converted, objects := convert.HelmValues(values[0], network)
	c = manifest.Outcome{Documents: []*manifest.Document{converted.Document}, Problems: converted.Problems, Notes: converted.Notes}
	if len(c.Problems) == 0 {
		r := validate.Documents(objects, validate.Options{})
		c.Problems, c.Notes = r.Problems, append(c.Notes, r.Warnings...)
	}
	return c
}
