package convert

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"purelb/crds/purelbv1"
	"purelb/internal/base"
	"purelb/internal/ops/manifest"
)

// maxHelmValues bounds memory. Values are one document, and the YAML library keeps all of a document
// while it writes it, at about 2 KB for each field. A real file has a few hundred.
const maxHelmValues = 20_000

var (
	// Keys that only the v1 charts, or only the v2 charts, have.
	v1Values = []string{"lbnodeagent.localint", "lbnodeagent.extlbint", "lbnodeagent.sendgarp", "lbnodeagent.podSecurityPolicy", "serviceGroup.spec.local.pool"}
	v2Values = []string{
		"leaseConfig", "gobgp", "lbnodeagent.localInterface", "lbnodeagent.dummyInterface", "lbnodeagent.garpConfig", "serviceGroup.spec.remote",
		"serviceGroup.spec.local.multiPool", "serviceGroup.spec.local.balancePools", "serviceGroup.spec.local.skipIPv6DAD",
	}
)

// IsHelmValues reports whether d holds values for a PureLB chart.
func IsHelmValues(d *manifest.Document) bool {
	keys := []string{"allocator", "lbnodeagent", "serviceGroup", "memberlistSecretKey", "defaultAnnouncer", "leaseConfig", "Prometheus.allocator", "Prometheus.lbnodeagent"}
	return d.APIVersion == "" && d.Kind == "" && (namesOldImages(d) || slices.ContainsFunc(keys, d.Has))
}

func namesOldImages(d *manifest.Document) bool {
	return strings.HasSuffix(d.Text("image.repository"), "/purelb/purelb")
}

// HelmValues converts the values of a v1 chart, and leaves those of a v2 chart as they are. It also
// returns the v2 objects that the converted values describe, for validation.
func HelmValues(d *manifest.Document, network func() *Network) (*Result, []*manifest.Document) {
	r := &Result{Document: d, original: d}
	if size := d.Size(); size > maxHelmValues {
		r.fail("", fmt.Sprintf("the Helm values have %d fields and list items, and the limit is %d", size, maxHelmValues),
			"move extraObjects to a file of plain objects, and other long parts to a second values file")
		return r, nil
	}
	if slices.ContainsFunc(v2Values, d.Has) && !slices.ContainsFunc(v1Values, d.Has) {
		return r, nil
	}
	// `helm get values` prints a heading that parses as a key.
	r.Document = d.Without("USER-SUPPLIED VALUES", "COMPUTED VALUES")
	r.drop("memberlistSecretKey", "Leases have replaced memberlist", "port 7934 can be closed")
	r.drop("lbnodeagent.podSecurityPolicy", "Kubernetes no longer has PodSecurityPolicy", "label the namespace for privileged pods instead")
	if namesOldImages(d) || (d.Has("image.tag") && slices.ContainsFunc(v1Values, d.Has)) {
		r.drop("image.repository", "it names PureLB's two images", "set it to where you keep the purelb image")
		r.drop("image.tag", "it is a version of PureLB", "set it to the version of your purelb image")
	}
	r.agentValues()
	return r, slices.Concat(r.groupValues(network), r.extraObjects(network))
}

func (r *Result) drop(field, why, fix string) {
	if !r.original.Has(field) {
		return
	}
	r.note(field, "it is left out, because "+why, fix)
	r.Document = r.Document.Without(field)
	if parent, _, nested := strings.Cut(field, "."); nested && len(r.Document.Keys(parent)) == 0 {
		r.Document = r.Document.Without(parent)
	}
}

func (r *Result) agentValues() {
	section := r.Document.Section("lbnodeagent")
	if section == nil {
		return
	}
	var others []string
	for _, key := range section.Keys("") {
		meant, ok := base.Nearest(key, []string{"localint", "extlbint", "sendgarp"})
		if meant == key {
			if current, _, _ := strings.Cut(FormerFields["spec.local."+key], "."); section.Has(current) {
				r.fail("lbnodeagent."+key, "its v2 form, "+current+", is there too", "remove one of them")
			}
			continue
		}
		others = append(others, "["+key+"]")
		if ok {
			r.fail("lbnodeagent."+key, fmt.Sprintf("unknown field %q", key), fmt.Sprintf("did you mean %q?", meant))
		}
	}
	settings, problems := manifest.Decode[purelbv1.AgentSettings](section.Without(others...), nil)
	r.adopt(&Result{Problems: problems}, "lbnodeagent.")
	if section.Has("localint") || section.Has("extlbint") || section.Has("sendgarp") {
		r.agentSettings("lbnodeagent", settings.SendGARP)
	}
}

func (r *Result) groupValues(network func() *Network) []*manifest.Document {
	section := r.Document.Section("serviceGroup")
	if section == nil || len(section.Keys("spec")) == 0 {
		return nil
	}
	name := cmp.Or(section.Text("name"), "default")
	group := serviceGroup(section.Without("create", "name").WithTexts(map[string]string{
		"apiVersion": purelbv1.APIVersion, "kind": "ServiceGroup", "metadata.name": name,
	}), network)
	r.adopt(group, "serviceGroup.")
	// Values that stay the same are left untouched, so that they are printed as written.
	// There is no spec if the object is too large to be read.
	if spec := group.Document.Section("spec"); spec != nil && !bytes.Equal(spec.JSON(), section.Section("spec").JSON()) {
		r.Document = r.Document.WithParts(map[string]*manifest.Document{"serviceGroup.spec": spec})
	}
	return []*manifest.Document{group.Document}
}

func (r *Result) extraObjects(network func() *Network) []*manifest.Document {
	var objects []*manifest.Document
	changed := map[string]*manifest.Document{}
	for field, object := range r.original.Items("extraObjects") {
		if strings.Contains(object.Text(""), purelbv1.APIVersion) {
			r.fail(field, "it is a v1 object inside a template, which cannot be converted", "write it as a mapping, or convert it by hand")
		} else if converted := Object(object, network); converted != nil {
			r.adopt(converted, field+".")
			changed[field], objects = converted.Document, append(objects, converted.Document)
		}
	}
	r.Document = r.Document.WithParts(changed)
	return objects
}

// adopt adds the problems and notes of a part of the values, whose path is prefix.
func (r *Result) adopt(part *Result, prefix string) {
	prefixed := func(p manifest.Problem) manifest.Problem {
		p.Field = prefix + p.Field
		return p
	}
	r.Problems = append(r.Problems, base.Map(part.Problems, prefixed)...)
	r.Notes = append(r.Notes, base.Map(part.Notes, prefixed)...)
}
