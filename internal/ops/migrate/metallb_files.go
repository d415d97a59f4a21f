package migrate

import (
	"fmt"
	"slices"

	"purelb/internal/ops/convert"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/metallb"
	"purelb/internal/ops/validate"
)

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
